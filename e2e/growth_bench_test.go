package e2e_test

import (
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"
	"testing"
	"text/tabwriter"
	"time"

	"shop/loadtest/stack"
	"shop/loadtest/stack/stacktest"
)

// seededReservations is the same at every size, since it is the sale that is under way and not the history.
const seededReservations = 10_000

// A growth has what each route and command took at each size.
type growth struct {
	names   []string
	figures map[string][]float64
}

func (g *growth) add(name string, figure float64) {
	if g.figures[name] == nil {
		g.names = append(g.names, name)
	}
	g.figures[name] = append(g.figures[name], figure)
}

// BenchmarkGrowth prints a table of every route and command, at 100,000 and at a million orders and products.
// Run it with -benchtime 1x. It takes a few minutes, and needs Linux for the peak memory.
func BenchmarkGrowth(b *testing.B) {
	g := &growth{figures: map[string][]float64{}}
	for _, size := range []int{100_000, 1_000_000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			d := deploy(b, nil)
			d.seed(size, seededReservations)
			i := d.serve(nil)
			i.seedEvents()
			d.exec(`CHECKPOINT`)
			g.timeReads(i, size)
			g.timeOrders(i)
			g.timeProducts(i)
			i.Stop()
			g.timeCommands(d)
		})
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintln(table, "100,000\t1,000,000\tratio\t  ms, unless it says MB")
	for _, name := range g.names {
		first, last := g.figures[name][0], g.figures[name][len(g.figures[name])-1]
		fmt.Fprintf(table, "%.1f\t%.1f\t%.1f\t  %s\n", first, last, last/first, name)
	}
	stacktest.Check(b, table.Flush())
}

// growthSamples is how often each route is called.
const growthSamples = 9

// medianMilliseconds times a call, which is given the number of its sample.
func medianMilliseconds(call func(n int)) float64 {
	times := make([]float64, growthSamples)
	for n := range times {
		began := time.Now()
		call(n)
		times[n] = time.Since(began).Seconds() * 1000
	}
	slices.Sort(times)
	return times[len(times)/2]
}

func (g *growth) time(name string, call func(n int)) { g.add(name, medianMilliseconds(call)) }

func (g *growth) timeReads(i *instance, size int) {
	paths := []string{
		"/livez", "/readyz", "/metrics", "/openapi.yaml",
		"/v1/products", "/v1/products?limit=1000", "/v1/products?prefix=product-99", "/v1/products?prefix=none",
		"/v1/products?sku=hot&sku=product-99", "/v1/products?sku=hot&sku=product-99&prefix=p",
		"/v1/products/hot", "/v1/products/hot/books",
		"/v1/events", "/v1/events?sku=hot", "/v1/events?sku=new", "/v1/events?sku=product-99", "/v1/events?sku=none",
		"/v1/orders/00000000-0000-0000-0000-000000000099", "/v1/orders?limit=1000",
		"/v1/orders?customer_id=customer-99", "/v1/orders?sku=product-99", "/v1/orders?sku=product-99&status=reserved",
	}
	const late = "cart-LATE" // stands for a reference near the end, so that the row has one name at both sizes
	for _, f := range orderFilters(late) {
		paths = append(paths, "/v1/orders?"+f.query)
	}
	for _, name := range paths {
		path := strings.Replace(name, late, fmt.Sprint("cart-", size-9), 1)
		g.time("GET "+name, func(int) { i.timed("GET", path, "") })
	}
	defer i.pollOrders("status=reserved")()
	g.time("GET /v1/orders?customer_id=customer-99, while 20 clients poll status=reserved", func(int) {
		i.timed("GET", "/v1/orders?customer_id=customer-99", "")
	})
}

func (g *growth) timeOrders(i *instance) {
	i.timed("PATCH", "/v1/products/hot", `{"limit_per_customer":1000000}`)
	var paid, unpaid [growthSamples]string
	place := func(customer string, n int) string {
		key := keyed(fmt.Sprint(customer, n))
		_, a := i.send(i.Context(), "POST", "/v1/orders", orderBody(customer, line{"hot", 1}), key...)
		equal(i.TB, "the status of an order", a.status, 201)
		return path.Base(a.header.Get("Location"))
	}
	g.time("POST /v1/orders", func(n int) { unpaid[n] = place("newcomer", n) })
	g.time("POST /v1/orders, by the regular customer", func(n int) { paid[n] = place("regular", n) })
	g.time("POST /v1/orders, replayed", func(n int) { place("regular", n) })
	for _, r := range []struct {
		method, action, body string
		ids                  [growthSamples]string
	}{
		{"PUT", "items", `{"items":[{"sku":"hot","quantity":2}]}`, paid},
		{"POST", "extend", `{"ttl_seconds":3000}`, paid},
		{"POST", "confirm", "", paid},
		{"POST", "ship", "", paid},
		{"POST", "returns", `{"items":[{"sku":"hot","quantity":1}]}`, paid},
		{"POST", "cancel", "", unpaid},
	} {
		g.time(r.method+" /v1/orders/{id}/"+r.action, func(n int) {
			i.timed(r.method, "/v1/orders/"+r.ids[n]+"/"+r.action, r.body, keyed(fmt.Sprint(r.action, n))...)
		})
	}
	g.time("POST /v1/keys/{key}/close", func(n int) { i.timed("POST", fmt.Sprintf("/v1/keys/unused-%d/close", n), "") })
}

func (g *growth) timeProducts(i *instance) {
	// A # stands for the number of the sample.
	for _, r := range []struct{ method, path, body string }{
		{"POST", "/v1/products", `{"sku":"made-#","stock":1}`},
		{"POST", "/v1/products", `{"sku":"grouped-#","stock":1,"limit_group":"group-#"}`},
		{"PATCH", "/v1/products/hot", `{"name":"name #"}`},
		{"PATCH", "/v1/products/hot", `{"limit_group":"group-#"}`},
		{"POST", "/v1/products/hot/restock", `{"quantity":1}`},
		{"POST", "/v1/products/hot/decrement", `{"quantity":1}`},
		{"POST", "/v1/products/hot/adjust", `{"change":1}`},
		{"DELETE", "/v1/products/made-#", ""},
		{"POST", "/v1/imports", "sku,stock\nimported-#,1"},
		{"POST", "/v1/imports", "sku,name\nproduct-99,name #"},
	} {
		g.time(r.method+" "+r.path+" "+strings.ReplaceAll(r.body, "\n", " / "), func(n int) {
			numbered := strings.NewReplacer("#", fmt.Sprint(n+1))
			i.timed(r.method, numbered.Replace(r.path), numbered.Replace(r.body), keyed(rand.Text())...)
		})
	}
}

func (g *growth) timeCommands(d *deployment) {
	began := time.Now()
	i := d.serve(nil)
	g.add("shop serve, until it is ready", time.Since(began).Seconds()*1000)
	i.Stop()

	nothing := seedBegan.Format(time.RFC3339)
	aThousand := seedBegan.Add(1001 * time.Second).Format(time.RFC3339)
	for _, c := range []struct {
		name string
		args []string
	}{
		{"shop migrate, with nothing to do", []string{"migrate"}},
		{"shop audit", []string{"audit"}},
		{"shop audit --sku product-99", []string{"audit", "--sku", "product-99"}},
		{"shop prune, without --yes", []string{"prune", "--before", aThousand}},
		{"shop prune of nothing", []string{"prune", "--yes", "--before", nothing}},
		{"shop prune of 1,000 orders", []string{"prune", "--yes", "--before", aThousand}},
	} {
		took, peak := d.measureCommand(c.args...)
		g.add(c.name, took.Seconds()*1000)
		if c.name == "shop audit" {
			g.add("shop audit, MB", peak)
		}
	}
}

// measureCommand runs a command that must succeed, and returns its time and its peak memory in MB.
func (d *deployment) measureCommand(args ...string) (took time.Duration, peak float64) {
	d.Helper()
	var errors output
	cmd := shopCommand(d, stack.Settings{"DATABASE_URL": d.schema.URL}, args...)
	cmd.Stdout, cmd.Stderr = io.Discard, &errors
	began := time.Now()
	stacktest.Check(d, cmd.Start())
	ended := later(cmd.Wait)
	for {
		select {
		case err := <-ended:
			if err != nil {
				d.Errorf("shop %s: %v\n%s", args, err, &errors)
			}
			return time.Since(began), peak
		case <-time.After(10 * time.Millisecond):
			now, _ := peakMegabytes(cmd.Process.Pid) // it fails once the command has ended
			peak = max(peak, now)
		}
	}
}
