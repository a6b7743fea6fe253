package e2e_test

import (
	"fmt"
	"testing"

	"shop/loadtest/stack"
	"shop/loadtest/stack/stacktest"
)

// execAndRecount runs statements that write orders without the service.
// In the same transaction it recomputes the holdings, and each product's reserved, confirmed and shipped units.
func (d *deployment) execAndRecount(sql string) {
	d.Helper()
	d.exec(sql + `;
		DO $$ BEGIN
			IF to_regclass('holdings') IS NOT NULL THEN
				TRUNCATE holdings;
				INSERT INTO holdings (customer_id, sku, units)
				SELECT customer_id, sku, sum(quantity) FROM orders JOIN order_items ON order_id = id
				WHERE status IN ('reserved', 'confirmed') GROUP BY customer_id, sku;
				UPDATE products p SET (reserved, confirmed, shipped) = (
					SELECT coalesce(sum(quantity) FILTER (WHERE status = 'reserved'), 0),
					       coalesce(sum(quantity) FILTER (WHERE status = 'confirmed'), 0),
					       coalesce(sum(order_items.shipped), 0)
					FROM order_items JOIN orders ON id = order_id WHERE sku = p.sku);
			END IF;
		END $$`)
}

// preloadRegularCustomer gives the customer "regular" that many orders. The oldest is for "limited" and the rest
// for "plain". Once "limited" sells again, it has both the oldest and the newest order. So a query cannot skip
// the orders of "plain" by reading only the range of order ids in which "limited" was sold.
func (i *instance) preloadRegularCustomer(orders int, limit int64) {
	i.Helper()
	i.create("plain", 1e9)
	i.createLimited("limited", 1e9, limit)
	i.preload("plain", orders, "confirmed", "15 minutes")
	i.exec(`
		UPDATE order_items SET sku = 'limited' WHERE order_id = lpad('1', 32, '0')::uuid;
		UPDATE movements SET sku = 'limited' WHERE order_id = lpad('1', 32, '0')::uuid;
		UPDATE products SET available = available + CASE sku WHEN 'plain' THEN 1 ELSE -1 END`)
	i.giveHistory("regular", orders)
}

// importScatteredGroups imports products whose SKUs are numbers, and puts product n in the group n % groups.
// The customer "regular" has bought one of each that is not in the group "0".
func (i *instance) importScatteredGroups(products, groups int) {
	i.Helper()
	file := []byte("sku,stock,limit_per_customer,limit_group\n")
	for n := range products {
		file = fmt.Appendf(file, "%d,1000000,1000000,%d\n", n, n%groups)
	}
	i.expect("200", i.call("POST", "/v1/imports", string(file)))
	var cart []line
	for n := range products {
		if n%groups != 0 {
			cart = append(cart, line{fmt.Sprint(n), 1})
		}
		if len(cart) == 100 {
			i.expect("201", i.order("", "regular", cart...))
			cart = nil
		}
	}
}

// BenchmarkScatteredGroups times orders among 30,000 products in 100 groups, nearly all bought by one customer.
func BenchmarkScatteredGroups(b *testing.B) {
	i := deploy(b, stack.Settings{"LOCK_TTL": "30s"}).serve(nil)
	i.importScatteredGroups(30_000, 100)
	for _, cartSize := range []int{1, 100} {
		var cart []line
		for n := range cartSize {
			cart = append(cart, line{fmt.Sprint(n), 1})
		}
		for _, customer := range []string{"newcomer", "regular"} {
			b.Run(fmt.Sprint(cartSize, "/", customer), func(b *testing.B) {
				reportMedian(b, func(int) { i.callUnchecked("POST", "/v1/orders", orderBody(customer, cart...)) })
			})
		}
	}
}

// BenchmarkLimitCheck times the orders of a new customer, and of a customer with 1,000 or a million earlier orders.
func BenchmarkLimitCheck(b *testing.B) {
	for _, orders := range []int{1_000, 1_000_000} {
		b.Run(fmt.Sprint(orders), func(b *testing.B) {
			i := deploy(b, nil).serve(nil)
			i.preloadRegularCustomer(orders, 1e6)
			i.exec(`CHECKPOINT`)
			for _, customer := range []string{"newcomer", "regular"} {
				b.Run(customer, func(b *testing.B) {
					body := orderBody(customer, line{"limited", 1})
					reportMedian(b, func(int) { i.callUnchecked("POST", "/v1/orders", body) })
				})
			}
		})
	}
}

func TestLimitFollowsAGroupThatIsChangedBySQL(t *testing.T) {
	t.Parallel()
	i := deploy(t, nil).serve(nil)
	i.createLimited("joining", 100, 2)
	i.createLimited("member", 100, 2)
	i.expect("200", i.call("PATCH", "/v1/products/member", `{"limit_group":"shoes"}`))
	i.expect("201", i.order("", "regular", line{"joining", 2}))

	// The writer's search_path need not have shop's schema.
	i.exec(`
		DO $$ DECLARE shop name := current_schema();
		BEGIN
			SET LOCAL search_path = pg_catalog;
			EXECUTE format($sql$ UPDATE %I.products SET limit_group = 'shoes' WHERE sku = 'joining' $sql$, shop);
		END $$`)
	i.expect("limit_exceeded", i.order("", "regular", line{"joining", 1}))
	i.expect("limit_exceeded", i.order("", "regular", line{"member", 1}))

	stacktest.Eventually(t, "the leader moves the holdings", func() bool {
		return i.count(`SELECT count(*) FROM regrouped_products`) == 0
	})
	i.audit()
}
