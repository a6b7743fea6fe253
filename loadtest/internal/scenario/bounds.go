package scenario

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"shop/loadtest/internal/check"
)

const (
	// shortestTTL is the lowest LOCK_TTL of a run with a fault. It is the shortest lease that etcd grants with its
	// default settings.
	shortestTTL = 2 * time.Second
	// shortestRestartTTL is the lowest LOCK_TTL that leaves time for a lock server to restart or to elect a leader.
	shortestRestartTTL = 3 * time.Second
	// longestTTL is the highest LOCK_TTL of a run with a fault. It limits such a run to a few minutes.
	longestTTL = 20 * time.Second
)

// boundsInTTLs are check.Bounds as multiples of LOCK_TTL. Each bound is several times the delay that a fault should
// cause. A run on a busy machine therefore passes, but a service that stalls until the fault is healed fails.
type boundsInTTLs struct{ resume, outage, othersLatency float64 }

// defaultResumeTTLs is the resume bound of a scenario that sets none.
const defaultResumeTTLs = 5

// TTL returns the LOCK_TTL of the scenario's runs. The argument is the value of --lock-ttl, or 0 if it was not given.
//
// A scenario with TakesWorkload uses that value unchanged, and 0 then means the service's default. Any other scenario
// clamps the value to the range in which its fault works.
func (s Scenario) TTL(requested time.Duration) time.Duration {
	switch {
	case s.TakesWorkload:
		return requested
	case s.restartsLockServer:
		return min(max(requested, shortestRestartTTL), longestTTL)
	}
	return min(max(requested, shortestTTL), longestTTL)
}

func (s Scenario) boundsAt(ttl time.Duration) check.Bounds {
	if s.TakesWorkload {
		return check.Bounds{}
	}
	times := func(n float64) time.Duration { return time.Duration(n * float64(ttl)) }
	return check.Bounds{
		Resume:        times(cmp.Or(s.bounds.resume, defaultResumeTTLs)),
		Outage:        times(s.bounds.outage),
		OthersLatency: times(s.bounds.othersLatency),
	}
}

// describeBounds says in sentences how well the shop must keep selling, and how soon it must recover.
func (s Scenario) describeBounds(ttl time.Duration) string {
	var sentences []string
	addIfSet := func(format string, bound time.Duration) {
		if bound > 0 {
			sentences = append(sentences, fmt.Sprintf(format, bound))
		}
	}
	b := s.boundsAt(ttl)
	if s.isFaultless {
		sentences = append(sentences, check.ThroughputRule)
	}
	addIfSet("While the fault lasts, the other instances must never go %s without a sale.", b.Outage)
	addIfSet("Buyers who do not ask for the stuck product must have a median latency of at most %s.", b.OthersLatency)
	addIfSet("Once the fault ends, sales must resume within %s.", b.Resume)
	return strings.Join(sentences, " ")
}
