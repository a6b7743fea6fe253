package store_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/google/uuid"

	"shop/internal/order"
	"shop/internal/postgres"
	"shop/internal/store"
	"shop/loadtest/stack/stacktest"
)

// removedRows counts what a prune has removed.
type removedRows struct{ orders, movements, idempotencyKeys int64 }

func (f *fixture) prune(before time.Time) removedRows {
	f.Helper()
	removed := map[string]int64{}
	pool := f.store.BackgroundPool
	stacktest.Check(f, store.Prune(f.Context(), pool, before, func(pass postgres.PagedDelete) error {
		return pass.Run(f.Context(), pool, func(rows int64) { removed[pass.Label] += rows })
	}))
	return removedRows{
		orders:          removed["orders"],
		movements:       removed["movements"],
		idempotencyKeys: removed["idempotency keys"],
	}
}

// placeWithIdempotencyKey orders one unit of the product "a" for the customer "ann".
func (f *fixture) placeWithIdempotencyKey(idempotencyKey string) uuid.UUID {
	f.Helper()
	request := purchase("ann", "a", 1)
	request.IdempotencyKey = idempotencyKey
	return f.accept(request).ID
}

func TestPruneRemovesOnlyOrdersThatFinishedBeforeTheCutoff(t *testing.T) {
	f := newFixture(t)
	f.create("a", 10)
	f.accept(order.Cancel(f.placeWithIdempotencyKey("cancelled"), ""))
	shipped := f.accept(order.Confirm(f.placeWithIdempotencyKey("shipped"), false, nil))
	f.accept(order.Ship(shipped.ID, nil))
	f.accept(order.Confirm(f.placeWithIdempotencyKey("paid"), false, nil))
	f.placeWithIdempotencyKey("open")
	cancelledLater := f.placeWithIdempotencyKey("cancelled later")
	before := time.Now()
	f.accept(order.Cancel(cancelledLater, ""))

	conn := stacktest.Must(f.database().Connect(t.Context()))(t)
	defer conn.Close(t.Context())
	prunable := stacktest.Must(store.CountPrunable(t.Context(), conn, before))(t)
	equal(t, "prunable orders", prunable, store.PrunableOrders{Confirmed: 1, Cancelled: 1})

	equal(t, "the prune", f.prune(before), removedRows{orders: 2, movements: 3, idempotencyKeys: 2})
	equal(t, "a second prune", f.prune(before), removedRows{})
	equal(t, "orders left", f.count(`SELECT count(*) FROM orders`), 3)
	equal(t, "available", f.availableOfA(), 7)
	equal(t, "units toward the limit, including the shipped one", f.count(`SELECT units FROM holdings`), 3)
	f.wantNoDiscrepancies()
}

func TestPruneSkipsAnOrderThatIsBeingWritten(t *testing.T) {
	f := newFixture(t)
	f.create("a", 1)
	f.accept(order.Cancel(f.placeWithIdempotencyKey("cancelled"), ""))

	unlock := f.keepOpen(`SELECT FROM orders FOR UPDATE`)
	equal(t, "while the order is locked", f.prune(time.Now()), removedRows{})
	unlock()
	equal(t, "afterwards", f.prune(time.Now()).orders, 1)
}

func TestNextPruneFinishesAnInterruptedOne(t *testing.T) {
	f := newFixture(t)
	f.create("a", 1)
	f.accept(order.Cancel(f.placeWithIdempotencyKey("cancelled"), ""))

	interrupted := errors.New("interrupted")
	pool := f.store.BackgroundPool
	err := store.Prune(t.Context(), pool, time.Now(), func(pass postgres.PagedDelete) error {
		if pass.Label != "orders" {
			return interrupted
		}
		return pass.Run(t.Context(), pool, func(int64) {})
	})
	f.wantError("the first prune", err, interrupted)
	f.wantNoDiscrepancies()

	equal(t, "the next prune", f.prune(time.Now()), removedRows{movements: 2, idempotencyKeys: 1})
	f.wantNoDiscrepancies()
}

func TestPruneOfNothingReadsOnlyTheOrders(t *testing.T) {
	const history = 21_000 // A page reads fewer rows than this.
	f := newFixture(t)
	f.create("old", history)
	f.create("a", 1)
	f.preload("regular", "old", history)

	// Only the last order is finished, so the prune must first get past a page with nothing to remove.
	f.accept(order.Cancel(f.placeWithIdempotencyKey("cancelled"), ""))
	f.exec(`INSERT INTO holdings (sku, customer_id, units) SELECT 'other', n, 1 FROM generate_series(1, 6000) n`)
	equal(t, "the prune", f.prune(time.Now()), removedRows{orders: 1, movements: 2, idempotencyKeys: 1})
	equal(t, "holdings of no units", f.count(`SELECT count(*) FROM holdings WHERE units = 0`), 0)

	const tables = `WHERE schemaname = current_schema() AND relname IN ('movements', 'idempotency_keys', 'holdings')`
	entriesRead := fmt.Sprintf(`SELECT ((SELECT sum(seq_tup_read) FROM pg_stat_user_tables %[1]s)
		+ (SELECT sum(idx_tup_read) FROM pg_stat_user_indexes %[1]s))::bigint`, tables)
	entries := f.growthOf(entriesRead, func() { equal(t, "a second prune", f.prune(time.Now()), removedRows{}) })
	if entries > 100 { // The planner may look at the ends of an index.
		t.Errorf("the prune read %d movements, idempotency keys and holdings", entries)
	}
}
