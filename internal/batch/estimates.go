package batch

import (
	"slices"
	"time"
)

const (
	// minLockTimeout is how long a stuck key delays the other requests when batches are quick.
	minLockTimeout = 100 * time.Millisecond
	// slowSection is the duration from which a critical section counts as slow.
	// A slow critical section spends its time waiting for slow work or a distant server, and not computing.
	slowSection = 25 * time.Millisecond
)

// estimates is what the batcher has learnt from recent traffic.
type estimates struct {
	// queueLength is the usual number of requests that are waiting when a new request arrives.
	queueLength float64
	// lockWait is the usual time until a batch has locked and read. This time grows with the number of instances.
	lockWait time.Duration
	// section is the usual time from a batch's read to its end.
	section time.Duration

	// wasted counts the consecutive batches in which most requests gave up before the write.
	wasted int
	// clientTimeout is the age at which those requests gave up. Clients can give up sooner than the queue would.
	clientTimeout time.Duration
	// clientTimeoutExpires is when clientTimeout stops being used.
	clientTimeoutExpires time.Time
}

func (e *estimates) observeArrival(waiting int) {
	e.queueLength += (float64(waiting) - e.queueLength) / 32
}

// observeBatch records a batch's times. usualWait says that no key was stuck, so that lockWait is typical.
func (e *estimates) observeBatch(lockWait, section time.Duration, usualWait bool) {
	e.section = movingAverage(e.section, section)
	if usualWait {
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

// observeAbandoned records the ages at which some of a batch's requests gave up.
// One wasted batch may be chance, but two in a row are taken as overload.
func (e *estimates) observeAbandoned(now time.Time, ages []time.Duration, requests int) {
	if requests == 0 {
		return
	}
	if 2*len(ages) <= requests {
		e.wasted = 0
		return
	}

	e.wasted++
	if e.wasted >= 2 {
		e.clientTimeout = slices.Min(ages)
		e.clientTimeoutExpires = now.Add(5 * time.Second)
	}
}

// lockTimeout is how long a key that is busy, but not stuck, may take to lock.
// The timeout allows for the critical sections of six other instances, or for three times the usual wait.
// The usual wait counts only up to a cap: a longer wait is due to one slow holder, and must not delay other keys.
func (e *estimates) lockTimeout() time.Duration {
	return max(minLockTimeout, 6*e.section, min(3*e.lockWait, 5*minLockTimeout))
}

// overtakeAfter is how long a batch runs alone under load before another may start beside it.
//
// While critical sections are quick, one batch at a time gives the highest throughput.
// A second batch would take some of the
// requests, and lengthen the lock queues in which the first batch waits.
// Slow critical sections gain from a second batch, unless the lock queues are long already.
func (e *estimates) overtakeAfter() time.Duration {
	if e.section < slowSection {
		return e.lockTimeout()
	}
	return max(slowSection, 2*min(e.lockWait, minLockTimeout))
}

// usefulAge is the age up to which a request is unlikely to give up before its write.
func (e *estimates) usefulAge(now time.Time, wait time.Duration) time.Duration {
	if now.Before(e.clientTimeoutExpires) {
		wait = min(wait, e.clientTimeout)
	}
	return wait - wait/50 - 2*(e.lockWait+e.section)
}
