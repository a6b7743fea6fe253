package stock

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"shop/internal/lock"
)

// A Row is a product or a limit group as read, with its fence. Of a group's Product only SKU is set, to its name.
type Row struct {
	Product
	// Token is that of the last lease to claim the row, and Version counts its claims and writes.
	Token   lock.Token
	Version int64
	// Revision counts the changes of its terms, such as its limit, and every other change by an import.
	Revision int64
}

// A Reading is the stock at one moment.
type Reading struct {
	// Rows lacks the names that do not exist, and the withheld.
	Rows map[string]Row
	// Withheld are the names whose claim the fence refused.
	Withheld []string
	// Now is the database's clock.
	Now time.Time
}

// A Query says what a hold reads.
type Query struct {
	// Names are sorted.
	Names []string
	// Patience bounds each wait for one of them.
	Patience time.Duration
	// Then, if set, queues more reads. They run as later statements, since a subquery would see a snapshot from before the lock.
	Then func(*pgx.Batch)
}

var (
	readSQL        = forBothTables(`SELECT {row} FROM {table} p WHERE {key} = ANY (@keys)`)
	lockAndReadSQL = forBothTables(`SELECT {row} FROM {table} p WHERE {key} = ANY (@keys) ORDER BY {key} FOR UPDATE`)
)

// Read reads rows without locking them.
func (s *Session) Read(ctx context.Context, q Query) (Reading, error) {
	return s.read(ctx, q, readSQL, onlyKeys)
}

// LockAndRead begins a transaction, and reads rows as it locks them.
func (s *Session) LockAndRead(ctx context.Context, q Query) (Reading, error) {
	s.Begin()
	s.waitAtMost(q.Patience)
	return s.read(ctx, q, lockAndReadSQL, onlyKeys)
}

func onlyKeys(p part) pgx.NamedArgs { return pgx.NamedArgs{"keys": p.keys} }

func (s *Session) read(ctx context.Context, q Query, sql statement, args func(part) pgx.NamedArgs) (Reading, error) {
	reading := Reading{Rows: make(map[string]Row, len(q.Names))}
	for _, p := range split(q.Names) {
		s.next.Queue(sql[p.name], args(p)).Query(func(rows pgx.Rows) error {
			var r Row
			_, err := pgx.ForEachRow(rows, append(r.fields(), &r.Token, &r.Version, &r.Revision, &reading.Now), func() error {
				r.SKU = p.mark + r.SKU
				reading.Rows[r.SKU] = Row{Product: r.inUTC(), Token: r.Token, Version: r.Version, Revision: r.Revision}
				return nil
			})
			return err
		})
	}
	if q.Then != nil {
		q.Then(&s.next)
	}
	err := s.explain(ctx, s.flush(ctx), q.Names)
	return reading, err
}
