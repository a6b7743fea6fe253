package chaos

import (
	"slices"
	"time"

	"shop/loadtest/internal/check"
)

// This file builds the model from the feed.
// Each event must have been asked for, and be allowed in the state that precedes it.

func (j *judge) replay() {
	j.model = model{
		shelves:   map[string]timeline[Shelf]{},
		stocked:   map[string]int64{},
		deleted:   map[string]*step{},
		unshipped: map[string]int64{},
		short:     map[string]int64{},
		orders:    map[string]*order{},
		effects:   map[string]*step{},
		held:      map[holder][]gain{},
	}
	for i, e := range j.Feed {
		if e.ID != int64(i+1) {
			j.Violate(check.LedgerAddsUp, "the reader got %s where event %d was due", e, i+1)
		}
		s := &step{Event: e, by: e.Seen}
		j.steps = append(j.steps, s)
		want, ok := j.apply(s)
		if ok && !sameChanges(e.Changes, want) {
			j.Violate(check.LedgerAddsUp, "%s changes the stock by %v, and should by %v", e, e.Changes, want)
		}
		j.checkQuantities(s)
		for _, c := range e.Changes {
			j.moveShelf(s, c)
		}
	}
	j.narrowCommits()
	for _, o := range j.placed {
		j.matchParcels(o)
	}
}

func sameChanges(changes []Change, want map[string]int64) bool {
	got := map[string]int64{}
	for _, c := range changes {
		got[c.SKU] += c.Change
	}
	return sameUnits(got, want)
}

// checkQuantities judges the units that an event says it concerns. It is called once the event has been applied.
func (j *judge) checkQuantities(s *step) {
	quantities := map[string]int64{}
	for _, c := range s.Changes {
		quantities[c.SKU] += c.Quantity
		if c.Quantity < 0 || c.Change != 0 && c.Quantity != max(c.Change, -c.Change) {
			j.Violate(check.LedgerAddsUp, "%s has the quantity %d for a change of %d", s.Event, c.Quantity, c.Change)
		}
	}
	var want map[string]int64
	switch o := j.orders[s.OrderID]; {
	case s.Type == "order.returned" && j.effects[s.Reason] == s:
		want = unitsOf(j.requestOf(s.Reason, Return).Lines)
	case o != nil && transitions[s.Type].to != "":
		want = o.last().units(+1)
	default:
		return
	}
	if !sameUnits(quantities, want) {
		j.Violate(check.LedgerAddsUp, "%s concerns the units %v, and should concern %v", s.Event, quantities, want)
	}
}

// requestOf returns the request that was sent with an idempotency key that has taken effect.
func (j *judge) requestOf(key string, op Op) Request {
	return j.byKey[key][slices.IndexFunc(j.byKey[key], func(c Call) bool { return c.Op == op })].Request
}

// apply returns the changes that the event should have, or false if it should not be there at all.
func (j *judge) apply(s *step) (changes map[string]int64, ok bool) {
	switch s.Type {
	case "product.created":
		return j.applyCreation(s), true
	case "product.deleted":
		return j.applyDeletion(s), true
	case "stock.adjusted":
		return j.applyCount(s)
	case "stock.restocked":
		r, ok := j.useKey(s, s.Reference, Restock)
		for _, line := range r.Lines {
			j.stocked[line.SKU] += line.Quantity
		}
		return orderState{lines: bySKU(r.Lines)}.units(+1), ok
	case "stock.decremented":
		r, ok := j.useKey(s, s.Reference, Decrement)
		return orderState{lines: bySKU(r.Lines)}.units(-1), ok
	case "order.reserved":
		r, ok := j.useKey(s, s.Reference, Place)
		if !ok {
			return nil, false
		}
		o := &order{id: s.OrderID, customer: r.Customer, returned: map[string]int64{}}
		j.orders[o.id] = o
		j.placed = append(j.placed, o)
		placed := orderState{status: Reserved, lines: bySKU(r.Lines)}
		return j.move(o, s, placed), true
	}
	o := j.orders[s.OrderID]
	if o == nil {
		j.Violate(check.TrueAnswers, "%s is of no order that the feed has placed", s.Event)
		return nil, false
	}
	switch s.Type {
	case "order.returned":
		return j.applyReturn(o, s)
	case "order.changed":
		return j.applyAmendment(o, s)
	case "order.shipped":
		return j.applyParcel(o, s)
	}
	return j.applyTransition(o, s)
}

// mayHaveCaused reports whether the call can have written the event. A refused call cannot.
func (c Call) mayHaveCaused(s *step) bool {
	return !c.Start.After(s.At) && (c.Unknown() || c.Granted() && !c.End.Before(s.At))
}

// useKey finds the request behind an event that names an idempotency key, and records that the request took effect.
func (j *judge) useKey(s *step, key string, op Op) (Request, bool) {
	i := slices.IndexFunc(j.byKey[key], func(c Call) bool { return c.Op == op && c.mayHaveCaused(s) })
	switch first := j.effects[key]; {
	case first != nil:
		j.Violate(check.TrueAnswers, "key %s took effect twice: in %s and in %s", key, first.Event, s.Event)
	case i < 0:
		j.Violate(check.TrueAnswers, "%s has the key %q, but no call with it was granted then, or left in doubt",
			s.Event, key)
	default:
		j.effects[key] = s
		return j.byKey[key][i].Request, true
	}
	return Request{}, false
}

func (j *judge) applyReturn(o *order, s *step) (changes map[string]int64, ok bool) {
	r, ok := j.useKey(s, s.Reason, Return)
	if !ok {
		return nil, false
	}
	next, refusal := o.last().afterReturn(r)
	if refusal == "invalid_request" {
		j.Violate(check.TrueAnswers, "%s guesses whether the units that order %s returns had left", s.Event, o.id)
		return nil, false
	}
	if r.OrderID != o.id || refusal != "" || !next.status.live() {
		j.Violate(check.TrueAnswers, "%s returns units that order %s does not have", s.Event, o.id)
		return nil, false
	}
	for _, line := range r.Lines {
		o.returned[line.SKU] += line.Quantity
	}
	changes = j.move(o, s, next)
	if r.Damaged {
		return nil, true
	}
	return changes, true
}

// applyAmendment finds the change of cart whose lines differ from the order's as the event says.
func (j *judge) applyAmendment(o *order, s *step) (changes map[string]int64, ok bool) {
	now := o.last()
	for _, c := range j.byOrder[o.id] {
		if c.Op != Amend || now.status != Reserved || !c.mayHaveCaused(s) {
			continue
		}
		next, differences := now.withCart(c.Lines), now.units(+1)
		for _, line := range c.Lines {
			differences[line.SKU] -= line.Quantity
		}
		if sameChanges(s.Changes, differences) {
			return j.move(o, s, next), true
		}
	}
	j.Violate(check.TrueAnswers,
		"%s changed order %s, which was %s, to a cart that no call was granted then, or left in doubt",
		s.Event, o.id, now.status)
	return nil, false
}

// A transition is a change of an order's status or expiry.
type transition struct {
	from []Status
	to   Status
	// asks reports whether a call requests the transition of an order in that state. It is nil if no call is needed.
	asks func(Call, orderState) bool
}

var transitions = map[string]transition{
	"order.extended": {
		from: []Status{Reserved},
		to:   Reserved,
		asks: func(c Call, _ orderState) bool { return c.Op == Extend },
	},
	"order.confirmed": {
		from: []Status{Reserved},
		to:   Confirmed,
		asks: func(c Call, _ orderState) bool { return c.Op == Confirm },
	},
	"order.revived": {
		from: []Status{Expired},
		to:   Confirmed,
		asks: func(c Call, _ orderState) bool { return c.Revive },
	},
	"order.expired":   {from: []Status{Reserved}, to: Expired},
	"order.cancelled": {from: []Status{Reserved, Confirmed, Expired}, to: Cancelled, asks: Call.cancels},
}

func (j *judge) applyTransition(o *order, s *step) (changes map[string]int64, ok bool) {
	t, now := transitions[s.Type], o.last()
	if !slices.Contains(t.from, now.status) {
		j.Violate(check.TrueAnswers, "%s came when order %s was %s", s.Event, o.id, now.status)
		return nil, false
	}
	caused := func(c Call) bool { return t.asks(c, now) && !c.paysForOtherLines(now) && c.mayHaveCaused(s) }
	if t.asks != nil && !slices.ContainsFunc(j.byOrder[o.id], caused) {
		j.Violate(check.TrueAnswers, "%s changed order %s, but no call for that was granted then, or left in doubt",
			s.Event, o.id)
	}
	next := now
	next.status = t.to
	return j.move(o, s, next), true
}

// move gives an order its next state, checks its customer's limits, and returns the changes of the units available.
func (j *judge) move(o *order, s *step, next orderState) map[string]int64 {
	changes := map[string]int64{}
	if was := o.last(); was.status.live() {
		changes = was.units(+1)
	}
	if next.status.live() {
		for sku, line := range next.lines {
			changes[sku] -= line.Quantity
		}
	}
	j.addUnshipped(o.last(), -1)
	j.addUnshipped(next, +1)
	if next.everShipped && len(next.waiting()) == 0 {
		next.hasShippedAt = true
	}
	o.timeline = append(o.timeline, stage[orderState]{state: next, since: s})

	j.applyLimits(o, s, changes)
	return changes
}

// addUnshipped adds a live order's waiting units, times sign, to the model's count.
func (j *judge) addUnshipped(state orderState, sign int64) {
	if !state.status.live() {
		return
	}
	for sku, units := range state.waiting() {
		j.unshipped[sku] += sign * units
	}
}

// applyLimits records what the order's customer gained or gave back in a step, and checks the customer's limits.
func (j *judge) applyLimits(o *order, s *step, changes map[string]int64) {
	for sku, change := range changes {
		h := holder{customer: o.customer, under: j.products[sku].countsUnder()}
		j.held[h] = append(j.held[h], gain{units: -change, step: s})
	}
	for _, p := range j.Plan.Products {
		has := j.holds(holder{customer: o.customer, under: p.countsUnder()})
		if changes[p.SKU] < 0 && p.Limit > 0 && has > p.Limit {
			j.Violate(check.NoOversell, "%s gives %s %d units of %s, past the limit of %d",
				s.Event, o.customer, has, p.countsUnder(), p.Limit)
		}
	}
}

// narrowCommits uses the answers to bound the time of each commit more closely. The feed's reader lags during a fault.
// A step was committed by the time that anyone was told of it, or of a later step of one of its products.
func (j *judge) narrowCommits() {
	for _, c := range j.Calls {
		if !c.Granted() || c.Op == CloseKey {
			continue
		}
		if s := j.effects[c.Key]; s != nil {
			s.committedBy(c.End)
		}
		// An order is shown as expired from its expiry time on, even before the expiry is committed.
		if o := j.orders[c.Answer.ID]; o != nil && c.Answer.State != Expired {
			s := o.firstWas(c.Answer)
			if s != nil {
				s.committedBy(c.End)
			}
		}
	}
	next := map[string]time.Time{}
	for _, s := range slices.Backward(j.steps) {
		for _, c := range s.Changes {
			if by, ok := next[c.SKU]; ok {
				s.committedBy(by)
			}
		}
		for _, c := range s.Changes {
			next[c.SKU] = s.by
		}
	}
}
