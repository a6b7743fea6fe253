package store

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"

	"shop/internal/order"
	"shop/internal/stock"
)

// A DirectWriter makes one attempt at a write that needs no lock key, and so bypasses the batch queue. If a method
// returns no error, whatever it wrote or read would survive a failover. The exception is AddGroup, which does not wait
// for the standby if it finds that the group exists.
type DirectWriter struct {
	session *Session
	// lockTimeout bounds each wait for a lock.
	lockTimeout time.Duration
}

// retryLockTimeout is short, since all retried writes share a few connections.
const retryLockTimeout = 100 * time.Millisecond

// TryDirectWrite runs write on a connection from the pool for direct writes. If the write needs a lock that another
// transaction holds, it fails at once with a lock timeout. ctx limits only the wait for the connection.
func (s *Store) TryDirectWrite(ctx context.Context, write func(*DirectWriter) error) error {
	return s.writeDirect(ctx, 0, write)
}

// RetryDirectWrite is like TryDirectWrite, but waits briefly for each lock. Call it after a lock timeout. If the pool
// has several connections, retries leave one of them free for the writes that need no locked row.
func (s *Store) RetryDirectWrite(ctx context.Context, write func(*DirectWriter) error) error {
	err := s.retrySlots.Acquire(ctx, 1)
	if err != nil {
		return ErrLockTimeout
	}
	err = s.writeDirect(ctx, retryLockTimeout, write)
	s.retrySlots.Release(1)
	if IsLockTimeout(err) {
		s.EndStalledSessions(ctx)
	}
	return err
}

// IsLockTimeout reports whether a write timed out waiting for a lock, and certainly had no effect.
func IsLockTimeout(err error) bool {
	return errors.Is(Classify(err), ErrLockTimeout) && !errors.Is(err, ErrOutcomeUnknown)
}

func (s *Store) writeDirect(ctx context.Context, lockTimeout time.Duration, write func(*DirectWriter) error) error {
	conn, err := s.directPool.Acquire(ctx)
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

// disableLockWaits makes later waits for a lock fail at once. It is called when the transaction holds a lock that other
// transactions need, because any wait would block those transactions too.
func (w *DirectWriter) disableLockWaits() { w.session.setLockTimeout(0) }

// CreateProduct stores a new product, and sets p.ShelfVersion to the stored value. It fails with ErrRowsChanged if the
// product exists, unless an earlier attempt at the same request created it. In that case replayed is true.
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
		w.disableLockWaits()
	}
	QueueChange(&s.pending, idempotency.AddTo(order.NewProductsChange(*p)))
	s.pending.Queue(`SELECT shelf_version FROM products WHERE sku = $1::text`, p.SKU).QueryRow(func(row pgx.Row) error {
		return row.Scan(&p.ShelfVersion)
	})
	return w.commitIdempotently(ctx, idempotency)
}

// AddGroup creates a limit group's row if the row is missing. A group cannot be locked without its row.
func (w *DirectWriter) AddGroup(ctx context.Context, name string) error {
	s := w.session
	// Check first without a lock. A concurrent request may have just added the group, and a sale may already hold the
	// group's row lock.
	missing, err := missingGroups(ctx, s.conn, findGroupsSQL, []string{name})
	if err != nil || len(missing) == 0 {
		return Classify(err)
	}
	err = GroupIndex.IndexPendingNames(ctx, s.conn)
	if err != nil {
		return Classify(err)
	}
	w.begin()
	s.pending.Queue(lockGroupCreationSQL)
	w.disableLockWaits()
	err = w.lockOrAddGroup(ctx, name)
	if err != nil {
		return err
	}
	s.pending.Queue(`COMMIT`)
	return s.Flush(ctx)
}

// lockOrAddGroup sends the pending statements, and then locks the group's row, creating it if necessary.
func (w *DirectWriter) lockOrAddGroup(ctx context.Context, name string) error {
	err := w.session.Flush(ctx)
	if err != nil {
		return err
	}
	return LockOrAddGroups(ctx, w.session.conn, []string{name})
}

// CloseIdempotencyKey stores keyToClose if it is unused, so that no request can use it later, and returns its record.
// If a write with that idempotency key is still in flight, it conflicts with the stored row, and is decided again. The
// idempotency parameter belongs to the closing request itself.
func (w *DirectWriter) CloseIdempotencyKey(
	ctx context.Context, idempotency Idempotency, keyToClose string,
) (record order.IdempotencyRecord, replayed bool, err error) {
	s := w.session
	w.begin()
	s.pending.Queue(`INSERT INTO idempotency_keys (key, request_hash) VALUES ($1::text, '') ON CONFLICT DO NOTHING`,
		keyToClose)
	if idempotency.Key != "" {
		QueueChange(&s.pending, idempotency.AddTo(&order.Change{}))
	}
	replayed, err = w.commitIdempotently(ctx, idempotency)
	if err != nil {
		return record, false, err
	}

	record, _, err = readIdempotencyRecord(ctx, s.conn, keyToClose)
	if err == nil {
		// The row may be from an earlier attempt whose commit reached only the primary.
		err = s.AwaitStandby(ctx)
	}
	if err != nil {
		// The commit above succeeded, so this error must not suggest that nothing was written.
		err = errors.Join(ErrOutcomeUnknown, err)
	}
	return record, replayed, err
}

// commitIdempotently commits what is queued.
// After a conflict, it checks whether the other writer was an earlier attempt at the same request.
func (w *DirectWriter) commitIdempotently(ctx context.Context, idempotency Idempotency) (replayed bool, err error) {
	s := w.session
	s.pending.Queue(`COMMIT`)
	commitErr := ClassifyCommit(s.send(ctx))
	mayBeReplay := errors.Is(commitErr, ErrRowsChanged) || errors.Is(commitErr, ErrIdempotencyKeyInUse)
	if !mayBeReplay {
		s.inTransaction = false
		return false, commitErr
	}
	// AwaitStandby rolls back the failed transaction. It also ensures that the other writer's commit would survive a
	// failover, before that commit is reported as a replay.
	err = s.AwaitStandby(ctx)
	if err != nil {
		return false, err
	}
	replayed, err = idempotency.IsReplay(ctx, s.conn)
	if replayed || err != nil {
		return replayed, err
	}
	return false, commitErr
}
