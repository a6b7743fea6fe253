package main_test

import (
	"fmt"
	"testing"

	"shop/internal/stack"
	"shop/internal/stack/stacktest"
)

// Two buyers want each product's one unit, one on each instance. A product in the middle is stuck.
func TestManyProductsShareHolds(t *testing.T) {
	t.Parallel()
	eachOf(t, []string{"pg-row", "pg-advisory", "atomic"}, func(t *testing.T, strategy string) {
		t.Helper()
		const products, stuck = 40, 20
		p := newPair(t, stack.Settings{"LOCK_STRATEGY": strategy, "SIMULATED_WORK": "100ms"})
		rush := func(round string) []answer {
			return atOnce(2*products, func(n int) answer { return p.on(n).order(fmt.Sprint(round, n), "c", line{fmt.Sprint(round, n/2), 1}) })
		}
		for n := range products {
			for _, round := range []string{"alone", "free", "stuck"} {
				p.on(0).create(fmt.Sprint(round, n), 1)
			}
		}

		alone := p.on(0)
		equal(t, "answers", tally(atOnce(products, func(n int) answer { return alone.buy(fmt.Sprint("alone", n)) })), "map[201:40]")
		if holds := alone.metric("shop_batch_size_count"); holds >= products {
			t.Errorf("%d products took %v holds", products, holds)
		}
		equal(t, "answers on two instances", tally(rush("free")), "map[201:40 sold_out:40]")

		unlock := p.lockRow(fmt.Sprint("stuck", stuck))
		answers := later(func() []answer { return rush("stuck") })
		stacktest.Eventually(t, "the others are sold", func() bool { return p.count(`SELECT count(*) FROM orders`) == 3*products-1 })
		unlock()
		equal(t, "answers beside a stuck product", tally(<-answers), "map[201:40 sold_out:40]")
		p.audit()
	})
}
