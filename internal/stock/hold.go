package stock

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"shop/internal/lock"
	"shop/internal/postgres"
	"shop/internal/telemetry"
)

// A Hold is one turn at a set of products: Read, perhaps Query and Write, then Release.
// It uses one connection throughout, so it never waits for a second while it has one.
type Hold struct {
	*Contender
	peek, fallback bool

	tokens  []lock.Token // by SKU, under a lease
	unlocks []func()
	conn    *postgres.Conn
	begun   bool
	blocked bool
	taken   time.Time
	rows    []row
}

// A row is a product as read, with its fence.
type row struct {
	Product
	token   lock.Token
	version int64
}

// A Reading is the stock at one moment.
type Reading struct {
	// Products lacks the SKUs that do not exist.
	Products map[string]Product
	// Now is the database's clock.
	Now time.Time
}

func (h *Hold) connect(ctx context.Context) (err error) {
	if h.conn, err = h.store.Writes.Acquire(ctx); err != nil {
		return fmt.Errorf("PostgreSQL: %w", err)
	}
	return nil
}

func (h *Hold) is(f family) bool { return !h.peek && h.store.Guard.family == f }

func (h *Hold) locksRows() bool { return h.is(rowLock) || h.fallback }

func (h *Hold) transactional() bool { return h.locksRows() || h.is(advisoryLock) }

const (
	rowLockSQL = `SELECT FROM products WHERE sku = ANY ($1) ORDER BY sku FOR UPDATE`
	// Seeding the hash with the table keeps schemas of one database apart.
	advisoryLockSQL = `SELECT pg_advisory_xact_lock(hashtextextended(sku, 'products'::regclass::oid::bigint)) FROM unnest($1::text[]) AS sku`
)

func (h *Hold) begin(b *pgx.Batch) {
	h.begun = true
	b.Queue(`BEGIN`)
	sql := rowLockSQL
	if h.is(advisoryLock) {
		sql = advisoryLockSQL
	}
	waitFor := func(d time.Duration) {
		b.Queue(fmt.Sprintf(`SET LOCAL lock_timeout = %d`, min(d, h.store.TTL/2).Milliseconds()))
	}
	if len(h.cart.moving) > 0 {
		for i, sku := range h.skus {
			waitFor(h.patience(sku))
			b.Queue(sql, h.skus[i:i+1])
		}
		return
	}
	if len(h.skus) > 1 {
		waitFor(shortPatience)
	}
	if h.is(advisoryLock) {
		b.Queue(sql, h.skus)
	}
}

// Read reads the stock, claiming it under the fence. later may queue more
// reads. They run as later statements, since a subquery would see a snapshot from before the lock.
func (h *Hold) Read(ctx context.Context, later func(*pgx.Batch)) (Reading, error) {
	var b pgx.Batch
	if h.transactional() && !h.begun {
		h.begin(&b)
	}
	reading := Reading{Products: make(map[string]Product, len(h.skus))}
	var claimed *claim
	if h.is(fencedLease) {
		claimed = h.queueClaim(&b, &reading.Now)
	} else {
		h.queueRead(&b, &reading.Now)
	}
	later(&b)
	if err := h.Query(ctx, &b); err != nil {
		return reading, err
	}
	h.cart = cartHistory{}
	if claimed != nil {
		if err := h.judge(claimed); err != nil {
			return reading, err
		}
	}
	for _, r := range h.rows {
		reading.Products[r.SKU] = r.Product
		if !h.peek {
			h.store.Trace.Record(h.step("read", r))
		}
	}
	return reading, nil
}

func (h *Hold) queueRead(b *pgx.Batch, now *time.Time) {
	sql := `SELECT ` + productColumns + `, token, version, clock_timestamp() FROM products WHERE sku = ANY ($1) ORDER BY sku`
	if h.locksRows() {
		sql += ` FOR UPDATE`
	}
	b.Queue(sql, h.skus).Query(func(rows pgx.Rows) error {
		for rows.Next() {
			var r row
			if err := rows.Scan(&r.SKU, &r.Name, &r.Stocked, &r.Available, &r.LimitPerCustomer, &r.token, &r.version, now); err != nil {
				return err
			}
			h.rows = append(h.rows, r)
		}
		return nil
	})
}

// Query runs further reads on the hold's connection.
func (h *Hold) Query(ctx context.Context, b *pgx.Batch) error {
	return h.retryable(h.conn.Send(ctx, b))
}

// retryable turns the errors that another writer causes into ErrAgain.
func (h *Hold) retryable(err error) error {
	switch {
	case err == nil:
		return nil
	case postgres.LockTimeout(err):
		h.blocked, h.cart.gaveUp = true, true
		return ErrAgain
	case postgres.KeyClash(err):
		h.store.Metrics.Conflicts.Inc()
		return ErrAgain
	}
	return fmt.Errorf("PostgreSQL: %w", err)
}

// Release gives up the guard, whatever has become of ctx.
func (h *Hold) Release(ctx context.Context) {
	if h.conn != nil {
		h.conn.Release()
	}
	for _, unlock := range slices.Backward(h.unlocks) {
		unlock()
	}
	if !h.taken.IsZero() {
		h.store.Metrics.LockHold.Observe(time.Since(h.taken).Seconds())
	}
	if h.blocked {
		h.store.Unblock(ctx)
	}
}

func (h *Hold) token(sku string) lock.Token {
	if i, ok := slices.BinarySearch(h.skus, sku); ok && h.tokens != nil {
		return h.tokens[i]
	}
	return 0
}

func (h *Hold) step(event string, r row) telemetry.Step {
	return telemetry.Step{Event: event, SKU: r.SKU, Token: int64(h.token(r.SKU)), Version: r.version, Stock: r.Available}
}
