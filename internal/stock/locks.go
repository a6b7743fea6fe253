package stock

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"shop/internal/postgres"
)

// A Lock is one of PostgreSQL's locks on a name, which lasts to the end of the transaction.
// Waits take the names in sorted order, so they cannot deadlock.
type Lock struct {
	// wait takes them all. try takes the free ones, and returns the others.
	wait, try statement
}

var (
	// RowLock is the lock of the name's row, which every write needs.
	RowLock = Lock{
		wait: forBothTables(`SELECT FROM {table} WHERE {key} = ANY (@keys) ORDER BY {key} FOR UPDATE`),
		// SKIP LOCKED alone would not tell a locked row from a missing one.
		try: forBothTables(`
			SELECT {key} FROM {table} WHERE {key} = ANY (@keys)
			EXCEPT SELECT * FROM (SELECT {key} FROM {table} WHERE {key} = ANY (@keys) FOR UPDATE SKIP LOCKED) free`),
	}
	// AdvisoryLock binds only those who ask for it. Seeding its hash with the table keeps schemas of one database apart.
	AdvisoryLock = Lock{
		wait: forBothTables(`SELECT pg_advisory_xact_lock(` + advisoryID + `) FROM unnest(@keys::text[]) AS key`),
		try:  forBothTables(`SELECT key FROM unnest(@keys::text[]) AS key WHERE NOT pg_try_advisory_xact_lock(` + advisoryID + `)`),
	}
)

const advisoryID = `hashtextextended(key, '{table}'::regclass::oid::bigint)`

// Take begins a transaction, and locks those of the names that come within patience. It returns the others.
// Unless patience is 0, a miss also costs the locks that the transaction had before.
func (s *Session) Take(ctx context.Context, lock Lock, names []string, patience time.Duration) (missed []string, err error) {
	if patience > 0 {
		s.TakeWithRead(lock, names, patience)
		if err := s.flush(ctx); !postgres.LockTimeout(err) {
			return nil, err
		}
		s.waitedInVain = true
		if err := s.rollBack(ctx); err != nil || len(names) == 1 {
			return names, err
		}
	}
	s.Begin()
	for _, p := range split(names) {
		s.next.Queue(lock.try[p.name], pgx.NamedArgs{"keys": p.keys}).Query(func(rows pgx.Rows) error {
			keys, err := pgx.CollectRows(rows, pgx.RowTo[string])
			for _, key := range keys {
				missed = append(missed, p.mark+key)
			}
			return err
		})
	}
	if err = s.flush(ctx); postgres.LockTimeout(err) { // the whole table is locked, as by a migration
		return nil, &Blocked{}
	}
	return missed, err
}

// TakeWithRead is Take without a round trip of its own. If a name does not come, the read is Blocked.
func (s *Session) TakeWithRead(lock Lock, names []string, patience time.Duration) {
	s.Begin()
	s.waitAtMost(patience)
	for _, p := range split(names) {
		s.next.Queue(lock.wait[p.name], pgx.NamedArgs{"keys": p.keys})
	}
}

// CheckRows returns the names whose rows stay locked by another for patience. A free lease is not a free row.
func (s *Session) CheckRows(ctx context.Context, names []string, patience time.Duration) (stuck []string, err error) {
	keep := s.inTransaction
	stuck, err = s.Take(ctx, RowLock, names, patience)
	if err == nil && !keep {
		err = s.rollBack(ctx)
	}
	return stuck, err
}

// Without returns the names that are not in missed.
func Without(names, missed []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(missed, name) })
}
