package e2e_test

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"shop/loadtest/stack"
	"shop/loadtest/stack/stacktest"
)

func TestMigrateRunsThreeTimesAtOnceWithEachFormOfURL(t *testing.T) {
	t.Parallel()
	d := deploy(t, nil)
	conn := stacktest.Must(stack.Connect(t.Context(), d.schema.URL))(t)
	defer conn.Close(t.Context())
	c := conn.Config()
	urls := []string{
		d.settings["DATABASE_URL"],
		strings.Replace(d.schema.URL, "postgres://", "postgresql://", 1),
		fmt.Sprintf("host=%s port=%d user=%s password=%s dbname=%s search_path=%s pool_max_conns=2",
			c.Host, c.Port, c.User, c.Password, c.Database, d.schema.Name),
	}
	for _, out := range atOnce(len(urls), func(n int) string {
		out, code := runShop(t, nil, "migrate", "--database-url", urls[n])
		return fmt.Sprint("exit ", code, " ", out)
	}) {
		contains(t, out, "exit 0", "the schema is at version")
	}
}

func TestFailedMigrationSaysWhyAndNeedsNoRepair(t *testing.T) {
	t.Parallel()
	d := deploy(t, nil)
	migrate := func(url string) string {
		out, code := runShop(t, nil, "migrate", "--database-url", url)
		return fmt.Sprint("exit ", code, " ", out)
	}
	contains(t, migrate(stack.WithParam(d.schema.URL, "search_path", "absent")), "exit 1", "CREATE SCHEMA")
	d.exec(`CREATE TABLE orders ()`)
	contains(t, migrate(d.schema.URL), "exit 1", `"orders" already exists`, "of its own")
	d.exec(`DROP TABLE orders`)
	contains(t, migrate(d.schema.URL), "exit 0", "the schema is at version")
}

func TestInstanceThatDiesOrFreezesWhileMigratingBlocksNoOther(t *testing.T) {
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGSTOP} {
		t.Run(signal.String(), func(t *testing.T) {
			t.Parallel()
			d := deploy(t, nil)
			d.restore("0001")
			// A table lock stops the first instance in the middle of a migration, which it keeps retrying.
			conn := stacktest.Must(stack.Connect(t.Context(), d.schema.URL))(t)
			defer conn.Close(t.Context())
			stacktest.Must(conn.Exec(t.Context(), `BEGIN; LOCK TABLE orders`))(t)
			first := shopCommand(t, stack.Settings{"DATABASE_URL": d.schema.URL}, "migrate")
			stacktest.Check(t, first.Start())
			t.Cleanup(func() { _ = first.Wait() })
			stacktest.Eventually(t, "it waits for the table", func() bool {
				return d.count(`SELECT count(*) FROM pg_locks WHERE relation = 'orders'::regclass AND NOT granted`) > 0
			})
			stacktest.Check(t, first.Process.Signal(signal))
			stacktest.Must(conn.Exec(t.Context(), `COMMIT`))(t)

			i := d.serve(nil)
			i.expect("201", i.buy("mug"))
			events, _ := i.allEvents("", "")
			equalMaps(t, "available by the feed", replicaFromFeed(t, events).available, i.replicaFromLists().available)
		})
	}
}

func TestViewThatStopsAMigrationIsNamed(t *testing.T) {
	t.Parallel()
	d := deploy(t, nil)
	d.restore("0006")
	d.exec(`CREATE VIEW daily_sales AS SELECT * FROM orders`)
	out, code := runShop(t, stack.Settings{"DATABASE_URL": d.schema.URL}, "migrate")
	contains(t, fmt.Sprint("exit ", code, " ", out), "exit 1", "DETAIL: ", "daily_sales")
	d.exec(`DROP VIEW daily_sales`)
	d.migrate()
}
