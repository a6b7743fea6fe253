package scenario

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"shop/loadtest/internal/check"
)

const (
	// trialTTL is the shortest lease that etcd grants.
	trialTTL = 2 * time.Second
	// restartTTL leaves time for a lock server's election or restart.
	restartTTL = 3 * time.Second
	// longestTTL keeps a fault run to a few minutes.
	longestTTL = 20 * time.Second
)

// bounds are check.Bounds as multiples of LOCK_TTL. Each bound is several times what a fault should cost. A run on a
// busy machine therefore passes, but a service that stalls until the fault is healed fails.
type bounds struct{ resume, outage, othersLatency float64 }

// usualResume is the resume bound of a scenario that sets none.
const usualResume = 5

// TTL returns the scenario's LOCK_TTL, given the value that the user requested, or 0 for none.
// A scenario that takes the user's workload uses the request as it is, and 0 then leaves the service's default.
func (s Scenario) TTL(requested time.Duration) time.Duration {
	switch {
	case s.TakesWorkload:
		return requested
	case s.restarts:
		return min(max(requested, restartTTL), longestTTL)
	}
	return min(max(requested, trialTTL), longestTTL)
}

func (s Scenario) boundsAt(ttl time.Duration) check.Bounds {
	if s.TakesWorkload {
		return check.Bounds{}
	}
	times := func(n float64) time.Duration { return time.Duration(n * float64(ttl)) }
	return check.Bounds{
		Resume:        times(cmp.Or(s.bounds.resume, usualResume)),
		Outage:        times(s.bounds.outage),
		OthersLatency: times(s.bounds.othersLatency),
	}
}

// describeBounds says in sentences how well the shop must keep selling, and how soon it must recover.
func (s Scenario) describeBounds(ttl time.Duration) string {
	var sentences []string
	say := func(format string, bound time.Duration) {
		if bound > 0 {
			sentences = append(sentences, fmt.Sprintf(format, bound))
		}
	}
	b := s.boundsAt(ttl)
	if s.faultless {
		sentences = append(sentences, check.ThroughputRule)
	}
	say("While the fault lasts, the other instances must never go %s without a sale.", b.Outage)
	say("Buyers who do not ask for the stuck product may wait a median of %s.", b.OthersLatency)
	say("Once it ends, sales must resume within %s.", b.Resume)
	return strings.Join(sentences, " ")
}
