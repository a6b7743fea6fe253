package main_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"syscall"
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
		t.Helper()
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
		equalMaps(t, "available by the feed", current.sumsOfFeed(), current.listed().available)
		d.audit()
	})
}

// sumsOfFeed adds up each product's changes, in the whole feed and again in its own. It asks nothing of their order.
func (i *instance) sumsOfFeed() map[string]int64 {
	i.Helper()
	add := func(query string) map[string]int64 {
		sums := map[string]int64{}
		events, _ := i.allEvents("", "limit=1000&"+query)
		for _, e := range events {
			for _, c := range e.Changes {
				sums[c.SKU] += c.Change
			}
		}
		return sums
	}
	sums := add("")
	for sku, sum := range sums {
		equal(i.TB, "the sum of the feed of "+sku, add(skuQuery(sku))[sku], sum)
	}
	return sums
}

func TestReleasedInstanceSellsCartsThroughTheUpgrade(t *testing.T) {
	t.Parallel()
	eachOf(t, safeStrategies, func(t *testing.T, strategy string) {
		t.Helper()
		d := deploy(t, stack.Settings{"LOCK_STRATEGY": strategy, "LOCK_WAIT": "20s"})
		old := d.released().serve(nil)
		skus := append(old.stockAll("hot", 1e6), old.stockAll("a b c", 1e4)...)
		sale := sellCarts(skus, func(i *instance, id string, _ []line, dice *rand.Rand) {
			if how := []string{"confirm", "cancel", ""}[dice.IntN(3)]; how != "" {
				equal(t, how, i.advance(how, id).outcome(), "200")
			}
		}, old)
		sale.awaitMore(t, 10)
		current := d.serve(nil)
		sale.awaitMore(t, 10)
		sale.moveTo(old, current)
		sale.awaitMore(t, 30)
		sale.stop()
		equal(t, "carts that were refused", sale.refused.Load(), 0)
		equal(t, "orders", d.count(`SELECT count(*) FROM orders`), sale.sold.Load())

		current.create("last", 5)
		both := []*instance{old, current}
		answers := atOnce(12, func(n int) answer { return both[n%2].order("", "c", line{"hot", 1}, line{"last", 1}) })
		equal(t, "carts with the last units", tally(answers), "map[201:5 sold_out:7]")
		equalMaps(t, "available by the feed", current.sumsOfFeed(), current.listed().available)
		d.audit()
	})
}

func TestMigrationWaitsForALongTransactionWhileSalesGoOn(t *testing.T) {
	t.Parallel()
	d := deploy(t, nil)
	old := d.released().serve(nil)
	old.stockAll("a b", 100)
	unlock := d.lockRow("b")
	log, migrate := d.startMigrating()
	log.await(t, "a migration is waiting for a table")
	old.expect("201", old.buy("a"))
	unlock()
	stacktest.Check(t, stacktest.Receive(t, "the migration", later(migrate.Wait)))

	out, err := exec.CommandContext(t.Context(), stacktest.ReleasedBinary(t), "migrate", "--database-url", d.schema.URL).CombinedOutput()
	contains(t, fmt.Sprint(err, " ", string(out)), "exit status 1", "newer shop")
}

func (d *deployment) startMigrating() (*output, *exec.Cmd) {
	d.Helper()
	log, cmd := &output{}, shopCommand(d, stack.Settings{"DATABASE_URL": d.schema.URL}, "migrate")
	cmd.Stderr = log
	stacktest.Check(d, cmd.Start())
	return log, cmd
}

func TestStarterThatFreezesWhileMigratingIsRelieved(t *testing.T) {
	t.Parallel()
	d := deploy(t, nil)
	old := d.released().serve(nil)
	old.create("a", 5)
	// An old snapshot holds the first starter in the build of an index, where it has the turn.
	conn := stacktest.Must(stack.Connect(t.Context(), d.schema.URL))(t)
	defer conn.Close(context.Background())
	stacktest.Must(conn.Exec(t.Context(), `BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1`))(t)
	log, frozen := d.startMigrating()
	log.await(t, "an index is being built")
	// The second starts before the freeze. A slow start after it could find the turn already free.
	waiting, second := d.startMigrating()
	waiting.await(t, "waiting for another starter")
	stacktest.Check(t, frozen.Process.Signal(syscall.SIGSTOP))
	stacktest.Must(conn.Exec(t.Context(), `COMMIT`))(t)
	old.expect("201", old.buy("a"))

	stacktest.Check(t, stacktest.Receive(t, "the second starter's exit", later(second.Wait)))
	current := d.serve(nil)
	stacktest.Check(t, frozen.Process.Signal(syscall.SIGCONT))
	_ = stacktest.Receive(t, "the first starter's exit", later(frozen.Wait)) // it has lost its turn, and may say so
	current.expect("201", current.buy("a"))
	equal(t, "valid indexes by customer", d.count(`SELECT count(*) FROM pg_index WHERE indisvalid AND indexrelid = 'orders_by_customer_status'::regclass`), 1)
	equalMaps(t, "available by the feed", current.sumsOfFeed(), map[string]int64{"a": 3})
}

func TestInstanceStartsOnANewerSchemaOnlyIfItIsCompatible(t *testing.T) {
	t.Parallel()
	d := deploy(t, nil)
	d.serve(nil).create("a", 1)
	refused := func() {
		out, code := runShop(t, stack.Settings{"DATABASE_URL": d.schema.URL, "LISTEN_ADDR": stack.FreeAddr()}, "serve")
		contains(t, fmt.Sprint("exit ", code, " ", out), "exit 1", "newer shop", "not compatible")
	}
	d.exec(`UPDATE shop_migrations SET version = version + 2; ALTER TABLE products ADD colour text; ALTER TABLE orders ADD channel text`)
	refused()
	d.exec(`INSERT INTO shop_compatibility SELECT version, version - 1 FROM shop_migrations`)
	refused()
	d.exec(`UPDATE shop_compatibility SET oldest = version - 2`)
	newer := d.count(`SELECT version FROM shop_migrations`)
	i := d.serve(nil)
	i.expect("200", i.advance("confirm", i.expect("201", i.buy("a")).ID))
	equal(t, "the version", d.count(`SELECT version FROM shop_migrations`), newer)
}
