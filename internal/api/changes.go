package api

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/uuid"

	"shop/internal/order"
	"shop/internal/stock"
)

// This file has the routes that change stock. Each only turns its body into an order.Request.

// do gives the request its idempotency key, and waits for its result.
func (a *api) do(c *gin.Context, r *order.Request, parseErr error) (order.Result, error) {
	key, err := idempotencyKey(c.Request)
	if err := cmp.Or(err, parseErr); err != nil {
		return order.Result{}, err
	}
	r.IdempotencyKey = key
	return a.Shop.Do(c.Request.Context(), r)
}

// onOrder serves a route that changes an order, and answers with that order.
func (a *api) onOrder(parse func(*gin.Context, uuid.UUID) (*order.Request, error)) handler {
	return func(c *gin.Context) (reply, error) {
		id, idErr := pathID(c)
		r, err := parse(c, id)
		result, err := a.do(c, r, cmp.Or(idErr, err))
		return reply{http.StatusOK, &result.Order, result.Replayed}, err
	}
}

// onProduct serves a route that changes a product, and answers with that product.
func (a *api) onProduct(parse func(*gin.Context, string) (*order.Request, error)) handler {
	return func(c *gin.Context) (reply, error) {
		sku, skuErr := pathSKU(c)
		r, err := parse(c, sku)
		result, err := a.do(c, r, cmp.Or(skuErr, err))
		if err == nil && result.Product.SKU == "" { // it repeats a request from before the product was deleted
			err = order.NoProduct(sku)
		}
		return reply{http.StatusOK, showProduct(result.Product), result.Replayed}, err
	}
}

type itemsField []struct {
	SKU      string `json:"sku"`
	Quantity *int64 `json:"quantity"`
}

func (items itemsField) lines() ([]order.Item, error) {
	if len(items) == 0 || len(items) > maxLines {
		return nil, invalid("items", fmt.Sprintf("must have from 1 to %d lines", maxLines))
	}
	lines := make([]order.Item, len(items))
	for i, item := range items {
		if err := cmp.Or(stock.CheckSKU(item.SKU), checkNumber("quantity", item.Quantity, 1, maxQuantity)); err != nil {
			return nil, order.Errorf(order.Invalid, "items[%d].%v", i, err)
		}
		lines[i] = order.Item{SKU: item.SKU, Quantity: *item.Quantity}
	}
	return lines, nil
}

// optionalItems is a list that may be left out, which means the whole order.
type optionalItems struct {
	given bool
	items itemsField
}

// UnmarshalJSONFrom is called for null too, which a plain list could not tell from a field that is left out.
func (o *optionalItems) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	o.given = true
	return json.UnmarshalDecode(decoder, &o.items)
}

// lines returns nil if the list was left out. Null and [] are refused: a client writes those when it has no lines.
func (o optionalItems) lines() ([]order.Item, error) {
	switch {
	case !o.given:
		return nil, nil
	case o.items == nil:
		return nil, invalid("items", "must not be null; list the lines, or leave the field out to mean the whole order")
	}
	return o.items.lines()
}

func (a *api) placeOrder(c *gin.Context) (reply, error) {
	body, err := readBody[struct {
		CustomerID string     `json:"customer_id"`
		Items      itemsField `json:"items"`
		TTL        *int64     `json:"ttl_seconds"`
		Reference  string     `json:"reference"`
	}](c)
	lines, linesErr := body.Items.lines()
	result, err := a.do(c, order.Place(order.Cart{Customer: body.CustomerID, Lines: lines, TTL: seconds(body.TTL), Reference: body.Reference}),
		cmp.Or(err, stock.CheckID("customer_id", body.CustomerID), linesErr,
			checkOptionalNumber("ttl_seconds", body.TTL, 1, maxTTL), checkNote(order.Note{Reference: body.Reference})))
	if err == nil {
		c.Header("Location", "/v1/orders/"+result.Order.ID.String())
	}
	return reply{http.StatusCreated, &result.Order, result.Replayed}, err
}

func amendOrder(c *gin.Context, id uuid.UUID) (*order.Request, error) {
	body, err := readBody[struct {
		Items itemsField `json:"items"`
	}](c)
	lines, linesErr := body.Items.lines()
	return order.Amend(id, lines), cmp.Or(err, linesErr)
}

func shipOrder(c *gin.Context, id uuid.UUID) (*order.Request, error) {
	body, err := readOptionalBody[struct {
		Items optionalItems `json:"items"`
	}](c)
	lines, linesErr := body.Items.lines()
	var keyErr error
	if lines != nil && c.Request.Header["Idempotency-Key"] == nil {
		keyErr = invalid("Idempotency-Key", "is required with items, or a retry would count as a second parcel")
	}
	return order.Ship(id, lines), cmp.Or(err, linesErr, keyErr)
}

func confirmOrder(c *gin.Context, id uuid.UUID) (*order.Request, error) {
	body, err := readOptionalBody[struct {
		Revive bool          `json:"revive"`
		Items  optionalItems `json:"items"`
	}](c)
	lines, linesErr := body.Items.lines()
	return order.Confirm(id, body.Revive, lines), cmp.Or(err, linesErr)
}

// cancelOrder refuses fields that it does not know, as all routes do: {"quantity": 1} must not cancel the whole order.
func cancelOrder(c *gin.Context, id uuid.UUID) (*order.Request, error) {
	body, err := readOptionalBody[struct {
		IfStatus *order.Status `json:"if_status"`
	}](c)
	if err == nil && body.IfStatus != nil && !slices.Contains([]order.Status{order.Reserved, order.Confirmed, order.Expired}, *body.IfStatus) {
		err = invalid("if_status", "must be reserved, confirmed or expired, or left out")
	}
	return order.Cancel(id, orZero(body.IfStatus)), err
}

func extendOrder(c *gin.Context, id uuid.UUID) (*order.Request, error) {
	body, err := readBody[struct {
		TTL *int64 `json:"ttl_seconds"`
	}](c)
	return order.Extend(id, seconds(body.TTL)), cmp.Or(err, checkNumber("ttl_seconds", body.TTL, 1, maxTTL))
}

func returnItems(c *gin.Context, id uuid.UUID) (*order.Request, error) {
	body, err := readBody[struct {
		Items   itemsField `json:"items"`
		Restock *bool      `json:"restock"`
		Shipped *bool      `json:"shipped"`
		Reason  string     `json:"reason"`
	}](c)
	lines, linesErr := body.Items.lines()
	options := order.ReturnOptions{
		Restock: body.Restock == nil || *body.Restock,
		Shipped: body.Shipped,
		Reason:  body.Reason,
	}
	return order.Return(id, lines, options), cmp.Or(err, linesErr, checkNote(order.Note{Reason: body.Reason}))
}

// byQuantity parses a decrement or a restock.
func byQuantity(operation func(order.Item, order.Note) *order.Request) func(*gin.Context, string) (*order.Request, error) {
	return func(c *gin.Context, sku string) (*order.Request, error) {
		body, err := readBody[struct {
			Quantity *int64 `json:"quantity"`
			order.Note
		}](c)
		return operation(order.Item{SKU: sku, Quantity: orZero(body.Quantity)}, body.Note),
			cmp.Or(err, checkNumber("quantity", body.Quantity, 1, maxQuantity), checkNote(body.Note))
	}
}

func editProduct(c *gin.Context, sku string) (*order.Request, error) {
	var terms stock.Terms
	given, nulls, err := readFields(c, &terms)
	if slices.Contains(nulls, "on_sale") { // a client that writes every unset field as null would put a withdrawn product back on sale
		err = cmp.Or(err, invalid("on_sale", "must be true or false, or left out"))
	}
	return order.Edit(sku, stock.Patch{Fields: given, Values: terms}), cmp.Or(err, terms.Check())
}

func (a *api) createProduct(c *gin.Context) (reply, error) {
	var body struct {
		SKU   string `json:"sku"`
		Stock *int64 `json:"stock"`
		stock.Terms
	}
	key, keyErr := idempotencyKey(c.Request)
	given, nulls, err := readFields(c, &body)
	given = slices.DeleteFunc(given, func(field string) bool { return slices.Contains(nulls, field) })
	terms := stock.Patch{Fields: given, Values: body.Terms}.Apply(stock.DefaultTerms)
	if err := cmp.Or(keyErr, err, stock.CheckSKU(body.SKU), terms.Check(), checkNumber("stock", body.Stock, 0, stock.MaxStock)); err != nil {
		return reply{}, err
	}
	result, err := a.Shop.CreateProduct(c.Request.Context(), key, stock.NewProduct(body.SKU, *body.Stock, terms))
	if err == nil {
		c.Header("Location", "/v1/products/"+url.PathEscape(body.SKU))
	}
	return reply{http.StatusCreated, showProduct(result.Product), result.Replayed}, err
}

func (a *api) deleteProduct(c *gin.Context) (reply, error) {
	sku, skuErr := pathSKU(c)
	_, err := readOptionalBody[struct{}](c)
	result, err := a.do(c, order.Delete(sku), cmp.Or(skuErr, err))
	return reply{status: http.StatusNoContent, replayed: result.Replayed}, err
}

func (a *api) closeKey(c *gin.Context) (reply, error) {
	text, pathErr := pathText(c, "key")
	key, keyErr := parseKey("key", text)
	ownKey, ownErr := idempotencyKey(c.Request)
	_, err := readOptionalBody[struct{}](c)
	if err := cmp.Or(pathErr, keyErr, ownErr, err); err != nil {
		return reply{}, err
	}
	use, replayed, err := a.Shop.CloseIdempotencyKey(c.Request.Context(), ownKey, key)
	return reply{http.StatusOK, struct {
		Used    bool          `json:"used"`
		OrderID uuid.NullUUID `json:"order_id"`
	}{use.Used(), uuid.NullUUID{UUID: use.OrderID, Valid: use.OrderID != uuid.Nil}}, replayed}, err
}

func seconds(n *int64) time.Duration { return time.Duration(orZero(n)) * time.Second }

func orZero[T any](value *T) T { return *cmp.Or(value, new(T)) }
