package order

import (
	"slices"

	"github.com/google/uuid"
)

// Amend replaces the lines of a reserved order. The order keeps the units that it already has, so only additions can
// be refused.
func Amend(id uuid.UUID, lines []Item) *Request {
	wanted := mergeLines(lines)
	return &Request{
		OrderID:      id,
		LockKeys:     productLockKeys(wanted...),
		ChecksLimits: true,
		hash:         hashRequest("amend", id.String(), wanted),
		rule: func(d *Decision, o Order) (Order, error) {
			switch {
			case !o.isLive():
				return o, Errorf(Closed, "the order is %s, and cannot be changed", o.Status)
			case o.Status != Reserved:
				return o, Errorf(WrongStatus,
					"the order is confirmed, and cannot be changed; record a return, or place another order")
			}

			items := withReturnedUnits(o.Items, wanted)
			if slices.Equal(items, o.Items) {
				return o, nil
			}

			differences := subtractItems(wanted, o.Items)
			if err := d.takeUnitsForStoredOrder(o, differences, "amend"); err != nil {
				return o, err
			}
			o.Items = items
			d.addEvent(o.event("order.changed"), differences, fromAvailable)
			return d.saveOrder(o), nil
		},
	}
}

// withReturnedUnits returns a copy of wanted in which each line has the Returned count of the current line with the
// same SKU.
func withReturnedUnits(current, wanted []Item) []Item {
	items := slices.Clone(wanted)
	for _, line := range current {
		if i, kept := slices.BinarySearchFunc(items, line, BySKU); kept {
			items[i].Returned = line.Returned
		}
	}
	return items
}

// subtractItems returns, for each SKU in either list, the wanted quantity minus the current quantity.
func subtractItems(wanted, current []Item) []Item {
	differences := slices.Clone(wanted)
	for _, line := range current {
		differences = append(differences, Item{SKU: line.SKU, Quantity: -line.Quantity})
	}
	return mergeLines(differences)
}
