package e2e_test

import (
	"fmt"
	"testing"

	"shop/loadtest/stack"
	"shop/loadtest/stack/stacktest"
)

// execAndRecount runs statements that write orders behind the service's back, and recounts holdings and products in the same transaction.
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
					SELECT coalesce(sum(quantity) FILTER (WHERE status = 'reserved'), 0), coalesce(sum(quantity) FILTER (WHERE status = 'confirmed'), 0),
					       coalesce(sum(order_items.shipped), 0)
					FROM order_items JOIN orders ON id = order_id WHERE sku = p.sku);
			END IF;
		END $$`)
}

// regularCustomer gives the customer "regular" that many orders. The oldest is for "limited" and the rest for "plain",
// so no range of order ids separates the two products once "limited" sells again.
func (i *instance) regularCustomer(orders int, limit int64) {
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

func TestLimitDoesNotReadACustomersOrdersOfOtherProducts(t *testing.T) {
	t.Parallel()
	const history = 5000
	i := deploy(t, nil).serve(nil)
	i.regularCustomer(history, 3)
	read := i.rowsReadBy(func(i *instance) {
		i.expect("201", i.order("", "newcomer", line{"limited", 3}))
		i.expect("201", i.order("", "regular", line{"limited", 1}))
		i.expect("201", i.order("", "regular", line{"limited", 1}))
		i.expect("limit_exceeded", i.order("", "regular", line{"limited", 1}))
	})
	if read == 0 || read >= history {
		t.Errorf("four orders read %d rows, with a history of %d", read, history)
	}
	i.audit()
}

// scatteredGroups imports products whose SKUs are numbers, and deals them out to the groups in turn.
// The customer "regular" has bought one of each that is not in the group "0".
func (i *instance) scatteredGroups(products, groups int) {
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

func TestLimitReadsNeitherItsGroupNorTheCustomersOtherProducts(t *testing.T) {
	t.Parallel()
	i := deploy(t, nil).serve(nil)
	i.scatteredGroups(1000, 2)
	read := i.rowsReadBy(func(i *instance) {
		i.expect("201", i.order("", "regular", line{"0", 600_000}))
		i.expect("limit_exceeded", i.order("", "regular", line{"998", 600_000}))
	})
	if read == 0 || read > 100 {
		t.Errorf("two orders read %d rows, with 500 products in the group and 500 others bought", read)
	}
}

func TestUnitsCountTowardAProductsNewGroupAtOnce(t *testing.T) {
	t.Parallel()
	const buyers = 2500 // more than the leader moves in one step
	i := deploy(t, nil).serve(nil)
	regroup := func(sku, group string) {
		i.expect("200", i.call("PATCH", "/v1/products/"+sku, fmt.Sprintf(`{"limit_group":%q}`, group)))
	}
	for sku, group := range map[string]string{"moving": "old", "in-old": "old", "in-new": "new"} {
		i.createLimited(sku, 100, 2)
		regroup(sku, group)
	}
	i.exec(fmt.Sprintf(`INSERT INTO holdings (sku, customer_id, units, limit_group)
		SELECT 'moving', n, 2, 'old' FROM generate_series(1000, 999 + %d) n`, buyers))
	limitsFollowTheProduct := func(customer string) {
		i.expect("limit_exceeded", i.order("", customer, line{"in-new", 1}))
		i.expect("201", i.order("", customer, line{"in-old", 2}))
	}

	// The locked row keeps the leader from moving any holding.
	conn := stacktest.Must(stack.Connect(t.Context(), i.schema.URL))(t)
	defer conn.Close(t.Context())
	stacktest.Must(conn.Exec(t.Context(), `BEGIN; SELECT FROM holdings WHERE customer_id = '1000' FOR UPDATE`))(t)
	regroup("moving", "another")
	regroup("moving", "new")
	limitsFollowTheProduct("1001")
	i.expect("201", i.order("", "newcomer", line{"moving", 1}))
	i.expect("201", i.order("", "newcomer", line{"in-new", 1}))
	i.expect("limit_exceeded", i.order("", "newcomer", line{"in-new", 1}))
	stacktest.Must(conn.Exec(t.Context(), `ROLLBACK`))(t)

	stacktest.Eventually(t, "the holdings are moved", func() bool {
		return i.count(`SELECT count(*) FROM regrouped_products`) == 0
	})
	moved := i.count(`SELECT count(*) FROM holdings WHERE sku = 'moving' AND limit_group = 'new'`)
	equal(t, "holdings in the new group", moved, buyers+1)
	limitsFollowTheProduct("3499")
}

// BenchmarkScatteredGroups times orders among 30,000 products in 100 groups, nearly all bought by one customer.
func BenchmarkScatteredGroups(b *testing.B) {
	i := deploy(b, stack.Settings{"LOCK_TTL": "30s"}).serve(nil)
	i.scatteredGroups(30_000, 100)
	for _, limits := range []int{1, 100} {
		var cart []line
		for n := range limits {
			cart = append(cart, line{fmt.Sprint(n), 1})
		}
		for _, customer := range []string{"newcomer", "regular"} {
			b.Run(fmt.Sprint(limits, "/", customer), func(b *testing.B) {
				reportMedian(b, func(int) { i.timed("POST", "/v1/orders", orderBody(customer, cart...)) })
			})
		}
	}
}

// BenchmarkLimitCheck times the orders of a customer with a short and a long history, beside those of a new one.
func BenchmarkLimitCheck(b *testing.B) {
	for _, orders := range []int{1_000, 1_000_000} {
		b.Run(fmt.Sprint(orders), func(b *testing.B) {
			i := deploy(b, nil).serve(nil)
			i.regularCustomer(orders, 1e6)
			i.exec(`CHECKPOINT`)
			for _, customer := range []string{"newcomer", "regular"} {
				b.Run(customer, func(b *testing.B) {
					reportMedian(b, func(int) { i.timed("POST", "/v1/orders", orderBody(customer, line{"limited", 1})) })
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
	i.audit()
}
