package e2e_test

import (
	"fmt"
	"slices"

	"github.com/anishathalye/porcupine"
)

const modelProducts, modelCustomers, modelOrders = 3, 2, 8

// modelLimits are those of the first products, which are one limit group.
var modelLimits = [...]int64{3, 4}

// A step is one random call. An order's slot is its Idempotency-Key, so steps that share one are retries.
type step struct {
	Kind                    string
	Instance, Slot, Product int
	Quantity                int64
	// Flag is the call's option: revive, a cancel without if_status, restock or on_sale.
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
	status             string
	overdue, keyClosed bool
	// placed is the cart's units before any return, and shipped those of its Units that have left.
	placed, shipped           [modelProducts]int64
	everShipped, hasShippedAt bool
}

// isStale reports whether the step is a confirm for other lines than the order has.
func (o modelOrder) isStale(s step) bool {
	return s.Kind == "confirm" && s.Variant != plainCall && s.paidFor(o.placed) != o.Units
}

// paidFor is the items of a confirm that has some.
func (s step) paidFor(placed [modelProducts]int64) (units [modelProducts]int64) {
	if s.Variant == shippedOrWholeCart {
		return placed
	}
	units[s.Product] = s.Quantity
	return units
}

func (o modelOrder) live() bool { return o.status == "reserved" || o.status == "confirmed" }

// A shopState is the state of a shop that does one thing at a time.
type shopState struct {
	available           [modelProducts]int64
	offSale             [modelProducts]bool
	short, shelfVersion [modelProducts]int64
	orders              [modelOrders]modelOrder
}

func (b *shopState) onHand(product int) int64 {
	units := b.available[product]
	for _, o := range b.orders {
		if o.live() {
			units += o.Units[product] - o.shipped[product]
		}
	}
	return units
}

// set moves an order's units as its new status requires.
func (b *shopState) set(slot int, status string) {
	o := &b.orders[slot]
	was := o.live()
	o.status = status
	for p, units := range o.Units {
		if was && !o.live() {
			b.available[p] += units
		} else if !was && o.live() {
			b.available[p] -= units
		}
	}
}

// refusals lists every true reason not to grant a cart. Any of them may be given.
func (b *shopState) refusals(c cart, limited bool) (codes []string) {
	var wouldHold int64
	for p := range modelLimits {
		wouldHold += c.Units[p]
		for _, o := range b.orders {
			if o.live() && o.Customer == c.Customer {
				wouldHold += o.Units[p]
			}
		}
	}
	for p, units := range c.Units {
		for code, applies := range map[string]bool{
			"not_on_sale": b.offSale[p] || b.short[p] > 0, "sold_out": b.available[p] < units,
			"limit_exceeded": limited && p < len(modelLimits) && wouldHold > modelLimits[p],
		} {
			if units > 0 && applies {
				codes = append(codes, code)
			}
		}
	}
	return codes
}

// apply takes a step, and says what it may be answered.
func (b *shopState) apply(s step) []string {
	before := *b
	answers := b.answer(s)
	for p := range modelProducts {
		if b.onHand(p) != before.onHand(p) {
			b.shelfVersion[p] = before.shelfVersion[p] + 1
		}
	}
	return answers
}

func (b *shopState) answer(s step) []string {
	o, available := &b.orders[s.Slot], &b.available[s.Product]
	switch s.Kind {
	case "order":
		return b.place(s.Slot)
	case "close":
		o.keyClosed = o.status == ""
		return []string{fmt.Sprint("used ", !o.keyClosed)}
	case "decrement":
		var c cart
		c.Units[s.Product] = s.Quantity
		if codes := b.refusals(c, false); codes != nil {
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
		if b.shelfVersion[s.Product] != s.Version {
			return []string{"stale"}
		}
		unshipped := b.onHand(s.Product) - *available
		*available, b.short[s.Product] = max(0, s.Quantity-unshipped), max(0, unshipped-s.Quantity)
		b.shelfVersion[s.Product]++
	case "switch":
		b.offSale[s.Product] = !s.Flag
	case "read":
		return []string{fmt.Sprint(*available, b.onHand(s.Product), b.short[s.Product], b.shelfVersion[s.Product])}
	case "lapse":
		o.overdue = true
	default:
		if o.status == "reserved" && o.overdue {
			b.set(s.Slot, "expired")
		}
		if codes := b.settle(s); codes != nil {
			return codes
		}
		if o.everShipped && o.shipped == o.Units {
			o.hasShippedAt = true
		}
		return []string{fmt.Sprintln(o.status, o.Units, o.shipped, o.hasShippedAt)}
	}
	return []string{"200"}
}

func (b *shopState) place(slot int) []string {
	switch o := b.orders[slot]; {
	case o.keyClosed:
		return []string{"idempotency_key_reused"}
	case o.status != "":
		return []string{"replayed"}
	}
	if codes := b.refusals(b.orders[slot].cart, true); codes != nil {
		return codes
	}
	b.set(slot, "reserved")
	return []string{"201"}
}

// settle takes a step on an order that exists, or says why not.
func (b *shopState) settle(s step) (refusals []string) {
	switch o := &b.orders[s.Slot]; {
	case o.isStale(s):
		return []string{"stale"}
	case s.Kind == "cancel" && o.status != "cancelled" && (s.Flag == (o.status == "confirmed") || o.everShipped):
		return []string{"wrong_status"}
	case s.Kind == "cancel":
		b.set(s.Slot, "cancelled")
	case s.Kind == "confirm" && s.Flag && o.status == "expired":
		if refusals = b.refusals(o.cart, true); refusals == nil {
			b.set(s.Slot, "confirmed")
		}
	case !o.live():
		return []string{"order_closed"}
	case s.Kind == "confirm":
		b.set(s.Slot, "confirmed")
	case s.Kind == "returns":
		return b.takeBack(o, s)
	case s.Kind == "ship" || s.Kind == "parcel":
		return o.ship(s)
	}
	return refusals
}

// takeBack returns one unit.
func (b *shopState) takeBack(o *modelOrder, s step) (refusals []string) {
	p := s.Product
	canComeBack := o.shipped[p] > 0 && s.Variant != unshippedOrOneLine
	canStay := o.Units[p] > o.shipped[p] && s.Variant != shippedOrWholeCart
	switch {
	case canComeBack && canStay:
		return []string{"invalid_request"}
	case canComeBack:
		o.shipped[p]--
	case !canStay:
		return []string{"too_many"}
	}
	o.Units[p]--
	if s.Flag {
		b.available[p]++
	}
	return nil
}

// ship sends a parcel of one unit, or else all that is waiting.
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
		o.shipped, o.everShipped = o.Units, true
	}
	return nil
}

// shopModel lets the sweeper expire any overdue orders before each step.
func shopModel(carts []cart, stock int64) porcupine.Model {
	var start shopState
	for p := range modelProducts {
		start.available[p], start.shelfVersion[p] = stock, 1
	}
	for slot, c := range carts {
		start.orders[slot] = modelOrder{cart: c, placed: c.Units}
	}
	return (&porcupine.NondeterministicModel{
		Init: func() []any { return []any{start} },
		Step: func(state, input, output any) (next []any) {
			swept := []shopState{state.(shopState)}
			for slot := range modelOrders {
				for _, b := range swept {
					if o := b.orders[slot]; o.status == "reserved" && o.overdue {
						b.set(slot, "expired")
						swept = append(swept, b)
					}
				}
			}
			for _, b := range swept {
				if allowed := b.apply(input.(step)); slices.Contains(allowed, output.(string)) {
					next = append(next, b)
				}
			}
			return next
		},
	}).ToModel()
}
