package chaos

import (
	"slices"

	"shop/loadtest/internal/check"
)

// This file replays parcels. A parcel's event has its units but no idempotency key, and two requests may ask for the
// same units. So the events are applied first, and are then matched with the requests of their order.

// A parcel is the units that one event shipped.
type parcel struct {
	event *timedEvent
	units map[string]int64
	// isLast says that the parcel shipped all the order's remaining units.
	isLast bool
}

func (j *judge) applyParcel(o *order, e *timedEvent) (changes map[string]int64, ok bool) {
	units := map[string]int64{}
	for _, c := range e.Changes {
		units[c.SKU] += c.Quantity
	}
	next, enough := o.last().afterParcel(units)
	switch {
	case next.status != Confirmed:
		j.Violate(check.TrueAnswers, "%s came when order %s was %s", e.Event, o.id, next.status)
	case sameUnits(units, nil):
		j.Violate(check.TrueAnswers, "%s ships nothing of order %s", e.Event, o.id)
	case !enough:
		j.Violate(check.TrueAnswers, "%s ships more units than order %s has left to ship", e.Event, o.id)
	default:
		o.parcels = append(o.parcels, parcel{event: e, units: units, isLast: len(next.unshipped()) == 0})
		return j.advanceOrder(o, e, next), true
	}
	return nil, false
}

// mayHaveShipped reports whether the call can have shipped the parcel. A call without lines ships all remaining units.
func (c Call) mayHaveShipped(p parcel) bool {
	asksForParcel := c.Lines == nil && p.isLast || sameUnits(unitsOf(c.Lines), p.units)
	return c.Op == Ship && asksForParcel && c.mayHaveCaused(p.event)
}

// matchParcels assigns each of an order's parcels to a different call, and records the assignment in j.effects. If
// several assignments are possible, it chooses the one under which the fewest responses are wrong. Otherwise
// checkAnswer could report a correct response only because the judge had guessed wrongly.
func (j *judge) matchParcels(o *order) {
	calls := slices.DeleteFunc(slices.Clone(j.callsByOrder[o.id]), func(c Call) bool { return c.Op != Ship })
	for tolerated := range len(calls) + 1 {
		if j.tryAssignments(o.parcels, calls, func() bool { return j.countWronglyAnswered(calls) <= tolerated }) {
			return
		}
	}
	j.Violate(check.TrueAnswers, "order %s has a parcel for which "+noPossibleCause, o.id)
}

// countWronglyAnswered counts the calls whose idempotency key got a wrong answer, in that call or another.
func (j *judge) countWronglyAnswered(calls []Call) (n int) {
	isWrong := func(c Call) bool { return j.whyWrongAnswer(c) != "" }
	for _, c := range calls {
		if slices.ContainsFunc(j.callsByIdempotencyKey[c.IdempotencyKey], isWrong) {
			n++
		}
	}
	return n
}

// tryAssignments tries each way to assign the parcels to the calls, and reports whether accept approved of one. It
// leaves that assignment in j.effects. An order has only a few parcels and calls, so the search is short.
func (j *judge) tryAssignments(parcels []parcel, calls []Call, accept func() bool) bool {
	if len(parcels) == 0 {
		return accept()
	}
	for i, c := range calls {
		if !c.mayHaveShipped(parcels[0]) || j.effects[c.IdempotencyKey] != nil {
			continue
		}
		if c.IdempotencyKey != "" {
			j.effects[c.IdempotencyKey] = parcels[0].event
		}
		if j.tryAssignments(parcels[1:], slices.Concat(calls[:i], calls[i+1:]), accept) {
			return true
		}
		delete(j.effects, c.IdempotencyKey)
	}
	return false
}
