package store

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"

	"shop/internal/order"
	"shop/internal/stock"
)

// An DirectWriter makes one attempt at a write that needs no lock on a product.
// If it returns nil, what it wrote or found would survive a failover.
type DirectWriter struct {
	session *Session
	// lockTimeout bounds each wait for a lock.
	lockTimeout time.Duration
}

// retryLockTimeout is short, since the retries of all locked rows take turns at a few connections.
const retryLockTimeout = 100 * time.Millisecond

// TryDirectWrite runs write on a connection that no batch needs, and waits for no lock.
// ctx bounds only the wait for that connection.
func (s *Store) TryDirectWrite(ctx context.Context, write func(*DirectWriter) error) error {
	return s.writeUnlocked(ctx, 0, write)
}

// RetryDirectWrite is TryUnlocked for a write that has met a lock, and waits briefly for that. Retries leave
// one connection free. So however many rows are locked, the writes that need none of them go on.
func (s *Store) RetryDirectWrite(ctx context.Context, write func(*DirectWriter) error) error {
	err := s.retries.Acquire(ctx, 1)
	if err != nil {
		return ErrLockTimeout
	}
	err = s.writeUnlocked(ctx, retryLockTimeout, write)
	s.retries.Release(1)
	if IsLockTimeout(err) {
		s.EndStalledSessions(ctx)
	}
	return err
}

// IsLockTimeout reports whether a write had no effect because a lock did not come in time.
func IsLockTimeout(err error) bool {
	return errors.Is(Classify(err), ErrLockTimeout) && !errors.Is(err, ErrUnknown)
}

func (s *Store) writeUnlocked(ctx context.Context, lockTimeout time.Duration, write func(*DirectWriter) error) error {
	conn, err := s.unlocked.Acquire(ctx)
	if err != nil {
		return Classify(err)
	}
	defer conn.Release()
	return write(&DirectWriter{session: &Session{Store: s, conn: conn}, lockTimeout: lockTimeout})
}

func (w *DirectWriter) begin() {
	w.session.Begin()
	w.session.setLockTimeout(w.lockTimeout)
}

// stopWaiting is for once the transaction has a lock that others need, who would otherwise wait with it.
func (w *DirectWriter) stopWaiting() { w.session.setLockTimeout(0) }

// CreateProduct fails with ErrFenced if the product exists. It sets the product's shelf version to the stored one.
func (w *DirectWriter) CreateProduct(
	ctx context.Context, once Idempotency, p *stock.Product,
) (replayed bool, err error) {
	s := w.session
	w.begin()
	if p.LimitGroup != nil {
		err = w.lockOrAddGroup(ctx, *p.LimitGroup)
		if err != nil {
			return false, err
		}
		w.stopWaiting()
	}
	QueueChange(&s.next, once.AddTo(order.Creation(*p)))
	s.next.Queue(`SELECT shelf_version FROM products WHERE sku = $1::text`, p.SKU).QueryRow(func(row pgx.Row) error {
		return row.Scan(&p.ShelfVersion)
	})
	return w.commitIdempotently(ctx, once)
}

// AddGroup gives a limit group its row, without which it cannot be locked.
func (w *DirectWriter) AddGroup(ctx context.Context, name string) error {
	s := w.session
	// A request that came just before may have added it, and its row may be locked by now.
	missing, err := missingGroups(ctx, s.conn, findGroupsSQL, []string{name})
	if err != nil || len(missing) == 0 {
		return Classify(err)
	}
	err = Groups.Index(ctx, s.conn)
	if err != nil {
		return Classify(err)
	}
	w.begin()
	s.next.Queue(newGroupsLockSQL)
	w.stopWaiting()
	err = w.lockOrAddGroup(ctx, name)
	if err != nil {
		return err
	}
	s.next.Queue(`COMMIT`)
	return s.Flush(ctx)
}

func (w *DirectWriter) lockOrAddGroup(ctx context.Context, name string) error {
	err := w.session.Flush(ctx)
	if err != nil {
		return err
	}
	return AddGroups(ctx, w.session.conn, []string{name})
}

// CloseIdempotencyKey stores an idempotency key if nobody has.
// A write that is still on its way then clashes with that row, and is decided again.
func (w *DirectWriter) CloseIdempotencyKey(
	ctx context.Context, once Idempotency, key string,
) (use order.IdempotencyRecord, replayed bool, err error) {
	s := w.session
	w.begin()
	s.next.Queue(`INSERT INTO idempotency_keys (key, request_hash) VALUES ($1::text, '') ON CONFLICT DO NOTHING`, key)
	if once.Key != "" {
		QueueChange(&s.next, once.AddTo(&order.Change{}))
	}
	replayed, err = w.commitIdempotently(ctx, once)
	if err != nil {
		return use, false, err
	}
	use, _, err = readKeyUse(ctx, s.conn, key)
	if err == nil {
		err = s.AwaitStandby(ctx) // the row may be an earlier attempt's, which reached only the primary
	}
	if err != nil { // the key may be closed all the same
		err = errors.Join(ErrUnknown, err)
	}
	return use, replayed, err
}

// commitIdempotently commits what is queued.
// If another came first, that may have been an earlier attempt at the same request.
func (w *DirectWriter) commitIdempotently(ctx context.Context, once Idempotency) (replayed bool, err error) {
	s := w.session
	s.next.Queue(`COMMIT`)
	conflict := ClassifyCommit(s.send(ctx))
	if !errors.Is(conflict, ErrStaleToken) && !errors.Is(conflict, ErrIdempotencyClash) {
		s.inTransaction = false
		return false, conflict
	}
	err = s.AwaitStandby(ctx)
	if err != nil {
		return false, err
	}
	replayed, err = once.Replays(ctx, s.conn)
	if replayed || err != nil {
		return replayed, err
	}
	return false, conflict
}
