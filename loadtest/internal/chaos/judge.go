package chaos

import (
	"maps"
	"slices"
	"time"

	"shop/loadtest/internal/check"
)

type judge struct {
	History
	check.Checklist

	products map[string]Product
	// byKey has, for each idempotency key, the calls that carry or close it.
	byKey map[string][]Call
	// byOrder has, for each order id, the calls that name it.
	byOrder map[string][]Call

	model
}

// Judge gives the verdict. It is a pure function.
func Judge(h History) check.Finding {
	j := judge{History: h, products: map[string]Product{}, byKey: map[string][]Call{}, byOrder: map[string][]Call{}}
	for _, p := range h.Plan.Products {
		j.products[p.SKU] = p
	}
	for _, c := range h.Calls {
		if c.Key != "" {
			j.byKey[c.Key] = append(j.byKey[c.Key], c)
		}
		if c.OrderID != "" {
			j.byOrder[c.OrderID] = append(j.byOrder[c.OrderID], c)
		}
	}
	j.replay()
	j.checkLedgers()
	for _, c := range h.Calls {
		j.checkAnswer(c)
	}
	for _, always := range []check.Invariant{check.NoOversell, check.LedgerAddsUp, check.TrueAnswers} {
		j.Checked(always, true)
	}
	j.Checked(check.NoUndersell, slices.ContainsFunc(j.Calls, func(c Call) bool { return c.Answer.Code == "sold_out" }))
	whyInconclusive := check.WhyPauseIsInconclusive(h.LabPaused)
	if whyInconclusive != "" {
		return j.Conclude(whyInconclusive)
	}
	j.checkRecovery()
	j.checkSelling()
	return j.verdict()
}

func (j *judge) verdict() check.Finding {
	j.Checked(check.Recovers, len(j.Injected) > 0)
	switch {
	case len(j.Injected) == 0:
		return j.Conclude("no fault landed")
	case !j.soldBefore(j.LastFaultEnd()):
		return j.Conclude("nothing was sold before the faults ended")
	}
	return j.Conclude("")
}

func (j *judge) soldBefore(moment time.Time) bool {
	for _, c := range j.Calls {
		if j.isSale(c) && c.End.Before(moment) {
			return true
		}
	}
	return false
}

// checkLedgers checks that each ledger adds up, and agrees with the model's final state.
func (j *judge) checkLedgers() {
	storedLines := map[string]int{} // by order id
	for _, sku := range slices.Sorted(maps.Keys(j.products)) {
		l := j.Ledgers[sku]
		if l == nil {
			if j.deleted[sku] == nil {
				j.Violate(check.LedgerAddsUp, "the ledger has no product %s, and the feed has not deleted it", sku)
			}
			continue
		}
		for _, row := range l.Orders {
			storedLines[row.ID]++
		}
		j.checkProductLedger(sku, l)
	}

	for _, o := range j.placed {
		if storedLines[o.id] != len(o.last().lines) {
			j.Violate(check.TrueAnswers, "order %s has %d lines in the feed, and %d in the ledger",
				o.id, len(o.last().lines), storedLines[o.id])
		}
	}

	lost := map[string]bool{}
	for _, c := range j.Calls {
		if c.Op == Place && c.Granted() && storedLines[c.Answer.ID] == 0 {
			lost[c.Answer.ID] = true
		}
	}
	j.Found.LostOrders = len(lost)
}

func (j *judge) checkProductLedger(sku string, l *check.Ledger) {
	product := j.products[sku]
	for _, row := range l.Orders {
		if o := j.orders[row.ID]; o == nil || !o.isStoredAs(product.SKU, row) {
			j.Violate(check.TrueAnswers, "order %s's line of %s is not in the ledger as the feed tells it",
				row.ID, product.SKU)
		}
	}

	j.Count(l.Stocked, l.Sold())
	j.CheckLedger(sku, l, j.stocked[sku])
	j.CheckShipped(sku, l)

	shelf := j.shelves[sku].last()
	if l.Available != shelf.Available {
		j.Violate(check.LedgerAddsUp, "%d of %s are available, but the feed adds up to %d",
			l.Available, sku, shelf.Available)
	}
	if l.Short != shelf.Short || l.ShelfVersion != shelf.Version {
		j.Violate(check.LedgerAddsUp, "%s is stored as %d short at shelf version %d, but the feed leaves it %+v",
			sku, l.Short, l.ShelfVersion, shelf)
	}
}
