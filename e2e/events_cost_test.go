package e2e_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"shop/loadtest/stack"
)

// storeLargeEvents stores and publishes n events of 20 kB for the product "a".
// Each row of event_writes gets five of them.
func (i *instance) storeLargeEvents(n int) {
	i.Helper()
	i.exec(fmt.Sprintf(`
		INSERT INTO event_writes (skus, events)
		SELECT '{a}', array_fill('{"type":"product.updated","reason":"' || repeat('x', 20000) ||
			'","changes":[{"sku":"a","change":0,"quantity":0}]}', '{5}')
		FROM generate_series(1, %d)`, n/5))
	i.events("", "sku=none")
}

func TestLargeChangeStoresItsEventsInSmallRows(t *testing.T) {
	i := serveOne(t, nil)
	i.importCSV(numberedRows("sku,stock", "%04d-"+strings.Repeat("ä", 120)+",1", 500))
	equal(t, "rows", i.count(`SELECT count(*) FROM event_writes`), 2)
	events, _ := i.allEvents("", "limit=1000")
	equal(t, "products", len(replicaFromFeed(t, events).available), 500)
	last, _ := i.allEvents("", skuQuery(events[499].Changes[0].SKU))
	equal(t, "the events of the last", toJSON(last), toJSON(events[499:]))
}

// Logical replication does not copy sequences, so event_write_ids starts again in a database that was moved that way.
// If the old rows have been pruned, a reused id violates no unique constraint. The write must still be refused,
// or its events would never be published.
func TestWriteThatNoPublisherWouldFindIsRefused(t *testing.T) {
	i := serveOne(t, stack.Settings{"LOCK_WAIT": "3s"})
	for _, sku := range []string{"a", "b", "c"} {
		i.create(sku, 2)
	}
	_, cursor := i.allEvents("", "")
	i.prune(time.Now(), "--yes")
	equal(t, "writes after the prune", i.count(`SELECT count(*) FROM event_writes`), 0)
	i.exec(`ALTER SEQUENCE event_write_ids RESTART`)
	i.expect("unavailable", i.buy("a"))
	i.awaitLog("setval")

	i.expect("201", i.serve(nil).buy("a"))
	events, _ := i.allEvents(cursor, "")
	equal(t, "after a start", fmt.Sprint(events), "[order.reserved a-1]")
}
