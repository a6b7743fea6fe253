package e2e_test

import (
	"context"
	"fmt"
	"testing"

	"shop/loadtest/stack"
)

func TestTheLogNamesEveryStuckProduct(t *testing.T) {
	t.Parallel()
	const lockRows = `BEGIN; SELECT FROM products FOR UPDATE`
	for name, c := range map[string]struct {
		strategy, sql, connections, lockWait string
	}{
		"a row":                     {"atomic", lockRows, "3", "2m"},
		"a row under a lease":       {"redis", lockRows, "3", "2m"},
		"one connection":            {"pg-row", lockRows, "1", "2m"},
		"buyers who give up":        {"pg-row", lockRows, "3", "600ms"},
		"the whole table":           {"pg-row", `BEGIN; LOCK products IN EXCLUSIVE MODE`, "3", "2m"},
		"a holding":                 {"pg-advisory", `BEGIN; SELECT FROM holdings FOR UPDATE`, "3", "2m"},
		"a lease of another holder": {"pg-lease", leaseAllProducts, "3", "2m"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := deploy(t, stack.Settings{"LOCK_STRATEGY": c.strategy})
			skus := []string{"a", "b", "c"}
			i := d.serve(nil)
			for _, sku := range skus {
				i.createLimited(sku, 10, 10)
				i.expect("201", i.buy(sku))
			}
			i.Stop()
			i = d.serve(stack.Settings{
				"DATABASE_URL": stack.WithParam(d.schema.URL, "pool_max_conns", c.connections), "LOCK_WAIT": c.lockWait,
			})
			d.beginInSession(c.sql)

			stop := runClients(t, len(skus), func(ctx context.Context, buyer int) {
				i.callUntil(ctx, "POST", "/v1/orders", orderBody("buyer", line{skus[buyer], 1}))
			})
			defer stop()
			for _, sku := range skus {
				i.awaitLog(fmt.Sprintf(`"product/%s"`, sku))
			}
		})
	}
}

// leaseAllProducts is SQL that stores a pg-lease lock for every product, as if a frozen instance held them all.
// The tests' LOCK_PREFIX is the name of their schema.
const leaseAllProducts = `INSERT INTO locks (prefix, name, owner, ttl, expires_at)
	SELECT current_schema(), 'product/' || sku, 'frozen', '1 h', now() + '1 h' FROM products`
