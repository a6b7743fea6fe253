package api

import (
	"cmp"
	"net/http"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/google/uuid"

	"shop/internal/order"
)

// This file has the code that is shared by the routes that change stock.
// The routes in order_changes.go and product_changes.go mostly just turn a body into an order.Request.

// An orderParser reads the body of a request that changes the order with this id.
type orderParser func(c *gin.Context, id uuid.UUID) (*order.Request, error)

// A productParser reads the body of a request that changes the product with this SKU.
type productParser func(c *gin.Context, sku string) (*order.Request, error)

// submit sets the request's idempotency key, passes the request to the engine, and waits for the result.
//
// parseErr is the error from parsing r. If parseErr is not nil, nothing is submitted and r may be nil. Callers pass
// parseErr, instead of returning it themselves, so that an invalid idempotency key is reported first.
func (a *api) submit(c *gin.Context, r *order.Request, parseErr error) (order.Result, error) {
	idempotencyKey, err := readIdempotencyKey(c.Request)
	if err != nil {
		return order.Result{}, err
	}
	if parseErr != nil {
		return order.Result{}, parseErr
	}

	r.IdempotencyKey = idempotencyKey
	return a.Shop.Do(c.Request.Context(), r)
}

// changeOrder returns the handler of a route that changes an order. The handler responds with that order.
func (a *api) changeOrder(parse orderParser) handler {
	return func(c *gin.Context) (response, error) {
		id, idErr := orderIDFromPath(c)
		r, bodyErr := parse(c, id)
		result, err := a.submit(c, r, cmp.Or(idErr, bodyErr))
		return response{status: http.StatusOK, body: &result.Order, replayed: result.Replayed}, err
	}
}

// changeProduct returns the handler of a route that changes a product. The handler responds with that product.
func (a *api) changeProduct(parse productParser) handler {
	return func(c *gin.Context) (response, error) {
		sku, skuErr := skuFromPath(c)
		r, bodyErr := parse(c, sku)
		result, err := a.submit(c, r, cmp.Or(skuErr, bodyErr))
		if err != nil {
			return response{}, err
		}
		if result.Product.SKU == "" {
			// This is a replay of an earlier request, and the product has since been deleted.
			return response{}, order.UnknownProductError(sku)
		}
		return response{status: http.StatusOK, body: newProductBody(result.Product), replayed: result.Replayed}, nil
	}
}

// A closedKeyBody says what an idempotency key had been used for when it was closed.
type closedKeyBody struct {
	Used    bool          `json:"used"`
	OrderID uuid.NullUUID `json:"order_id"`
}

// closeIdempotencyKey closes the idempotency key in the path, so that no later request with it can take effect.
// The closing request may also have an idempotency key of its own, in its header.
func (a *api) closeIdempotencyKey(c *gin.Context) (response, error) {
	text, pathErr := pathParameter(c, "key")
	keyToClose, parseErr := parseIdempotencyKey("key", text)
	ownKey, headerErr := readIdempotencyKey(c.Request)
	_, bodyErr := readOptionalBody[struct{}](c)
	if err := cmp.Or(pathErr, parseErr, headerErr, bodyErr); err != nil {
		return response{}, err
	}

	record, replayed, err := a.Shop.CloseIdempotencyKey(c.Request.Context(), ownKey, keyToClose)
	if err != nil {
		return response{}, err
	}
	body := closedKeyBody{
		Used:    record.Used(),
		OrderID: uuid.NullUUID{UUID: record.OrderID, Valid: record.OrderID != uuid.Nil},
	}
	return response{status: http.StatusOK, body: body, replayed: replayed}, nil
}

// secondsToDuration converts an optional number of seconds. It returns 0 for nil.
func secondsToDuration(n *int64) time.Duration {
	if n == nil {
		return 0
	}
	return time.Duration(*n) * time.Second
}
