package store

import (
	"context"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"

	"shop/internal/stock"
)

// A Lock is one of PostgreSQL's ways to hold a lock key until the end of the transaction.
type Lock struct {
	// wait takes all the lock keys, in sorted order. try takes the free lock keys, and returns the others.
	wait, try byKind
}

// RowLock locks the rows of the products and limit groups, as every write does.
// In a try, SKIP LOCKED alone would not tell a locked row from a missing one.
var RowLock = Lock{
	wait: byKind{
		`SELECT FROM products WHERE sku = ANY ($1::text[]) ORDER BY sku FOR UPDATE`,
		`SELECT FROM limit_groups WHERE name = ANY ($1::text[]) ORDER BY name FOR UPDATE`,
	},
	try: byKind{
		`SELECT sku FROM products WHERE sku = ANY ($1::text[])
		 EXCEPT SELECT * FROM (SELECT sku FROM products WHERE sku = ANY ($1) FOR UPDATE SKIP LOCKED) free`,
		`SELECT name FROM limit_groups WHERE name = ANY ($1::text[])
		 EXCEPT SELECT * FROM (SELECT name FROM limit_groups WHERE name = ANY ($1) FOR UPDATE SKIP LOCKED) free`,
	},
}

// AdvisoryLock excludes only the transactions that also take the advisory lock.
// The hash is seeded with the table's OID, so that two schemas in one database take different locks.
var AdvisoryLock = Lock{
	wait: byKind{
		`SELECT pg_advisory_xact_lock(hashtextextended(key, 'products'::regclass::oid::bigint))
		 FROM unnest($1::text[]) AS key`,
		`SELECT pg_advisory_xact_lock(hashtextextended(key, 'limit_groups'::regclass::oid::bigint))
		 FROM unnest($1::text[]) AS key`,
	},
	try: byKind{
		`SELECT key FROM unnest($1::text[]) AS key
		 WHERE NOT pg_try_advisory_xact_lock(hashtextextended(key, 'products'::regclass::oid::bigint))`,
		`SELECT key FROM unnest($1::text[]) AS key
		 WHERE NOT pg_try_advisory_xact_lock(hashtextextended(key, 'limit_groups'::regclass::oid::bigint))`,
	},
}

var kinds = []stock.LockKind{stock.ProductKind, stock.GroupKind}

// tryTimeout bounds a try statement. Even a try waits if the whole table is locked, for example by a migration.
const tryTimeout = 100 * time.Millisecond

// Lock begins a transaction, and takes lockKeys in it.
//
// With a timeout of 0, Lock takes the free lock keys and returns the others. Otherwise Lock only queues the wait for
// the next round trip. That round trip fails with ErrLockTimeout if any lock key is not acquired in time.
// PostgreSQL does not say which lock key timed out.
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

// CheckRows finds out whether the rows of lockKeys could be locked, and keeps no row lock.
// It reports as Lock does, but makes the round trip itself. It must be called outside a transaction.
func (s *Session) CheckRows(
	ctx context.Context, lockKeys []stock.LockKey, timeout time.Duration,
) ([]stock.LockKey, error) {
	var locked []stock.LockKey
	s.queueLock(RowLock, lockKeys, timeout, &locked)
	err := s.rollBack(ctx)
	return locked, err
}

func (s *Session) queueLock(lock Lock, lockKeys []stock.LockKey, timeout time.Duration, missed *[]stock.LockKey) {
	s.Begin()
	if timeout > 0 {
		s.setLockTimeout(timeout)
	} else if s.lockTimeout == 0 {
		s.setLockTimeout(tryTimeout)
	}
	for _, kind := range kinds {
		names := stock.NamesOfKind(lockKeys, kind)
		switch {
		case names == nil:
		case timeout > 0:
			s.next.Queue(lock.wait[kind], names)
		default:
			s.next.Queue(lock.try[kind], names).Query(func(rows pgx.Rows) error {
				lockKey := stock.LockKey{Kind: kind}
				return forEachRow(rows, func() { *missed = append(*missed, lockKey) }, &lockKey.Name)
			})
		}
	}
}

// lockedOrdersSQL returns the orders whose own row, or one of whose lines, someone has locked.
const lockedOrdersSQL = `
	SELECT DISTINCT order_id FROM (
		SELECT order_id FROM order_items WHERE order_id = ANY ($1::uuid[])
		EXCEPT ALL
		SELECT * FROM (
			SELECT id FROM orders JOIN order_items ON order_id = ANY (ARRAY[id])
			WHERE id = ANY ($1) FOR NO KEY UPDATE SKIP LOCKED
		) free
	) locked`

// explainTimeout finds out what blocked a write that timed out and was rolled back. It returns ErrLockTimeout
// if the row of a lock key is locked and no order's row is. Otherwise it returns a *BlockedWrite.
func (s *Session) explainTimeout(ctx context.Context, lockKeys []stock.LockKey, orders []uuid.UUID) error {
	var lockedKeys []stock.LockKey
	var blocked BlockedWrite
	s.queueLock(RowLock, lockKeys, 0, &lockedKeys)
	s.next.Queue(lockedOrdersSQL, column(orders, orNull)).Query(func(rows pgx.Rows) error {
		var id uuid.UUID
		return forEachRow(rows, func() { blocked.Orders = append(blocked.Orders, id) }, (*[16]byte)(&id))
	})
	err := s.rollBack(ctx)
	switch {
	case err != nil:
		return err
	case lockedKeys != nil && blocked.Orders == nil:
		return ErrLockTimeout
	}
	return &blocked
}
