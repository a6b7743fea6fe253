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

// seededReservations is the number of open reservations. It is the same at every size, since it depends on
// the current sale and not on the shop's history.
const seededReservations = 10_000

// A seededShop is an instance whose database has size orders and size products.
type seededShop struct {
	*instance
	size int
	// orders has the ids of each customer's orders, indexed by sample. A sample is one of the timed calls of which
	// medianMilliseconds takes the median.
	orders map[string][]string
}

// A growthTable has a column for each shop. The shops take turns, so that a busy moment affects both.
type growthTable struct {
	shops [2]*seededShop
	table *tabwriter.Writer
}

// BenchmarkGrowth prints a table of the times of the API's routes and of serve, migrate, audit and prune.
// It compares 100,000 orders and products with a million.
// Run it with -benchtime 1x. It takes about two minutes, and needs Linux for the peak memory.
func BenchmarkGrowth(b *testing.B) {
	g := &growthTable{table: tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', tabwriter.AlignRight)}
	for n, size := range []int{100_000, 1_000_000} {
		d := deploy(b, nil)
		d.seed(size, seededReservations)
		g.shops[n] = &seededShop{instance: d.serve(nil), size: size, orders: map[string][]string{}}
		g.shops[n].seedEvents()
		d.exec(`CHECKPOINT`)
	}
	fmt.Fprintln(g.table, "100,000\t1,000,000\tratio\t  ms, unless it says MB")
	g.timeReads()
	g.timeOrders()
	g.timeProducts()
	g.timeCommands()
	stacktest.Check(b, g.table.Flush())
}

// add adds a row with the figure that measure gives for each shop.
func (g *growthTable) add(name string, measure func(*seededShop) float64) {
	small, large := measure(g.shops[0]), measure(g.shops[1])
	fmt.Fprintf(g.table, "%.1f\t%.1f\t%.1f\t  %s\n", small, large, large/small, name)
}

// time adds a row with the median time of call for each shop.
func (g *growthTable) time(name string, call func(s *seededShop, sample int)) {
	g.add(name, func(s *seededShop) float64 { return medianMilliseconds(func(sample int) { call(s, sample) }) })
}

func medianMilliseconds(call func(sample int)) float64 {
	var times [9]float64
	for sample := range times {
		began := time.Now()
		call(sample)
		times[sample] = time.Since(began).Seconds() * 1000
	}
	slices.Sort(times[:])
	return times[len(times)/2]
}

func (g *growthTable) timeReads() {
	paths := []string{
		"/livez", "/readyz", "/metrics", "/openapi.yaml",
		"/v1/products", "/v1/products?limit=1000", "/v1/products?prefix=product-99", "/v1/products?prefix=none",
		"/v1/products?sku=hot&sku=product-99", "/v1/products?sku=hot&sku=product-99&prefix=p",
		"/v1/products/hot", "/v1/products/hot/books",
		"/v1/events", "/v1/events?sku=hot", "/v1/events?sku=new", "/v1/events?sku=product-99", "/v1/events?sku=none",
		"/v1/orders/00000000-0000-0000-0000-000000000099", "/v1/orders?limit=1000",
		"/v1/orders?customer_id=customer-99", "/v1/orders?sku=product-99", "/v1/orders?sku=product-99&status=reserved",
	}
	// late is a placeholder for the reference of one of the newest orders. That reference differs between the two
	// shops, so the table shows the placeholder.
	const late = "cart-LATE"
	for _, f := range orderFilters(late) {
		paths = append(paths, "/v1/orders?"+f.query)
	}
	if !g.shops[0].schemaHasParcels() {
		paths = slices.DeleteFunc(paths, func(p string) bool { return strings.Contains(p, "shipped=") })
	}
	for _, p := range paths {
		g.time("GET "+p, func(s *seededShop, _ int) {
			s.callUnchecked("GET", strings.Replace(p, late, fmt.Sprint("cart-", s.size-9), 1), "")
		})
	}
	const ofCustomer = "/v1/orders?customer_id=customer-99"
	g.add("GET "+ofCustomer+", while 20 clients poll status=reserved", func(s *seededShop) float64 {
		defer s.pollOrders("status=reserved")()
		return medianMilliseconds(func(int) { s.callUnchecked("GET", ofCustomer, "") })
	})
}

func (s *seededShop) place(customer string, sample int) {
	headers := idempotencyHeader(fmt.Sprint(customer, sample))
	_, a := s.send(s.Context(), "POST", "/v1/orders", orderBody(customer, line{"hot", 1}), headers...)
	equal(s.TB, "the status of an order", a.status, 201)
	s.orders[customer] = append(s.orders[customer], path.Base(a.header.Get("Location")))
}

func (g *growthTable) timeOrders() {
	for _, s := range g.shops {
		s.callUnchecked("PATCH", "/v1/products/hot", `{"limit_per_customer":1000000}`)
	}
	g.time("POST /v1/orders", func(s *seededShop, n int) { s.place("newcomer", n) })
	g.time("POST /v1/orders, by the regular customer", func(s *seededShop, n int) { s.place("regular", n) })
	g.time("POST /v1/orders, replayed", func(s *seededShop, n int) { s.place("regular", n) })
	for _, r := range []struct{ customer, method, action, body string }{
		{"regular", "PUT", "items", `{"items":[{"sku":"hot","quantity":2}]}`},
		{"regular", "POST", "extend", `{"ttl_seconds":3000}`},
		{"regular", "POST", "confirm", ""},
		{"regular", "POST", "ship", ""},
		{"regular", "POST", "returns", `{"items":[{"sku":"hot","quantity":1}]}`},
		{"newcomer", "POST", "cancel", ""},
	} {
		g.time(r.method+" /v1/orders/{id}/"+r.action, func(s *seededShop, n int) {
			path := "/v1/orders/" + s.orders[r.customer][n] + "/" + r.action
			s.callUnchecked(r.method, path, r.body, idempotencyHeader(rand.Text())...)
		})
	}
	g.time("POST /v1/keys/{key}/close", func(s *seededShop, _ int) {
		s.callUnchecked("POST", "/v1/keys/"+rand.Text()+"/close", "")
	})
}

func (g *growthTable) timeProducts() {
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
		g.time(r.method+" "+r.path+" "+strings.ReplaceAll(r.body, "\n", " / "), func(s *seededShop, n int) {
			numbered := strings.NewReplacer("#", fmt.Sprint(n+1))
			path, body := numbered.Replace(r.path), numbered.Replace(r.body)
			s.callUnchecked(r.method, path, body, idempotencyHeader(rand.Text())...)
		})
	}
}

func (g *growthTable) timeCommands() {
	g.add("shop serve, until it is ready", func(s *seededShop) float64 {
		s.Stop()
		began := time.Now()
		defer s.serve(nil).Stop()
		return time.Since(began).Seconds() * 1000
	})
	beforeAllOrders := seedBegan.Format(time.RFC3339)
	after1000Orders := seedBegan.Add(1001 * time.Second).Format(time.RFC3339)
	for _, c := range []struct {
		name string
		args []string
	}{
		{"shop migrate, with nothing to do", []string{"migrate"}},
		{"shop audit", []string{"audit"}},
		{"shop audit --sku product-99", []string{"audit", "--sku", "product-99"}},
		{"shop prune, without --yes", []string{"prune", "--before", after1000Orders}},
		{"shop prune of nothing", []string{"prune", "--yes", "--before", beforeAllOrders}},
		{"shop prune of 1,000 orders", []string{"prune", "--yes", "--before", after1000Orders}},
	} {
		peaks := map[*seededShop]float64{}
		g.add(c.name, func(s *seededShop) float64 {
			took, peak := s.measureCommand(c.args...)
			peaks[s] = peak
			return took.Seconds() * 1000
		})
		g.add(c.name+", MB", func(s *seededShop) float64 { return peaks[s] })
	}
}

// measureCommand runs a command that must succeed, and returns its time and its peak memory in MB.
func (d *deployment) measureCommand(args ...string) (took time.Duration, peak float64) {
	d.Helper()
	var stderr output
	cmd := shopCommand(d, stack.Settings{"DATABASE_URL": d.schema.URL}, args...)
	cmd.Stdout, cmd.Stderr = io.Discard, &stderr
	began := time.Now()
	stacktest.Check(d, cmd.Start())
	ended := later(cmd.Wait)
	for {
		select {
		case err := <-ended:
			if err != nil {
				d.Errorf("shop %s: %v\n%s", args, err, &stderr)
			}
			return time.Since(began), peak
		case <-time.After(10 * time.Millisecond):
			peakSoFar, _ := peakMegabytes(cmd.Process.Pid) // it fails once the command has ended
			peak = max(peak, peakSoFar)
		}
	}
}
