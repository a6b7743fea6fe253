package postgres

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"shop/internal/clock"
)

const (
	// restFactor is how many times longer a PagedDelete rests than it works.
	// So it leaves most of the server to a sale, and slows down when the server is busy.
	restFactor = 3
	// briefSearch is how long a PagedDelete may read without a rest, until it finds something to remove.
	briefSearch = time.Second
	// pageAttempts bounds the tries of one page that meet locked rows.
	pageAttempts = 10
)

// A PagedDelete removes rows from a table, a page at a time.
// Each page is one short transaction, so it can be stopped anywhere and run again.
type PagedDelete struct {
	// Removes names the rows for a person. It is empty if they are only bookkeeping.
	Removes string
	// SQL takes a cursor as text, and then Args. Its page begins after the cursor.
	// It returns the next cursor, which is null past the end, and how many rows it has removed.
	SQL string
	// Start is the first cursor.
	Start string
	Args  []any
}

// Run calls removed after each page.
func (p PagedDelete) Run(ctx context.Context, pool *Pool, removed func(rows int64)) error {
	type page struct {
		Last    *string
		Removed int64
	}
	restFrom := time.Now().Add(briefSearch)
	after := p.Start
	failures := 0
	for ctx.Err() == nil {
		began := time.Now()
		args := append([]any{after}, p.Args...)
		done, err := One(context.WithoutCancel(ctx), pool, pgx.RowToStructByPos[page], p.SQL, args...)
		switch {
		case IsLockTimeout(err) || IsDeadlock(err):
			failures++
			if failures == pageAttempts {
				return err
			}
		case err != nil || done.Last == nil:
			return err
		default:
			after = *done.Last
			failures = 0
			removed(done.Removed)
		}
		if done.Removed > 0 {
			restFrom = began
		}
		if time.Now().After(restFrom) {
			clock.Sleep(ctx, min(restFactor*time.Since(began), time.Second))
		}
	}
	return ctx.Err()
}
