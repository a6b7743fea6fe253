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
