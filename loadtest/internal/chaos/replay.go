package chaos

import (
	"slices"
	"time"

	"shop/loadtest/internal/check"
)

// This file builds the model from the feed. Some request must have asked for each event, and the event must be valid in
// the state that precedes it.

// noPossibleCause ends the description of an event for which mayHaveCaused is false for every matching call.
const noPossibleCause = "no matching call was granted at that time or had an unknown outcome"

func (j *judge) replay() {
	j.model = model{
		stockLevels:  map[string]timeline[StockLevel]{},
		stocked:      map[string]int64{},
		deletions:    map[string]*timedEvent{},
		unshipped:    map[string]int64{},
		short:        map[string]int64{},
		orders:       map[string]*order{},
		effects:      map[string]*timedEvent{},
		quotaChanges: map[quota][]quotaChange{},
	}
	for i, event := range j.Feed {
		e := &timedEvent{Event: event, committedBy: event.Seen}
		if e.ID != int64(i+1) {
			j.Violate(check.LedgerAddsUp, "the feed has %s where event %d should be", event, i+1)
		}
		j.events = append(j.events, e)
		want, ok := j.apply(e)
		if ok && !sameChanges(e.Changes, want) {
			j.Violate(check.LedgerAddsUp, "%s changes the stock by %v instead of %v", event, e.Changes, want)
		}
		j.checkQuantities(e)
		for _, c := range e.Changes {
			j.advanceStockLevel(e, c)
		}
	}
	j.tightenCommitBounds()
	for _, o := range j.placedOrders {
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

// checkQuantities checks the Quantity of each of an event's changes. The event must already have been applied.
func (j *judge) checkQuantities(e *timedEvent) {
	quantities := map[string]int64{}
	for _, c := range e.Changes {
		quantities[c.SKU] += c.Quantity
		if c.Quantity < 0 || c.Change != 0 && c.Quantity != max(c.Change, -c.Change) {
			j.Violate(check.LedgerAddsUp, "%s has the quantity %d for a change of %d", e.Event, c.Quantity, c.Change)
		}
	}
	var want map[string]int64
	switch o := j.orders[e.OrderID]; {
	case e.Type == "order.returned" && j.effects[e.Reason] == e:
		want = unitsOf(j.requestOf(e.Reason, Return).Lines)
	case o != nil && transitions[e.Type].to != "":
		want = o.last().units()
	default:
		return
	}
	if !sameUnits(quantities, want) {
		j.Violate(check.LedgerAddsUp, "%s has the quantities %v instead of %v", e.Event, quantities, want)
	}
}

// requestOf returns the request that was sent with an idempotency key that has taken effect.
func (j *judge) requestOf(idempotencyKey string, op Op) Request {
	calls := j.callsByIdempotencyKey[idempotencyKey]
	i := slices.IndexFunc(calls, func(c Call) bool { return c.Op == op })
	return calls[i].Request
}

// apply applies an event to the model, and returns the changes of the available units that the event should report. It
// returns false, after recording a violation, if the event cannot be applied.
func (j *judge) apply(e *timedEvent) (changes map[string]int64, ok bool) {
	switch e.Type {
	case "product.created":
		return j.applyCreation(e), true
	case "product.deleted":
		return j.applyDeletion(e), true
	case "stock.adjusted":
		return j.applyCount(e)
	case "stock.restocked":
		r, ok := j.recordEffect(e, e.Reference, Restock)
		for _, line := range r.Lines {
			j.stocked[line.SKU] += line.Quantity
		}
		return unitsOf(r.Lines), ok
	case "stock.decremented":
		r, ok := j.recordEffect(e, e.Reference, Decrement)
		return negated(unitsOf(r.Lines)), ok
	case "order.reserved":
		r, ok := j.recordEffect(e, e.Reference, Place)
		if !ok {
			return nil, false
		}
		o := &order{id: e.OrderID, customer: r.Customer, returned: map[string]int64{}}
		j.orders[o.id] = o
		j.placedOrders = append(j.placedOrders, o)
		placed := orderState{status: Reserved, lines: bySKU(r.Lines)}
		return j.advanceOrder(o, e, placed), true
	}
	o := j.orders[e.OrderID]
	if o == nil {
		j.Violate(check.TrueAnswers, "%s refers to an order that no earlier event created", e.Event)
		return nil, false
	}
	switch e.Type {
	case "order.returned":
		return j.applyReturn(o, e)
	case "order.changed":
		return j.applyCartChange(o, e)
	case "order.shipped":
		return j.applyParcel(o, e)
	}
	return j.applyTransition(o, e)
}

// mayHaveCaused reports whether the call can have written the event. The call must have started before the event, and
// either have been granted after it or have an unknown outcome.
func (c Call) mayHaveCaused(e *timedEvent) bool {
	return !c.Start.After(e.At) && (c.Unknown() || c.Granted() && !c.End.Before(e.At))
}

// recordEffect finds the request behind an event that has an idempotency key, and records that the request took effect.
// It returns false, after recording a violation, if there is no such request or the idempotency key has already taken
// effect.
func (j *judge) recordEffect(e *timedEvent, idempotencyKey string, op Op) (Request, bool) {
	calls := j.callsByIdempotencyKey[idempotencyKey]
	i := slices.IndexFunc(calls, func(c Call) bool { return c.Op == op && c.mayHaveCaused(e) })
	switch first := j.effects[idempotencyKey]; {
	case first != nil:
		j.Violate(check.TrueAnswers, "idempotency key %s took effect twice: in %s and in %s",
			idempotencyKey, first.Event, e.Event)
	case i < 0:
		j.Violate(check.TrueAnswers, "%s has the idempotency key %q, but "+noPossibleCause,
			e.Event, idempotencyKey)
	default:
		j.effects[idempotencyKey] = e
		return calls[i].Request, true
	}
	return Request{}, false
}

func (j *judge) applyReturn(o *order, e *timedEvent) (changes map[string]int64, ok bool) {
	r, ok := j.recordEffect(e, e.Reason, Return)
	if !ok {
		return nil, false
	}
	next, refusal := o.last().afterReturn(r)
	if refusal == "invalid_request" {
		j.Violate(check.TrueAnswers, "%s accepts a return that does not say whether its units of order %s were shipped",
			e.Event, o.id)
		return nil, false
	}
	if r.OrderID != o.id || refusal != "" || !next.status.isLive() {
		j.Violate(check.TrueAnswers, "%s returns units that order %s does not have", e.Event, o.id)
		return nil, false
	}
	for _, line := range r.Lines {
		o.returned[line.SKU] += line.Quantity
	}
	changes = j.advanceOrder(o, e, next)
	if r.Damaged {
		return nil, true
	}
	return changes, true
}

// applyCartChange looks for a call whose new cart differs from the order's lines by the event's changes, and gives the
// order that cart.
func (j *judge) applyCartChange(o *order, e *timedEvent) (changes map[string]int64, ok bool) {
	current := o.last()
	for _, c := range j.callsByOrder[o.id] {
		if c.Op != ChangeCart || current.status != Reserved || !c.mayHaveCaused(e) {
			continue
		}
		next, differences := current.withCart(c.Lines), current.units()
		for _, line := range c.Lines {
			differences[line.SKU] -= line.Quantity
		}
		if sameChanges(e.Changes, differences) {
			return j.advanceOrder(o, e, next), true
		}
	}
	j.Violate(check.TrueAnswers,
		"%s changed the cart of order %s, which was %s, but "+noPossibleCause,
		e.Event, o.id, current.status)
	return nil, false
}

// A transition is a change of an order's status or expiry.
type transition struct {
	from []Status
	to   Status
	// isRequestedBy reports whether a call asks for this transition of an order in the given state. It is nil for a
	// transition that needs no request.
	isRequestedBy func(Call, orderState) bool
}

// transitions maps an event's type to its transition.
var transitions = map[string]transition{
	"order.extended": {
		from:          []Status{Reserved},
		to:            Reserved,
		isRequestedBy: func(c Call, _ orderState) bool { return c.Op == Extend },
	},
	"order.confirmed": {
		from:          []Status{Reserved},
		to:            Confirmed,
		isRequestedBy: func(c Call, _ orderState) bool { return c.Op == Confirm },
	},
	"order.revived": {
		from:          []Status{Expired},
		to:            Confirmed,
		isRequestedBy: func(c Call, _ orderState) bool { return c.Revive },
	},
	"order.expired":   {from: []Status{Reserved}, to: Expired},
	"order.cancelled": {from: []Status{Reserved, Confirmed, Expired}, to: Cancelled, isRequestedBy: Call.canCancel},
}

func (j *judge) applyTransition(o *order, e *timedEvent) (changes map[string]int64, ok bool) {
	t, current := transitions[e.Type], o.last()
	if !slices.Contains(t.from, current.status) {
		j.Violate(check.TrueAnswers, "%s came when order %s was %s", e.Event, o.id, current.status)
		return nil, false
	}
	isCause := func(c Call) bool {
		return t.isRequestedBy(c, current) && !c.isStaleConfirm(current) && c.mayHaveCaused(e)
	}
	if t.isRequestedBy != nil && !slices.ContainsFunc(j.callsByOrder[o.id], isCause) {
		j.Violate(check.TrueAnswers, "%s changed order %s, but "+noPossibleCause, e.Event, o.id)
	}
	next := current
	next.status = t.to
	return j.advanceOrder(o, e, next), true
}

// advanceOrder gives an order its next state and checks its customer's limits. It returns the resulting changes of the
// available units.
func (j *judge) advanceOrder(o *order, e *timedEvent, next orderState) map[string]int64 {
	changes := map[string]int64{}
	if was := o.last(); was.status.isLive() {
		changes = was.units()
	}
	if next.status.isLive() {
		for sku, line := range next.lines {
			changes[sku] -= line.Quantity
		}
	}
	j.addUnshipped(o.last(), -1)
	j.addUnshipped(next, +1)
	if next.everShipped && len(next.unshipped()) == 0 {
		next.hasShippedAt = true
	}
	o.timeline = append(o.timeline, timelineEntry[orderState]{state: next, since: e})

	j.applyLimits(o, e, changes)
	return changes
}

// addUnshipped adds a live order's unshipped units to j.unshipped if sign is +1, or subtracts them if sign is -1.
func (j *judge) addUnshipped(state orderState, sign int64) {
	if !state.status.isLive() {
		return
	}
	for sku, units := range state.unshipped() {
		j.unshipped[sku] += sign * units
	}
}

// applyLimits records the units that an event gave to or took from the order's customer, and checks the limits.
func (j *judge) applyLimits(o *order, e *timedEvent, changes map[string]int64) {
	for sku, change := range changes {
		q := quota{customer: o.customer, scope: j.products[sku].limitScope()}
		j.quotaChanges[q] = append(j.quotaChanges[q], quotaChange{units: -change, event: e})
	}
	for _, p := range j.Plan.Products {
		used := j.quotaUsed(quota{customer: o.customer, scope: p.limitScope()})
		if changes[p.SKU] < 0 && p.Limit > 0 && used > p.Limit {
			j.Violate(check.NoOversell, "%s gives %s %d units of %s, past the limit of %d",
				e.Event, o.customer, used, p.limitScope(), p.Limit)
		}
	}
}

// tightenCommitBounds lowers the upper bound on each event's commit time. The initial bound is the time at which the
// feed's reader received the event, which can be much later during a fault. Two other bounds apply. If a response
// shows the event's effect, the event was committed before that response arrived. An event was also committed no later
// than the next event of any of its products.
func (j *judge) tightenCommitBounds() {
	for _, c := range j.Calls {
		if !c.Granted() || c.Op == CloseIdempotencyKey {
			continue
		}
		if e := j.effects[c.IdempotencyKey]; e != nil {
			e.tightenCommitBound(c.End)
		}
		// An order is shown as expired from its expiry time on, even before the expiry is committed.
		if o := j.orders[c.Answer.ID]; o != nil && c.Answer.OrderStatus != Expired {
			e := o.firstEventMatching(c.Answer)
			if e != nil {
				e.tightenCommitBound(c.End)
			}
		}
	}
	boundOfNextEvent := map[string]time.Time{} // by SKU
	for _, e := range slices.Backward(j.events) {
		for _, c := range e.Changes {
			if bound, ok := boundOfNextEvent[c.SKU]; ok {
				e.tightenCommitBound(bound)
			}
		}
		for _, c := range e.Changes {
			boundOfNextEvent[c.SKU] = e.committedBy
		}
	}
}
