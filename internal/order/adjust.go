package order

import (
	"strconv"

	"shop/internal/stock"
)

// An AdjustmentKind says how to interpret Adjustment.Units.
type AdjustmentKind string

// Each kind's value is the name of the JSON field that gives the units in a request.
const (
	// ChangeBy adds the units, which may be negative.
	ChangeBy AdjustmentKind = "change"
	// SetAvailable sets the available units to the given number.
	SetAvailable AdjustmentKind = "available"
	// SetOnHand records a stocktake. Its units are those found on the shelf, which include the units of unshipped
	// orders.
	SetOnHand AdjustmentKind = "on_hand"
)

// An Adjustment corrects a product's stock, for example after a stocktake or a breakage.
type Adjustment struct {
	SKU   string
	Kind  AdjustmentKind
	Units int64
	// ShelfVersion, ExpectedOnHand and ExpectedAvailable are preconditions.
	// Each precondition that is set must equal the value that the product has.
	ShelfVersion, ExpectedOnHand, ExpectedAvailable *int64
	Note
}

// Adjust changes the stocked and the available units by the same amount.
// Adjust also works while the product is off sale.
func Adjust(a Adjustment) *Request {
	lockKey := stock.ProductLockKey(a.SKU)
	return &Request{
		LockKeys: []stock.LockKey{lockKey},
		hash:     a.requestHash(),
		rule: func(d *Decision, _ Order) (Order, error) {
			effect, err := a.Effect(d.product(a.SKU).Counts)
			if err != nil {
				return Order{}, err
			}

			d.requireUnchanged(lockKey)
			d.addDelta(lockKey, effect)
			d.recordAdjustment(a.SKU, effect.Available, a.Note)
			return Order{}, nil
		},
	}
}

// Effect returns the change that the adjustment makes to a product with these counts, or an *Error.
func (a Adjustment) Effect(counts stock.Counts) (stock.Counts, error) {
	err := a.checkPreconditions(counts)
	if err != nil {
		return stock.Counts{}, err
	}

	var effect stock.Counts
	switch a.Kind {
	case ChangeBy:
		effect.Available = a.Units
	case SetAvailable:
		effect.Available = a.Units - counts.Available
	case SetOnHand:
		// A stocktake is accepted even if it finds fewer units than the unshipped orders need. Nothing is then
		// available, and the missing units are recorded in Short.
		spare := a.Units - counts.Unshipped()
		effect.Available = max(spare, 0) - counts.Available
		effect.Short = max(-spare, 0) - counts.Short
	}
	effect.Stocked = effect.Available
	if a.Kind == SetOnHand || effect.OnHand() != 0 {
		effect.ShelfVersion = 1 // The effect is a delta, so this increments the version.
	}

	if counts.Available+effect.Available < 0 {
		shortage := Shortage{SKU: a.SKU, Quantity: -effect.Available, Available: counts.Available}
		return stock.Counts{}, soldOutError(shortage)
	}
	err = checkMaxStock(string(a.Kind), a.SKU, counts.Stocked+effect.Stocked)
	if err != nil {
		return stock.Counts{}, err
	}
	return effect, nil
}

// checkPreconditions refuses an adjustment whose preconditions the product no longer meets.
func (a Adjustment) checkPreconditions(counts stock.Counts) error {
	differs := func(expected *int64, actual int64) bool { return expected != nil && *expected != actual }
	switch {
	case differs(a.ShelfVersion, counts.ShelfVersion):
		return Errorf(Stale, "sku %q has had units arrive or leave, or been counted, since its shelf_version was %d",
			a.SKU, *a.ShelfVersion)
	case differs(a.ExpectedOnHand, counts.OnHand()):
		return Errorf(Stale, "sku %q has %d on hand, not the %d expected", a.SKU, counts.OnHand(), *a.ExpectedOnHand)
	case differs(a.ExpectedAvailable, counts.Available):
		return Errorf(Stale, "sku %q has %d available, not the %d expected",
			a.SKU, counts.Available, *a.ExpectedAvailable)
	}
	return nil
}

// requestHash puts the shelf version last, and only if it is given, since older stored hashes were made without it.
func (a Adjustment) requestHash() RequestHash {
	operation := "adjust"
	expected := ""
	switch {
	case a.ExpectedOnHand != nil:
		operation = "count"
		expected = strconv.FormatInt(*a.ExpectedOnHand, 10)
	case a.ExpectedAvailable != nil:
		expected = strconv.FormatInt(*a.ExpectedAvailable, 10)
	}

	absolute := a.Kind != ChangeBy
	options := []string{strconv.FormatBool(absolute), expected, a.Reason, a.Reference}
	if a.ShelfVersion != nil {
		options = append(options, string(a.Kind), strconv.FormatInt(*a.ShelfVersion, 10))
	}
	return hashRequest(operation, "", []Item{{SKU: a.SKU, Quantity: a.Units}}, options...)
}

// recordAdjustment adds an event even if no unit moves, since a stocktake can also set or clear Short.
func (c *Change) recordAdjustment(sku string, units int64, note Note) {
	if units != 0 {
		c.Movements = append(c.Movements, Movement{SKU: sku, Kind: "adjust", Change: units})
	}
	c.addEvent(note.event("stock.adjusted"), []Item{{SKU: sku, Quantity: units}}, toAvailable)
}
