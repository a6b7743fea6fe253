package store_test

import (
	"fmt"
	"testing"

	"github.com/google/uuid"

	"shop/internal/order"
	"shop/internal/store"
	"shop/loadtest/stack/stacktest"
)

// productPages follows a list to its end, and returns the SKUs of each page.
func (f *fixture) productPages(query store.ProductQuery) (pages [][]string) {
	f.Helper()
	for {
		page := stacktest.Must(f.store.ProductPages(f.Context(), []store.ProductQuery{query}))(f)[query]
		var skus []string
		for _, product := range page.Items {
			skus = append(skus, product.SKU)
			query.After = product.SKU
		}
		pages = append(pages, skus)
		if !page.More {
			return pages
		}
	}
}

// orderPages follows a list to its end, and returns the references of each page.
func (f *fixture) orderPages(query store.OrderQuery) (pages [][]order.Reference) {
	f.Helper()
	for {
		page := stacktest.Must(f.store.OrderPage(f.Context(), query))(f)
		var references []order.Reference
		for _, listed := range page.Items {
			references = append(references, listed.Reference)
			query.After = listed.ID
		}
		pages = append(pages, references)
		if !page.More {
			return pages
		}
	}
}

func TestProductsAreListedOnceInByteOrder(t *testing.T) {
	f := newFixture(t)
	for _, sku := range []string{"ä", "b", "ab", "a", "B"} {
		f.create(sku, 1)
	}
	for query, want := range map[store.ProductQuery]string{
		{Limit: 2}:                             "[[B a] [ab b] [ä]]",
		{Limit: 5}:                             "[[B a ab b ä]]",
		{Limit: 1, Prefix: "a"}:                "[[a] [ab]]",
		{Limit: 1, Prefix: "none"}:             "[[]]",
		{Limit: 5, SKUs: "b\nunknown\na"}:      "[[a b]]",
		{Limit: 5, SKUs: "b\nab", Prefix: "a"}: "[[ab]]",
	} {
		equal(t, fmt.Sprintf("%+v", query), fmt.Sprint(f.productPages(query)), want)
	}
}

func TestPageOfProductsEndsWithTheItemThatReachesAMegabyte(t *testing.T) {
	f := newFixture(t)
	f.exec(`INSERT INTO products (sku, name, stocked, available)
		SELECT n, repeat('x', 400000), 0, 0 FROM generate_series(1, 5) n`)

	equal(t, "pages", fmt.Sprint(f.productPages(store.ProductQuery{Limit: 100})), "[[1 2 3] [4 5]]")
}

func TestOrdersAreListedOnceByEachFilter(t *testing.T) {
	f := newFixture(t)
	f.create("a", 10)
	f.create("b", 10)
	place := func(reference, customer, sku string) uuid.UUID {
		lines := []order.Item{{SKU: sku, Quantity: 1}}
		return f.accept(order.Place(order.Cart{Customer: customer, Lines: lines, Reference: reference})).ID
	}
	place("open", "ann", "a")
	place("overdue", "bob", "a")
	f.accept(order.Cancel(place("cancelled", "ann", "b"), ""))
	f.accept(order.Confirm(place("paid", "bob", "b"), false, nil))
	shipped := f.accept(order.Confirm(place("shipped", "ann", "a"), false, nil))
	f.accept(order.Ship(shipped.ID, nil))
	f.exec(`UPDATE orders SET expires_at = now() WHERE reference = 'overdue'`)

	for query, want := range map[store.OrderQuery]string{
		{}:                        "[[open overdue] [cancelled paid] [shipped]]",
		{SKU: "b"}:                "[[cancelled paid]]",
		{CustomerID: "ann"}:       "[[open cancelled] [shipped]]",
		{Reference: "paid"}:       "[[paid]]",
		{Status: order.Reserved}:  "[[open]]",
		{Status: order.Expired}:   "[[overdue]]",
		{Status: order.Cancelled}: "[[cancelled]]",
		{Status: order.Confirmed}: "[[paid shipped]]",

		{Status: order.Confirmed, ToPack: true}: "[[paid]]",
		{SKU: "a", CustomerID: "bob"}:           "[[overdue]]",
		{SKU: "b", Status: order.Reserved}:      "[[]]",
	} {
		query.Limit = 2
		equal(t, fmt.Sprintf("%+v", query), fmt.Sprint(f.orderPages(query)), want)
	}
}
