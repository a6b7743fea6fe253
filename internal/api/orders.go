package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/gin-gonic/gin"
	"github.com/google/uuid"

	"shop/internal/order"
)

type orderBody struct {
	CustomerID string `json:"customer_id"`
	Items      []struct {
		SKU      string `json:"sku"`
		Quantity *int64 `json:"quantity"`
	} `json:"items"`
}

func (b orderBody) lines() ([]order.Item, error) {
	if len(b.Items) == 0 || len(b.Items) > maxLines {
		return nil, invalid("items", fmt.Sprintf("must have from 1 to %d lines", maxLines))
	}
	lines := make([]order.Item, len(b.Items))
	for i, item := range b.Items {
		if err := cmp.Or(checkSKU(item.SKU), checkNumber("quantity", item.Quantity, 1, maxQuantity)); err != nil {
			return nil, &order.Error{Code: order.Invalid, Detail: fmt.Sprintf("items[%d].%v", i, err)}
		}
		lines[i] = order.Item{SKU: item.SKU, Quantity: *item.Quantity}
	}
	return lines, nil
}

func (a *api) placeOrder(c *gin.Context) (reply, error) {
	key, keyErr := idempotencyKey(c)
	body, err := readBody[orderBody](c)
	lines, linesErr := body.lines()
	if err := cmp.Or(keyErr, err, checkID("customer_id", body.CustomerID), linesErr); err != nil {
		return reply{}, err
	}
	o, replayed, err := a.Shop.Place(c.Request.Context(), key, body.CustomerID, lines)
	if err != nil {
		return reply{}, err
	}
	c.Header("Location", "/v1/orders/"+o.ID.String())
	return reply{http.StatusCreated, o, replayed}, nil
}

func onOrder(do func(context.Context, uuid.UUID) (order.Order, error)) handler {
	return func(c *gin.Context) (reply, error) {
		id, err := uuid.Parse(c.Param("id"))
		if err != nil {
			return reply{}, &order.Error{Code: order.NotFound, Detail: "no order has that id; an id is a UUID"}
		}
		if c.Request.ContentLength != 0 { // {"quantity": 1} must not cancel the whole order
			if _, err := readBody[struct{}](c); err != nil && !errors.Is(err, errEmptyBody) {
				return reply{}, err
			}
		}
		o, err := do(c.Request.Context(), id)
		return reply{status: http.StatusOK, body: o}, err
	}
}

func (a *api) listOrders(c *gin.Context) (reply, error) {
	page, err := readPage(c, "orders", "sku", "customer_id", "status")
	if err != nil {
		return reply{}, err
	}
	filter := order.Filter{SKU: page.query.Get("sku"), CustomerID: page.query.Get("customer_id"), Status: order.Status(page.query.Get("status"))}
	if err := checkFilter(filter); err != nil {
		return reply{}, err
	}
	after, err := uuid.Parse(cmp.Or(page.after, uuid.Nil.String()))
	if err != nil {
		return reply{}, errCursor
	}
	var body struct {
		Orders []order.Order `json:"orders"`
		Next   *string       `json:"next_cursor"`
	}
	orders, err := a.Shop.List(c.Request.Context(), filter, after, page.limit+1)
	body.Orders, body.Next = cut(orders, page.limit, "orders", func(o order.Order) string { return o.ID.String() })
	return reply{status: http.StatusOK, body: body}, err
}

func checkFilter(f order.Filter) (err error) {
	if !slices.Contains([]order.Status{"", order.Reserved, order.Confirmed, order.Cancelled, order.Expired}, f.Status) {
		return invalid("status", "must be reserved, confirmed, cancelled or expired")
	}
	if f.SKU != "" {
		err = checkSKU(f.SKU)
	}
	if f.CustomerID != "" {
		err = cmp.Or(err, checkID("customer_id", f.CustomerID))
	}
	return err
}
