package postgres

import (
	"fmt"
	"testing"

	"github.com/jackc/pgx/v5"

	"shop/loadtest/stack/stacktest"
)

// The test simulates a full disk with a file size limit on the one server process that the pool uses.
func TestCommitCheckFailsWhileATableCannotGrow(t *testing.T) {
	t.Parallel()
	url := stacktest.Schema(t).URL
	pool := migratedPool(t, url)
	// The limit must leave room for the WAL files, which are 16 MB each. At fillfactor 10, each of these rows takes a
	// page.
	execSQL(t, url, `ALTER TABLE orders SET (fillfactor = 10, autovacuum_enabled = off);
		INSERT INTO orders (id, customer_id, status, created_at, expires_at, reference)
		SELECT md5(n::text)::uuid, '', 'confirmed', now(), now(), repeat('x', 900) FROM generate_series(1, 2200) AS n`)
	pid := stacktest.Must(QueryOne(t.Context(), pool, pgx.RowTo[int], `SELECT pg_backend_pid()`))(t)
	limitFileSize := func(bytes string) {
		// The server runs prlimit, because its processes may belong to a different user than the test's.
		execSQL(t, url, fmt.Sprintf(`COPY (SELECT WHERE false) TO PROGRAM 'prlimit --pid %d --fsize=%s:'`, pid, bytes))
	}
	insertOrder := func() error {
		return Exec(t.Context(), pool, `
			INSERT INTO orders (id, customer_id, status, created_at, expires_at)
			VALUES (md5('')::uuid, '', 'reserved', now(), now())`)
	}

	limitFileSize(queryStrings(t, url, `SELECT pg_relation_size('orders')::text`)[0])
	wantContains(t, fmt.Sprint(insertOrder()), "could not extend file")
	for range 2 {
		wantContains(t, fmt.Sprint(pool.CheckCommit(t.Context())), "ran out of disk space")
	}
	limitFileSize("unlimited")
	stacktest.Check(t, pool.CheckCommit(t.Context()))
	const countsSQL = `
		SELECT concat((SELECT count(*) FROM orders), ' orders, ', (SELECT count(*) FROM event_writes), ' events')`
	wantContains(t, queryStrings(t, url, countsSQL)[0], "2200 orders, 0 events")
	stacktest.Check(t, insertOrder())
}
