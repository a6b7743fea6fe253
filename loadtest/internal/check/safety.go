package check

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"shop/loadtest/internal/traffic"
)

// This file checks the safety invariants: nothing is oversold or undersold, the ledger adds up, and answers are true.

func (j *judge) checkStock() {
	j.Finding.WhyCouldNotOversell = cmp.Or(j.WhyCannotOversell, j.whyDemandWasTooLow())
	j.MarkCheckedIf(NoOversell, j.Finding.WhyCouldNotOversell == "")
	j.MarkCheckedIf(LedgerAddsUp, j.Ledgers != nil)
	if j.Ledgers == nil {
		j.countGrants()
	}
	for _, sku := range slices.Sorted(maps.Keys(j.Ledgers)) {
		l := j.Ledgers[sku]
		j.CheckLedger(sku, l, j.Stocked+l.Added)
		if j.TargetSKU == "" || j.TargetSKU == sku {
			j.AddToTotals(j.Stocked+l.Added, l.Sold())
		}
	}
}

// whyDemandWasTooLow returns a reason if no product had more buyers than units. Otherwise it returns "".
func (j *judge) whyDemandWasTooLow() string {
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

// anyExpired reports whether any order expired normally, at the end of its TTL.
func (all Ledgers) anyExpired() bool {
	for _, ledger := range all {
		if slices.ContainsFunc(ledger.Orders, func(o OrderLine) bool { return !o.Live && !o.ClosedEarly }) {
			return true
		}
	}
	return false
}

// countGrants uses the buyers' answers to count the units sold, for a run whose ledger was not read.
func (j *judge) countGrants() {
	sold := map[string]int64{}
	for _, b := range j.buyers {
		for _, sku := range b.attempts[0].Cart {
			units := sold[sku] // A product that sold nothing still needs an entry, for the totals.
			if b.hadOutcome(traffic.Granted) {
				units++
			}
			sold[sku] = units
		}
	}
	for _, sku := range slices.Sorted(maps.Keys(sold)) {
		j.checkOversell(sku, j.Stocked, sold[sku])
		j.AddToTotals(j.Stocked, sold[sku])
	}
}

func (j *judge) checkAnswers() {
	j.MarkCheckedIf(TrueAnswers, j.Ledgers != nil)
	for sku, ledger := range j.Ledgers {
		for _, o := range ledger.Orders {
			// A buyer's customer id is the same as its idempotency key.
			if b := j.buyers[o.Customer]; b != nil {
				b.lines = append(b.lines, line{OrderLine: o, sku: sku})
			} else {
				j.Violate(TrueAnswers, "nobody asked for order %s", o.ID)
			}
		}
	}
	for _, b := range j.buyers {
		if j.Ledgers != nil && len(b.lines) == 0 && b.hadOutcome(traffic.Granted) {
			j.Finding.LostOrders++
		}
	}
	owners := make(map[string]string, len(j.buyers))
	for _, a := range j.Attempts {
		if isGranted(a) {
			if owner, ok := owners[a.OrderID]; ok && owner != a.IdempotencyKey {
				j.Violate(TrueAnswers, "buyers %s and %s were both given order %s", owner, a.IdempotencyKey, a.OrderID)
			}
			owners[a.OrderID] = a.IdempotencyKey
		}
		if j.Ledgers != nil {
			j.checkAnswer(a, j.buyers[a.IdempotencyKey])
		}
	}
}

func (j *judge) checkAnswer(a traffic.Attempt, b *buyer) {
	if len(b.lines) == 0 {
		if isGranted(a) {
			j.Violate(TrueAnswers, "buyer %s was given order %s, which is not in the ledger",
				a.IdempotencyKey, a.OrderID)
		}
		return
	}
	order := b.lines[0]
	isUnrequested := func(l line) bool { return l.Units+l.Returned != 1 || !slices.Contains(a.Cart, l.sku) }
	switch {
	case slices.ContainsFunc(b.lines, func(l line) bool { return l.ID != order.ID }):
		j.Violate(TrueAnswers, "buyer %s has several orders for one idempotency key", a.IdempotencyKey)
	case isGranted(a) && order.ID != a.OrderID:
		j.Violate(TrueAnswers, "buyer %s was given order %s, but has order %s", a.IdempotencyKey, a.OrderID, order.ID)
	case len(b.lines) != len(a.Cart) || slices.ContainsFunc(b.lines, isUnrequested):
		j.Violate(TrueAnswers, "buyer %s's order %s has lines in the ledger that differ from the cart",
			a.IdempotencyKey, order.ID)
	case order.ClosedEarly:
		j.Violate(TrueAnswers, "buyer %s's order %s was cancelled without a request, or expired early",
			a.IdempotencyKey, order.ID)
	case a.Outcome() == traffic.Refused && !b.hadOutcome(traffic.Granted) &&
		(a.IsFinal() || !b.hadOutcome(traffic.Unknown)):
		// A final refusal, such as a 409, means that neither this attempt nor an earlier one had any effect, so the
		// order must not exist. A 503 applies only to this attempt. It is wrong only if no attempt with an unknown
		// outcome can have placed the order.
		j.Violate(TrueAnswers, "buyer %s was told %s, but has order %s", a.IdempotencyKey, a.Code, order.ID)
	}
}

// checkUndersell checks that the product can have been sold out whenever a buyer was told so. The time of each commit
// is unknown, so the check favours the service: a unit counts as sold from the start of its buyer's first attempt.
func (j *judge) checkUndersell() {
	j.MarkCheckedIf(NoUndersell, true)
	soldAt := map[string][]time.Time{}
	for _, b := range j.buyers {
		mayHaveBought := b.hadOutcome(traffic.Granted) || b.hadOutcome(traffic.Unknown)
		if len(b.lines) > 0 || j.Ledgers == nil && mayHaveBought {
			for _, sku := range b.attempts[0].Cart {
				soldAt[sku] = append(soldAt[sku], b.attempts[0].Start)
			}
		}
	}
	for _, times := range soldAt {
		slices.SortFunc(times, time.Time.Compare)
	}
	unitsLeftAt := func(sku string, at time.Time) int64 {
		taken, _ := slices.BinarySearchFunc(soldAt[sku], at.Add(time.Nanosecond), time.Time.Compare)
		left := j.Stocked - int64(taken)
		if l := j.Ledgers[sku]; l != nil {
			left -= l.Decremented + l.Removed
		}
		return left
	}
	for _, a := range j.Attempts {
		if !isSoldOut(a) {
			continue
		}
		fewestUnitsLeft := j.Stocked
		for _, sku := range a.Cart {
			fewestUnitsLeft = min(fewestUnitsLeft, unitsLeftAt(sku, a.End))
		}
		if fewestUnitsLeft > 0 {
			j.Violate(NoUndersell, "buyer %s was told sold out while at least %d units were left",
				a.IdempotencyKey, fewestUnitsLeft)
			return
		}
	}
}
