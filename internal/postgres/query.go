package postgres

import (
	"context"

	"github.com/jackc/pgx/v5"
)

// A Sender is a Pool or a Conn.
type Sender interface {
	Send(ctx context.Context, b *pgx.Batch) error
}

// Exec sends one statement, and drops its rows.
func Exec(ctx context.Context, db Sender, sql string, args ...any) error {
	var b pgx.Batch
	b.Queue(sql, args...)
	return db.Send(ctx, &b)
}

// QueryAll sends one statement, and returns its rows.
func QueryAll[T any](
	ctx context.Context, db Sender, scan pgx.RowToFunc[T], sql string, args ...any,
) (all []T, err error) {
	var b pgx.Batch
	b.Queue(sql, args...).Query(func(rows pgx.Rows) (err error) {
		all, err = pgx.CollectRows(rows, scan)
		return err
	})
	if err := db.Send(ctx, &b); err != nil {
		return nil, err
	}
	return all, nil
}

// QueryOne sends one statement, and returns its first row or pgx.ErrNoRows.
func QueryOne[T any](
	ctx context.Context, db Sender, scan pgx.RowToFunc[T], sql string, args ...any,
) (first T, err error) {
	all, err := QueryAll(ctx, db, scan, sql, args...)
	switch {
	case err != nil:
		return first, err
	case len(all) == 0:
		return first, pgx.ErrNoRows
	}
	return all[0], nil
}
