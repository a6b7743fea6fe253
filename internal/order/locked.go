package order

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"

	"shop/internal/lock"
)

// No guard covers an order's own row or its lines, and an operator's open transaction can lock them. Every write
// with that order would then wait in vain, and fail its whole batch. So for a while after such a
// write, holds ask which of their orders are locked, and leave those out.
const (
	suspectFor  = 5 * time.Second
	lockedRetry = 200 * time.Millisecond
)

var errOrderLocked = failure(Busy, "another transaction has the order's row locked; nothing was changed")

// A suspicion lasts until a deadline. The zero value has ended.
type suspicion struct{ until atomic.Pointer[time.Time] }

func (s *suspicion) raise(d time.Duration) { s.until.Store(new(time.Now().Add(d))) }

func (s *suspicion) lasts(d time.Duration) bool {
	until := s.until.Load()
	return until != nil && time.Until(*until) > d
}

// findLocked adds the locked orders to the facts, if there is reason to look.
func (t *turn) findLocked(ctx context.Context, f *facts) error {
	if len(f.orders) == 0 || !t.lockedOrders.lasts(0) {
		return nil
	}
	ids := slices.Collect(maps.Keys(f.orders))
	err := t.session.Query(ctx, func(b *pgx.Batch) {
		b.Queue(`
			SELECT order_id FROM order_items WHERE order_id = ANY ($1)
			EXCEPT ALL SELECT * FROM (
				SELECT id FROM orders JOIN order_items ON order_id = id WHERE id = ANY ($1) AND order_id = ANY ($1)
				FOR NO KEY UPDATE SKIP LOCKED) free_lines`,
			column(ids, orNull),
		).Query(func(rows pgx.Rows) (err error) {
			f.locked, err = pgx.CollectRows(rows, pgx.RowTo[uuid.UUID])
			return err
		})
	})
	if len(f.locked) > 0 && !t.lockedOrders.lasts(suspectFor) {
		t.lockedOrders.raise(2 * suspectFor)
		t.store.Log.Warn("an order's row is locked by another transaction", "order", f.locked[0])
	}
	return err
}

// submitOnOrder is submit for a request whose order may be locked. It waits for that outside the queue, where it is in nobody's way.
func (s *Service) submitOnOrder(ctx context.Context, r *request) (answer, error) {
	deadline := time.Now().Add(s.config.Wait)
	a, err := s.submit(ctx, r)
	if !errors.Is(err, errOrderLocked) {
		return a, err
	}
	ctx, stop := context.WithDeadline(ctx, deadline)
	defer stop()
	for errors.Is(err, errOrderLocked) && lock.Sleep(ctx, lockedRetry, nil) == nil {
		a, err = s.submit(ctx, r)
	}
	return a, err
}
