package order

import (
	"cmp"
	"strconv"

	"shop/internal/stock"
)

// An AdjustmentKind says what an adjustment's units are.
type AdjustmentKind string

// Each kind is named as the field of the request that gives its units.
const (
	// ChangeBy adds the units, which may be negative.
	ChangeBy AdjustmentKind = "change"
	// SetAvailable makes them the available units.
	SetAvailable AdjustmentKind = "available"
	// Count says that they were found on the shelf, where the units of unshipped orders are too.
	Count AdjustmentKind = "on_hand"
)

// An Adjustment corrects a product's stock, as after a count or a breakage.
type Adjustment struct {
	SKU   string
	Kind  AdjustmentKind
	Units int64
	// Those of these that are set must equal the product's.
	ShelfVersion, ExpectedOnHand, ExpectedAvailable *int64
	Note
}

// Adjust moves stocked and available alike. It works while the product is off sale, too.
func Adjust(a Adjustment) *Request {
	key := stock.ProductLockKey(a.SKU)
	return &Request{
		LockKeys:    []stock.LockKey{key},
		fingerprint: a.fingerprint(),
		rule: func(d *Decision, none Order) (Order, error) {
			effect, err := a.Effect(d.product(a.SKU).Counts)
			if err != nil {
				return none, err
			}
			d.fence(key)
			d.add(key, effect)
			d.recordAdjustment(a.SKU, effect.Available, a.Note)
			return none, nil
		},
	}
}

// Effect returns the change that the adjustment makes to a product with these counts, or an *Error.
func (a Adjustment) Effect(counts stock.Counts) (stock.Counts, error) {
	err := a.checkCurrent(counts)
	if err != nil {
		return stock.Counts{}, err
	}

	var effect stock.Counts
	switch a.Kind {
	case ChangeBy:
		effect.Available = a.Units
	case SetAvailable:
		effect.Available = a.Units - counts.Available
	case Count:
		// A count is a fact, so it stands even if it finds less than the orders need.
		spare := a.Units - counts.Unshipped()
		effect.Available = max(spare, 0) - counts.Available
		effect.Short = max(-spare, 0) - counts.Short
	}
	effect.Stocked = effect.Available
	if a.Kind == Count || effect.OnHand() != 0 {
		effect.ShelfVersion = 1
	}

	if counts.Available+effect.Available < 0 {
		return stock.Counts{}, soldOut(Shortage{SKU: a.SKU, Quantity: -effect.Available, Available: counts.Available})
	}
	err = checkRoom(string(a.Kind), a.SKU, counts.Stocked+effect.Stocked)
	if err != nil {
		return stock.Counts{}, err
	}
	return effect, nil
}

// checkCurrent refuses an adjustment that rests on an earlier state of the product.
func (a Adjustment) checkCurrent(counts stock.Counts) error {
	differs := func(expected *int64, now int64) bool { return expected != nil && *expected != now }
	switch {
	case differs(a.ShelfVersion, counts.ShelfVersion):
		return Errorf(Stale, "sku %q has moved or been counted since its shelf_version was %d", a.SKU, *a.ShelfVersion)
	case differs(a.ExpectedOnHand, counts.OnHand()):
		return Errorf(Stale, "sku %q has %d on hand, not the %d expected", a.SKU, counts.OnHand(), *a.ExpectedOnHand)
	case differs(a.ExpectedAvailable, counts.Available):
		return Errorf(Stale, "sku %q has %d available, not the %d expected",
			a.SKU, counts.Available, *a.ExpectedAvailable)
	}
	return nil
}

// fingerprint has the shelf version last and only if it is given, since stored fingerprints were made without it.
func (a Adjustment) fingerprint() RequestHash {
	operation := "adjust"
	if a.ExpectedOnHand != nil {
		operation = "count"
	}
	expected := ""
	units := cmp.Or(a.ExpectedOnHand, a.ExpectedAvailable)
	if units != nil {
		expected = strconv.FormatInt(*units, 10)
	}
	options := []string{strconv.FormatBool(a.Kind != ChangeBy), expected, a.Reason, a.Reference}
	if a.ShelfVersion != nil {
		options = append(options, string(a.Kind), strconv.FormatInt(*a.ShelfVersion, 10))
	}
	return fingerprintOf(operation, "", []Item{{SKU: a.SKU, Quantity: a.Units}}, options...)
}

// recordAdjustment has an event even if no unit moves, since a count can also set or clear Short.
func (c *Change) recordAdjustment(sku string, units int64, note Note) {
	if units != 0 {
		c.Movements = append(c.Movements, Movement{SKU: sku, Kind: "adjust", Change: units})
	}
	c.addEvent(note.event("stock.adjusted"), []Item{{SKU: sku, Quantity: units}}, givenBack)
}
