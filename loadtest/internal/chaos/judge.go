package chaos

import (
	"maps"
	"slices"
	"time"

	"shop/loadtest/internal/check"
)

// A judge holds the state of one call of Judge.
type judge struct {
	History
	check.Checklist

	// products has the plan's products and those that buyers have created, by SKU.
	products map[string]Product
	// callsByIdempotencyKey lists the calls that use or close each idempotency key.
	callsByIdempotencyKey map[string][]Call
	// callsByOrder lists the calls that operate on each order, by the order's id.
	callsByOrder map[string][]Call

	model
}

// Judge checks a history against the invariants. It is a pure function.
func Judge(h History) check.Finding {
	j := judge{
		History:               h,
		products:              map[string]Product{},
		callsByIdempotencyKey: map[string][]Call{},
		callsByOrder:          map[string][]Call{},
	}
	for _, p := range h.Plan.Products {
		j.products[p.SKU] = p
	}
	for _, c := range h.Calls {
		if c.IdempotencyKey != "" {
			j.callsByIdempotencyKey[c.IdempotencyKey] = append(j.callsByIdempotencyKey[c.IdempotencyKey], c)
		}
		if c.OrderID != "" {
			j.callsByOrder[c.OrderID] = append(j.callsByOrder[c.OrderID], c)
		}
	}
	j.replay()
	j.checkLedgers()
	for _, c := range h.Calls {
		j.checkAnswer(c)
	}
	for _, invariant := range []check.Invariant{check.NoOversell, check.LedgerAddsUp, check.TrueAnswers} {
		j.MarkCheckedIf(invariant, true)
	}
	anySoldOut := slices.ContainsFunc(j.Calls, func(c Call) bool { return c.Answer.Code == "sold_out" })
	j.MarkCheckedIf(check.NoUndersell, anySoldOut)
	whyInconclusive := check.WhyLabPauseIsInconclusive(h.LabPaused)
	if whyInconclusive != "" {
		return j.Conclude(whyInconclusive)
	}
	j.checkRecovery()
	j.checkSelling()
	return j.concludeFinding()
}

// concludeFinding marks recovery as checked if a fault was injected, and returns the finding. A run with no violation
// is inconclusive if it had no fault, or sold nothing before the faults ended.
func (j *judge) concludeFinding() check.Finding {
	j.MarkCheckedIf(check.Recovers, len(j.Injected) > 0)
	switch {
	case len(j.Injected) == 0:
		return j.Conclude("no fault could be injected")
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
			if j.deletions[sku] == nil {
				j.Violate(check.LedgerAddsUp, "the ledger has no product %s, and the feed has not deleted it", sku)
			}
			continue
		}
		for _, row := range l.Orders {
			storedLines[row.ID]++
		}
		j.checkProductLedger(sku, l)
	}

	for _, o := range j.placedOrders {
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
	j.Finding.LostOrders = len(lost)
}

func (j *judge) checkProductLedger(sku string, l *check.Ledger) {
	product := j.products[sku]
	for _, row := range l.Orders {
		if o := j.orders[row.ID]; o == nil || !o.matchesLedger(product.SKU, row) {
			j.Violate(check.TrueAnswers, "order %s's line of %s differs between the ledger and the feed",
				row.ID, product.SKU)
		}
	}

	j.AddToTotals(l.Stocked, l.Sold())
	j.CheckLedger(sku, l, j.stocked[sku])
	j.CheckShipped(sku, l)

	level := j.stockLevels[sku].last()
	if l.Available != level.Available {
		j.Violate(check.LedgerAddsUp, "%d of %s are available, but the feed adds up to %d",
			l.Available, sku, level.Available)
	}
	if l.Short != level.Short || l.ShelfVersion != level.Version {
		j.Violate(check.LedgerAddsUp, "%s is stored as %d short at shelf version %d, but the feed gives %+v",
			sku, l.Short, l.ShelfVersion, level)
	}
}
