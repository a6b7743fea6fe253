package store_test

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"shop/internal/order"
	"shop/internal/stock"
	"shop/internal/store"
	"shop/loadtest/stack/stacktest"
)

// audit returns the discrepancies of every audited product, by SKU. The text is empty for a product that has none.
func (f *fixture) audit(skus ...string) map[string]string {
	f.Helper()
	conn := stacktest.Must(f.database().Connect(f.Context()))(f)
	defer conn.Close(f.Context())
	stacktest.Must(conn.Exec(f.Context(), `BEGIN`))(f)

	discrepancies := map[string]string{}
	result := stacktest.Must(store.Audit(f.Context(), conn, skus...))(f)
	stacktest.Check(f, result.Each(f.Context(), func(a stock.Audit) {
		discrepancies[a.SKU] = strings.Join(a.Discrepancies(), "; ")
	}))
	return discrepancies
}

func (f *fixture) wantNoDiscrepancies() {
	f.Helper()
	for sku, discrepancies := range f.audit() {
		equal(f, "the discrepancies of "+sku, discrepancies, "")
	}
}

func TestAuditNamesEachKindOfDamage(t *testing.T) {
	f := newFixture(t)
	// The map gives, for each text that the audit must report, a statement that causes that discrepancy. Each statement
	// corrupts a separate product, whose SKU is the expected text.
	damages := map[string]string{
		"oversold by 1":               `UPDATE products SET stocked = 0 WHERE sku = '%s'`,
		"available + reserved":        `UPDATE products SET available = 5 WHERE sku = '%s'`,
		"movements brought in 6":      `UPDATE movements SET change = 6 WHERE kind = 'stock' AND sku = '%s'`,
		"movements add up to 5":       `DELETE FROM movements WHERE kind = 'reserve' AND sku = '%s'`,
		"do not match their movement": `UPDATE movements SET order_id = gen_random_uuid() WHERE sku = '%s'`,
		"reserved is 2":               `UPDATE products SET reserved = 2 WHERE sku = '%s'`,
		"confirmed is 1":              `UPDATE products SET confirmed = 1 WHERE sku = '%s'`,
		"shipped is 1":                `UPDATE products SET shipped = 1 WHERE sku = '%s'`,
		"decremented is 1,":           `UPDATE products SET decremented = 1 WHERE sku = '%s'`,
		"toward a limit":              `UPDATE holdings SET customer_id = 'another' WHERE sku = '%s'`,
		"do not match their orders":   `UPDATE holdings SET units = 2 WHERE sku = '%s'`,
		"units toward":                `UPDATE holdings SET limit_group = 'another' WHERE sku = '%s'`,
		"no such product":             `DELETE FROM products WHERE sku = '%s'`,
	}
	for sku := range damages {
		f.create(sku, 5)
		f.accept(purchase("ann", sku, 1))
	}
	f.wantNoDiscrepancies()

	for sku, sql := range damages {
		f.exec(fmt.Sprintf(sql, sku))
	}
	discrepancies := f.audit()
	for sku := range damages {
		if !strings.Contains(discrepancies[sku], sku) {
			t.Errorf("the audit says %q, and not %q", discrepancies[sku], sku)
		}
	}
}

func TestAuditChecksOnlyTheGivenProducts(t *testing.T) {
	f := newFixture(t)
	f.create("good", 5)
	f.create("damaged", 5)
	f.exec(`UPDATE products SET available = 4 WHERE sku = 'damaged'`)

	equal(t, "the audit", fmt.Sprint(f.audit("good", "unknown")), "map[good:]")
}

func TestAuditPassesDuringASale(t *testing.T) {
	f := newFixture(t)
	f.create("a", 1e9)

	var buyers sync.WaitGroup
	var stopped atomic.Bool
	var cancellations atomic.Int64
	defer buyers.Wait()
	defer stopped.Store(true)
	for range 4 {
		buyers.Go(func() {
			for !stopped.Load() {
				placed, err := f.serve(purchase("ann", "a", 1))
				if err != nil {
					continue // On a busy machine, the wait for the row can time out.
				}
				_, err = f.serve(order.Cancel(placed.Order.ID, ""))
				if err == nil {
					cancellations.Add(1)
				}
			}
		})
	}

	for range 5 {
		before := cancellations.Load()
		stacktest.Eventually(t, "the sale goes on", func() bool { return cancellations.Load() > before })
		f.wantNoDiscrepancies()
	}
}
