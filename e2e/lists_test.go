package e2e_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"shop/loadtest/stack"
	"shop/loadtest/stack/stacktest"
)

// An orderFilter is a part of a list's query, and what it means in SQL.
type orderFilter struct{ query, sql string }

// orderFilters returns every combination of filters, with values that are common among the seeded orders.
func orderFilters(reference string) []orderFilter {
	const ofProduct = `id IN (SELECT order_id FROM order_items WHERE sku = '%s')`
	combined := []orderFilter{{"", "true"}}
	for _, choices := range [][]orderFilter{
		{{"sku=hot", fmt.Sprintf(ofProduct, "hot")}, {"sku=new", fmt.Sprintf(ofProduct, "new")}},
		{{"customer_id=regular", `customer_id = 'regular'`}},
		{{"reference=" + reference, `reference = '` + reference + `'`}},
		{
			{"status=reserved", `status = 'reserved' AND expires_at > now()`},
			{"status=expired", `(status = 'expired' OR status = 'reserved' AND expires_at <= now())`},
			{"status=cancelled", `status = 'cancelled'`},
			{"status=confirmed", `status = 'confirmed'`},
			{"status=confirmed&shipped=false", `status = 'confirmed' AND shipped_at IS NULL`},
		},
	} {
		for _, base := range combined {
			for _, f := range choices {
				query := strings.TrimPrefix(base.query+"&"+f.query, "&")
				combined = append(combined, orderFilter{query, base.sql + " AND " + f.sql})
			}
		}
	}
	return combined
}

// pages follows a list's cursor to the end.
func (i *instance) pages(path string) (pages []answer) {
	i.Helper()
	for cursor := ""; ; {
		page := i.expect("200", i.call("GET", path+"&cursor="+cursor, ""))
		pages = append(pages, page)
		if page.Next == nil {
			return pages
		}
		cursor = *page.Next
	}
}

func TestEveryCombinationOfFiltersListsItsOrdersOnce(t *testing.T) {
	t.Parallel()
	d := deploy(t, nil)
	d.seed(600, 60)
	d.exec(`UPDATE orders SET reference = 'shared' WHERE reference LIKE '%2';
		UPDATE orders SET expires_at = now() WHERE id IN (SELECT order_id FROM order_items WHERE sku = 'hot')
			AND status = 'reserved' AND reference LIKE '%1'`)
	d.lockRow("hot") // so that the overdue orders stay stored as reserved
	i := d.serve(nil)
	conn := stacktest.Must(stack.Connect(t.Context(), d.schema.URL))(t)
	defer conn.Close(t.Context())
	for _, f := range orderFilters("shared") {
		var want, got []string
		stacktest.Check(t, conn.QueryRow(t.Context(),
			`SELECT ARRAY(SELECT id::text FROM orders WHERE `+f.sql+` ORDER BY id)`).Scan(&want))
		limit := max(1, len(want)/3)
		pages := i.pages(fmt.Sprintf("/v1/orders?limit=%d&%s", limit, f.query))
		for _, page := range pages {
			for _, o := range page.Orders {
				got = append(got, o.ID)
			}
		}
		equal(t, f.query, fmt.Sprint(got), fmt.Sprint(want))
		equal(t, "pages of "+f.query, len(pages), max(1, (len(want)+limit-1)/limit))
	}
}

func TestListsDoNotReadTheHistory(t *testing.T) {
	t.Parallel()
	const history = 20_000
	d := deployWithNamedSessions(t)
	d.seed(history, 500)
	readBy := func(queries ...string) int64 {
		return d.entriesReadBy("orders, order_items", func() {
			i := d.serve(nil)
			defer i.Stop()
			for _, query := range queries {
				i.callUnchecked("GET", "/v1/orders?limit=2&"+query, "")
			}
		})
	}
	for _, queries := range [][]string{
		{"", "sku=hot", "sku=new", "customer_id=regular", "reference=cart-19000", "status=cancelled"},
		{"status=reserved", "status=expired", "status=confirmed", "status=confirmed&shipped=false"},
		{"sku=hot&status=reserved", "sku=hot&status=expired", "sku=hot&status=cancelled", "sku=new&status=confirmed"},
		{"sku=hot&status=confirmed&shipped=false", "sku=new&customer_id=regular", "customer_id=regular&status=expired"},
	} {
		if read := readBy(queries...); read == 0 || read > history/5 {
			t.Errorf("%q read %d rows and index entries, with a history of %d", queries, read, history)
		}
	}

	// During a sale nearly all orders are reserved, and a page must not sort them all.
	d.exec(`UPDATE orders SET status = 'reserved', expires_at = now() + interval '1 h'`)
	d.exec(`VACUUM ANALYZE orders`)
	pages := slices.Repeat([]string{"status=reserved", "sku=hot&status=reserved"}, 5)
	if read := readBy(pages...); read > 3*history { // an instance reads every reservation when it starts
		t.Errorf("ten pages of reservations read %d rows and index entries of %d", read, history)
	}
}

// seedLargeOrders stores orders of 100 lines, which take 6 kB each as JSON.
func (d *deployment) seedLargeOrders(orders int) {
	d.Helper()
	d.migrate()
	d.exec(fmt.Sprintf(`
		INSERT INTO orders (id, customer_id, status, created_at, expires_at)
		SELECT lpad(to_hex(n), 32, '0')::uuid, 'buyer', 'confirmed', now(), now() FROM generate_series(1, %d) n;
		INSERT INTO order_items (order_id, sku, quantity)
		SELECT id, '"product"-' || n, 1 FROM orders, generate_series(1, 100) n;
		ANALYZE orders, order_items`, orders))
}

// expectPagesOfAMegabyte checks that each page has about a megabyte, though the last may have less.
// It returns the orders or products of all the pages.
func expectPagesOfAMegabyte(t *testing.T, pages []answer) (items []fields) {
	t.Helper()
	for n, page := range pages {
		if size := len(page.body); size > 1_100_000 || size < 900_000 && n < len(pages)-1 {
			t.Errorf("page %d of %d has %d bytes", n+1, len(pages), size)
		}
		items = append(append(items, page.Orders...), page.Products...)
	}
	return items
}

func TestPagesOfOrdersEndAtAMegabyte(t *testing.T) {
	t.Parallel()
	const stored = 350
	d := deployWithNamedSessions(t)
	d.seedLargeOrders(stored)
	var pages []answer
	read := d.entriesReadBy("order_items", func() {
		i := d.serve(nil)
		defer i.Stop()
		pages = i.pages("/v1/orders?limit=1000")
	})
	orders := expectPagesOfAMegabyte(t, pages)
	equal(t, "orders", len(orders), stored)
	for n, o := range orders {
		equal(t, "id", o.ID, fmt.Sprintf("00000000-0000-0000-0000-%012x", n+1))
		equal(t, "lines", len(o.Items), 100)
	}
	// An order's line is read once for its size, and once for the answer. No page reads the next page's lines.
	if read > 2*100*stored+100 {
		t.Errorf("the pages read %d lines of %d", read, 100*stored)
	}
}

func TestPagesOfProductsEndAtAMegabyte(t *testing.T) {
	t.Parallel()
	const stored = 700
	i := deploy(t, nil).serve(nil)
	i.importCSV(numberedRows("sku,stock,name", `p%03d,1,"`+strings.Repeat(`👟👟👟""`, 128)+`"`, stored))
	products := expectPagesOfAMegabyte(t, i.pages("/v1/products?limit=1000"))
	equal(t, "products", len(products), stored)
	for n, p := range products {
		equal(t, "sku", p.SKU, fmt.Sprintf("p%03d", n))
	}
}

// BenchmarkLargePage has 20 clients ask for a thousand orders of 100 lines. It needs Linux for the peak memory.
func BenchmarkLargePage(b *testing.B) {
	d := deploy(b, nil)
	d.seedLargeOrders(1000)
	i := d.serve(nil)
	var sizes []int
	for b.Loop() {
		sizes = atOnce(20, func(int) int {
			_, a := i.send(b.Context(), "GET", "/v1/orders?limit=1000", "")
			return len(a.body)
		})
	}
	b.ReportMetric(float64(sizes[0])/1e6, "page-MB")
	b.ReportMetric(stacktest.Must(peakMegabytes(i.PID()))(b), "peak-MB")
}

// pollOrders keeps 20 clients asking for a list until stop.
func (i *instance) pollOrders(query string) (stop func()) {
	send := newKeepAliveSender(i.TB)
	return runClients(i.TB, 20, func(ctx context.Context, _ int) { send(ctx, "GET", i.URL()+"/v1/orders?"+query, "") })
}

// BenchmarkPolledLists times the lists of reserved and of expired orders, with a million orders stored.
// It also times a customer's list while 20 clients poll one of those two lists.
func BenchmarkPolledLists(b *testing.B) {
	d := deploy(b, nil)
	d.seed(1_000_000, 100_000)
	i := d.serve(nil)
	list := func(query string) float64 {
		return medianMilliseconds(func(int) { i.callUnchecked("GET", "/v1/orders?"+query, "") })
	}
	for _, query := range []string{"status=reserved", "status=expired"} {
		b.Run(query, func(b *testing.B) {
			b.ReportMetric(list(query), "alone-ms")
			defer i.pollOrders(query)()
			b.ReportMetric(list("customer_id=customer-99"), "customer-beside-ms")
		})
	}
}
