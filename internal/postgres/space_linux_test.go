package postgres

import (
	"fmt"
	"testing"

	"github.com/jackc/pgx/v5"

	"shop/loadtest/stack/stacktest"
)

// The kernel refuses to let the file of one table grow, by a limit on the one server process that the pool uses.
func TestCommitCheckFailsWhileATableCannotGrow(t *testing.T) {
	t.Parallel()
	url := stacktest.Schema(t).URL
	pool := migrated(t, url)
	// The limit must leave room for the WAL files, which have 16 MB. At fillfactor 10, each of these rows takes a page.
	run(t, url, `ALTER TABLE orders SET (fillfactor = 10, autovacuum_enabled = off);
		INSERT INTO orders (id, customer_id, status, created_at, expires_at, reference)
		SELECT md5(n::text)::uuid, '', 'confirmed', now(), now(), repeat('x', 900) FROM generate_series(1, 2200) AS n`)
	pid := stacktest.Must(One(t.Context(), pool, pgx.RowTo[int], `SELECT pg_backend_pid()`))(t)
	limitTo := func(bytes string) { // the server runs it, since it may be another user than we are
		run(t, url, fmt.Sprintf(`COPY (SELECT WHERE false) TO PROGRAM 'prlimit --pid %d --fsize=%s:'`, pid, bytes))
	}
	order := func() error {
		return Exec(t.Context(), pool, `
			INSERT INTO orders (id, customer_id, status, created_at, expires_at)
			VALUES (md5('')::uuid, '', 'reserved', now(), now())`)
	}

	limitTo(query(t, url, `SELECT pg_relation_size('orders')::text`)[0])
	expect(t, fmt.Sprint(order()), "could not extend file")
	for range 2 {
		expect(t, fmt.Sprint(pool.CheckCommit(t.Context())), "ran out of disk space")
	}
	limitTo("unlimited")
	stacktest.Check(t, pool.CheckCommit(t.Context()))
	const countsSQL = `
		SELECT concat((SELECT count(*) FROM orders), ' orders, ', (SELECT count(*) FROM event_writes), ' events')`
	expect(t, query(t, url, countsSQL)[0], "2200 orders, 0 events")
	stacktest.Check(t, order())
}
