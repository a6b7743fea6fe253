package e2e_test

import (
	"fmt"
	"testing"

	"shop/loadtest/stack"
	"shop/loadtest/stack/stacktest"
)

// Many overdue carts wait for the stuck product, and there are more of them than the queue has room for.
func TestStuckProductDoesNotStopOthersExpiring(t *testing.T) {
	const carts = 70
	i := serveOne(t, stack.Settings{"QUEUE_MAX": "1"})
	i.create("stuck", 100)
	i.create("free", 1)
	for n := range carts {
		i.create(fmt.Sprint(n), 1)
		i.expect("201", i.order("", "c", line{"stuck", 1}, line{fmt.Sprint(n), 1}))
	}
	i.expect("201", i.order("", "last", line{"free", 1}))
	unlock := i.lockRow("stuck")
	i.exec(`UPDATE orders SET expires_at = created_at WHERE customer_id = 'c'`)
	stacktest.Eventually(t, "the queue is full", func() bool { return i.metric("shop_waiting_requests") > 0 })
	i.exec(`UPDATE orders SET expires_at = created_at WHERE customer_id = 'last'`)
	i.awaitMetric("shop_expired_orders_total", 1)
	unlock()
	i.awaitMetric("shop_expired_orders_total", carts+1)
	i.audit()
}

func TestStuckCartDoesNotStopItsOtherProductExpiring(t *testing.T) {
	i := serveOne(t, nil)
	for _, sku := range []string{"hot", "other", "stuck"} {
		i.create(sku, 10)
	}
	i.expect("201", i.order("", "c", line{"hot", 1}, line{"stuck", 1}))
	i.expect("201", i.order("", "c", line{"hot", 1}, line{"other", 1}))
	i.expect("201", i.buy("hot"))
	i.lockRow("stuck")
	i.exec(`UPDATE orders SET expires_at = created_at`)
	i.awaitMetric("shop_expired_orders_total", 2)
}

func TestOverdueOrderReadsAsExpiredBeforeItIsSwept(t *testing.T) {
	i := serveOne(t, nil)
	i.create("a", 2)
	overdue := i.order("k", "c", line{"a", 1}).ID
	open := i.buy("a").ID
	unlock := i.lockRow("a")
	i.exec(`UPDATE orders SET expires_at = created_at WHERE id = '` + overdue + `'`)
	equal(t, "status", i.statusOf(overdue), "expired")
	for status, want := range map[string]string{"expired": overdue, "reserved": open} {
		page := i.call("GET", "/v1/orders?status="+status, "")
		if len(page.Orders) != 1 || page.Orders[0].ID != want {
			t.Errorf("the %s orders: %s", status, page.body)
		}
		contains(t, page.body, `"status":"`+status+`"`, `"reference":null`)
	}
	unlock()
}
