package stock

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

// A cart keeps its earlier locks while it waits for a later one. It must soon
// give up on a product that is stuck, or the earlier ones are stuck too. But giving up
// costs its place in line, so it would never get a product that is only in demand.
// The version tells the two apart: that of a product in demand moves.
const (
	shortPatience = 250 * time.Millisecond
	longPatience  = 2 * time.Second
)

// A cartHistory is what a contender has learnt since it last got all its locks.
type cartHistory struct {
	gaveUp   bool
	versions map[string]int64
	moving   map[string]bool
}

func (c *Contender) patience(sku string) time.Duration {
	if c.cart.moving[sku] {
		return min(longPatience, c.store.TTL/2)
	}
	return shortPatience
}

// survey finds which of a cart's products changed during its last try.
func (c *Contender) survey(ctx context.Context) {
	if !c.cart.gaveUp || len(c.skus) == 1 {
		return
	}
	ctx, cancel := c.store.statement(ctx)
	defer cancel()
	before := c.cart.versions
	c.cart = cartHistory{versions: map[string]int64{}, moving: map[string]bool{}}
	var sku string
	var version int64
	var b pgx.Batch
	b.Queue(`SELECT sku, version FROM products WHERE sku = ANY ($1)`, c.skus).Query(func(rows pgx.Rows) error {
		_, err := pgx.ForEachRow(rows, []any{&sku, &version}, func() error {
			c.cart.versions[sku] = version
			if was, seen := before[sku]; seen && was != version {
				c.cart.moving[sku] = true
			}
			return nil
		})
		return err
	})
	_ = c.store.Reads.Send(ctx, &b) // after a failure, all waits stay short
}
