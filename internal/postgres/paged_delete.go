package postgres

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"shop/internal/clock"
)

const (
	// After each page, a PagedDelete pauses for pauseFactor times as long as the page took, up to a second. So the
	// deletion leaves most of the server's capacity to sales, and slows down when the server is busy.
	pauseFactor = 3
	// initialScanTime is how long a PagedDelete may run without pausing, as long as it has removed nothing.
	initialScanTime = time.Second
	// maxPageAttempts is how many times a page is tried if it fails with a lock timeout or a deadlock.
	maxPageAttempts = 10
)

// A PagedDelete removes rows from a table, a page at a time.
// Each page is one short transaction, so the deletion can be stopped anywhere and run again.
type PagedDelete struct {
	// Label names the rows in progress messages, such as "orders". It is empty if their removal is not reported.
	Label string
	// SQL takes a cursor as text, and then Args. Its page begins after the cursor.
	// It returns the next cursor, which is null past the end, and how many rows it has removed.
	SQL string
	// Start is the first cursor.
	Start string
	Args  []any
}

// Run deletes page after page until the end of the table. After each page, it calls onPage with the number of rows that
// the page has removed.
func (p PagedDelete) Run(ctx context.Context, pool *Pool, onPage func(rows int64)) error {
	type page struct {
		NextCursor *string
		Removed    int64
	}
	pauseAfter := time.Now().Add(initialScanTime)
	after := p.Start
	failures := 0
	for ctx.Err() == nil {
		began := time.Now()
		args := append([]any{after}, p.Args...)
		result, err := QueryOne(context.WithoutCancel(ctx), pool, pgx.RowToStructByPos[page], p.SQL, args...)
		switch {
		case IsLockTimeout(err) || IsDeadlock(err):
			failures++
			if failures == maxPageAttempts {
				return err
			}
		case err != nil || result.NextCursor == nil:
			return err
		default:
			after = *result.NextCursor
			failures = 0
			onPage(result.Removed)
		}
		if result.Removed > 0 {
			pauseAfter = began
		}
		if time.Now().After(pauseAfter) {
			clock.Sleep(ctx, min(pauseFactor*time.Since(began), time.Second))
		}
	}
	return ctx.Err()
}
