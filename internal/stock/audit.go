package stock

import "fmt"

// An Audit is the counts on one product's row, beside those that its orders and movements add up to.
type Audit struct {
	SKU             string
	Exists          bool
	Stored, Counted Counts
	// WrongLines counts the order lines that do not match their movements.
	WrongLines int64
	// WrongParcels counts the order lines whose shipped units do not fit their order.
	WrongParcels int64
	// WrongHoldings says that some customer's units toward a limit do not match their orders, or name another group.
	WrongHoldings bool
}

// Faults lists what is wrong, in words.
func (a Audit) Faults() (faults []string) {
	if !a.Exists {
		return []string{"orders or movements name this SKU, but there is no such product"}
	}
	add := func(wrong bool, format string, n int64) {
		if wrong {
			faults = append(faults, fmt.Sprintf(format, n))
		}
	}
	compare := func(name string, stored, counted int64, source string) {
		if stored != counted {
			faults = append(faults, fmt.Sprintf("%s is %d, but %s %d", name, stored, source, counted))
		}
	}
	stored, counted := a.Stored, a.Counted
	sold := counted.Reserved + counted.Confirmed + counted.Decremented
	add(sold > stored.Stocked, "oversold by %d", sold-stored.Stocked)
	compare("stocked", stored.Stocked, stored.Available+sold, "available + reserved + confirmed + decremented is")
	compare("stocked", stored.Stocked, counted.Stocked, "movements brought in")
	compare("available", stored.Available, counted.Available, "movements add up to")
	compare("decremented", stored.Decremented, counted.Decremented, "movements add up to")
	compare("reserved", stored.Reserved, counted.Reserved, "orders add up to")
	compare("confirmed", stored.Confirmed, counted.Confirmed, "orders add up to")
	compare("shipped", stored.Shipped, counted.Shipped, "orders add up to")
	add(a.WrongLines > 0, "order lines that do not match their movements: %d", a.WrongLines)
	add(a.WrongParcels > 0, "order lines whose shipped units do not fit their order: %d", a.WrongParcels)
	if a.WrongHoldings {
		faults = append(faults, "customers' units toward a limit do not match their orders, or the product's group")
	}
	return faults
}
