// Package stock keeps products, and keeps their writers apart.
//
// Every change of stock is a Hold: take the guard, read, write, release.
// Strategies differ only in the Guard. Under a lease the write stores the
// absolute value that was computed, so the lock is what excludes, and the
// fence (fence.go) is what makes that safe when a lease runs out.
package stock

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"

	"shop/internal/postgres"
	"shop/internal/telemetry"
)

// MaxStock keeps every count exact in a JSON number.
const MaxStock = 1_000_000_000_000_000

// A Product is a count of units.
type Product struct {
	SKU       string `json:"sku"`
	Name      string `json:"name"`
	Stocked   int64  `json:"stocked"`
	Available int64  `json:"available"`
	// LimitPerCustomer is nil if there is none.
	LimitPerCustomer *int64 `json:"limit_per_customer"`
}

const productColumns = `sku, name, stocked, available, limit_per_customer`

var (
	// ErrNotFound says that no product has the SKU.
	ErrNotFound = errors.New("no such product")
	// ErrExists says that the SKU is taken.
	ErrExists = errors.New("the product exists already")
	// ErrUnknown says that a write was sent and may have been committed.
	ErrUnknown = errors.New("the outcome of the write is unknown")
	// ErrAgain says that nothing was written because of another writer. Read and decide again.
	ErrAgain = errors.New("another writer came first")
)

// A Store is the products of one database under one guard.
type Store struct {
	Writes, Reads *postgres.Pool
	Guard         Guard
	// TTL bounds every statement of a hold.
	TTL     time.Duration
	Metrics *telemetry.Metrics
	Trace   *telemetry.Trace
	Log     *slog.Logger

	unblocking atomic.Bool
}

// Create adds a product with all its stock available.
func (s *Store) Create(ctx context.Context, p Product) error {
	conn, err := s.Reads.Acquire(ctx)
	if err != nil {
		return err
	}
	defer conn.Release()
	created, err := postgres.Collect(ctx, conn, pgx.RowTo[string], `
		WITH product AS (
			INSERT INTO products (`+productColumns+`) VALUES ($1, $2, $3, $3, $4)
			ON CONFLICT DO NOTHING RETURNING sku, stocked)
		INSERT INTO movements (sku, kind, change) SELECT sku, 'stock', stocked FROM product RETURNING sku`,
		p.SKU, p.Name, p.Stocked, p.LimitPerCustomer)
	switch {
	case err != nil && !postgres.RolledBack(err):
		return errors.Join(ErrUnknown, err)
	case err == nil && len(created) == 0:
		return ErrExists
	}
	return err
}

// Get reads one product.
func (s *Store) Get(ctx context.Context, sku string) (Product, error) {
	p, err := postgres.One(ctx, s.Reads, pgx.RowToStructByPos[Product], `SELECT `+productColumns+` FROM products WHERE sku = $1`, sku)
	if errors.Is(err, pgx.ErrNoRows) {
		return p, ErrNotFound
	}
	return p, err
}

// List reads up to limit products whose SKU comes after the given one, in byte order.
func (s *Store) List(ctx context.Context, after string, limit int) ([]Product, error) {
	return postgres.Collect(ctx, s.Reads, pgx.RowToStructByPos[Product], `SELECT `+productColumns+` FROM products WHERE sku > $1 ORDER BY sku LIMIT $2`, after, limit)
}

// statement shields a query from its caller: cancelling would destroy the
// connection, and turn a known outcome into an unknown one.
func (s *Store) statement(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), s.TTL)
}

// Unblock ends stalled sessions after a wait for a lock has timed out, one search at a time.
func (s *Store) Unblock(ctx context.Context) {
	if !s.unblocking.CompareAndSwap(false, true) {
		return
	}
	defer s.unblocking.Store(false)
	ctx, cancel := s.statement(ctx)
	defer cancel()
	if ended, _ := postgres.EndStalledSessions(ctx, s.Reads, s.TTL); ended > 0 {
		s.Metrics.EndedSessions.Add(float64(ended))
		s.Log.Warn("ended stalled database sessions", "count", ended)
	}
}
