package store

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"

	"shop/internal/order"
	"shop/internal/stock"
)

// A DirectWriter makes one attempt at a write that needs no lock key, and so joins no batch.
// If a method returns no error, what it wrote or found would survive a failover.
type DirectWriter struct {
	session *Session
	// lockTimeout bounds each wait for a lock.
	lockTimeout time.Duration
}

// retryLockTimeout is short, since all retried writes share a few connections.
const retryLockTimeout = 100 * time.Millisecond

// TryDirectWrite runs write on a connection that no batch needs, and waits for no lock.
// ctx bounds only the wait for that connection.
func (s *Store) TryDirectWrite(ctx context.Context, write func(*DirectWriter) error) error {
	return s.writeDirect(ctx, 0, write)
}

// RetryDirectWrite is TryDirectWrite for a write that has hit a lock timeout. It waits briefly for each lock.
// Retries leave one connection free, so writes that need no locked row go on however many rows are locked.
func (s *Store) RetryDirectWrite(ctx context.Context, write func(*DirectWriter) error) error {
	err := s.retries.Acquire(ctx, 1)
	if err != nil {
		return ErrLockTimeout
	}
	err = s.writeDirect(ctx, retryLockTimeout, write)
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

func (s *Store) writeDirect(ctx context.Context, lockTimeout time.Duration, write func(*DirectWriter) error) error {
	conn, err := s.direct.Acquire(ctx)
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

// stopWaiting makes later lock waits fail at once. It is called when the transaction holds a lock that
// other transactions need, since they would have to wait too.
func (w *DirectWriter) stopWaiting() { w.session.setLockTimeout(0) }

// CreateProduct fails with ErrStaleToken if the product exists. It sets p.ShelfVersion to the stored value.
func (w *DirectWriter) CreateProduct(
	ctx context.Context, idempotency Idempotency, p *stock.Product,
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
	QueueChange(&s.next, idempotency.AddTo(order.Creation(*p)))
	s.next.Queue(`SELECT shelf_version FROM products WHERE sku = $1::text`, p.SKU).QueryRow(func(row pgx.Row) error {
		return row.Scan(&p.ShelfVersion)
	})
	return w.commitIdempotently(ctx, idempotency)
}

// AddGroup creates a limit group's row if the row is missing. A group cannot be locked without its row.
func (w *DirectWriter) AddGroup(ctx context.Context, name string) error {
	s := w.session
	// A request that came just before may have added the group, and the group's row may be locked by now.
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

// CloseIdempotencyKey stores keyToClose if it is unused, and returns its record.
// A write with that idempotency key that is still in flight then conflicts with the row, and is decided again.
func (w *DirectWriter) CloseIdempotencyKey(
	ctx context.Context, idempotency Idempotency, keyToClose string,
) (record order.IdempotencyRecord, replayed bool, err error) {
	s := w.session
	w.begin()
	s.next.Queue(`INSERT INTO idempotency_keys (key, request_hash) VALUES ($1::text, '') ON CONFLICT DO NOTHING`,
		keyToClose)
	if idempotency.Key != "" {
		QueueChange(&s.next, idempotency.AddTo(&order.Change{}))
	}
	replayed, err = w.commitIdempotently(ctx, idempotency)
	if err != nil {
		return record, false, err
	}

	record, _, err = readIdempotencyRecord(ctx, s.conn, keyToClose)
	if err == nil {
		err = s.AwaitStandby(ctx) // the row may be an earlier attempt's, which reached only the primary
	}
	if err != nil { // the idempotency key may be closed all the same
		err = errors.Join(ErrUnknown, err)
	}
	return record, replayed, err
}

// commitIdempotently commits what is queued.
// After a conflict, it checks whether the other writer was an earlier attempt at the same request.
func (w *DirectWriter) commitIdempotently(ctx context.Context, idempotency Idempotency) (replayed bool, err error) {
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
	replayed, err = idempotency.Replays(ctx, s.conn)
	if replayed || err != nil {
		return replayed, err
	}
	return false, conflict
}
