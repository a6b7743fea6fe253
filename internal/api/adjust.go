package api

import (
	"cmp"

	"github.com/gin-gonic/gin"

	"shop/internal/order"
	"shop/internal/stock"
)

type adjustBody struct {
	Change            *int64 `json:"change"`
	OnHand            *int64 `json:"on_hand"`
	Available         *int64 `json:"available"`
	ShelfVersion      *int64 `json:"shelf_version"`
	ExpectedOnHand    *int64 `json:"expected_on_hand"`
	ExpectedAvailable *int64 `json:"expected_available"`
	order.Note
}

func parseAdjustment(c *gin.Context, sku string) (*order.Request, error) {
	body, err := readBody[adjustBody](c)
	err = cmp.Or(err, body.checkFieldCombination(), body.checkValues())
	if err != nil {
		return nil, err
	}

	adjustment := order.Adjustment{
		SKU:               sku,
		ShelfVersion:      body.ShelfVersion,
		ExpectedOnHand:    body.ExpectedOnHand,
		ExpectedAvailable: body.ExpectedAvailable,
		Note:              body.Note,
	}
	switch {
	case body.OnHand != nil:
		adjustment.Kind, adjustment.Units = order.SetOnHand, *body.OnHand
	case body.Available != nil:
		adjustment.Kind, adjustment.Units = order.SetAvailable, *body.Available
	default:
		adjustment.Kind, adjustment.Units = order.ChangeBy, *body.Change
	}
	return order.Adjust(adjustment), nil
}

// checkFieldCombination refuses fields that do not go together.
func (b adjustBody) checkFieldCombination() error {
	given := 0
	for _, units := range []*int64{b.Change, b.OnHand, b.Available} {
		if units != nil {
			given++
		}
	}
	switch {
	case given != 1:
		return invalid("body", "must have exactly one of change, on_hand and available")
	case b.OnHand != nil && b.ShelfVersion == nil:
		return invalid("shelf_version",
			"is required with on_hand; send the product's shelf_version that you read before you counted")
	case b.Available != nil && b.ExpectedAvailable == nil:
		return invalid("expected_available",
			"is required with available; send the value of available that you last read. "+
				"To record a shelf count, which includes the units of unshipped orders, "+
				"send on_hand with shelf_version")
	case b.ExpectedOnHand != nil && b.ExpectedAvailable != nil:
		return invalid("body", "must not have both expected_on_hand and expected_available")
	}
	return nil
}

func (b adjustBody) checkValues() error {
	return cmp.Or(
		checkNote(b.Note),
		checkOptionalNumber("change", b.Change, -stock.MaxStock, stock.MaxStock),
		checkOptionalNumber("on_hand", b.OnHand, 0, stock.MaxStock),
		checkOptionalNumber("available", b.Available, 0, stock.MaxStock),
		checkOptionalNumber("shelf_version", b.ShelfVersion, 0, stock.MaxShelfVersion),
		checkOptionalNumber("expected_on_hand", b.ExpectedOnHand, 0, stock.MaxStock),
		checkOptionalNumber("expected_available", b.ExpectedAvailable, 0, stock.MaxStock),
	)
}
