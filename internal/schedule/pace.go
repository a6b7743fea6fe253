package schedule

import "time"

const (
	// leastPatience is what a stuck name costs the other requests, when turns are quick.
	leastPatience = 100 * time.Millisecond
	// rivals is for how many turns of other instances a turn will wait.
	rivals = 6
	// longLine bounds the patience that waiting teaches. A longer wait is one slow holder's doing, and other names must not share it.
	longLine = 500 * time.Millisecond
	// slowHold is a hold so long that it must be waiting, for slow work or a far server, and not computing.
	slowHold = 25 * time.Millisecond
	// horizonLasts is how long the queue acts on having seen senders give up.
	horizonLasts = 5 * time.Second
)

// pace is what a queue has learnt from its recent traffic.
type pace struct {
	// crowd is the usual number of requests that a newcomer finds waiting.
	crowd float64
	// hold is the usual time from having all names to giving them up, and lead that from a turn's start to its write.
	hold, lead time.Duration
	// wait is the usual time until a turn has its names, if they all come. It grows with the number of instances.
	wait time.Duration

	// wasted counts the last turns in a row whose requests left before the write.
	wasted int
	// horizon is the age at which they left. Senders can be less patient than the queue.
	horizon     time.Duration
	horizonEnds time.Time
}

func (p *pace) arrival(waiting int) { p.crowd += (float64(waiting) - p.crowd) / 32 }

// follow moves an estimate toward a sample. It rises fast, since one that is too low wastes turns.
func follow(estimate *time.Duration, sample time.Duration) {
	if sample > *estimate {
		*estimate += (sample - *estimate) / 2
	} else {
		*estimate += (sample - *estimate) / 8
	}
}

// patience is how long a name can take that is only in demand.
func (p *pace) patience() time.Duration {
	return max(leastPatience, rivals*p.hold, min(3*p.wait, longLine))
}

// overtakeAfter is how long a crowd waits behind a turn before another starts beside it. While holds are quick,
// one at a time sells the most: a second would split the batch, and lengthen the queues in which the first waits.
// Slow holds gain from a second, unless those queues are long already: then the turns would slow each other further.
func (p *pace) overtakeAfter() time.Duration {
	if p.hold < slowHold {
		return p.patience()
	}
	return max(slowHold, min(2*p.wait, 2*leastPatience))
}

// usefulAge is the age up to which a request is likely to stay until its write.
func (p *pace) usefulAge(wait time.Duration, now time.Time) time.Duration {
	if now.Before(p.horizonEnds) {
		wait = min(wait, p.horizon)
	}
	return wait - wait/50 - 2*p.lead
}

// waste notes a turn whose requests left at the given age. One is chance; two in a row are overload.
func (p *pace) waste(age time.Duration, now time.Time) {
	if p.wasted++; p.wasted >= 2 {
		p.horizon, p.horizonEnds = age, now.Add(horizonLasts)
	}
}
