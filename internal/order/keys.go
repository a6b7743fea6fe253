package order

import (
	"context"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"

	"shop/internal/postgres"
)

// A keyUse is what an Idempotency-Key was used for. A closed key has no fingerprint.
type keyUse struct {
	fingerprint fingerprint
	order       uuid.UUID // zero for a change of stock alone
}

func (u keyUse) closed() bool { return u.fingerprint == fingerprint{} }

const keysSQL = `SELECT key, fingerprint, order_id FROM idempotency_keys WHERE key = ANY ($1)`

func (f *facts) queueKeys(b *pgx.Batch, requests []*request) {
	var keys []string
	for _, r := range requests {
		if r.key != "" {
			keys = append(keys, r.key)
		}
	}
	if keys == nil {
		return
	}
	f.keys = map[string]keyUse{}
	b.Queue(keysSQL, keys).Query(func(rows pgx.Rows) error {
		var key string
		var sum []byte
		var order uuid.NullUUID
		_, err := pgx.ForEachRow(rows, []any{&key, &sum, &order}, func() error {
			use := keyUse{order: order.UUID}
			copy(use.fingerprint[:], sum)
			f.keys[key] = use
			return nil
		})
		return err
	})
}

// replay answers a request whose key was used before, or earlier in this batch.
func (d *draft) replay(r *request, use keyUse) answer {
	switch {
	case use.closed():
		return refuse(failure(KeyReused, "the Idempotency-Key was closed, so nothing can take effect with it"))
	case use.fingerprint != r.fingerprint:
		return refuse(failure(KeyReused, "the Idempotency-Key was used before, for a different request"))
	}
	return answer{order: d.order(use.order), replayed: true}
}

// A ClosedKey says what became of an Idempotency-Key, for good.
type ClosedKey struct {
	Used bool `json:"used"`
	// OrderID is nil unless the key was used for an order or a return.
	OrderID *uuid.UUID `json:"order_id"`
}

// CloseKey settles every attempt with the key. It needs no guard: it stores the key if nobody
// has, and a write that is still on its way then clashes with that row, and is decided again.
func (s *Service) CloseKey(ctx context.Context, key string) (ClosedKey, error) {
	var f facts
	unknown := failure(OutcomeUnknown, "PostgreSQL did not answer; close the key again")
	_, err := s.insertOnce(ctx, unknown, func(b *pgx.Batch) *pgx.QueuedQuery {
		insert := b.Queue(`INSERT INTO idempotency_keys (key, fingerprint) VALUES ($1, '') ON CONFLICT DO NOTHING RETURNING true`, key)
		f.queueKeys(b, []*request{{key: key}})
		return insert
	})
	use := f.keys[key]
	if use.order == uuid.Nil {
		return ClosedKey{Used: !use.closed()}, err
	}
	return ClosedKey{Used: true, OrderID: &use.order}, err
}

// insertOnce runs an INSERT that returns a row unless its own is there already.
// Either way, that row would survive a failover by the time that it returns nil.
func (s *Service) insertOnce(ctx context.Context, unknown *Error, queue func(*pgx.Batch) (insert *pgx.QueuedQuery)) (inserted bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, s.config.Wait)
	defer cancel()
	conn, err := s.store.Reads.Acquire(ctx)
	if err != nil {
		return false, s.readFailure(err)
	}
	defer conn.Release()
	var b pgx.Batch
	queue(&b).Query(func(rows pgx.Rows) error {
		inserted = rows.Next()
		return nil
	})
	switch err = conn.Send(ctx, &b); {
	case postgres.LockTimeout(err):
		s.store.Unblock(ctx)
		return false, failure(Busy, "another attempt is being written; nothing was changed")
	case err != nil && !postgres.RolledBack(err):
		s.store.Log.Warn("a write got no answer", "error", err)
		return false, unknown
	case err == nil && !inserted:
		err = conn.AwaitStandby(ctx)
	}
	return inserted, s.readFailure(err)
}
