package engine

import (
	"context"

	"github.com/google/uuid"

	"shop/internal/order"
	"shop/internal/stock"
	"shop/internal/store"
)

// Product reads one product.
func (e *Engine) Product(ctx context.Context, sku string) (stock.Product, error) {
	p, found, err := e.products.get(ctx, sku)
	if err != nil || !found {
		return p, e.lookupError(err, order.UnknownProductError(sku))
	}
	return p, nil
}

// Products reads a page of products.
func (e *Engine) Products(ctx context.Context, q store.ProductQuery) (store.Page[stock.Product], error) {
	page, _, err := e.productPages.get(ctx, q)
	return page, e.TranslateError(err)
}

// Order reads one order.
func (e *Engine) Order(ctx context.Context, id uuid.UUID) (order.Order, error) {
	o, found, err := e.orders.get(ctx, id)
	if err != nil || !found {
		return o, e.lookupError(err, order.UnknownOrderError(id))
	}
	return o, nil
}

// Orders reads a page of orders.
// The query is not shared, since one slow query would delay every request that shared it.
func (e *Engine) Orders(ctx context.Context, q store.OrderQuery) (store.Page[order.Order], error) {
	defer e.orderPageReads.Add(-1)
	if e.orderPageReads.Add(1) > maxWaitingReads {
		return store.Page[order.Order]{}, errTooManyReads
	}
	ctx, cancel := context.WithTimeout(ctx, e.config.LockWait)
	defer cancel()
	page, err := e.store.OrderPage(ctx, q)
	return page, e.TranslateError(err)
}
