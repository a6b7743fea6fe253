package chaos

import (
	"maps"
	"slices"
	"time"

	"shop/loadtest/internal/check"
)

// A model is the shop's state according to the feed, including every earlier state.
type model struct {
	events []*timedEvent
	// stockLevels has each product's timeline, and stocked has each product's initial stock, plus its restocks and the
	// corrections that counts made. Both are keyed by SKU.
	stockLevels map[string]timeline[StockLevel]
	stocked     map[string]int64
	// deletions has the event that deleted each deleted product, by SKU.
	deletions map[string]*timedEvent
	// unshipped has the unshipped units of live orders. short has the units that those orders needed and that the last
	// count did not find. Both are keyed by SKU.
	unshipped, short map[string]int64
	// orders has the orders by id, and placedOrders has the same orders in the sequence of the feed.
	orders       map[string]*order
	placedOrders []*order
	// effects maps each idempotency key that took effect to its event.
	effects map[string]*timedEvent
	// quotaChanges lists the changes to the units that count toward each quota.
	quotaChanges map[quota][]quotaChange
}

// A timedEvent is an event with bounds on the time of its commit. The exact time is unknown, but it lies between
// Event.At and committedBy.
type timedEvent struct {
	Event
	committedBy time.Time
}

// tightenCommitBound records that the event had been committed by the given moment.
func (e *timedEvent) tightenCommitBound(moment time.Time) {
	if moment.Before(e.committedBy) {
		e.committedBy = moment
	}
}

// A timeline lists the successive states of one product or order, each with the event that led to it.
type timeline[State any] []timelineEntry[State]

type timelineEntry[State any] struct {
	state State
	since *timedEvent
}

func (t timeline[State]) last() (state State) {
	if len(t) > 0 {
		state = t[len(t)-1].state
	}
	return state
}

// statesDuring returns the states that can have been current at some moment during the call. It omits only a state that
// certainly ended before the call started, or certainly began after the call ended.
func (t timeline[State]) statesDuring(c Call) (states []State) {
	for i, entry := range t {
		endedBefore := i+1 < len(t) && t[i+1].since.committedBy.Before(c.Start)
		beganAfter := entry.since.At.After(c.End)
		if !endedBefore && !beganAfter {
			states = append(states, entry.state)
		}
	}
	return states
}

// anyStateDuring reports whether a matching state can have been current at some moment during the call.
func (t timeline[State]) anyStateDuring(c Call, matches func(State) bool) bool {
	return slices.ContainsFunc(t.statesDuring(c), matches)
}

type order struct {
	id, customer string
	timeline[orderState]
	// returned counts the returned units by SKU, including those of lines that a change of cart has since removed.
	returned map[string]int64
	parcels  []parcel
}

type orderState struct {
	status Status
	// everShipped is set by the first parcel. hasShippedAt is set once the order has had a parcel and has no unshipped
	// units. Neither is ever cleared.
	everShipped, hasShippedAt bool
	// lines are by SKU.
	lines map[string]Line
}

// units returns the order's current quantities by SKU.
func (s orderState) units() map[string]int64 {
	units := map[string]int64{}
	for sku, line := range s.lines {
		units[sku] = line.Quantity
	}
	return units
}

// unshipped returns the unshipped units by SKU. It omits a SKU that has none.
func (s orderState) unshipped() map[string]int64 {
	units := map[string]int64{}
	for sku, line := range s.lines {
		if line.unshipped() > 0 {
			units[sku] = line.unshipped()
		}
	}
	return units
}

// afterReturn returns the state after a return. If the return must be refused, it also returns the error code.
func (s orderState) afterReturn(r Request) (next orderState, refusal string) {
	s.lines = maps.Clone(s.lines)
	for _, returned := range r.Lines {
		line := s.lines[returned.SKU]
		wasShipped, returnable := line.Shipped > 0, line.Quantity
		switch {
		case r.Shipped != nil && *r.Shipped:
			wasShipped, returnable = true, line.Shipped
		case r.Shipped != nil:
			wasShipped, returnable = false, line.unshipped()
		case line.Shipped > 0 && line.unshipped() > 0: // The request must say which units it returns.
			refusal = "invalid_request"
		}
		if returned.Quantity > returnable {
			return s, "too_many"
		}
		line.Quantity -= returned.Quantity
		line.Returned += returned.Quantity
		if wasShipped {
			line.Shipped -= returned.Quantity
		}
		s.lines[returned.SKU] = line
	}
	return s, refusal
}

// afterParcel returns the state after some units are shipped. It returns false if the order has too few unshipped
// units.
func (s orderState) afterParcel(units map[string]int64) (orderState, bool) {
	s.lines, s.everShipped = maps.Clone(s.lines), true
	for sku, quantity := range units {
		line := s.lines[sku]
		if quantity > line.unshipped() {
			return s, false
		}
		line.Shipped += quantity
		s.lines[sku] = line
	}
	return s, true
}

// withCart returns the state after a change of cart.
func (s orderState) withCart(cart []Line) orderState {
	lines := bySKU(cart)
	for sku, line := range lines {
		line.Returned = s.lines[sku].Returned
		lines[sku] = line
	}
	s.lines = lines
	return s
}

// firstEventWithStatus returns the event that first gave the order the given status, or nil.
func (o *order) firstEventWithStatus(status Status) *timedEvent {
	for _, s := range o.timeline {
		if s.state.status == status {
			return s.since
		}
	}
	return nil
}

// firstEventMatching returns the event that first gave the order the status and the lines in a response, or nil.
func (o *order) firstEventMatching(shown Answer) *timedEvent {
	for _, s := range o.timeline {
		if s.state.status == shown.OrderStatus && maps.Equal(s.state.lines, bySKU(shown.Items)) {
			return s.since
		}
	}
	return nil
}

// matchesLedger reports whether the order's final state agrees with its line for one product in the ledger.
func (o *order) matchesLedger(sku string, row check.OrderLine) bool {
	final := o.last()
	line, found := final.lines[sku]
	return found && row.Customer == o.customer && row.Live == final.status.isLive() && row.Units == line.Quantity &&
		row.Returned == o.returned[sku] && row.Shipped == line.Shipped && row.HasShippedAt == final.hasShippedAt
}

func unitsOf(lines []Line) map[string]int64 { return orderState{lines: bySKU(lines)}.units() }

// negated returns a copy of units with the sign of each quantity reversed.
func negated(units map[string]int64) map[string]int64 {
	result := map[string]int64{}
	for sku, quantity := range units {
		result[sku] = -quantity
	}
	return result
}

// sameUnits compares units by SKU. A missing SKU counts as 0 units.
func sameUnits(a, b map[string]int64) bool {
	for _, either := range []map[string]int64{a, b} {
		for sku := range either {
			if a[sku] != b[sku] {
				return false
			}
		}
	}
	return true
}

func bySKU(lines []Line) map[string]Line {
	all := map[string]Line{}
	for _, line := range lines {
		all[line.SKU] = line
	}
	return all
}

// A quota identifies the units that count toward one customer's limit. Its scope is a SKU or a limit group.
type quota struct{ customer, scope string }

// A quotaChange is the number of units that an event added to a quota. It is negative for units given back.
type quotaChange struct {
	units int64
	event *timedEvent
}

// quotaUsed returns the units that count toward a quota after the events replayed so far.
func (m *model) quotaUsed(q quota) (units int64) {
	for _, change := range m.quotaChanges[q] {
		units += change.units
	}
	return units
}

// maxQuotaUsed returns an upper bound on the units that counted toward a quota during the call. Units are given back
// under the lock of their product, and not of its limit group, so the feed does not show exactly whether they were
// given back before or after an order for another product of the group. The bound therefore includes every addition
// that can have been committed before the call ended, and only the subtractions that were certainly committed before it
// started.
func (m *model) maxQuotaUsed(q quota, c Call) (units int64) {
	for _, change := range m.quotaChanges[q] {
		possiblyAdded := change.units > 0 && !change.event.At.After(c.End)
		certainlyReleased := change.units < 0 && change.event.committedBy.Before(c.Start)
		if possiblyAdded || certainlyReleased {
			units += change.units
		}
	}
	return units
}
