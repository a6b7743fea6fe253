package e2e_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"shop/loadtest/stack"
	"shop/loadtest/stack/stacktest"
)

// A repeatable is a change that may be sent again.
type repeatable struct {
	name string
	send func() answer
	// stored is a query that returns 1 once the change is in the database.
	stored string
	shop   *instance
}

// repeatables prepares five changes of different kinds, on products of their own.
// round is the prefix of their SKUs, which keeps the products of two calls apart.
func (i *instance) repeatables(round string) []repeatable {
	last, paid, more, added := round+"-last", round+"-paid", round+"-more", round+"-added"
	i.ensureProduct(last, 1)
	i.ensureProduct(paid, 1)
	i.ensureProduct(more, 1)
	reserved := i.buyRetrying(paid, paid).ID
	newProduct := fmt.Sprintf(`{"sku":%q,"stock":1}`, added)

	return []repeatable{
		{
			shop: i, name: "order", send: func() answer { return i.order(last, last, line{last, 1}) },
			stored: `SELECT count(*) FROM orders WHERE customer_id = '` + last + `'`,
		}, {
			shop: i, name: "confirmation", send: func() answer { return i.advance("confirm", reserved) },
			stored: `SELECT count(*) FROM orders WHERE status = 'confirmed' AND id = '` + reserved + `'`,
		}, {
			shop: i, name: "restock", send: func() answer { return i.change("restock", more, line{more, 1}) },
			stored: `SELECT stocked - 1 FROM products WHERE sku = '` + more + `'`,
		}, {
			shop: i, name: "closing", send: func() answer { return i.closeIdempotencyKey(round) },
			stored: `SELECT count(*) FROM idempotency_keys WHERE key = '` + round + `'`,
		}, {
			shop: i, name: "creation", send: func() answer { return i.call("POST", "/v1/products", newProduct) },
			stored: `SELECT count(*) FROM products WHERE sku = '` + added + `'`,
		},
	}
}

// otherRepeatables prepares seven more kinds of change, in addition to those of repeatables.
func (i *instance) otherRepeatables() []repeatable {
	for _, sku := range []string{"extended", "cancelled", "returned", "decremented", "adjusted", "edited"} {
		i.ensureProduct(sku, 1)
	}
	orderPath := func(sku string) string { return "/v1/orders/" + i.buyRetrying(sku, sku).ID }
	change := func(name, method, path, body, idempotencyKey, stored string) repeatable {
		return repeatable{
			shop:   i,
			name:   name,
			send:   func() answer { return i.call(method, path, body, idempotencyHeader(idempotencyKey)...) },
			stored: `SELECT count(*) FROM ` + stored,
		}
	}
	return []repeatable{
		change("extension", "POST", orderPath("extended")+"/extend", `{"ttl_seconds":7200}`, "",
			`orders WHERE expires_at > now() + '1 hour'`),
		change("cancel", "POST", orderPath("cancelled")+"/cancel", "", "",
			`orders WHERE status = 'cancelled'`),
		change("return", "POST", orderPath("returned")+"/returns", `{"items":[{"sku":"returned","quantity":1}]}`,
			"return", `order_items WHERE returned = 1`),
		change("decrement", "POST", productPath("decremented")+"/decrement", `{"quantity":1}`, "decrement",
			`products WHERE sku = 'decremented' AND available = 0`),
		change("adjustment", "POST", productPath("adjusted")+"/adjust", `{"change":1}`, "adjust",
			`products WHERE sku = 'adjusted' AND available = 2`),
		change("edit", "PATCH", productPath("edited"), `{"on_sale":false}`, "",
			`products WHERE NOT on_sale`),
		change("import", "POST", "/v1/imports", "sku,stock\nimported,1\n", "",
			`products WHERE sku = 'imported'`),
	}
}

// expectNeverAcknowledged sends each change until the primary shows it, and then once more.
// Every answer must be a 5xx, which leaves the outcome open.
func expectNeverAcknowledged(t *testing.T, changes []repeatable) {
	t.Helper()
	atOnce(len(changes), func(n int) bool {
		r := changes[n]
		for range 4 {
			shown := r.shop.count(r.stored) == 1
			a := r.send()
			if a.status < 500 {
				t.Errorf("%s: answered %d %s without the standby", r, a.status, a.body)
			}
			if shown {
				return true
			}
		}
		t.Errorf("%s: never showed on the primary, so its repeat went untested", r)
		return false
	})
}

// retryUntilAcknowledged repeats each change until it is acknowledged.
func retryUntilAcknowledged(t *testing.T, changes []repeatable) {
	t.Helper()
	for n, a := range atOnce(len(changes), func(n int) answer { return retryUntilAnswered(changes[n].send) }) {
		if a.status/100 != 2 && a.Code != "already_exists" {
			t.Errorf("%s: got %d %s", changes[n], a.status, a.body)
		}
	}
}

func (r repeatable) String() string { return r.shop.strategy() + ": " + r.name }

// cancelWaits ends every commit's wait for the standby until stop, as an operator or a pooler may.
func cancelWaits(t *testing.T, pg *stack.Postgres) (stop func()) {
	t.Helper()
	conn := stacktest.Must(stack.Connect(t.Context(), pg.URL()))(t)
	ctx, cancel := context.WithCancel(t.Context())
	var cancelling sync.WaitGroup
	cancelling.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
			_, _ = conn.Exec(ctx, `SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'`)
		}
		_ = conn.Close(context.Background())
	})
	return func() { cancel(); cancelling.Wait() }
}

func TestNothingIsAcknowledgedThatTheStandbyLacks(t *testing.T) {
	t.Parallel()
	pair := stacktest.Must(stacktest.New(t).PostgresPair(t.Context(), stack.Synchronous))(t)
	shops := serveFamilies(t, pair.Primary.URL(), pair.URL(), stack.Settings{"LOCK_TTL": "3s", "LOCK_WAIT": "4s"})
	// The changes are sent in two rounds, named after how a commit's wait for the standby ends.
	var timedOut, cancelled []repeatable
	for _, i := range shops {
		timedOut = append(timedOut, i.repeatables("timed-out")...)
		cancelled = append(cancelled, i.repeatables("cancelled")...)
	}
	withoutStandby := func(round string, changes []repeatable) {
		expectNeverAcknowledged(t, changes)
		atOnce(len(shops), func(n int) bool {
			page := shops[n].call("GET", "/v1/events?sku="+round+"-more", "")
			equal(t, "the feed shows the restock", strings.Contains(page.body, "stock.restocked"), false)
			equal(t, "/readyz", shops[n].call("GET", "/readyz", "").outcome(), "unavailable")
			return true
		})
	}

	stacktest.Check(t, pair.DetachStandby(t.Context()))
	withoutStandby("timed-out", timedOut)
	stacktest.Check(t, pair.AttachStandby(t.Context()))
	retryUntilAcknowledged(t, timedOut)

	stacktest.Check(t, pair.DetachStandby(t.Context()))
	stop := cancelWaits(t, pair.Primary)
	withoutStandby("cancelled", cancelled)
	stop()
	stacktest.Check(t, pair.Primary.Crash(t.Context()))
	stacktest.Check(t, pair.Promote(t.Context()))
	for _, i := range shops {
		i.followFailover(pair.Standby)
	}
	for _, r := range cancelled {
		equal(t, r.String()+" on the standby", r.shop.count(r.stored), 0)
	}
	retryUntilAcknowledged(t, cancelled)
	for _, r := range slices.Concat(timedOut, cancelled) {
		equal(t, r.String()+" in the end", r.shop.count(r.stored), 1)
	}
	for _, i := range shops {
		feed := retryUntilAnswered(func() answer { return i.call("GET", "/v1/events?sku=timed-out-more", "") })
		contains(t, feed.body, "stock.restocked")
		i.audit()
	}
}

// shop learns of a cancelled wait from a warning, which client_min_messages can suppress.
// Behind a pooler, shop must override that setting in each transaction.
func TestNoKindOfChangeIsAcknowledgedBehindAPoolerWithoutTheStandby(t *testing.T) {
	t.Parallel()
	servers := stacktest.New(t)
	pair := stacktest.Must(servers.PostgresPair(t.Context(), stack.Synchronous))(t)
	stacktest.Check(t, pair.Primary.SetParameter(t.Context(), "client_min_messages", "error"))
	pooler := stacktest.Must(stacktest.PgBouncer(t.Context(), servers, pair.Primary))(t)
	i := deployPooled(t, pair.Primary, pooler, stack.Settings{"LOCK_STRATEGY": "pg-row", "LOCK_WAIT": "3s"}).serve(nil)
	changes := slices.Concat(i.repeatables("pooled"), i.otherRepeatables())
	_, cursor := i.allEvents("", "")

	stacktest.Check(t, pair.DetachStandby(t.Context()))
	stop := cancelWaits(t, pair.Primary)
	expectNeverAcknowledged(t, changes)
	i.expect("unavailable", i.call("GET", "/v1/events?cursor="+cursor, ""))
	stop()

	stacktest.Check(t, pair.AttachStandby(t.Context()))
	retryUntilAcknowledged(t, changes)
	for _, r := range changes {
		equal(t, r.String()+" in the end", i.count(r.stored), 1)
	}
	i.audit()
}

func (i *instance) closeIdempotencyKey(idempotencyKey string) answer {
	return i.call("POST", "/v1/keys/"+idempotencyKey+"/close", "")
}

func TestClosedIdempotencyKeyStopsAnAttemptInAFrozenInstance(t *testing.T) {
	t.Parallel()
	eachOf(t, families, func(t *testing.T, strategy string) {
		t.Helper()
		d := deploy(t, stack.Settings{"LOCK_STRATEGY": strategy})
		frozen, other := d.serve(stack.Settings{"SIMULATED_WORK": "2s"}), d.serve(nil)
		other.create("a", 1)

		// The frozen instance has not yet read the request. The other instance refuses a retry of that request,
		// and then a unit becomes available again.
		rival := other.expect("201", other.buy("a"))
		frozen.Freeze()
		attempt := later(func() answer { return frozen.order("unread", "c", line{"a", 1}) })
		other.expect("sold_out", other.order("unread", "c", line{"a", 1}))
		closed := other.expect("200", other.closeIdempotencyKey("unread"))
		contains(t, closed.body, `"used":false`, `"order_id":null`)
		other.expect("200", other.advance("cancel", rival.ID))
		frozen.Thaw()
		frozen.expect("idempotency_key_reused", stacktest.Receive(t, "the first answer", attempt))
		equal(t, "closing again", frozen.closeIdempotencyKey("unread").body, closed.body)

		// The attempt has found its idempotency key unused and a unit available, and has only to write.
		other.create("b", 1)
		attempt = later(func() answer { return frozen.order("decided", "c", line{"b", 1}) })
		frozen.awaitRead("b")
		frozen.Freeze()
		closed = other.expect("200", other.closeIdempotencyKey("decided"))
		frozen.Thaw()
		a := stacktest.Receive(t, "the first answer", attempt)
		if a.status == 201 { // on a busy machine, the write can come before the freeze
			contains(t, closed.body, `"used":true`, a.ID)
		} else {
			frozen.expect("idempotency_key_reused", a)
			contains(t, closed.body, `"used":false`)
			equal(t, "orders", d.count(`SELECT count(*) FROM orders WHERE customer_id = 'c'`), 0)
		}
		d.audit()
	})
}
