package e2e_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"shop/internal/clock"
	"shop/loadtest/stack"
	"shop/loadtest/stack/stacktest"
)

func TestARejectedWriteFailsAlone(t *testing.T) {
	t.Parallel()
	eachOf(t, families, func(t *testing.T, strategy string) {
		t.Helper()
		i := deploy(t, stack.Settings{"LOCK_STRATEGY": strategy}).serve(nil)
		i.create("a", 100)
		rejectedOrdersDoNotFailTheirBatch(i)
		rejectedProductsAreNotStored(i)
		i.audit()
	})
}

func rejectedOrdersDoNotFailTheirBatch(i *instance) {
	i.exec(`
		ALTER TABLE orders ADD CONSTRAINT not_banned CHECK (customer_id <> 'banned');
		CREATE UNIQUE INDEX ON orders (customer_id) WHERE customer_id = 'once';
		CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE insufficient_privilege; END $$;
		CREATE TRIGGER refuse BEFORE INSERT ON orders
			FOR EACH ROW WHEN (NEW.customer_id = 'blocked') EXECUTE FUNCTION refuse()`)
	customers := []string{"banned", "blocked", "once", "once", "c", "d", "e", "f", "g", "h"}
	order := func(n int) answer { return i.order(fmt.Sprint("key-", n), customers[n], line{"a", 1}) }

	// The locked row makes the orders wait together, so that they share a batch.
	unlock := i.lockRow("a")
	waiting := later(func() []answer { return atOnce(len(customers), order) })
	i.awaitMetric("shop_waiting_requests", float64(len(customers)))
	unlock()
	answers := stacktest.Receive(i.TB, "the answers", waiting)
	equal(i.TB, "status under a CHECK", i.expect("rejected", answers[0]).status, 500)
	equal(i.TB, "status under a trigger", i.expect("rejected", answers[1]).status, 500)
	equal(i.TB, "two orders under a unique index", tally(answers[2:4]), "map[201:1 rejected:1]")
	equal(i.TB, "the other orders", tally(answers[4:]), "map[201:6]")
	equal(i.TB, "stored orders", i.count(`SELECT count(*) FROM orders`), 7)
	equal(i.TB, "available", i.available("a"), 93)

	i.exec(`ALTER TABLE orders DROP CONSTRAINT not_banned`)
	equal(i.TB, "the rejected order's idempotency key was used", i.expect("201", order(0)).replayed(), false)
}

func TestALockedHoldingDelaysOnlyItsCustomer(t *testing.T) {
	t.Parallel()
	eachOf(t, families, func(t *testing.T, strategy string) {
		t.Helper()
		i := deploy(t, stack.Settings{"LOCK_STRATEGY": strategy}).serve(nil)
		i.create("a", 100)
		i.expect("201", i.order("", "x", line{"a", 1}))
		endTransaction := i.beginInSession(`BEGIN; SELECT FROM holdings FOR UPDATE`)
		delayed := later(func() answer { return i.order("", "x", line{"a", 1}) })
		i.awaitLog("a write timed out on a row")
		others := later(func() []answer { return atOnce(4, func(int) answer { return i.buy("a") }) })
		equal(t, "other buyers", tally(stacktest.Receive(t, "their answers", others)), "map[201:4]")
		endTransaction("ROLLBACK")
		i.expect("201", stacktest.Receive(t, "the delayed order", delayed))
		i.audit()
	})
}

func rejectedProductsAreNotStored(i *instance) {
	i.exec(`ALTER TABLE products ADD CHECK (name <> 'banned')`)
	for path, body := range map[string]string{
		"/v1/products": `{"sku":"b","name":"banned","stock":1}`,
		"/v1/imports":  "sku,name,stock\nc,allowed,1\nd,banned,1",
	} {
		equal(i.TB, "status of "+path, i.expect("rejected", i.call("POST", path, body)).status, 500)
	}
	equal(i.TB, "new products", i.count(`SELECT count(*) FROM products WHERE sku <> 'a'`), 0)
	i.create("b", 1)
}

func TestARejectedExpiryIsPutOffWhileOthersExpire(t *testing.T) {
	t.Parallel()
	eachOf(t, families, func(t *testing.T, strategy string) {
		t.Helper()
		i := deploy(t, stack.Settings{"LOCK_STRATEGY": strategy}).serve(nil)
		i.create("a", 10)
		for _, customer := range []string{"banned", "0", "1", "2"} {
			i.expect("201", i.order("", customer, line{"a", 1}))
		}
		began := time.Now()
		// A sequence outlives a rollback, so it counts the writes that were rejected.
		i.exec(`
			CREATE SEQUENCE rejections;
			UPDATE orders SET expires_at = created_at WHERE customer_id IN ('banned', '0');
			ALTER TABLE orders
				ADD CHECK (CASE WHEN customer_id = 'banned' THEN nextval('rejections') < 0 ELSE true END) NOT VALID`)
		i.awaitLog("an expiry was rejected")
		i.awaitMetric("shop_expired_orders_total", 1)
		const rejections = `SELECT last_value FROM rejections`
		before := i.count(rejections)
		for n := 1; n <= 2; n++ {
			i.exec(fmt.Sprintf(`UPDATE orders SET expires_at = created_at WHERE customer_id = '%d'`, n))
			i.awaitMetric("shop_expired_orders_total", float64(n+1))
		}
		if again := i.count(rejections) - before; again > 0 && time.Since(began) < time.Minute {
			t.Errorf("the rejected expiry was tried %d more times within a minute", again)
		}
		equal(t, "available", i.available("a"), 9)
		i.audit()
	})
}

// BenchmarkRejectedWrites reports the share of their throughput that buyers of other products keep.
// Run it with -benchtime 1x.
func BenchmarkRejectedWrites(b *testing.B) {
	const ban = `ALTER TABLE orders ADD CHECK (customer_id <> 'banned')`
	for _, strategy := range families {
		b.Run("OneOrderASecond/"+strategy, func(b *testing.B) {
			reportShareKept(fullTrial(b, strategy), func(i *instance) {
				i.exec(ban)
				// Client n orders at second n of every ten, so that a slow answer does not delay the next order.
				const seconds = 10
				runClients(b, seconds, func(ctx context.Context, n int) {
					clock.Sleep(ctx, time.Duration(n)*time.Second)
					next := time.Now().Add(time.Duration(seconds-n) * time.Second)
					i.send(ctx, "POST", "/v1/orders", orderBody("banned", line{"stuck", 1}))
					clock.Sleep(ctx, time.Until(next))
				})
			})
		})
		b.Run("Expiry/"+strategy, func(b *testing.B) {
			reportShareKept(fullTrial(b, strategy), func(i *instance) {
				i.expect("201", i.order("", "banned", line{"stuck", 1}))
				// Taking the table's lock first avoids a deadlock with the sale.
				i.exec(`LOCK TABLE orders;
					UPDATE orders SET expires_at = created_at WHERE customer_id = 'banned';` + ban + ` NOT VALID`)
			})
		})
	}
}

// reportShareKept measures the sales of other products before and after disturb.
func reportShareKept(t trial, disturb func(*instance)) {
	const products = 32
	_, i := t.deploy(products, nil)
	var sold atomic.Int64
	send := newKeepAliveSender(t)
	runClients(t, products, func(ctx context.Context, n int) {
		if send(ctx, "POST", i.URL()+"/v1/orders", orderBody("buyer", line{fmt.Sprint(n), 1})) == 201 {
			sold.Add(1)
		}
	})
	throughput := func(length time.Duration) float64 {
		before, began := sold.Load(), time.Now()
		time.Sleep(length)
		return float64(sold.Load()-before) / time.Since(began).Seconds()
	}
	throughput(time.Second) // to warm up
	alone := throughput(5 * time.Second)
	disturb(i)
	disturbed := throughput(10 * time.Second)
	t.report(alone, "sales/s-before")
	t.report(disturbed, "sales/s-after")
	t.report(disturbed/alone, "share-kept")
}
