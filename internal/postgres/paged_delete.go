package postgres

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"shop/internal/clock"
)

const (
	// restFactor is how much longer a pass rests than it works. So it leaves a sale most of the server, and yields the more the busier that is.
	restFactor = 3
	// briefSearch is how long a pass may read without a rest, until it finds something to remove.
	briefSearch = time.Second
	// passAttempts bounds the tries of one page that meet locked rows.
	passAttempts = 10
)

// A PagedDelete removes rows from a table, a page at a time. Each page is one short transaction, so a pass can be stopped anywhere and run again.
type PagedDelete struct {
	// Removes names the rows for a person. It is empty if they are only bookkeeping.
	Removes string
	// SQL takes the text of the key after which its page begins, and then Args.
	// It returns the text of the page's last key, which is null past the end, and how many rows it has removed.
	SQL   string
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
	for after, attempt := p.Start, 1; ctx.Err() == nil; attempt++ {
		began := time.Now()
		done, err := One(context.WithoutCancel(ctx), pool, pgx.RowToStructByPos[page], p.SQL, append([]any{after}, p.Args...)...)
		switch {
		case (IsLockTimeout(err) || IsDeadlock(err)) && attempt < passAttempts:
		case err != nil || done.Last == nil:
			return err
		default:
			after, attempt = *done.Last, 0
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
