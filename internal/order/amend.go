package order

import (
	"slices"

	"github.com/google/uuid"
)

// Amend gives a reserved order exactly these lines. It keeps the units that it has, and only additions can be refused.
func Amend(id uuid.UUID, lines []Item) *Request {
	wanted := merge(lines)
	return &Request{
		OrderID: id, LockKeys: productKeys(wanted...), ChecksLimits: true, fingerprint: fingerprintOf("amend", id.String(), wanted),
		rule: func(d *Decision, o Order) (Order, error) {
			switch {
			case !o.live():
				return o, Errorf(Closed, "the order is %s, and cannot be changed", o.Status)
			case o.Status != Reserved:
				return o, Errorf(WrongStatus, "the order is confirmed, and cannot be changed; record a return, or place another order")
			}
			items, differences := slices.Clone(wanted), slices.Clone(wanted)
			for _, had := range o.Items {
				differences = append(differences, Item{SKU: had.SKU, Quantity: -had.Quantity})
				if i, kept := slices.BinarySearchFunc(items, had, BySKU); kept {
					items[i].Returned = had.Returned
				}
			}
			if slices.Equal(items, o.Items) {
				return o, nil
			}
			differences = merge(differences)
			if err := d.takeMore(o, differences, "amend"); err != nil {
				return o, err
			}
			o.Items = items
			d.addEvent(o.event("order.changed"), differences, taken)
			return d.save(o), nil
		},
	}
}
