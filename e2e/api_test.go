package e2e_test

import (
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"

	"shop/loadtest/stack"
	"shop/loadtest/stack/stacktest"
)

// serveOne marks the test as parallel, and starts one instance on a deployment of its own.
func serveOne(t *testing.T, settings stack.Settings) *instance {
	t.Helper()
	t.Parallel()
	return deploy(t, settings).serve(nil)
}

func TestOrderLifeCycle(t *testing.T) {
	i := serveOne(t, nil)
	i.createLimited("a", 10, 3)
	i.create("b", 1)

	contains(t, i.expect("sold_out", i.order("", "c", line{"a", 1}, line{"b", 2})).Detail, `"b"`)
	contains(t, i.expect("not_found", i.order("", "c", line{"a", 1}, line{"z", 1})).Detail, `"z"`)
	equal(t, "available after refused carts", i.available("a"), 10)

	placed := i.expect("201", i.order("", "c", line{"b", 1}, line{"a", 1}, line{"a", 2}))
	equal(t, "items", fmt.Sprint(placed.Items), "[{a 3} {b 1}]")
	equal(t, "the order, read back", i.call("GET", placed.header.Get("Location"), "").body, placed.body)
	i.expect("limit_exceeded", i.order("", "c", line{"a", 1}))
	for range 2 {
		equal(t, "status", i.advance("confirm", placed.ID).orderStatus(), "confirmed")
	}
	i.expect("limit_exceeded", i.order("", "c", line{"a", 1}))
	equal(t, "status", i.refund(placed.ID).orderStatus(), "cancelled")
	i.expect("order_closed", i.advance("confirm", placed.ID))

	lapsed := i.expect("201", i.order("", "c", line{"a", 3}))
	i.exec(`UPDATE orders SET expires_at = clock_timestamp()`)
	i.awaitMetric("shop_expired_orders_total", 1)
	equal(t, "status", i.advance("cancel", lapsed.ID).orderStatus(), "cancelled")

	equal(t, "available", i.change("decrement", "", line{"a", 10}).Available, 0)
	i.expect("sold_out", i.change("decrement", "", line{"a", 1}))
	equal(t, "stocked", i.change("restock", "", line{"a", 5}).Stocked, 15)
	i.expect("201", i.buy("a"))
	i.expect("already_exists", i.call("POST", "/v1/products", `{"sku":"a","stock":1}`))
	i.audit()
}

func TestIdempotencyKeys(t *testing.T) {
	i := serveOne(t, nil)
	i.create("a", 0)
	i.expect("sold_out", i.order("k", "c", line{"a", 2}))
	for range 2 {
		equal(t, "stocked", i.expect("200", i.change("restock", "r", line{"a", 3})).Stocked, 3)
	}
	first := i.expect("201", i.order("k", "c", line{"a", 2}))
	equal(t, "replayed after a refusal", first.replayed(), false)
	i.expect("200", i.change("decrement", "d", line{"a", 1}))
	repeat := i.expect("200", i.change("decrement", "d", line{"a", 1}))
	equal(t, "a decrement replayed after the sell-out", repeat.replayed(), true)

	i.advance("confirm", first.ID)
	again := i.expect("201", i.order(`"k"`, "c", line{"a", 1}, line{"a", 1}))
	equal(t, "the replay's order", again.ID, first.ID)
	equal(t, "replayed", again.replayed(), true)
	equal(t, "the replay's status", again.orderStatus(), "confirmed")
	i.expect("idempotency_key_reused", i.order("k", "another", line{"a", 2}))
	i.expect("idempotency_key_reused", i.change("restock", "d", line{"a", 1}))
	i.expect("invalid_request", i.order(strings.Repeat("k", 256), "c", line{"a", 1}))
}

// Package locktest tests every lease with special characters in its lock keys, so one strategy of each family
// is enough here.
func TestSpecialCharactersAreStoredAndReturnedUnchanged(t *testing.T) {
	t.Parallel()
	const sqlText = `'); DROP TABLE products;--`
	skus := []string{
		"TS/RED L", "商品-001", "a+b", "a%2Fb", "a/b", "a", "A", "{x}", sqlText, `"\`, "?#&", "...", "NULL",
		strings.Repeat("é", 128),
	}
	eachOf(t, families, func(t *testing.T, strategy string) {
		t.Helper()
		i := deploy(t, stack.Settings{"LOCK_STRATEGY": strategy}).serve(nil)
		var cart []line
		for _, sku := range skus {
			i.create(sku, 2)
			equal(t, "sku", i.expect("200", i.change("decrement", "", line{sku, 1})).SKU, sku)
			cart = append(cart, line{sku, 1})
		}
		id := i.expect("201", i.order("ключ", sqlText, cart...)).ID
		for _, sku := range skus {
			equal(t, sku+" available", i.available(sku), 0)
			page := i.call("GET", "/v1/orders?"+url.Values{"sku": {sku}, "customer_id": {sqlText}}.Encode(), "")
			if len(page.Orders) != 1 || page.Orders[0].ID != id || len(page.Orders[0].Items) != len(skus) {
				t.Errorf("the orders of %q: %s", sku, page.body)
			}
		}
	})
}

func TestNamesMayHaveInvisibleMarks(t *testing.T) {
	const name = "ספל\u200F Kaffee\u00ADtasse \U0001FAE9"
	i := serveOne(t, nil)
	i.expect("201", i.call("POST", "/v1/products", `{"sku":"a","stock":1,"name":"`+name+`"}`))
	equal(t, "name", i.call("GET", productPath("a"), "").Name, name)
}

func TestListsArePaged(t *testing.T) {
	i := serveOne(t, nil)
	var ids []string
	for n := range 6 {
		i.create(fmt.Sprint("p", n), 10)
		placed := i.order("", fmt.Sprint("c", n%2), line{"p0", 1}, line{fmt.Sprint("p", n), 1})
		ids = append(ids, i.expect("201", placed).ID)
	}
	i.advance("confirm", ids[2])
	for query, want := range map[string][]string{
		"products?":             {"p0", "p1", "p2", "p3", "p4", "p5"},
		"orders?":               ids,
		"orders?sku=p0":         ids,
		"orders?sku=p3":         {ids[3]},
		"orders?sku=none":       nil,
		"orders?customer_id=c1": {ids[1], ids[3], ids[5]},
		"orders?status=reserved&customer_id=c0&sku=p0": {ids[0], ids[4]},
	} {
		var got []string
		for cursor := new(""); cursor != nil; {
			page := i.expect("200", i.call("GET", "/v1/"+query+"&limit=2&cursor="+*cursor, ""))
			rows := slices.Concat(page.Orders, page.Products)
			if len(rows) > 2 || len(rows) == 0 && want != nil {
				t.Fatalf("%s has a page of %d", query, len(rows))
			}
			for _, row := range rows {
				got = append(got, row.ID+row.SKU)
			}
			cursor = page.Next
		}
		equal(t, query, fmt.Sprint(got), fmt.Sprint(want))
	}
}

func TestProductsAreListedBySKUAndPrefix(t *testing.T) {
	i := serveOne(t, nil)
	i.importCSV("sku,stock\na,1\na%,1\na-1,1\na_1,1\na😀,1\nab,1\nb,1")
	i.create("A", 1)
	for query, want := range map[string]string{
		"prefix=a":                            "a a% a-1 a_1 ab a😀",
		"prefix=a%25":                         "a%",
		"prefix=a_":                           "a_1",
		"prefix=c":                            "",
		"sku=b&sku=unknown&sku=a&sku=b&sku=A": "A a b",
		"sku=b&sku=ab&prefix=a":               "ab",
		strings.Repeat("sku=b&", 100):         "b",
	} {
		var got []string
		for cursor := new(""); cursor != nil; {
			page := i.expect("200", i.call("GET", "/v1/products?"+query+"&limit=2&cursor="+*cursor, ""))
			for _, p := range page.Products {
				got = append(got, p.SKU)
			}
			cursor = page.Next
		}
		equal(t, query, strings.Join(got, " "), want)
	}
}

func TestAnOrderIDIsAUUIDAndNothingMore(t *testing.T) {
	i := serveOne(t, nil)
	i.create("a", 1)
	id := i.expect("201", i.buy("a")).ID
	for _, text := range []string{"x" + id + "y", "%7B" + id + "%7D", "urn:uuid:" + id, id + "%20", id[:35]} {
		i.expect("not_found", i.call("GET", "/v1/orders/"+text, ""))
		i.expect("not_found", i.advance("cancel", text))
	}
	equal(t, "status", i.statusOf(strings.ToUpper(id)), "reserved")
}

func TestErrorsQuoteOnlyAShortPieceOfTheInput(t *testing.T) {
	i := serveOne(t, nil)
	long := strings.Repeat("9", 5000)
	for _, c := range []struct{ route, body string }{
		{"POST /v1/orders", `{"x*":1}`},
		{"POST /v1/orders", `{"items":[{"x*":1}]}`},
		{"POST /v1/orders", `{"customer_id":"*"}`},
		{"POST /v1/orders", `{"ttl_seconds":*}`},
		{"POST /v1/orders", `{"x*":`},
		{"POST /v1/orders?*", `{}`},
		{"PATCH /v1/products/a", `{"opens_at":"*"}`},
		{"POST /v1/imports?*=1", `sku`},
		{"POST /v1/keys/*/close", ``},
		{"GET /v1/products/*", ``},
		{"GET /v1/orders/*", ``},
		{"GET /v1/orders?*=1", ``},
		{"GET /v1/orders?sku=%z*", ``},
		{"GET /v1/events?cursor=*", ``},
		{"GET /*", ``},
	} {
		method, path, _ := strings.Cut(strings.ReplaceAll(c.route, "*", long), " ")
		a := i.call(method, path, strings.ReplaceAll(c.body, "*", long))
		if a.status/100 != 4 || a.Code == "" || strings.Contains(a.body, long[:50]) {
			t.Errorf("%s %s: got %d %.300s", c.route, c.body, a.status, a.body)
		}
	}
}

func TestBadInputNamesItsCauseAndChangesNothing(t *testing.T) {
	i := serveOne(t, nil)
	i.create("a", 10)
	i.create("full", 1e15)
	const (
		orders    = "POST /v1/orders"
		products  = "POST /v1/products"
		decrement = "POST /v1/products/a/decrement"
		patch     = "PATCH /v1/products/a"
		adjust    = "POST /v1/products/a/adjust"
		anOrder   = "POST /v1/orders/00000000-0000-7000-8000-000000000000"
	)
	for _, c := range []struct{ route, body, code, mentions string }{
		{orders, ``, "invalid_request", "empty"},
		{orders, `customer_id=c`, "invalid_request", "JSON"},
		{orders, `[]`, "invalid_request", "object"},
		{orders, `null`, "invalid_request", "customer_id"},
		{orders, orderBody("c", line{"a", 1}) + `{}`, "invalid_request", "JSON"},
		{orders, orderBody("c"), "invalid_request", "items"},
		{orders, orderBody("c", slices.Repeat([]line{{"a", 1}}, 101)...), "invalid_request", "100 lines"},
		{orders, orderBody(" c", line{"a", 1}), "invalid_request", "customer_id"},
		{orders, orderBody("c\x00", line{"a", 1}), "invalid_request", "U+0000"},
		{orders, orderBody("c", line{"a", 1}, line{"a", -1}), "invalid_request", "items[1].quantity"},
		{orders, `{"customer_id":"c","items":[{"sku":"a","qty":1}]}`, "invalid_request", "items[0].qty: unknown field"},
		{orders, `{"customer_id":7,"items":[]}`, "invalid_request", "customer_id: must be a string"},
		{orders, "{\"customer_id\":\"\xff\"}", "invalid_request", "UTF-8"},
		{orders, strings.Repeat(" ", 64<<10+1), "too_large", "64 KiB"},
		{decrement, `{"quantity":"1"}`, "invalid_request", "quantity"},
		{decrement, `{"quantity":1.5}`, "invalid_request", "quantity"},
		{decrement, `{"quantity":1000000001}`, "invalid_request", "quantity"},
		{decrement, `{"quantity":99999999999999999999}`, "invalid_request", "quantity"},
		{decrement, `{"quantity":1,"quantity":2}`, "invalid_request", "quantity"},
		{products, `{"sku":"b"}`, "invalid_request", "stock"},
		{products, `{"sku":"..","stock":1}`, "invalid_request", "sku"},
		{products, `{"sku":"b","stock":1000000000000001}`, "invalid_request", "stock"},
		{products, `{"sku":"b","stock":1,"limit_per_customer":0}`, "invalid_request", "limit_per_customer"},
		{"POST /v1/products/full/restock", `{"quantity":1}`, "invalid_request", "quantity"},
		{"GET /v1/products/%00", ``, "invalid_request", "sku"},
		{"GET /v1/orders/7", ``, "not_found", "UUID"},
		{"GET /v1/orders?limit=1001", ``, "invalid_request", "limit"},
		{"GET /v1/orders?cursor=x", ``, "invalid_request", "cursor"},
		{"GET /v1/orders?status=paid", ``, "invalid_request", "status"},
		{"GET /v1/orders?customer=c", ``, "invalid_request", "customer"},
		{decrement + "?dry_run=true", `{"quantity":1}`, "invalid_request", "dry_run"},
		{orders + "/", orderBody("c", line{"a", 1}), "not_found", "ends in a slash"},
		{products, `{"sku":"b","stock":1,"name":"a\u0000"}`, "invalid_request", "name"},
		{
			products, `{"sku":"b","stock":1,"opens_at":"2030-01-01T00:00:00Z","closes_at":"2030-01-01T00:00:00Z"}`,
			"invalid_request", "closes_at",
		},
		{patch, `{"stock":5}`, "invalid_request", "stock: unknown field"},
		{patch, `{"on_sale":"false"}`, "invalid_request", "on_sale: must be true or false"},
		{patch, `{"limit_per_customer":"2"}`, "invalid_request", "limit_per_customer: must be a whole number"},
		{patch, `{"on_sale":null}`, "invalid_request", "on_sale: must be true or false"},
		{patch, `{"limit_group":""}`, "invalid_request", "limit_group"},
		{patch, `{"opens_at":"2030-01-01T09:00:00"}`, "invalid_request", "opens_at: must be a time with its zone"},
		{patch, `{"closes_at":1893456000}`, "invalid_request", "closes_at"},
		{adjust, `{"reason":"count"}`, "invalid_request", "exactly one of"},
		{adjust, `{"change":1,"available":1}`, "invalid_request", "exactly one of"},
		{adjust, `{"available":-1,"expected_available":10}`, "invalid_request", "available: must be"},
		{adjust, `{"available":10}`, "invalid_request", "expected_available: is required"},
		{patch, `{"closes_at":"0001-01-01T00:00:00Z"}`, "invalid_request", "closes_at: the year 1 "},
		{
			products, `{"sku":"b","stock":1,"opens_at":"1970-01-01T00:00:00.000Z"}`,
			"invalid_request", "opens_at: the year 1970",
		},
		{"GET /v1/orders?customer_id=", ``, "invalid_request", "customer_id: must not be empty"},
		{"GET /v1/orders?status", ``, "invalid_request", "status: must not be empty"},
		{"GET /v1/products?sku=a&sku=", ``, "invalid_request", "sku: must not be empty"},
		{"GET /v1/products?prefix=", ``, "invalid_request", "prefix: must not be empty"},
		{"GET /v1/events?sku=", ``, "invalid_request", "sku: must not be empty"},
		{adjust, `{"change":1,"reference":"` + strings.Repeat("r", 256) + `"}`, "invalid_request", "reference"},
		{anOrder + "/extend", `{}`, "invalid_request", "ttl_seconds"},
		{anOrder + "/extend", `{"ttl_seconds":0}`, "invalid_request", "ttl_seconds"},
		{anOrder + "/extend", `{"ttl_seconds":1}`, "not_found", "no order"},
		{anOrder + "/confirm", `{"revive":"true"}`, "invalid_request", "revive"},
		{anOrder + "/cancel", `{"if_status":"paid"}`, "invalid_request", "if_status"},
		{anOrder + "/returns", `{"items":[]}`, "invalid_request", "items"},
		{"GET /v1/products/z/books", ``, "not_found", `"z"`},
		{"GET /v1/products?" + strings.Repeat("sku=a&", 101), ``, "invalid_request", "100"},
		{"GET /v2", ``, "not_found", "openapi"},
		{"PUT /v1/products/a", ``, "method_not_allowed", "GET"},
	} {
		method, path, _ := strings.Cut(c.route, " ")
		a := i.call(method, path, c.body)
		if a.Code != c.code || !strings.Contains(a.Detail, c.mentions) {
			t.Errorf("%s %.60q: got %s, want %s naming %q", c.route, c.body, a.body, c.code, c.mentions)
		}
	}
	equal(t, "movements", i.count(`SELECT count(*) FROM movements`), 2)

	// A byte order mark, Windows line endings and a wrong Content-Type are not bad input.
	const untidy = "\uFEFF{\r\n\t\"quantity\": 1\r\n}\r\n"
	const formType = "application/x-www-form-urlencoded"
	i.expect("200", i.call("POST", "/v1/products/a/decrement", untidy, "Content-Type", formType))
}

func FuzzRequests(f *testing.F) {
	d := deploy(f, nil)
	server := d.serve(nil)
	server.createLimited("a", 1000, 10)

	// In a route, the fuzzed text replaces a "?" that follows a slash, or a "*".
	routes := []string{
		"POST /v1/orders?", "POST /v1/products?", "POST /v1/products/?/decrement", "POST /v1/products/?/restock",
		"POST /v1/orders/?/confirm", "POST /v1/orders/?/cancel", "GET /v1/products/?", "GET /v1/orders/?",
		"GET /v1/orders?sku=*", "GET /v1/orders?customer_id=*", "GET /v1/orders?cursor=*", "GET /v1/products?cursor=*",
		"PATCH /v1/products/?", "POST /v1/products/?/adjust", "POST /v1/orders/?/extend", "POST /v1/orders/?/returns",
		"POST /v1/keys/?/close",
		"POST /v1/imports?", "GET /v1/products?prefix=*", "GET /v1/events?sku=*", "GET /v1/events?cursor=*",
	}
	validBodies := []string{orderBody("c", line{"a", 1}), `{"sku":"b","stock":1}`, `{"quantity":1}`}
	const hugeOrder = `{"customer_id":"c","items":[{"sku":"a","quantity":9223372036854775807}]}`
	for route := range routes {
		f.Add(uint8(route), "a", "k", validBodies[min(route, 2)])
		f.Add(uint8(route), "\xff\x00/%", `"\u0000"`, `{"sku":"\ud800","items":[null],"quantity":1e3}`)
		f.Add(uint8(route), "cHJvZHVjdHM6AA", `"`, hugeOrder) // The text is the cursor "products:\x00" in base64.
	}
	f.Fuzz(func(t *testing.T, route uint8, text, idempotencyKey, body string) {
		i := pair{d, [2]*instance{server, server}}.forSubtest(t).on(0)
		method, path, _ := strings.Cut(routes[int(route)%len(routes)], " ")
		path = strings.NewReplacer("/?", "/"+url.PathEscape(text), "*", url.QueryEscape(text)).Replace(path)
		product := func() string { return i.call("GET", productPath("a"), "").body }
		before := product()
		a := i.call(method, path, body, idempotencyHeader(idempotencyKey)...)
		if a.status >= 500 || a.status >= 400 && product() != before {
			t.Fatalf("%s %s answered %d %s", method, path, a.status, a.body)
		}
	})
}

func TestTokens(t *testing.T) {
	i := serveOne(t, stack.Settings{"API_TOKEN": "ordinary-secret", "ADMIN_TOKEN": "admin-secret"})
	i.create("a", 5)
	i.token = "ordinary-secret"
	i.expect("201", i.buy("a"))
	i.expect("forbidden", i.change("restock", "", line{"a", 1}))
	i.expect("forbidden", i.call("POST", "/v1/products", `{"sku":"b","stock":1}`))
	i.expect("forbidden", i.call("PATCH", "/v1/products/a", `{"on_sale":false}`))
	i.expect("forbidden", i.call("POST", "/v1/products/a/adjust", `{"change":1}`))
	i.expect("forbidden", i.call("GET", "/v1/products/a/books", ""))
	i.expect("200", i.call("POST", "/v1/keys/k/close", ""))
	i.expect("200", i.call("GET", "/v1/events", ""))
	for _, wrongToken := range []string{"", "ordinary", "ordinary-secret2"} {
		i.token = wrongToken
		i.expect("unauthorized", i.buy("a"))
		i.expect("unauthorized", i.call("GET", "/v1/orders", ""))
	}
	for _, path := range []string{"/livez", "/readyz", "/metrics", "/openapi.yaml"} {
		i.expect("200", i.call("GET", path, ""))
	}
}

func TestWebPagesCannotChangeStockWithoutTokens(t *testing.T) {
	i := serveOne(t, nil)
	i.create("a", 5)
	for _, headers := range [][]string{
		{"Origin", "https://page.example"},
		{"Origin", "null"},
		{"Origin", "http://127.0.0.1:1", "Sec-Fetch-Site", "same-site"},
		{"Host", "page.example", "Origin", "http://page.example", "Sec-Fetch-Site", "same-origin"},
	} {
		i.expect("forbidden", i.call("POST", "/v1/products/a/decrement", `{"quantity":1}`, headers...))
	}
	equal(t, "available", i.available("a"), 5)
}

func TestServesItsOpenAPIDocument(t *testing.T) {
	document := stacktest.Must(os.ReadFile("../internal/api/openapi.yaml"))(t)
	equal(t, "the document", serveOne(t, nil).call("GET", "/openapi.yaml", "").body, string(document))
}
