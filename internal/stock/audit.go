package stock

import "fmt"

// An Audit compares the counts stored in one product's row with the counts that its orders and movements add up to.
type Audit struct {
	SKU string
	// Exists is false if orders or movements name the SKU, but no product has it.
	Exists bool
	// Stored has the counts in the product's row. Counted has the counts recomputed from its orders and movements.
	Stored, Counted Counts
	// WrongLines counts the order lines that do not match their movements.
	WrongLines int64
	// WrongShippedLines counts the order lines whose shipped units are inconsistent with their order.
	WrongShippedLines int64
	// WrongHoldings says that some customer's stored holding (their units of the product) does not match their orders,
	// or names the wrong limit group.
	WrongHoldings bool
}

// Discrepancies describes each inconsistency that the audit found. It is empty if the product is consistent.
func (a Audit) Discrepancies() (faults []string) {
	if !a.Exists {
		return []string{"orders or movements name this SKU, but there is no such product"}
	}

	stored, counted := a.Stored, a.Counted
	sold := counted.Reserved + counted.Confirmed + counted.Decremented
	if sold > stored.Stocked {
		faults = append(faults, fmt.Sprintf("oversold by %d", sold-stored.Stocked))
	}

	compare := func(name string, inRow, inSource int64, source string) {
		if inRow != inSource {
			faults = append(faults, fmt.Sprintf("%s is %d, but %s %d", name, inRow, source, inSource))
		}
	}
	compare("stocked", stored.Stocked, stored.Available+sold, "available + reserved + confirmed + decremented is")
	compare("stocked", stored.Stocked, counted.Stocked, "movements brought in")
	compare("available", stored.Available, counted.Available, "movements add up to")
	compare("decremented", stored.Decremented, counted.Decremented, "movements add up to")
	compare("reserved", stored.Reserved, counted.Reserved, "orders add up to")
	compare("confirmed", stored.Confirmed, counted.Confirmed, "orders add up to")
	compare("shipped", stored.Shipped, counted.Shipped, "orders add up to")

	if a.WrongLines > 0 {
		faults = append(faults, fmt.Sprintf("order lines that do not match their movements: %d", a.WrongLines))
	}
	if a.WrongShippedLines > 0 {
		faults = append(faults,
			fmt.Sprintf("order lines whose shipped units are inconsistent with their order: %d", a.WrongShippedLines))
	}
	if a.WrongHoldings {
		faults = append(faults, "customers' units toward a limit do not match their orders, or the product's group")
	}
	return faults
}
