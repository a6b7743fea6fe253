package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"shop/internal/feed"
	"shop/internal/postgres"
	"shop/internal/stock"
	"shop/internal/store"
)

type pruneCmd struct {
	databaseSetting `embed:""`

	Before string `required:"" placeholder:"TIME" help:"${prune_before_help}"`
	Yes    bool   `help:"Remove the data. Without this flag, only report what would be removed."`
}

var pruneHelp = helpTexts{
	"prune_before_help": "Remove the finished orders that have not changed since this time, and the feed up to this " +
		"time. Give a time with its zone, such as 2030-01-31T09:00:00Z, or a date, which means 00:00 UTC.",
}

// pruneTransactionTimeout limits each transaction of a prune, which deletes one page of rows at a time.
const pruneTransactionTimeout = 30 * time.Second

func (c *pruneCmd) Run(ctx context.Context) error {
	cutoff, err := parseCutoff(c.Before)
	if err != nil {
		return err
	}

	db, err := c.database()
	if err != nil {
		return err
	}
	pool, err := db.DedicatedPool(1, pruneTransactionTimeout)
	if err != nil {
		return err
	}
	defer pool.Close()
	if err := postgres.RequireCurrentSchema(ctx, pool); err != nil {
		return err
	}

	cutoff, err = limitToPresent(ctx, pool, cutoff)
	if err != nil {
		return err
	}
	if !c.Yes {
		return previewPrune(ctx, db, cutoff)
	}

	if err := prune(ctx, pool, cutoff); err != nil {
		if ctx.Err() != nil {
			err = errors.New("interrupted")
		}
		return fmt.Errorf("%w; the ledger is intact, and running the command again resumes the prune", err)
	}
	return nil
}

// parseCutoff reads --before, which is a time with its zone, or a date.
func parseCutoff(text string) (time.Time, error) {
	text = strings.TrimSpace(text)
	if _, err := time.Parse(time.DateOnly, text); err == nil {
		text += "T00:00:00Z"
	}
	cutoff, err := stock.ParseTime("--before", text)
	if err != nil {
		return time.Time{}, usageError{fmt.Errorf("%w; a date such as 2030-01-31 works too", err)}
	}
	return cutoff, nil
}

// limitToPresent returns the cutoff, or the database's present time if that is earlier.
// A cutoff in the future would remove orders as soon as a running sale finished them.
// A cutoff more than a day ahead is refused, so that a mistyped year does not remove everything.
func limitToPresent(ctx context.Context, pool *postgres.Pool, cutoff time.Time) (time.Time, error) {
	now, err := postgres.QueryOne(ctx, pool, pgx.RowTo[time.Time], `SELECT clock_timestamp()`)
	if err != nil {
		return time.Time{}, err
	}
	if cutoff.After(now.Add(24 * time.Hour)) {
		return time.Time{}, settingError("--before", "must not be in the future; it is now "+now.Format(time.RFC3339))
	}
	if cutoff.After(now) {
		fmt.Println("--before is in the future, so the current time is used instead.")
		return now, nil
	}
	return cutoff, nil
}

func previewPrune(ctx context.Context, db postgres.Database, cutoff time.Time) error {
	conn, err := db.ConnectToRead(ctx)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	orders, err := store.CountPrunable(ctx, conn, cutoff)
	if err != nil {
		return err
	}
	events, err := feed.CountPrunable(ctx, conn, cutoff)
	if err != nil {
		return err
	}

	fmt.Printf("This would remove, from before %s:\n", cutoff.Format(time.RFC3339Nano))
	fmt.Printf("  orders: %d (%d confirmed, %d cancelled, %d expired), with their movements and idempotency keys\n",
		orders.Confirmed+orders.Cancelled+orders.Expired, orders.Confirmed, orders.Cancelled, orders.Expired)
	fmt.Printf("  events: %d, from the beginning of the feed\n", events)
	fmt.Println("Nothing was removed. Add --yes to go ahead.")
	return nil
}

func prune(ctx context.Context, pool *postgres.Pool, cutoff time.Time) error {
	if err := feed.PublishAll(ctx, pool); err != nil {
		return err
	}

	fmt.Printf("Removing, from before %s:\n", cutoff.Format(time.RFC3339Nano))
	run := func(deletion postgres.PagedDelete) error { return runWithProgress(ctx, pool, deletion) }
	if err := store.Prune(ctx, pool, cutoff, run); err != nil {
		return err
	}
	for _, deletion := range feed.PrunePasses(cutoff) {
		if err := run(deletion); err != nil {
			return err
		}
	}
	return nil
}

// runWithProgress runs a paged delete. It prints the progress, and then the number of rows removed.
func runWithProgress(ctx context.Context, pool *postgres.Pool, deletion postgres.PagedDelete) error {
	var total int64
	lastShown := time.Now()
	err := deletion.Run(ctx, pool, func(rows int64) {
		total += rows
		if deletion.Label != "" && time.Since(lastShown) > 2*time.Second {
			lastShown = time.Now()
			fmt.Fprintf(os.Stderr, "  %s: %d so far\n", deletion.Label, total)
		}
	})
	if deletion.Label != "" {
		fmt.Printf("  %s: %d\n", deletion.Label, total)
	}
	return err
}
