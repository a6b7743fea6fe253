package store

import (
	"context"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"

	"shop/internal/stock"
)

// A Lock is a kind of PostgreSQL lock: RowLock or AdvisoryLock. It is held until the end of the transaction.
type Lock struct {
	// waitSQL waits for the locks of all the given names, in sorted order. trySQL acquires the locks that are free, and
	// returns the names of the others.
	waitSQL, trySQL sqlByLockKind
}

// RowLock locks the rows of the products and limit groups, as every write does. Its trySQL subtracts the rows that it
// could lock from the rows that exist, because SKIP LOCKED alone cannot distinguish a locked row from a missing one.
var RowLock = Lock{
	waitSQL: sqlByLockKind{
		`SELECT FROM products WHERE sku = ANY ($1::text[]) ORDER BY sku FOR UPDATE`,
		`SELECT FROM limit_groups WHERE name = ANY ($1::text[]) ORDER BY name FOR UPDATE`,
	},
	trySQL: sqlByLockKind{
		`SELECT sku FROM products WHERE sku = ANY ($1::text[])
		 EXCEPT SELECT * FROM (SELECT sku FROM products WHERE sku = ANY ($1) FOR UPDATE SKIP LOCKED) free`,
		`SELECT name FROM limit_groups WHERE name = ANY ($1::text[])
		 EXCEPT SELECT * FROM (SELECT name FROM limit_groups WHERE name = ANY ($1) FOR UPDATE SKIP LOCKED) free`,
	},
}

// AdvisoryLock excludes only the transactions that also take the advisory lock.
// The lock's number is a hash of the name. The hash is seeded with the table's OID, so that two schemas in one database
// take different locks.
var AdvisoryLock = Lock{
	waitSQL: sqlByLockKind{
		`SELECT pg_advisory_xact_lock(hashtextextended(key, 'products'::regclass::oid::bigint))
		 FROM unnest($1::text[]) AS key`,
		`SELECT pg_advisory_xact_lock(hashtextextended(key, 'limit_groups'::regclass::oid::bigint))
		 FROM unnest($1::text[]) AS key`,
	},
	trySQL: sqlByLockKind{
		`SELECT key FROM unnest($1::text[]) AS key
		 WHERE NOT pg_try_advisory_xact_lock(hashtextextended(key, 'products'::regclass::oid::bigint))`,
		`SELECT key FROM unnest($1::text[]) AS key
		 WHERE NOT pg_try_advisory_xact_lock(hashtextextended(key, 'limit_groups'::regclass::oid::bigint))`,
	},
}

var lockKinds = []stock.LockKind{stock.ProductKind, stock.GroupKind}

// tryLockTimeout is the lock timeout for trySQL. Even that statement waits if the whole table is locked, for example by
// a migration.
const tryLockTimeout = 100 * time.Millisecond

// Lock begins a transaction, and acquires the locks of lockKeys in it.
//
// With a timeout of 0, Lock acquires the locks that are free, and returns the lock keys of the others. With a positive
// timeout, Lock only queues the statements and returns nil. The session's next round trip then fails with
// ErrLockTimeout if any lock is not acquired in time. PostgreSQL does not report which one timed out.
func (s *Session) Lock(
	ctx context.Context, lock Lock, lockKeys []stock.LockKey, timeout time.Duration,
) ([]stock.LockKey, error) {
	var missed []stock.LockKey
	s.queueLock(lock, lockKeys, timeout, &missed)
	if timeout > 0 {
		return nil, nil
	}
	err := s.Flush(ctx)
	return missed, err
}

// CheckRowLocks tests whether the rows of lockKeys can be locked, by locking them and rolling back. With a timeout of
// 0, it returns the lock keys whose rows another transaction has locked. With a positive timeout, it waits for the rows
// and may fail with ErrLockTimeout. It must be called outside a transaction.
func (s *Session) CheckRowLocks(
	ctx context.Context, lockKeys []stock.LockKey, timeout time.Duration,
) ([]stock.LockKey, error) {
	var locked []stock.LockKey
	s.queueLock(RowLock, lockKeys, timeout, &locked)
	err := s.rollBack(ctx)
	return locked, err
}

// queueLock queues the statements of Lock. With a timeout of 0, the round trip appends to missed each lock key whose
// lock was not acquired.
func (s *Session) queueLock(lock Lock, lockKeys []stock.LockKey, timeout time.Duration, missed *[]stock.LockKey) {
	s.Begin()
	if timeout > 0 {
		s.setLockTimeout(timeout)
	} else if s.lockTimeout == 0 {
		s.setLockTimeout(tryLockTimeout)
	}
	for _, kind := range lockKinds {
		names := stock.NamesOfKind(lockKeys, kind)
		switch {
		case names == nil:
		case timeout > 0:
			s.pending.Queue(lock.waitSQL[kind], names)
		default:
			s.pending.Queue(lock.trySQL[kind], names).Query(func(rows pgx.Rows) error {
				lockKey := stock.LockKey{Kind: kind}
				return forEachRow(rows, func() { *missed = append(*missed, lockKey) }, &lockKey.Name)
			})
		}
	}
}

// lockedOrdersSQL returns the orders for which another transaction has locked the order's row or one of its lines.
const lockedOrdersSQL = `
	SELECT DISTINCT order_id FROM (
		SELECT order_id FROM order_items WHERE order_id = ANY ($1::uuid[])
		EXCEPT ALL
		SELECT * FROM (
			SELECT id FROM orders JOIN order_items ON order_id = ANY (ARRAY[id])
			WHERE id = ANY ($1) FOR NO KEY UPDATE SKIP LOCKED
		) free
	) locked`

// diagnoseLockTimeout finds out what blocked a write that timed out and was rolled back. It returns ErrLockTimeout if
// the row of a product or limit group is locked and no order's row is. Otherwise it returns a *BlockedWriteError.
func (s *Session) diagnoseLockTimeout(ctx context.Context, lockKeys []stock.LockKey, orders []uuid.UUID) error {
	var lockedRows []stock.LockKey
	var blocked BlockedWriteError
	s.queueLock(RowLock, lockKeys, 0, &lockedRows)
	s.pending.Queue(lockedOrdersSQL, column(orders, uuidOrNull)).Query(func(rows pgx.Rows) error {
		var id uuid.UUID
		return forEachRow(rows, func() { blocked.Orders = append(blocked.Orders, id) }, (*[16]byte)(&id))
	})
	err := s.rollBack(ctx)
	switch {
	case err != nil:
		return err
	case lockedRows != nil && blocked.Orders == nil:
		return ErrLockTimeout
	}
	return &blocked
}
