package main_test

import (
	"fmt"
	"strings"
	"testing"

	"shop/internal/stack"
	"shop/internal/stack/stacktest"
)

func TestThreeMigrateAtOnceWithAnyURL(t *testing.T) {
	t.Parallel()
	d := deploy(t, nil)
	conn := stacktest.Must(stack.Connect(t.Context(), d.schema.URL))(t)
	defer conn.Close(t.Context())
	c := conn.Config()
	urls := []string{
		d.settings["DATABASE_URL"],
		strings.Replace(d.schema.URL, "postgres://", "postgresql://", 1),
		fmt.Sprintf("host=%s port=%d user=%s password=%s dbname=%s search_path=%s pool_max_conns=2", c.Host, c.Port, c.User, c.Password, c.Database, d.schema.Name),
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
	contains(t, migrate(d.schema.URL), "exit 0 the schema is at version")
}

func TestMigrationGivesUpOnASilentServer(t *testing.T) {
	t.Parallel()
	for name, holdUp := range map[string]func(*deployment){
		"in a transaction": func(d *deployment) {
			d.exec(`CREATE TABLE shop_migrations (version bigint PRIMARY KEY, dirty boolean NOT NULL, CHECK (pg_sleep(600) IS NOT NULL))`)
		},
		"in the build of an index": func(d *deployment) {
			runShop(d, nil, "migrate", "--database-url", d.schema.URL)
			d.exec(`UPDATE shop_migrations SET version = 4`)
			d.lockTable("orders")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			pg := stacktest.Must(stacktest.New(t).Postgres(t.Context()))(t)
			d := deployOn(t, pg.URL(), pg.URL(), nil)
			holdUp(d)
			log, migrate := d.startMigrating()
			stacktest.Eventually(t, "the migration has been under way for several checks", func() bool {
				return d.count(`SELECT count(*) FROM pg_stat_activity WHERE application_name = 'shop'
					AND wait_event IN ('PgSleep', 'relation') AND query_start < now() - interval '4 s'`) > 0
			})
			stacktest.Check(t, pg.FreezeAll(t.Context()))
			contains(t, fmt.Sprint(stacktest.Receive(t, "the exit", later(migrate.Wait)), log), "exit status 1", "lost touch with PostgreSQL")
		})
	}
}

// lockTable keeps everyone else from a table until the test ends.
func (d *deployment) lockTable(name string) {
	d.Helper()
	conn := stacktest.Must(stack.Connect(d.Context(), d.schema.URL))(d)
	d.Cleanup(func() { _ = conn.Close(d.Context()) })
	stacktest.Must(conn.Exec(d.Context(), `BEGIN; LOCK TABLE `+name))(d)
}
