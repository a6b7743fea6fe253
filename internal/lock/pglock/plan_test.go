package pglock

import (
	"log/slog"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"shop/internal/lock"
	"shop/internal/lock/keylock"
	"shop/internal/postgres"
	"shop/loadtest/stack/stacktest"
)

// The table is analysed while it has only the row of the leader election's lock. That is the state in which autovacuum
// usually finds it.
func TestCostDoesNotGrowWithTheKeysLockedBefore(t *testing.T) {
	schema := stacktest.Schema(t)
	db := stacktest.Must(postgres.Parse(schema.URL))(t)
	stacktest.Must(db.Migrate(t.Context(), slog.New(slog.DiscardHandler)))(t)
	for _, sql := range []string{
		`ALTER TABLE locks SET (autovacuum_enabled = off)`,
		`INSERT INTO locks VALUES ('p', 'leader', 'o', '1 h', now() + '1 h')`,
		`VACUUM ANALYZE locks`,
	} {
		stacktest.Check(t, schema.Exec(t.Context(), sql))
	}
	pool := stacktest.Must(db.LeasePool(time.Minute))(t)
	defer pool.Close()
	locks := &table{pool: pool, config: lock.Config{Prefix: "p", TTL: time.Minute}, channel: "c"}
	r := keylock.Request{Keys: []string{"a", "b"}, Owner: "o.1", WaiterID: "o.2"}
	conn := stacktest.Must(pool.Acquire(t.Context()))(t)
	defer conn.Release()
	pagesRead := func() (pages int) {
		var b pgx.Batch
		const count = `SELECT pg_stat_get_xact_blocks_fetched('locks_pkey'::regclass)`
		var before int
		b.Queue(count).QueryRow(func(row pgx.Row) error { return row.Scan(&before) })
		for _, sql := range []string{acquireSQL, markSQL, renewSQL, releaseSQL} {
			b.Queue(sql, locks.arguments(r))
		}
		b.Queue(count).QueryRow(func(row pgx.Row) error { return row.Scan(&pages) })
		stacktest.Check(t, conn.Send(t.Context(), &b))
		return pages - before
	}
	first := pagesRead()
	stacktest.Check(t, schema.Exec(t.Context(), `
		INSERT INTO locks SELECT 'p', 'product/' || n, 'gone', '1 s', now() FROM generate_series(1, 30000) n;
		DELETE FROM locks WHERE owner = 'gone'`))
	if later := pagesRead(); first == 0 || later > 5*first {
		t.Fatalf("a lock read %d pages of the index, and %d after many keys had been locked and released", first, later)
	}
}
