package guard_test

import (
	"strings"
	"testing"

	"shop/internal/guard"
	"shop/internal/postgres"
	"shop/internal/store"
	"shop/internal/telemetry"
)

func TestLostRaceCountsAsAConflictAndNotAsARefusalByTheFencingCheck(t *testing.T) {
	for name, newGuard := range map[string]func() guard.Guard{"atomic": guard.Atomic, "optimistic": guard.Optimistic} {
		t.Run(name, func(t *testing.T) {
			s := newShop(t)
			i := s.instance(newGuard())
			var trace strings.Builder
			i.Trace = telemetry.NewTrace(&trace)
			loser := i.lockAndRead("a")
			s.want("the winner's write", s.instance(newGuard()).lockAndRead("a").sell(), nil)
			s.want("the loser's write", loser.sell(), store.ErrConflict)
			s.wantSold(1)
			s.wantCount("conflicts", i.Metrics.Conflicts, 1)
			s.wantCount("refused writes", i.Metrics.RefusedWrites, 0)
			if !strings.Contains(trace.String(), `"event":"conflict"`) || strings.Contains(trace.String(), "refusal") {
				t.Errorf("the trace:\n%s", &trace)
			}
		})
	}
}

// Enough units are always available, so only the version check can fail the write. The two consecutive lost races are
// on different products.
func TestOptimisticLocksTheRowsAfterTwoLostRacesInARow(t *testing.T) {
	s := newShop(t)
	s.exec(`UPDATE products SET stocked = 100, available = 100`)
	i := s.instance(guard.Optimistic())
	for n, round := range []struct {
		rivalWrites string
		rowsLocked  bool
	}{
		{rivalWrites: "a"},
		{},
		{rivalWrites: "a"},
		{rivalWrites: "b"},
		{rivalWrites: "a", rowsLocked: true},
		{rivalWrites: "a"},
	} {
		cart := i.lockAndRead("a", "b")
		rivalErr := s.schema.Exec(t.Context(),
			`SET lock_timeout = 100; UPDATE products SET version = version + 1 WHERE sku = '`+round.rivalWrites+`'`)
		if postgres.IsLockTimeout(rivalErr) != round.rowsLocked {
			t.Fatalf("in round %d the rival got %v", n, rivalErr)
		}
		var want error
		if round.rivalWrites != "" && !round.rowsLocked {
			want = store.ErrConflict
		}
		s.want("the write", cart.sell(), want)
		cart.release()
	}
	s.wantSold(4)
	s.wantCount("conflicts", i.Metrics.Conflicts, 4)
	s.wantCount("fallbacks of the fencing check", i.Metrics.Fallbacks, 0)
}
