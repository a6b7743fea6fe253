package audit

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"shop/loadtest/internal/traffic"
)

// This file judges promises 1 to 4: that nothing wrong was stored or said.

func (j *judge) checkStock() {
	j.checked[NoOversell], j.checked[BooksAddUp] = true, j.Books != nil
	if j.Books == nil {
		j.countGrants()
	}
	for _, sku := range slices.Sorted(maps.Keys(j.Books)) {
		l := j.Books[sku]
		stocked, sold := j.Stocked+l.Added, l.sold()
		j.count(sku, stocked, sold)
		switch {
		case l.Stocked != stocked:
			j.violate(BooksAddUp, fmt.Sprintf("%d units of %s were stocked, but the books say %d", stocked, sku, l.Stocked))
		case l.Available+sold != l.Stocked:
			j.violate(BooksAddUp, fmt.Sprintf("%d available and %d sold do not make the %d stocked of %s", l.Available, sold, l.Stocked, sku))
		case l.Movement != l.Available:
			j.violate(BooksAddUp, fmt.Sprintf("%d of %s are available, but the movements add up to %d", l.Available, sku, l.Movement))
		}
	}
}

// countGrants takes the buyers' word for what was sold.
func (j *judge) countGrants() {
	sold := map[string]int64{}
	for _, b := range j.buyers {
		for _, sku := range b.attempts[0].Cart {
			units := sold[sku]
			if b.was(traffic.Granted) {
				units++
			}
			sold[sku] = units
		}
	}
	for _, sku := range slices.Sorted(maps.Keys(sold)) {
		j.count(sku, j.Stocked, sold[sku])
	}
}

func (j *judge) count(sku string, stocked, sold int64) {
	if sold > stocked {
		j.violate(NoOversell, fmt.Sprintf("%d units were sold of the %d of %s", sold, stocked, sku))
	}
	if j.Struck == "" || j.Struck == sku {
		j.found.Stocked += stocked
		j.found.Sold += sold
		j.found.Oversold += max(0, sold-stocked)
	}
}

func (j *judge) checkAnswers() {
	j.checked[TrueAnswers] = j.Books != nil
	for sku, ledger := range j.Books {
		for _, o := range ledger.Orders {
			if b := j.buyers[o.Customer]; b != nil {
				b.lines = append(b.lines, line{o, sku})
			} else {
				j.violate(TrueAnswers, fmt.Sprintf("nobody asked for order %s", o.ID))
			}
		}
	}
	for _, b := range j.buyers {
		if j.Books != nil && len(b.lines) == 0 && b.was(traffic.Granted) {
			j.found.LostOrders++
		}
	}
	owners := make(map[string]string, len(j.buyers))
	for _, a := range j.Attempts {
		if granted(a) {
			if owner, ok := owners[a.OrderID]; ok && owner != a.Key {
				j.violate(TrueAnswers, fmt.Sprintf("buyers %s and %s were both given order %s", owner, a.Key, a.OrderID))
			}
			owners[a.OrderID] = a.Key
		}
		if j.Books != nil {
			j.checkAnswer(a, j.buyers[a.Key])
		}
	}
}

func (j *judge) checkAnswer(a traffic.Attempt, b *buyer) {
	if len(b.lines) == 0 {
		if granted(a) {
			j.violate(TrueAnswers, fmt.Sprintf("buyer %s was given order %s, which is not in the books", a.Key, a.OrderID))
		}
		return
	}
	order := b.lines[0]
	unasked := func(l line) bool { return l.Units+l.Returned != 1 || !slices.Contains(a.Cart, l.sku) }
	switch {
	case slices.ContainsFunc(b.lines, func(l line) bool { return l.ID != order.ID }):
		j.violate(TrueAnswers, fmt.Sprintf("buyer %s has several orders for one key", a.Key))
	case granted(a) && order.ID != a.OrderID:
		j.violate(TrueAnswers, fmt.Sprintf("buyer %s was given order %s, but has order %s", a.Key, a.OrderID, order.ID))
	case len(b.lines) != len(a.Cart) || slices.ContainsFunc(b.lines, unasked):
		j.violate(TrueAnswers, fmt.Sprintf("buyer %s's order %s is not in the books as asked", a.Key, order.ID))
	case order.ClosedEarly:
		j.violate(TrueAnswers, fmt.Sprintf("buyer %s's order %s was closed before its time", a.Key, order.ID))
	// A 503 speaks only for its own attempt. A 409 also settles an earlier unknown one.
	case a.Outcome() == traffic.Refused && !b.was(traffic.Granted) && (a.Settles() || !b.was(traffic.Unknown)):
		j.violate(TrueAnswers, fmt.Sprintf("buyer %s was told %s, but has order %s", a.Key, a.Code, order.ID))
	}
}

// checkUndersell gives the service every benefit: a unit counts as gone from the moment its buyer first asked.
func (j *judge) checkUndersell() {
	j.checked[NoUndersell] = true
	gone := map[string][]time.Time{}
	for _, b := range j.buyers {
		if len(b.lines) > 0 || j.Books == nil && (b.was(traffic.Granted) || b.was(traffic.Unknown)) {
			for _, sku := range b.attempts[0].Cart {
				gone[sku] = append(gone[sku], b.attempts[0].Start)
			}
		}
	}
	for _, times := range gone {
		slices.SortFunc(times, time.Time.Compare)
	}
	leftAt := func(sku string, at time.Time) int64 {
		taken, _ := slices.BinarySearchFunc(gone[sku], at.Add(1), time.Time.Compare)
		left := j.Stocked - int64(taken)
		if l := j.Books[sku]; l != nil {
			left -= l.Decremented + l.Removed
		}
		return left
	}
	for _, a := range j.Attempts {
		if !soldOut(a) {
			continue
		}
		scarcest := j.Stocked
		for _, sku := range a.Cart {
			scarcest = min(scarcest, leftAt(sku, a.End))
		}
		if scarcest > 0 {
			j.violate(NoUndersell, fmt.Sprintf("buyer %s was told sold out while at least %d units were left", a.Key, scarcest))
			return
		}
	}
}
