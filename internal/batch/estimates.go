package batch

import (
	"slices"
	"time"
)

const (
	// minLockTimeout is the shortest lock timeout. When batches are fast, it is the delay that a stuck key causes to
	// other requests.
	minLockTimeout = 100 * time.Millisecond
	// slowHoldTime is the shortest holdTime that counts as slow. A slow critical section spends most of its time
	// waiting, for example for a distant server, and leaves the CPU idle.
	slowHoldTime = 25 * time.Millisecond
)

// estimates has moving averages of recent traffic, from which the batcher derives its timeouts.
type estimates struct {
	// queueLength is the usual number of requests that are waiting when a new request arrives.
	queueLength float64
	// lockWait is the usual time until a batch has locked and read. This time grows with the number of instances.
	lockWait time.Duration
	// holdTime is the usual time from a batch's read to its end.
	holdTime time.Duration

	// wastedBatches counts the consecutive batches in which most requests were abandoned before the write.
	wastedBatches int
	// clientTimeout is the lowest age at which a request of the latest wasted batch was abandoned. It estimates the
	// clients' own timeout, which can be shorter than Config.Wait.
	clientTimeout time.Duration
	// clientTimeoutExpires is when clientTimeout stops being used.
	clientTimeoutExpires time.Time
}

func (e *estimates) observeArrival(waiting int) {
	e.queueLength += (float64(waiting) - e.queueLength) / 32
}

// observeBatch records a batch's durations. lockWait is used only if waitIsTypical, that is, if no key was stuck.
func (e *estimates) observeBatch(lockWait, holdTime time.Duration, waitIsTypical bool) {
	e.holdTime = movingAverage(e.holdTime, holdTime)
	if waitIsTypical {
		e.lockWait = movingAverage(e.lockWait, lockWait)
	}
}

// movingAverage rises fast and falls slowly, since an estimate that is too low wastes batches.
func movingAverage(estimate, sample time.Duration) time.Duration {
	if sample > estimate {
		return estimate + (sample-estimate)/2
	}
	return estimate + (sample-estimate)/8
}

// observeAbandoned records the ages at which requests of a batch were abandoned. The batch is wasted if more than half
// of its requests were. One wasted batch may be chance, but two in a row are treated as overload.
func (e *estimates) observeAbandoned(now time.Time, ages []time.Duration, batchSize int) {
	if batchSize == 0 {
		return
	}
	if 2*len(ages) <= batchSize {
		e.wastedBatches = 0
		return
	}

	e.wastedBatches++
	if e.wastedBatches >= 2 {
		e.clientTimeout = slices.Min(ages)
		e.clientTimeoutExpires = now.Add(5 * time.Second)
	}
}

// lockTimeout returns how long a batch waits for a key before the key counts as stuck. The timeout is the longest
// of minLockTimeout, six times holdTime (for six other instances to go first), and three times the usual wait. The last
// of these is capped, because a very long wait is caused by one slow holder and should not raise the timeout of other
// keys.
func (e *estimates) lockTimeout() time.Duration {
	return max(minLockTimeout, 6*e.holdTime, min(3*e.lockWait, 5*minLockTimeout))
}

// runAloneDuration returns how long a batch runs alone under load before a second batch may start.
//
// While critical sections are fast, one batch at a time gives the highest throughput. A second batch would make both
// batches smaller, and would lengthen the queues at the lock server. Slow critical sections gain from a second batch,
// unless the waits for locks are long already.
func (e *estimates) runAloneDuration() time.Duration {
	if e.holdTime < slowHoldTime {
		return e.lockTimeout()
	}
	return max(slowHoldTime, 2*min(e.lockWait, minLockTimeout))
}

// maxServableAge returns the age up to which a request will probably be written before it times out. This is the
// request's timeout (wait, or clientTimeout if that is lower), less a margin of 2% and the duration of two batches.
func (e *estimates) maxServableAge(now time.Time, wait time.Duration) time.Duration {
	if now.Before(e.clientTimeoutExpires) {
		wait = min(wait, e.clientTimeout)
	}
	return wait - wait/50 - 2*(e.lockWait+e.holdTime)
}
