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

	Before string `required:"" placeholder:"TIME" help:"Finished orders to which nothing has happened since this time go, and so do all earlier events. A time with its zone, such as 2030-01-31T09:00:00Z, or a date, which means 00:00 UTC."`
	Yes    bool   `help:"Remove them. Without this, only say what would be removed."`
}

// pageTimeout bounds each of a prune's transactions.
const pageTimeout = 30 * time.Second

func (c *pruneCmd) Run(ctx context.Context) error {
	text := strings.TrimSpace(c.Before)
	if _, err := time.Parse(time.DateOnly, text); err == nil {
		text += "T00:00:00Z"
	}
	before, err := stock.ParseTime("--before", text)
	if err != nil {
		return usageError{fmt.Errorf("%w; a date such as 2030-01-31 works too", err)}
	}
	db, err := c.database()
	if err != nil {
		return err
	}
	pool, err := db.SidePool(1, pageTimeout)
	if err != nil {
		return err
	}
	defer pool.Close()
	if err := postgres.RequireCurrentSchema(ctx, pool); err != nil {
		return err
	}
	now, err := postgres.One(ctx, pool, pgx.RowTo[time.Time], `SELECT clock_timestamp()`)
	if err != nil {
		return err
	}
	if before.After(now.Add(24 * time.Hour)) { // a mistyped year must not remove everything
		return badSetting("--before", "must not be in the future; it is now "+now.Format(time.RFC3339))
	}
	if before.After(now) { // or orders would go as soon as a running sale finished them
		fmt.Println("That time is still to come, so the present is used.")
		before = now
	}
	if !c.Yes {
		return previewPrune(ctx, db, before)
	}
	if err = prune(ctx, pool, before); err == nil {
		return nil
	} else if ctx.Err() != nil {
		err = errors.New("interrupted")
	}
	return fmt.Errorf("%w; the ledger is intact, and the same command goes on from here", err)
}

func previewPrune(ctx context.Context, db postgres.Database, before time.Time) error {
	conn, err := db.ConnectToRead(ctx)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	orders, err := store.CountPrunable(ctx, conn, before)
	if err != nil {
		return err
	}
	events, err := feed.CountPrunable(ctx, conn, before)
	if err != nil {
		return err
	}
	fmt.Printf("This would remove, from before %s:\n", before.Format(time.RFC3339Nano))
	fmt.Printf("  orders: %d (%d confirmed, %d cancelled, %d expired), with their movements and idempotency keys\n",
		orders.Confirmed+orders.Cancelled+orders.Expired, orders.Confirmed, orders.Cancelled, orders.Expired)
	fmt.Printf("  events: %d, which is the whole feed up to that time\n", events)
	fmt.Println("Nothing was removed. Add --yes to go ahead.")
	return nil
}

func prune(ctx context.Context, pool *postgres.Pool, before time.Time) error {
	if err := feed.PublishAll(ctx, pool); err != nil {
		return err
	}
	fmt.Printf("Removing, from before %s:\n", before.Format(time.RFC3339Nano))
	run := func(pass postgres.PagedDelete) error { return runPass(ctx, pool, pass) }
	if err := store.Prune(ctx, pool, before, run); err != nil {
		return err
	}
	for _, pass := range feed.Pruning(before) {
		if err := run(pass); err != nil {
			return err
		}
	}
	return nil
}

// runPass prints the pass's progress, and how many rows it has removed.
func runPass(ctx context.Context, pool *postgres.Pool, pass postgres.PagedDelete) error {
	total, shown := int64(0), time.Now()
	err := pass.Run(ctx, pool, func(rows int64) {
		total += rows
		if pass.Removes != "" && time.Since(shown) > 2*time.Second {
			shown = time.Now()
			fmt.Fprintf(os.Stderr, "  %s: %d so far\n", pass.Removes, total)
		}
	})
	if pass.Removes != "" {
		fmt.Printf("  %s: %d\n", pass.Removes, total)
	}
	return err
}
