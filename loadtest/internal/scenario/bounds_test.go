package scenario

import (
	"testing"
	"time"

	"shop/loadtest/internal/check"
)

// A correct shop also passes under a bound that is too lax, so no real run would reveal such a bound.
func TestFaultRunsHaveTheBoundsThatTheManualStates(t *testing.T) {
	const ttl = 2 * time.Second
	usual := check.Bounds{Resume: 5 * ttl}
	special := map[string]check.Bounds{
		"pause":               {Resume: 5 * ttl, Outage: 5 * ttl},
		"partition":           {Resume: 5 * ttl, Outage: 5 * ttl},
		"db-partition":        {Resume: 5 * ttl, Outage: 5 * ttl},
		"stuck":               {Resume: 5 * ttl, OthersLatency: ttl / 2},
		"db-failover":         {Resume: 10 * ttl},
		"db-failover-lagging": {Resume: 10 * ttl},
		"chaos":               {Resume: 10 * ttl, Outage: 4 * ttl},
	}

	for _, s := range Table {
		if s.TakesWorkload {
			continue
		}
		want, isSpecial := special[s.Name]
		if !isSpecial {
			want = usual
		}
		delete(special, s.Name)
		if got := s.boundsAt(ttl); got != want {
			t.Errorf("%s has the bounds %+v, want %+v", s.Name, got, want)
		}
	}
	for name := range special {
		t.Errorf("the table has no fault run named %s", name)
	}
}
