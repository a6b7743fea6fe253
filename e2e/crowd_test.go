package e2e_test

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"shop/loadtest/stack"
	"shop/loadtest/stack/stacktest"
)

// families has one strategy of each family. A family is the strategies that use PostgreSQL in the same way.
var families = []string{"redis", "pg-lease", "pg-row", "pg-advisory", "atomic", "optimistic"}

// deployOn returns a deployment on a new schema in the given database.
// The test connects to adminURL, and instances connect to url.
func deployOn(tb testing.TB, adminURL, url string, settings stack.Settings) *deployment {
	tb.Helper()
	schema := stacktest.Must(stack.NewSchema(tb.Context(), adminURL))(tb)
	d := newDeployment(tb, schema, stack.WithParam(url, "search_path", schema.Name))
	maps.Copy(d.settings, settings)
	return d
}

// serveFamilies starts one instance for each family, each on its own schema, so that one fault tests them all.
func serveFamilies(tb testing.TB, adminURL, url string, settings stack.Settings) []*instance {
	tb.Helper()
	var shops []*instance
	for _, strategy := range families {
		d := deployOn(tb, adminURL, url, settings)
		d.settings["LOCK_STRATEGY"] = strategy
		shops = append(shops, d.serve(nil))
	}
	return shops
}

// followFailover makes the test's own queries follow a failover.
func (d *deployment) followFailover(pg *stack.Postgres) {
	d.schema.URL = stack.WithParam(pg.URL(), "search_path", d.schema.Name)
}

func (d *deployment) strategy() string { return d.settings["LOCK_STRATEGY"] }

// ensureProduct creates a product unless it exists. It retries, since short time limits may run out on a busy machine.
func (i *instance) ensureProduct(sku string, units int) {
	i.Helper()
	body := fmt.Sprintf(`{"sku":%q,"stock":%d}`, sku, units)
	a := retryUntilAnswered(func() answer { return i.call("POST", "/v1/products", body) })
	if a.Code != "already_exists" {
		i.expect("201", a)
	}
}

// buyRetrying orders one unit with retryUntilAnswered, and expects the order to be accepted.
// The customer's name is also the idempotency key.
func (i *instance) buyRetrying(customer, sku string) answer {
	i.Helper()
	return i.expect("201", retryUntilAnswered(func() answer { return i.order(customer, customer, line{sku, 1}) }))
}

func (i *instance) awaitReadiness(outcome string) (a answer) {
	i.Helper()
	stacktest.Eventually(i.TB, "/readyz says "+outcome, func() bool {
		a = i.call("GET", "/readyz", "")
		return a.outcome() == outcome
	})
	return a
}

func (i *instance) awaitLog(text string) {
	i.Helper()
	stacktest.Eventually(i.TB, "the log has "+text, func() bool { return strings.Contains(i.Instance.Log(), text) })
}

// A crowd is ten new buyers a second, who keep coming whatever becomes of the earlier ones.
type crowd struct {
	shop *instance
	stop func()
	// latest is the arrival time of the newest buyer whose order was accepted, in Unix nanoseconds.
	latest atomic.Int64

	mu   sync.Mutex
	sold []string // the ids of the accepted orders
}

// crowd starts a crowd that buys the product from this instance.
func (i *instance) crowd(sku string) *crowd {
	ctx, cancel := context.WithCancel(i.Context())
	var buyers sync.WaitGroup
	c := &crowd{shop: i}
	c.stop = func() {
		cancel()
		buyers.Wait()
	}
	i.Cleanup(c.stop)
	buyers.Go(func() {
		for ctx.Err() == nil {
			buyers.Go(func() { c.buyOnce(ctx, sku) })
			time.Sleep(100 * time.Millisecond)
		}
	})
	return c
}

// buyOnce places an order, and records it if it is accepted.
func (c *crowd) buyOnce(ctx context.Context, sku string) {
	arrived := time.Now().UnixNano()
	a := c.shop.callUntil(ctx, "POST", "/v1/orders", orderBody("crowd", line{sku, 1}))
	if a.status != 201 || a.ID == "" {
		return
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	c.sold = append(c.sold, a.ID)
	c.latest.Store(max(arrived, c.latest.Load()))
}

// awaitSale waits until an order is accepted from a buyer who arrived after since.
func (c *crowd) awaitSale(since time.Time) {
	c.shop.Helper()
	stacktest.Eventually(c.shop.TB, c.shop.strategy()+" sells", func() bool {
		return c.latest.Load() > since.UnixNano()
	})
	c.shop.Logf("%s sold within %s", c.shop.strategy(), time.Since(since).Round(100*time.Millisecond))
}

// stopAndAudit stops the crowd, and checks that every acknowledged order is stored.
func (c *crowd) stopAndAudit() {
	c.shop.Helper()
	c.stop()
	found := c.shop.count(`SELECT count(*) FROM orders WHERE id = ANY ('{` + strings.Join(c.sold, ",") + `}')`)
	equal(c.shop.TB, c.shop.strategy()+": stored acknowledged orders", found, int64(len(c.sold)))
	c.shop.audit()
}

// crowdsAt starts a crowd at each shop, and returns once every shop is selling.
func crowdsAt(shops []*instance) (crowds []*crowd) {
	for _, i := range shops {
		i.ensureProduct("a", 1_000_000)
		crowds = append(crowds, i.crowd("a"))
	}
	awaitSales(crowds)
	return crowds
}

// awaitSales waits until each crowd has an order accepted from a buyer who arrives after the call.
func awaitSales(crowds []*crowd) {
	since := time.Now()
	for _, c := range crowds {
		c.awaitSale(since)
	}
}
