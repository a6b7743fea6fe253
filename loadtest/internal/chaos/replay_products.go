package chaos

import (
	"slices"

	"shop/loadtest/internal/check"
)

// This file replays the events that concern a product alone.
// Each apply function returns the changes that its event should have.

// cause finds a call without an idempotency key that can have written an event about one product.
func (j *judge) cause(s *step, op Op, sku string) (Call, bool) {
	i := slices.IndexFunc(j.Calls, func(c Call) bool {
		return c.Op == op && c.Lines[0].SKU == sku && c.mayHaveCaused(s)
	})
	if i < 0 {
		j.Violate(check.TrueAnswers, "%s is of %s, but no call for that was granted then, or left in doubt",
			s.Event, sku)
		return Call{}, false
	}
	return j.Calls[i], true
}

func (j *judge) applyCreation(s *step) map[string]int64 {
	changes := map[string]int64{}
	for _, c := range s.Changes {
		if _, planned := j.products[c.SKU]; !planned {
			if call, ok := j.cause(s, Create, c.SKU); ok {
				j.products[c.SKU] = Product{SKU: c.SKU, Stock: call.Lines[0].Quantity}
			}
		}
		changes[c.SKU] = j.products[c.SKU].Stock - j.stocked[c.SKU]
		j.stocked[c.SKU] = j.products[c.SKU].Stock
	}
	return changes
}

func (j *judge) applyDeletion(s *step) map[string]int64 {
	changes := map[string]int64{}
	for _, c := range s.Changes {
		j.cause(s, Delete, c.SKU)
		for _, o := range j.placed {
			if _, named := o.last().lines[c.SKU]; named {
				j.Violate(check.TrueAnswers, "%s deletes %s, which order %s names", s.Event, c.SKU, o.id)
			}
		}
		j.deleted[c.SKU] = s
		changes[c.SKU] = -j.shelves[c.SKU].last().Available
	}
	return changes
}

func (j *judge) applyCount(s *step) (changes map[string]int64, ok bool) {
	r, ok := j.useKey(s, s.Reference, Count)
	if !ok {
		return nil, false
	}
	sku, found := r.Lines[0].SKU, r.Lines[0].Quantity
	shelf := j.shelves[sku].last()
	if r.countsOtherShelf(shelf) {
		j.Violate(check.TrueAnswers, "%s applies a stale count: it read version %d of %s, which was %+v",
			s.Event, r.ShelfVersion, sku, shelf)
	}
	spare := found - j.unshipped[sku]
	change := max(0, spare) - shelf.Available
	j.short[sku] = max(0, -spare)
	j.stocked[sku] += change
	return map[string]int64{sku: change}, true
}

// moveShelf appends a product's next Shelf to its timeline, once the event has been applied to the orders.
func (j *judge) moveShelf(s *step, c Change) {
	was := j.shelves[c.SKU].last()
	next := Shelf{Available: was.Available + c.Change, Short: j.short[c.SKU], Version: was.Version}
	next.OnHand = next.Available + j.unshipped[c.SKU]
	counted := s.Type == "stock.adjusted"
	if counted || next.OnHand != was.OnHand || s.Type == "product.created" {
		next.Version++
	}
	j.shelves[c.SKU] = append(j.shelves[c.SKU], stage[Shelf]{state: next, since: s})

	if deletion := j.deleted[c.SKU]; deletion != nil && deletion != s {
		j.Violate(check.TrueAnswers, "%s names %s, which %s had deleted", s.Event, c.SKU, deletion.Event)
	}
	if next.Available < 0 {
		j.Violate(check.NoOversell, "%s leaves %d of %s", s.Event, next.Available, c.SKU)
	}
	if was.Short > 0 && c.Change < 0 && !counted && s.Type != "product.deleted" {
		j.Violate(check.NoOversell, "%s sells %s while it is %d short", s.Event, c.SKU, was.Short)
	}
}
