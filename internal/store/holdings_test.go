package store_test

import (
	"fmt"
	"testing"

	"shop/internal/order"
	"shop/internal/stock"
	"shop/loadtest/stack/stacktest"
)

// createInGroup stores a product of 100 units, with a limit of 2 that applies to the whole group.
func (f *fixture) createInGroup(sku, group string) {
	f.Helper()
	f.create(sku, 100)
	f.exec(fmt.Sprintf(`
		INSERT INTO limit_groups (name) VALUES ('%[2]s') ON CONFLICT DO NOTHING;
		UPDATE products SET max_per_customer = 2, limit_group = '%[2]s' WHERE sku = '%[1]s'`, sku, group))
}

func (f *fixture) regroup(sku, group string) {
	f.Helper()
	f.accept(order.Edit(sku, stock.Patch{Fields: []string{"limit_group"}, Values: stock.Terms{LimitGroup: &group}}))
}

// moveAllHoldings returns the number of pages that it has moved.
func (f *fixture) moveAllHoldings() (pages int) {
	f.Helper()
	for stacktest.Must(f.store.MoveHoldings(f.Context()))(f) {
		pages++
	}
	return pages
}

// wantFewRowsRead fails if work reads more than 100 rows of the tables from which a limit could be computed.
func (f *fixture) wantFewRowsRead(work func()) {
	f.Helper()
	rowsRead := f.growthOf(`
		SELECT sum(seq_tup_read + idx_tup_fetch)::bigint FROM pg_stat_user_tables
		WHERE schemaname = current_schema()
		  AND relname IN ('orders', 'order_items', 'holdings', 'products', 'regrouped_products')`, work)
	if rowsRead == 0 || rowsRead > 100 {
		f.Errorf("the orders read %d rows", rowsRead)
	}
}

func TestHoldingFollowsItsCustomersOrders(t *testing.T) {
	f := newFixture(t)
	f.createInGroup("left", "shoes")
	f.createInGroup("right", "shoes")

	first := f.accept(purchase("ann", "left", 2))
	f.wantLimitExceeded(purchase("ann", "right", 1))
	f.accept(purchase("bob", "right", 2))

	f.accept(order.Cancel(first.ID, ""))
	f.accept(purchase("ann", "right", 2))
	f.wantNoDiscrepancies()
}

func TestUnitsCountTowardAProductsNewGroupAtOnce(t *testing.T) {
	const buyers = 2500 // MoveHoldings needs three pages for these.
	f := newFixture(t)
	f.createInGroup("moving", "old")
	f.createInGroup("in-old", "old")
	f.createInGroup("in-new", "new")
	f.moveAllHoldings()
	f.exec(fmt.Sprintf(`
		INSERT INTO limit_groups (name) VALUES ('another');
		INSERT INTO holdings (sku, customer_id, units, limit_group)
		SELECT 'moving', n, 2, 'old' FROM generate_series(1000, 999 + %d) n`, buyers))
	wantUnitsInNewGroup := func(customer string) {
		f.wantLimitExceeded(purchase(customer, "in-new", 1))
		f.accept(purchase(customer, "in-old", 2))
	}

	unlock := f.keepOpen(`SELECT FROM holdings WHERE customer_id = '1000' FOR UPDATE`)
	f.regroup("moving", "another")
	f.regroup("moving", "new")
	equal(t, "pages moved while a holding is locked", f.moveAllHoldings(), 0)
	wantUnitsInNewGroup("1001")
	f.accept(purchase("newcomer", "moving", 1))
	f.accept(purchase("newcomer", "in-new", 1))
	f.wantLimitExceeded(purchase("newcomer", "in-new", 1))
	unlock()

	equal(t, "pages moved", f.moveAllHoldings(), 3)
	equal(t, "products left to move", f.count(`SELECT count(*) FROM regrouped_products`), 0)
	moved := f.count(`SELECT count(*) FROM holdings WHERE sku = 'moving' AND limit_group = 'new'`)
	equal(t, "holdings in the new group", moved, buyers+1)
	wantUnitsInNewGroup("3499")
}

// The customer "regular" has one order of "limited" before thousands of orders of "plain", and more orders of "limited"
// after them. So a query could not skip the orders of "plain" by reading only a range of ids.
func TestLimitDoesNotReadACustomersOrdersOfOtherProducts(t *testing.T) {
	const history = 5000
	f := newFixture(t)
	f.create("plain", history)
	f.create("limited", 100)
	f.create("new", 100)
	f.exec(`UPDATE products SET max_per_customer = 2 WHERE sku <> 'plain'`)
	f.accept(purchase("regular", "limited", 1))
	f.exec(`
		UPDATE orders SET id = lpad('', 32, '0')::uuid;
		UPDATE order_items SET order_id = lpad('', 32, '0')::uuid;
		UPDATE movements SET order_id = lpad('', 32, '0')::uuid WHERE kind = 'reserve'`)
	f.preload("regular", "plain", history)

	f.wantFewRowsRead(func() {
		f.accept(purchase("newcomer", "limited", 2))
		f.accept(purchase("regular", "limited", 1))
		f.wantLimitExceeded(purchase("regular", "limited", 1))
	})
	f.wantFewRowsRead(func() {
		for _, customer := range []string{"newcomer", "regular"} {
			f.accept(purchase(customer, "new", 1))
			f.accept(purchase(customer, "new", 1))
			f.wantLimitExceeded(purchase(customer, "new", 1))
		}
	})
	f.wantNoDiscrepancies()
}

func TestLimitReadsNeitherItsGroupNorTheCustomersOtherProducts(t *testing.T) {
	f := newFixture(t)
	// The even-numbered SKUs are in the group "0". The customer has bought every odd-numbered one.
	f.exec(`
		INSERT INTO limit_groups (name) VALUES ('0'), ('1');
		INSERT INTO products (sku, name, stocked, available, max_per_customer, limit_group)
		SELECT n, '', 10, 10, 10, n % 2 FROM generate_series(0, 999) n;
		INSERT INTO holdings (sku, customer_id, units, limit_group)
		SELECT n, 'regular', 1, '1' FROM generate_series(1, 999, 2) n`)

	f.wantFewRowsRead(func() {
		f.accept(purchase("regular", "0", 6))
		f.wantLimitExceeded(purchase("regular", "998", 6))
	})
}
