package check

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"shop/loadtest/internal/traffic"
)

// This file judges that nothing wrong was stored or said.

func (j *judge) checkStock() {
	j.Found.CouldNotOversell = cmp.Or(j.CannotOversell, j.lackOfDemand())
	j.Checked(NoOversell, j.Found.CouldNotOversell == "")
	j.Checked(LedgerAddsUp, j.Ledgers != nil)
	if j.Ledgers == nil {
		j.countGrants()
	}
	for _, sku := range slices.Sorted(maps.Keys(j.Ledgers)) {
		l := j.Ledgers[sku]
		j.CheckLedger(sku, l, j.Stocked+l.Added)
		if j.TargetSKU == "" || j.TargetSKU == sku {
			j.Count(j.Stocked+l.Added, l.Sold())
		}
	}
}

// lackOfDemand is empty if more buyers wanted some product than it had units.
func (j *judge) lackOfDemand() string {
	wanted := map[string]int64{}
	for _, b := range j.buyers {
		for _, sku := range b.attempts[0].Cart {
			wanted[sku]++
			if wanted[sku] > j.Stocked {
				return ""
			}
		}
	}
	return "it could not have oversold: no product had more buyers than units"
}

// anyExpired reports whether an order expired at its proper time.
func (all Ledgers) anyExpired() bool {
	for _, ledger := range all {
		if slices.ContainsFunc(ledger.Orders, func(o Order) bool { return !o.Live && !o.ClosedEarly }) {
			return true
		}
	}
	return false
}

// countGrants counts the units sold from the buyers' answers, for a run whose ledger was not read.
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
		j.checkOversell(sku, j.Stocked, sold[sku])
		j.Count(j.Stocked, sold[sku])
	}
}

func (j *judge) checkAnswers() {
	j.Checked(TrueAnswers, j.Ledgers != nil)
	for sku, ledger := range j.Ledgers {
		for _, o := range ledger.Orders {
			if b := j.buyers[o.Customer]; b != nil {
				b.lines = append(b.lines, line{o, sku})
			} else {
				j.Violate(TrueAnswers, "nobody asked for order %s", o.ID)
			}
		}
	}
	for _, b := range j.buyers {
		if j.Ledgers != nil && len(b.lines) == 0 && b.was(traffic.Granted) {
			j.Found.LostOrders++
		}
	}
	owners := make(map[string]string, len(j.buyers))
	for _, a := range j.Attempts {
		if granted(a) {
			if owner, ok := owners[a.OrderID]; ok && owner != a.Key {
				j.Violate(TrueAnswers, "buyers %s and %s were both given order %s", owner, a.Key, a.OrderID)
			}
			owners[a.OrderID] = a.Key
		}
		if j.Ledgers != nil {
			j.checkAnswer(a, j.buyers[a.Key])
		}
	}
}

func (j *judge) checkAnswer(a traffic.Attempt, b *buyer) {
	if len(b.lines) == 0 {
		if granted(a) {
			j.Violate(TrueAnswers, "buyer %s was given order %s, which is not in the ledger", a.Key, a.OrderID)
		}
		return
	}
	order := b.lines[0]
	unasked := func(l line) bool { return l.Units+l.Returned != 1 || !slices.Contains(a.Cart, l.sku) }
	switch {
	case slices.ContainsFunc(b.lines, func(l line) bool { return l.ID != order.ID }):
		j.Violate(TrueAnswers, "buyer %s has several orders for one key", a.Key)
	case granted(a) && order.ID != a.OrderID:
		j.Violate(TrueAnswers, "buyer %s was given order %s, but has order %s", a.Key, a.OrderID, order.ID)
	case len(b.lines) != len(a.Cart) || slices.ContainsFunc(b.lines, unasked):
		j.Violate(TrueAnswers, "buyer %s's order %s is not in the ledger as asked", a.Key, order.ID)
	case order.ClosedEarly:
		j.Violate(TrueAnswers, "buyer %s's order %s was closed before its time", a.Key, order.ID)
	// A 503 says only that its own attempt had no effect. A 409 also settles an earlier attempt of unknown outcome.
	case a.Outcome() == traffic.Refused && !b.was(traffic.Granted) && (a.IsFinal() || !b.was(traffic.Unknown)):
		j.Violate(TrueAnswers, "buyer %s was told %s, but has order %s", a.Key, a.Code, order.ID)
	}
}

// checkUndersell errs in the service's favour: a unit counts as gone from the moment its buyer first asked.
func (j *judge) checkUndersell() {
	j.Checked(NoUndersell, true)
	gone := map[string][]time.Time{}
	for _, b := range j.buyers {
		if len(b.lines) > 0 || j.Ledgers == nil && (b.was(traffic.Granted) || b.was(traffic.Unknown)) {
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
		if l := j.Ledgers[sku]; l != nil {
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
			j.Violate(NoUndersell, "buyer %s was told sold out while at least %d units were left", a.Key, scarcest)
			return
		}
	}
}
