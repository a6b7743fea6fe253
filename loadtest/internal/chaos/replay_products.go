package chaos

import (
	"slices"

	"shop/loadtest/internal/check"
)

// This file replays the creation, the deletion and the counts of a product. Each apply function returns the changes
// that its event should have.

// findCause finds a call that can have written an event about one product, for operations that have no idempotency key.
// If there is no such call, it records a violation.
func (j *judge) findCause(e *timedEvent, op Op, sku string) (Call, bool) {
	i := slices.IndexFunc(j.Calls, func(c Call) bool {
		return c.Op == op && c.Lines[0].SKU == sku && c.mayHaveCaused(e)
	})
	if i < 0 {
		j.Violate(check.TrueAnswers, "%s concerns %s, but "+noPossibleCause, e.Event, sku)
		return Call{}, false
	}
	return j.Calls[i], true
}

func (j *judge) applyCreation(e *timedEvent) map[string]int64 {
	changes := map[string]int64{}
	for _, c := range e.Changes {
		if _, planned := j.products[c.SKU]; !planned {
			call, ok := j.findCause(e, Create, c.SKU)
			if ok {
				j.products[c.SKU] = Product{SKU: c.SKU, Stock: call.Lines[0].Quantity}
			}
		}
		changes[c.SKU] = j.products[c.SKU].Stock - j.stocked[c.SKU]
		j.stocked[c.SKU] = j.products[c.SKU].Stock
	}
	return changes
}

func (j *judge) applyDeletion(e *timedEvent) map[string]int64 {
	changes := map[string]int64{}
	for _, c := range e.Changes {
		j.findCause(e, Delete, c.SKU)
		for _, o := range j.placedOrders {
			if _, named := o.last().lines[c.SKU]; named {
				j.Violate(check.TrueAnswers, "%s deletes %s, which is still in order %s", e.Event, c.SKU, o.id)
			}
		}
		j.deletions[c.SKU] = e
		changes[c.SKU] = -j.stockLevels[c.SKU].last().Available
	}
	return changes
}

func (j *judge) applyCount(e *timedEvent) (changes map[string]int64, ok bool) {
	r, ok := j.recordEffect(e, e.Reference, CountStock)
	if !ok {
		return nil, false
	}
	sku, found := r.Lines[0].SKU, r.Lines[0].Quantity
	level := j.stockLevels[sku].last()
	if r.isStaleCount(level) {
		j.Violate(check.TrueAnswers, "%s applies a stale count: it read version %d of %s, which was %+v",
			e.Event, r.ShelfVersion, sku, level)
	}
	// Unshipped orders get the counted units first. The rest are available, and any deficit makes the product short.
	spare := found - j.unshipped[sku]
	change := max(0, spare) - level.Available
	j.short[sku] = max(0, -spare)
	j.stocked[sku] += change
	return map[string]int64{sku: change}, true
}

// advanceStockLevel appends to a product's timeline. The event must already have been applied to the orders.
func (j *judge) advanceStockLevel(e *timedEvent, c Change) {
	previous := j.stockLevels[c.SKU].last()
	next := StockLevel{Available: previous.Available + c.Change, Short: j.short[c.SKU], Version: previous.Version}
	next.OnHand = next.Available + j.unshipped[c.SKU]
	isCount := e.Type == "stock.adjusted"
	if isCount || next.OnHand != previous.OnHand || e.Type == "product.created" {
		next.Version++
	}
	j.stockLevels[c.SKU] = append(j.stockLevels[c.SKU], timelineEntry[StockLevel]{state: next, since: e})

	if deletion := j.deletions[c.SKU]; deletion != nil && deletion != e {
		j.Violate(check.TrueAnswers, "%s names %s, which %s had deleted", e.Event, c.SKU, deletion.Event)
	}
	if next.Available < 0 {
		j.Violate(check.NoOversell, "%s leaves %d of %s", e.Event, next.Available, c.SKU)
	}
	if previous.Short > 0 && c.Change < 0 && !isCount && e.Type != "product.deleted" {
		j.Violate(check.NoOversell, "%s sells %s while it is %d short", e.Event, c.SKU, previous.Short)
	}
}
