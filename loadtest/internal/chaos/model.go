package chaos

import (
	"maps"
	"time"

	"shop/loadtest/internal/check"
)

// A model is the shop's state as the feed describes it, with every earlier state too.
type model struct {
	steps []*step
	// shelves are the products' figures, and stocked the units ever added, by SKU.
	shelves map[string]timeline[Shelf]
	stocked map[string]int64
	// deleted has the step that deleted a product.
	deleted map[string]*step
	// unshipped is the units in live orders that have not left the shelf, and short those that the last count missed.
	unshipped, short map[string]int64
	// orders are by id, and placed has them in the order of the feed.
	orders map[string]*order
	placed []*order
	// effects has the one event of each idempotency key that took effect.
	effects map[string]*step
	held    map[holder][]gain
}

// A step is an event, with bounds on the time of its commit: no sooner than Event.At, and no later than step.by.
type step struct {
	Event
	by time.Time
}

func (s *step) committedBy(moment time.Time) {
	if moment.Before(s.by) {
		s.by = moment
	}
}

// A timeline is the states of one product or order, each with the step that led to it.
type timeline[State any] []stage[State]

type stage[State any] struct {
	state State
	since *step
}

func (t timeline[State]) last() (state State) {
	if len(t) > 0 {
		state = t[len(t)-1].state
	}
	return state
}

// during reports whether a state that fits can have been the current one at some moment of the call.
func (t timeline[State]) during(c Call, fits func(State) bool) bool {
	for i, s := range t {
		ended := i+1 < len(t) && t[i+1].since.by.Before(c.Start)
		if !ended && !s.since.At.After(c.End) && fits(s.state) {
			return true
		}
	}
	return false
}

type order struct {
	id, customer string
	timeline[orderState]
	// returned counts by SKU, also for lines that the cart has since dropped.
	returned map[string]int64
	parcels  []parcel
}

type orderState struct {
	status Status
	// everShipped is set by the first parcel, and hasShippedAt once no unit is waiting after it. Neither is cleared.
	everShipped, hasShippedAt bool
	// lines are by SKU.
	lines map[string]Line
}

// units is what the order still has, times sign.
func (s orderState) units(sign int64) map[string]int64 {
	units := map[string]int64{}
	for sku, line := range s.lines {
		units[sku] = sign * line.Quantity
	}
	return units
}

// waiting is the units that have not left. The map leaves out a SKU that has no unit waiting.
func (s orderState) waiting() map[string]int64 {
	units := map[string]int64{}
	for sku, line := range s.lines {
		if line.waiting() > 0 {
			units[sku] = line.waiting()
		}
	}
	return units
}

// afterReturn returns the state after a return, or the code of its refusal.
func (s orderState) afterReturn(r Request) (next orderState, refusal string) {
	s.lines = maps.Clone(s.lines)
	for _, back := range r.Lines {
		line := s.lines[back.SKU]
		hadLeft, most := line.Shipped > 0, line.Quantity
		switch {
		case r.Shipped != nil && *r.Shipped:
			hadLeft, most = true, line.Shipped
		case r.Shipped != nil:
			hadLeft, most = false, line.waiting()
		case line.Shipped > 0 && line.waiting() > 0:
			refusal = "invalid_request"
		}
		if back.Quantity > most {
			return s, "too_many"
		}
		line.Quantity -= back.Quantity
		line.Returned += back.Quantity
		if hadLeft {
			line.Shipped -= back.Quantity
		}
		s.lines[back.SKU] = line
	}
	return s, refusal
}

// afterParcel returns the state after some units have left, or false if fewer are waiting.
func (s orderState) afterParcel(units map[string]int64) (orderState, bool) {
	s.lines, s.everShipped = maps.Clone(s.lines), true
	for sku, leaving := range units {
		line := s.lines[sku]
		if leaving > line.waiting() {
			return s, false
		}
		line.Shipped += leaving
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

// entered returns the step that gave the order a status, or nil. No order gets a status twice.
func (o *order) entered(status Status) *step {
	for _, s := range o.timeline {
		if s.state.status == status {
			return s.since
		}
	}
	return nil
}

// firstWas returns the step that first gave the order the status and the lines that an answer shows, or nil.
func (o *order) firstWas(shown Answer) *step {
	for _, s := range o.timeline {
		if s.state.status == shown.State && maps.Equal(s.state.lines, bySKU(shown.Items)) {
			return s.since
		}
	}
	return nil
}

func (o *order) isStoredAs(sku string, row check.Order) bool {
	now := o.last()
	line, named := now.lines[sku]
	return named && row.Customer == o.customer && row.Live == now.status.live() && row.Units == line.Quantity &&
		row.Returned == o.returned[sku] && row.Shipped == line.Shipped && row.HasShippedAt == now.hasShippedAt
}

func unitsOf(lines []Line) map[string]int64 { return orderState{lines: bySKU(lines)}.units(+1) }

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

// A holder is a customer under one limit: of a product, or of a limit group. It has nothing to do with locks.
type holder struct{ customer, under string }

// A gain is a change in what a holder has.
type gain struct {
	units int64
	*step
}

func (m *model) holds(h holder) (units int64) {
	for _, g := range m.held[h] {
		units += g.units
	}
	return units
}

// mayHaveHeld is the most that the holder can have had during the call. Units are given back under the lock of
// their product, not of its limit group. So the feed does not say exactly when a holder had which units.
func (m *model) mayHaveHeld(h holder, c Call) (units int64) {
	for _, g := range m.held[h] {
		if g.units > 0 && !g.At.After(c.End) || g.units < 0 && g.by.Before(c.Start) {
			units += g.units
		}
	}
	return units
}
