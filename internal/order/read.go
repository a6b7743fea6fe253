package order

import (
	"context"
	"errors"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype/zeronull"

	"shop/internal/postgres"
	"shop/internal/stock"
)

// orderColumns needs the table of orders under the name o.
const orderColumns = `o.id, o.customer_id, o.status::text, o.created_at, o.expires_at,
	ARRAY(SELECT ROW(sku, quantity) FROM (SELECT sku, quantity FROM order_items WHERE order_id = o.id OFFSET 0) i ORDER BY sku)`

func scanOrder(row pgx.CollectableRow) (o Order, err error) {
	err = row.Scan((*[16]byte)(&o.ID), &o.CustomerID, &o.Status, &o.CreatedAt, &o.ExpiresAt, &o.Items)
	o.CreatedAt, o.ExpiresAt = o.CreatedAt.UTC(), o.ExpiresAt.UTC()
	return o, err
}

// Get reads one order.
func (s *Service) Get(ctx context.Context, id uuid.UUID) (Order, error) {
	ctx, cancel := context.WithTimeout(ctx, s.config.Wait)
	defer cancel()
	o, err := postgres.One(ctx, s.store.Reads, scanOrder, `SELECT `+orderColumns+` FROM orders o WHERE id = $1`, id)
	if errors.Is(err, pgx.ErrNoRows) {
		return o, noOrder(id)
	}
	return o, s.readFailure(err)
}

// A Filter narrows a list of orders. Empty fields match everything.
type Filter struct {
	SKU, CustomerID string
	Status          Status
}

// List reads up to limit orders whose id comes after the given one. Ids rise with time.
func (s *Service) List(ctx context.Context, filter Filter, after uuid.UUID, limit int) ([]Order, error) {
	ctx, cancel := context.WithTimeout(ctx, s.config.Wait)
	defer cancel()
	// The planner does not carry "id > $1" across a join, so it is said for both tables.
	join := ` WHERE $5 = ''`
	if filter.SKU != "" {
		join = ` JOIN order_items ON order_id = id WHERE sku = $5 AND order_id > $1`
	}
	orders, err := postgres.Collect(ctx, s.store.Reads, scanOrder, `
		SELECT `+orderColumns+` FROM (
			SELECT orders.* FROM orders`+join+` AND id > $1
			AND ($3 = '' OR customer_id = $3) AND ($4::order_status IS NULL OR status = $4)
			ORDER BY id LIMIT $2) o
		ORDER BY id`, after, limit, filter.CustomerID, zeronull.Text(filter.Status), filter.SKU)
	return orders, s.readFailure(err)
}

// Product reads one product.
func (s *Service) Product(ctx context.Context, sku string) (stock.Product, error) {
	ctx, cancel := context.WithTimeout(ctx, s.config.Wait)
	defer cancel()
	p, err := s.store.Get(ctx, sku)
	if errors.Is(err, stock.ErrNotFound) {
		return p, noProduct(sku)
	}
	return p, s.readFailure(err)
}

// Products reads up to limit products whose SKU comes after the given one.
func (s *Service) Products(ctx context.Context, after string, limit int) ([]stock.Product, error) {
	ctx, cancel := context.WithTimeout(ctx, s.config.Wait)
	defer cancel()
	products, err := s.store.List(ctx, after, limit)
	return products, s.readFailure(err)
}

func (s *Service) readFailure(err error) error {
	if err == nil {
		return nil
	}
	if !errors.Is(err, context.Canceled) {
		s.store.Log.Warn("a query failed", "error", err)
	}
	return errUnavailable
}
