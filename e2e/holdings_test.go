package e2e_test

import (
	"fmt"
	"testing"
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
