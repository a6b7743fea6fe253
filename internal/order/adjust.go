package order

import (
	"context"
	"strconv"

	"shop/internal/feed"
	"shop/internal/schedule"
	"shop/internal/stock"
)

// An Adjustment corrects a product's stock, as after a count or a breakage.
type Adjustment struct {
	SKU string
	// Units is the difference, or with Counted the units found available.
	Units   int64
	Counted bool
	// Expected, if set, must be the units available now.
	Expected *int64
	Note
}

// Adjust moves stocked and available alike. It works while the product is off sale, too.
func (s *Service) Adjust(ctx context.Context, key string, adjustment Adjustment) (p stock.Product, replayed bool, err error) {
	a, err := s.submit(ctx, adjust(key, adjustment))
	return a.product, a.replayed, err
}

func adjust(key string, a Adjustment) *request {
	r := &request{class: schedule.Settlement, skus: []string{a.SKU}, decide: func(d *draft) answer {
		available, field, change := d.product(a.SKU).Available, "change", a.Units
		if a.Counted {
			field, change = "available", a.Units-available
		}
		switch {
		case a.Expected != nil && *a.Expected != available:
			return refuse(failure(Stale, "sku %q has %d available, not the %d expected", a.SKU, available, *a.Expected))
		case available+change < 0:
			return refuse(soldOut([]Shortage{{SKU: a.SKU, Quantity: -change, Available: available}}))
		}
		item := Item{SKU: a.SKU, Quantity: change}
		if why := d.overstock(field, item); why != nil {
			return refuse(why)
		}
		d.changeStocked(item, "adjust", feed.Event{Type: feed.StockAdjusted, Reason: a.Reason, Reference: a.Reference})
		return answer{}
	}}
	expected := ""
	if a.Expected != nil {
		expected = strconv.FormatInt(*a.Expected, 10)
	}
	return r.withKey(key, "adjust", "", []Item{{SKU: a.SKU, Quantity: a.Units}}, strconv.FormatBool(a.Counted), expected, a.Reason, a.Reference)
}
