package api

import (
	"cmp"
	"fmt"
	"net/http"

	"github.com/gin-gonic/gin"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/uuid"

	"shop/internal/order"
	"shop/internal/stock"
)

// An itemsField is the field "items" of a body.
type itemsField []struct {
	SKU      string `json:"sku"`
	Quantity *int64 `json:"quantity"`
}

// toLines validates the items, and converts them to order lines.
func (items itemsField) toLines() ([]order.Item, error) {
	if len(items) == 0 || len(items) > maxOrderLines {
		return nil, invalid("items", fmt.Sprintf("must have from 1 to %d lines", maxOrderLines))
	}

	lines := make([]order.Item, len(items))
	for i, item := range items {
		err := cmp.Or(stock.CheckSKU(item.SKU), checkNumber("quantity", item.Quantity, 1, maxQuantity))
		if err != nil {
			return nil, order.Errorf(order.Invalid, "items[%d].%v", i, err)
		}
		lines[i] = order.Item{SKU: item.SKU, Quantity: *item.Quantity}
	}
	return lines, nil
}

// optionalItems is an itemsField that may be left out. The request then applies to the whole order.
type optionalItems struct {
	given bool
	items itemsField
}

// UnmarshalJSONFrom records that the field was given, even as null. A plain slice could not tell null from a missing
// field.
func (o *optionalItems) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	o.given = true
	return json.UnmarshalDecode(decoder, &o.items)
}

// toLines returns nil if the field was left out.
// It refuses null and [], since a client that sends either probably means no lines rather than the whole order.
func (o optionalItems) toLines() ([]order.Item, error) {
	switch {
	case !o.given:
		return nil, nil
	case o.items == nil:
		return nil, invalid("items", "must not be null; list the lines, or leave the field out to mean the whole order")
	}
	return o.items.toLines()
}

func (a *api) placeOrder(c *gin.Context) (response, error) {
	r, parseErr := parseNewOrder(c)
	result, err := a.submit(c, r, parseErr)
	if err != nil {
		return response{}, err
	}
	c.Header("Location", "/v1/orders/"+result.Order.ID.String())
	return response{status: http.StatusCreated, body: &result.Order, replayed: result.Replayed}, nil
}

func parseNewOrder(c *gin.Context) (*order.Request, error) {
	body, err := readBody[struct {
		CustomerID string     `json:"customer_id"`
		Items      itemsField `json:"items"`
		TTL        *int64     `json:"ttl_seconds"`
		Reference  string     `json:"reference"`
	}](c)
	if err != nil {
		return nil, err
	}

	lines, linesErr := body.Items.toLines()
	err = cmp.Or(
		stock.CheckID("customer_id", body.CustomerID),
		linesErr,
		checkOptionalNumber("ttl_seconds", body.TTL, 1, maxTTLSeconds),
		checkNote(order.Note{Reference: body.Reference}),
	)
	if err != nil {
		return nil, err
	}

	cart := order.Cart{
		Customer:  body.CustomerID,
		Lines:     lines,
		TTL:       secondsToDuration(body.TTL),
		Reference: body.Reference,
	}
	return order.Place(cart), nil
}

func parseAmend(c *gin.Context, id uuid.UUID) (*order.Request, error) {
	body, err := readBody[struct {
		Items itemsField `json:"items"`
	}](c)
	if err != nil {
		return nil, err
	}

	lines, err := body.Items.toLines()
	if err != nil {
		return nil, err
	}
	return order.Amend(id, lines), nil
}

func parseShip(c *gin.Context, id uuid.UUID) (*order.Request, error) {
	body, err := readOptionalBody[struct {
		Items optionalItems `json:"items"`
	}](c)
	if err != nil {
		return nil, err
	}

	lines, err := body.Items.toLines()
	if err != nil {
		return nil, err
	}
	if lines != nil && c.Request.Header["Idempotency-Key"] == nil {
		return nil, invalid("Idempotency-Key", "is required with items, or a retry would count as a second parcel")
	}
	return order.Ship(id, lines), nil
}

func parseConfirm(c *gin.Context, id uuid.UUID) (*order.Request, error) {
	body, err := readOptionalBody[struct {
		Revive bool          `json:"revive"`
		Items  optionalItems `json:"items"`
	}](c)
	if err != nil {
		return nil, err
	}

	lines, err := body.Items.toLines()
	if err != nil {
		return nil, err
	}
	return order.Confirm(id, body.Revive, lines), nil
}

// parseCancel refuses unknown fields, so that {"quantity": 1} does not cancel the whole order.
func parseCancel(c *gin.Context, id uuid.UUID) (*order.Request, error) {
	body, err := readOptionalBody[struct {
		IfStatus *order.Status `json:"if_status"`
	}](c)
	if err != nil {
		return nil, err
	}
	if body.IfStatus == nil {
		return order.Cancel(id, ""), nil
	}

	switch *body.IfStatus {
	case order.Reserved, order.Confirmed, order.Expired:
		return order.Cancel(id, *body.IfStatus), nil
	default:
		return nil, invalid("if_status", "must be reserved, confirmed or expired, or left out")
	}
}

func parseExtend(c *gin.Context, id uuid.UUID) (*order.Request, error) {
	body, err := readBody[struct {
		TTL *int64 `json:"ttl_seconds"`
	}](c)
	if err != nil {
		return nil, err
	}

	if err := checkNumber("ttl_seconds", body.TTL, 1, maxTTLSeconds); err != nil {
		return nil, err
	}
	return order.Extend(id, secondsToDuration(body.TTL)), nil
}

func parseReturn(c *gin.Context, id uuid.UUID) (*order.Request, error) {
	body, err := readBody[struct {
		Items   itemsField `json:"items"`
		Restock *bool      `json:"restock"`
		Shipped *bool      `json:"shipped"`
		Reason  string     `json:"reason"`
	}](c)
	if err != nil {
		return nil, err
	}

	lines, err := body.Items.toLines()
	if err != nil {
		return nil, err
	}
	if err := checkNote(order.Note{Reason: body.Reason}); err != nil {
		return nil, err
	}

	options := order.ReturnOptions{
		Restock: body.Restock == nil || *body.Restock,
		Shipped: body.Shipped,
		Reason:  body.Reason,
	}
	return order.Return(id, lines, options), nil
}
