package main_test

import (
	"fmt"
	"testing"

	"shop/internal/stack"
	"shop/internal/stack/stacktest"
)

// released is the same database and locks, with instances of the last release.
func (d *deployment) released() *deployment {
	d.Helper()
	old := *d
	old.stack = stacktest.Must(stack.NewTemp(stacktest.ReleasedBinary(d)))(d)
	d.Cleanup(old.stack.Close)
	return &old
}

// useEveryRoute leaves an order of each status, on products whose names begin with prefix.
func useEveryRoute(i *instance, prefix string) {
	i.Helper()
	a, b, customer := prefix+"-a", prefix+"-b", prefix+"-buyer"
	i.create(a, 10)
	i.createLimited(b, 10, 3)
	i.expect("200", i.change("restock", prefix+"-restock", line{a, 5}))
	i.expect("200", i.change("decrement", prefix+"-decrement", line{a, 2}))
	cart := []line{{a, 1}, {b, 1}}
	paid := i.expect("201", i.order(prefix+"-order", customer, cart...))
	dropped := i.expect("201", i.order("", customer, cart...))
	late := i.expect("201", i.order("", customer, cart...))
	i.expect("limit_exceeded", i.order("", customer, cart...))
	i.expect("200", i.advance("confirm", paid.ID))
	i.expect("200", i.advance("cancel", dropped.ID))
	i.exec(fmt.Sprintf(`UPDATE orders SET expires_at = now() WHERE id = '%s'`, late.ID))
	stacktest.Eventually(i.TB, "the order has expired", func() bool { return i.call("GET", "/v1/orders/"+late.ID, "").orderStatus() == "expired" })
	i.expect("201", i.order("", customer, cart...))

	for query, want := range map[string]int{
		"sku=" + a:                4,
		"customer_id=" + customer: 4,
		"customer_id=" + customer + "&status=expired":           1,
		"customer_id=" + customer + "&status=reserved&sku=" + b: 1,
	} {
		equal(i.TB, "orders with "+query, len(i.expect("200", i.call("GET", "/v1/orders?"+query, "")).Orders), want)
	}
	equal(i.TB, "available", i.available(a), 11)
	for _, path := range []string{"/v1/products", "/v1/orders", "/livez", "/readyz", "/metrics"} {
		i.expect("200", i.call("GET", path, ""))
	}
}

func TestReleasedInstanceServesEveryRouteAfterTheUpgrade(t *testing.T) {
	t.Parallel()
	eachOf(t, []string{"pg-lease", "pg-row", "pg-advisory", "atomic"}, func(t *testing.T, strategy string) {
		d := deploy(t, stack.Settings{"LOCK_STRATEGY": strategy})
		old := d.released().serve(nil)
		useEveryRoute(old, "before")
		orders, products := old.call("GET", "/v1/orders?limit=1", ""), old.call("GET", "/v1/products?limit=1", "")

		out, _ := runShop(t, stack.Settings{"DATABASE_URL": d.schema.URL}, "migrate")
		contains(t, out, "the schema is at version")
		useEveryRoute(old, "after")

		current := d.serve(nil)
		for _, path := range []string{"/v1/orders?limit=2&cursor=" + *orders.Next, "/v1/products?limit=2&cursor=" + *products.Next} {
			equal(t, path, current.expect("200", current.call("GET", path, "")).body, old.call("GET", path, "").body)
		}
		again := current.expect("201", current.order("before-order", "before-buyer", line{"before-b", 1}, line{"before-a", 1}))
		equal(t, "the order of a key from before", again.ID, orders.Orders[0].ID)
		equal(t, "a restock is replayed", current.change("restock", "before-restock", line{"before-a", 5}).replayed(), true)
		equal(t, "a decrement is replayed", current.change("decrement", "before-decrement", line{"before-a", 2}).replayed(), true)
		d.audit()
	})
}
