package chaos

import (
	"slices"

	"shop/loadtest/internal/check"
)

// This file replays parcels. A parcel's event has its units but no idempotency key, and two requests may ask for the
// same units. So the events are applied first, and are then matched with the requests of their order.

// A parcel is the units that left in one event.
type parcel struct {
	*step
	units map[string]int64
	// last says that the parcel took all the units that were waiting.
	last bool
}

func (j *judge) applyParcel(o *order, s *step) (changes map[string]int64, ok bool) {
	units := map[string]int64{}
	for _, c := range s.Changes {
		units[c.SKU] += c.Quantity
	}
	next, enough := o.last().afterParcel(units)
	switch {
	case next.status != Confirmed:
		j.Violate(check.TrueAnswers, "%s came when order %s was %s", s.Event, o.id, next.status)
	case sameUnits(units, nil):
		j.Violate(check.TrueAnswers, "%s ships nothing of order %s", s.Event, o.id)
	case !enough:
		j.Violate(check.TrueAnswers, "%s ships more than is waiting in order %s", s.Event, o.id)
	default:
		o.parcels = append(o.parcels, parcel{step: s, units: units, last: len(next.waiting()) == 0})
		return j.move(o, s, next), true
	}
	return nil, false
}

func (c Call) mayHaveShipped(p parcel) bool {
	asks := c.Lines == nil && p.last || sameUnits(unitsOf(c.Lines), p.units)
	return c.Op == Ship && asks && c.mayHaveCaused(p.step)
}

// matchParcels gives each of an order's parcels a request of its own, and records those requests in j.effects.
// It takes the match under which the fewest answers are wrong, so that checkAnswer blames no true answer.
func (j *judge) matchParcels(o *order) {
	calls := slices.DeleteFunc(slices.Clone(j.byOrder[o.id]), func(c Call) bool { return c.Op != Ship })
	for tolerated := range len(calls) + 1 {
		if j.match(o.parcels, calls, func() bool { return j.countWronglyAnswered(calls) <= tolerated }) {
			return
		}
	}
	j.Violate(check.TrueAnswers, "order %s has a parcel that no request of its own was granted, or left in doubt", o.id)
}

// countWronglyAnswered counts the calls whose idempotency key got a wrong answer, in that call or another.
func (j *judge) countWronglyAnswered(calls []Call) (n int) {
	for _, c := range calls {
		if slices.ContainsFunc(j.byKey[c.Key], func(other Call) bool { return j.wrongAnswer(other) != "" }) {
			n++
		}
	}
	return n
}

// match tries each way to give the parcels to the calls, and leaves in j.effects the first that is accepted.
// An order has only a few parcels and calls, so the search is short.
func (j *judge) match(parcels []parcel, calls []Call, accept func() bool) bool {
	if len(parcels) == 0 {
		return accept()
	}
	for i, c := range calls {
		if !c.mayHaveShipped(parcels[0]) || j.effects[c.Key] != nil {
			continue
		}
		if c.Key != "" {
			j.effects[c.Key] = parcels[0].step
		}
		if j.match(parcels[1:], slices.Concat(calls[:i], calls[i+1:]), accept) {
			return true
		}
		delete(j.effects, c.Key)
	}
	return false
}
