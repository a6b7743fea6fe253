package e2e_test

import (
	"fmt"
	"slices"

	"github.com/anishathalye/porcupine"
)

const modelProducts, modelCustomers, modelOrders = 3, 2, 8

// modelLimits are the customer limits of the first two products, which form one limit group.
var modelLimits = [...]int64{3, 4}

// A step is one random call. Slot is the index of the order that it concerns. The order's idempotency key is made
// from the slot, so a second "order" step for a slot is a retry.
type step struct {
	// Kind names the call. "lapse" makes the order overdue, "switch" sets on_sale, "close" closes the idempotency key,
	// "count" adjusts available, and "count shelf" adjusts on_hand.
	Kind                    string
	Instance, Slot, Product int
	Quantity                int64
	// Flag depends on Kind. It is revive for a confirm, restock for a return, and on_sale for a switch.
	// A cancel has if_status only if Flag is false. For a count of the shelf, see afterReading.
	Flag bool
	// Variant is the form of a confirm or a return.
	Variant variant
	// Version is the shelf_version that a count of the shelf has read.
	Version int64
}

// A variant says which optional field a call has.
type variant int

const (
	plainCall variant = iota
	// A return says "shipped":true, and a confirm lists the cart as it was placed.
	shippedOrWholeCart
	// A return says "shipped":false, and a confirm lists only the step's units.
	unshippedOrOneLine
)

type cart struct {
	Customer int
	Units    [modelProducts]int64
}

type modelOrder struct {
	cart
	// status is "" until the order is placed.
	status string
	// keyClosed says that the idempotency key was closed before the order was placed.
	overdue, keyClosed bool
	// placed is the cart's units before any return. shipped is the part of Units that has left the warehouse.
	placed, shipped [modelProducts]int64
	// everShipped stays true after a return. hasShippedAt says that the order's shipped_at is set.
	everShipped, hasShippedAt bool
}

// isStale reports whether the step is a confirm that lists lines which differ from the order's.
func (o modelOrder) isStale(s step) bool {
	return s.Kind == "confirm" && s.Variant != plainCall && s.paidFor(o.placed) != o.Units
}

// paidFor returns the units that a confirm lists, if its variant lists any.
func (s step) paidFor(placed [modelProducts]int64) (units [modelProducts]int64) {
	if s.Variant == shippedOrWholeCart {
		return placed
	}
	units[s.Product] = s.Quantity
	return units
}

// live reports whether the order holds its units.
func (o modelOrder) live() bool { return o.status == "reserved" || o.status == "confirmed" }

// A shopState is the state of a shop that does one thing at a time.
type shopState struct {
	available           [modelProducts]int64
	offSale             [modelProducts]bool
	short, shelfVersion [modelProducts]int64
	orders              [modelOrders]modelOrder
}

func (state *shopState) onHand(product int) int64 {
	units := state.available[product]
	for _, o := range state.orders {
		if o.live() {
			units += o.Units[product] - o.shipped[product]
		}
	}
	return units
}

// setStatus moves an order's units as its new status requires.
func (state *shopState) setStatus(slot int, status string) {
	o := &state.orders[slot]
	wasLive := o.live()
	o.status = status
	for p, units := range o.Units {
		if wasLive && !o.live() {
			state.available[p] += units
		} else if !wasLive && o.live() {
			state.available[p] -= units
		}
	}
}

// refusals lists every true reason not to grant a cart. Any of them may be given.
// checkLimits says whether the customer limits apply. They do not apply to a decrement.
func (state *shopState) refusals(c cart, checkLimits bool) (codes []string) {
	var wouldHold int64
	for p := range modelLimits {
		wouldHold += c.Units[p]
		for _, o := range state.orders {
			if o.live() && o.Customer == c.Customer {
				wouldHold += o.Units[p]
			}
		}
	}
	for p, units := range c.Units {
		if units == 0 {
			continue
		}
		if state.offSale[p] || state.short[p] > 0 {
			codes = append(codes, "not_on_sale")
		}
		if state.available[p] < units {
			codes = append(codes, "sold_out")
		}
		if checkLimits && p < len(modelLimits) && wouldHold > modelLimits[p] {
			codes = append(codes, "limit_exceeded")
		}
	}
	return codes
}

// apply changes the state by one step, and returns the answers that the step may get.
func (state *shopState) apply(s step) []string {
	before := *state
	answers := state.answer(s)
	for p := range modelProducts {
		if state.onHand(p) != before.onHand(p) {
			state.shelfVersion[p] = before.shelfVersion[p] + 1
		}
	}
	return answers
}

// answer does the work of apply, except for raising the shelf version of a product whose units on hand change.
func (state *shopState) answer(s step) []string {
	o := &state.orders[s.Slot]
	available := &state.available[s.Product]
	switch s.Kind {
	case "order":
		return state.place(s.Slot)
	case "close":
		o.keyClosed = o.status == ""
		return []string{fmt.Sprint("used ", !o.keyClosed)}
	case "decrement":
		var c cart
		c.Units[s.Product] = s.Quantity
		if codes := state.refusals(c, false); codes != nil {
			return codes
		}
		*available -= s.Quantity
	case "restock":
		*available += s.Quantity
	case "count":
		if *available != s.Quantity {
			return []string{"stale"}
		}
		*available = s.Quantity + 1
	case "count shelf":
		if state.shelfVersion[s.Product] != s.Version {
			return []string{"stale"}
		}
		unshipped := state.onHand(s.Product) - *available
		*available = max(0, s.Quantity-unshipped)
		state.short[s.Product] = max(0, unshipped-s.Quantity)
		state.shelfVersion[s.Product]++
	case "switch":
		state.offSale[s.Product] = !s.Flag
	case "read":
		p := s.Product
		return []string{fmt.Sprint(*available, state.onHand(p), state.short[p], state.shelfVersion[p])}
	case "lapse":
		o.overdue = true
	default:
		if o.status == "reserved" && o.overdue {
			state.setStatus(s.Slot, "expired")
		}
		codes := state.changeOrder(s)
		if codes != nil {
			return codes
		}
		if o.everShipped && o.shipped == o.Units {
			o.hasShippedAt = true
		}
		return []string{fmt.Sprintln(o.status, o.Units, o.shipped, o.hasShippedAt)}
	}
	return []string{"200"}
}

func (state *shopState) place(slot int) []string {
	switch o := state.orders[slot]; {
	case o.keyClosed:
		return []string{"idempotency_key_reused"}
	case o.status != "":
		return []string{"replayed"}
	}
	if codes := state.refusals(state.orders[slot].cart, true); codes != nil {
		return codes
	}
	state.setStatus(slot, "reserved")
	return []string{"201"}
}

// changeOrder applies a step to an existing order. If the step is refused, it returns the possible error codes.
func (state *shopState) changeOrder(s step) (refusals []string) {
	switch o := &state.orders[s.Slot]; {
	case o.isStale(s):
		return []string{"stale"}
	case s.Kind == "cancel" && o.status != "cancelled" && (s.Flag == (o.status == "confirmed") || o.everShipped):
		return []string{"wrong_status"}
	case s.Kind == "cancel":
		state.setStatus(s.Slot, "cancelled")
	case s.Kind == "confirm" && s.Flag && o.status == "expired":
		refusals = state.refusals(o.cart, true)
		if refusals == nil {
			state.setStatus(s.Slot, "confirmed")
		}
	case !o.live():
		return []string{"order_closed"}
	case s.Kind == "confirm":
		state.setStatus(s.Slot, "confirmed")
	case s.Kind == "returns":
		return state.returnUnit(o, s)
	case s.Kind == "ship" || s.Kind == "parcel":
		return o.ship(s)
	}
	return refusals
}

// returnUnit applies a "returns" step, in which the customer gives back one unit.
func (state *shopState) returnUnit(o *modelOrder, s step) (refusals []string) {
	p := s.Product
	canReturnShipped := o.shipped[p] > 0 && s.Variant != unshippedOrOneLine
	canReturnUnshipped := o.Units[p] > o.shipped[p] && s.Variant != shippedOrWholeCart
	switch {
	case canReturnShipped && canReturnUnshipped:
		return []string{"invalid_request"}
	case canReturnShipped:
		o.shipped[p]--
	case !canReturnUnshipped:
		return []string{"too_many"}
	}
	o.Units[p]--
	if s.Flag {
		state.available[p]++
	}
	return nil
}

// ship ships one unit for a "parcel" step, and all unshipped units for a "ship" step.
func (o *modelOrder) ship(s step) (refusals []string) {
	switch {
	case o.status != "confirmed":
		return []string{"wrong_status"}
	case s.Kind == "parcel" && o.shipped[s.Product] == o.Units[s.Product]:
		return []string{"too_many"}
	case s.Kind == "parcel":
		o.shipped[s.Product]++
		o.everShipped = true
	case o.shipped != o.Units:
		o.shipped = o.Units
		o.everShipped = true
	}
	return nil
}

// shopModel is the model for porcupine. Before each step, any subset of the overdue orders may have expired.
func shopModel(carts []cart, stock int64) porcupine.Model {
	var start shopState
	for p := range modelProducts {
		start.available[p] = stock
		start.shelfVersion[p] = 1
	}
	for slot, c := range carts {
		start.orders[slot] = modelOrder{cart: c, placed: c.Units}
	}
	return (&porcupine.NondeterministicModel{
		Init: func() []any { return []any{start} },
		Step: func(current, input, output any) (next []any) {
			swept := []shopState{current.(shopState)}
			for slot := range modelOrders {
				for _, state := range swept {
					if o := state.orders[slot]; o.status == "reserved" && o.overdue {
						state.setStatus(slot, "expired")
						swept = append(swept, state)
					}
				}
			}
			for _, state := range swept {
				allowed := state.apply(input.(step))
				if slices.Contains(allowed, output.(string)) {
					next = append(next, state)
				}
			}
			return next
		},
	}).ToModel()
}
