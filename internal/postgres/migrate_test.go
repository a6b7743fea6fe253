package postgres

import (
	"context"
	"fmt"
	"io/fs"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/golang-migrate/migrate/v4"
	_ "github.com/golang-migrate/migrate/v4/database/pgx/v5"
	_ "github.com/golang-migrate/migrate/v4/source/file"
	"github.com/jackc/pgx/v5"

	"shop/loadtest/stack"
	"shop/loadtest/stack/stacktest"
	"shop/migrations"
)

func TestMain(m *testing.M) { stacktest.Main(m) }

var (
	longLimits      = migrationLimits{lockWait: stacktest.WaitTimeout, responseTimeout: stacktest.WaitTimeout}
	shortWaitLimits = migrationLimits{lockWait: 200 * time.Millisecond, responseTimeout: stacktest.WaitTimeout}
)

// migrationFiles returns a directory with one numbered migration file for each statement.
func migrationFiles(statements ...string) fs.FS {
	files := fstest.MapFS{}
	for i, sql := range statements {
		files[fmt.Sprintf("%04d_step.up.sql", i+1)] = &fstest.MapFile{Data: []byte(sql)}
	}
	return files
}

// runMigrations migrates the database, and returns the log followed by the resulting version or the error.
func runMigrations(ctx context.Context, url string, files fs.FS, limits migrationLimits) string {
	db, err := Parse(url)
	if err != nil {
		return err.Error()
	}
	var log strings.Builder
	version, err := db.migrate(ctx, slog.New(slog.NewTextHandler(&log, nil)), files, limits)
	if err != nil {
		return fmt.Sprint(&log, "failed: ", err)
	}
	return fmt.Sprint(&log, "done at version ", version)
}

func startMigrations(ctx context.Context, url string, files fs.FS, limits migrationLimits) <-chan string {
	result := make(chan string, 1)
	go func() { result <- runMigrations(ctx, url, files, limits) }()
	return result
}

func wantContains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}

func queryStrings(t *testing.T, url, sql string) []string {
	t.Helper()
	conn := stacktest.Must(stack.Connect(t.Context(), url))(t)
	defer conn.Close(t.Context())
	rows, _ := conn.Query(t.Context(), sql)
	return stacktest.Must(pgx.CollectRows(rows, pgx.RowTo[string]))(t)
}

// holdTransaction runs sql in a transaction, which stays open until release.
func holdTransaction(t *testing.T, url, sql string) (release func()) {
	t.Helper()
	conn := stacktest.Must(stack.Connect(t.Context(), url))(t)
	release = func() { _ = conn.Close(context.Background()) }
	t.Cleanup(release)
	stacktest.Must(conn.Exec(t.Context(), `BEGIN; `+sql))(t)
	return release
}

// newCLIMigrator returns a migrator with the same driver and source as golang-migrate's CLI.
func newCLIMigrator(t *testing.T, schema *stack.Schema) *migrate.Migrate {
	t.Helper()
	url := stack.WithParam(schema.URL, "x-migrations-table", "shop_migrations")
	url = strings.Replace(url, "postgres://", "pgx5://", 1)
	m := stacktest.Must(migrate.New("file://../../migrations", url))(t)
	t.Cleanup(func() { _, _ = m.Close() })
	return m
}

// describeSchema lists every object in the schema, and the schema's version.
func describeSchema(t *testing.T, schema *stack.Schema) []string {
	t.Helper()
	return queryStrings(t, schema.URL, `
		WITH here AS (SELECT current_schema()::regnamespace::oid),
		     tables AS (SELECT * FROM pg_class WHERE relnamespace IN (TABLE here))
		SELECT replace(line, current_schema(), '') FROM (
			SELECT concat_ws(' ', relname, relkind, relpersistence, reloptions) FROM tables
			UNION ALL SELECT concat_ws(' ', relname, attname, format_type(atttypid, atttypmod), attnotnull,
			                           attcollation, attstorage, pg_get_expr(adbin, adrelid))
				FROM tables t JOIN pg_attribute ON attrelid = t.oid AND attnum > 0
				LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
			UNION ALL SELECT concat_ws(' ', pg_get_indexdef(indexrelid), indisvalid)
				FROM tables t JOIN pg_index ON indrelid = t.oid
			UNION ALL SELECT pg_get_triggerdef(g.oid) FROM tables t JOIN pg_trigger g ON tgrelid = t.oid
			UNION ALL SELECT concat_ws(' ', conname, pg_get_constraintdef(oid))
				FROM pg_constraint WHERE connamespace IN (TABLE here)
			UNION ALL SELECT concat_ws(' ', proname, prosrc) FROM pg_proc WHERE pronamespace IN (TABLE here)
			UNION ALL SELECT concat_ws(' ', typname, enumsortorder, enumlabel)
				FROM pg_enum JOIN pg_type y ON y.oid = enumtypid WHERE typnamespace IN (TABLE here)
			UNION ALL SELECT concat_ws(' ', 'version', version, dirty) FROM shop_migrations
		) lines (line) ORDER BY 1`)
}

// wantSameSchemaAsFreshInstall compares schema with the result of running shop's migrations on an empty schema.
func wantSameSchemaAsFreshInstall(t *testing.T, schema *stack.Schema) {
	t.Helper()
	ours := stacktest.Schema(t)
	wantContains(t, runMigrations(t.Context(), ours.URL, migrations.Files, longLimits), "done")
	if got, want := describeSchema(t, schema), describeSchema(t, ours); !slices.Equal(got, want) {
		t.Errorf("the schema is\n%s\n\nand not\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func TestCLIMakesTheSameSchema(t *testing.T) {
	t.Parallel()
	schema := stacktest.Schema(t)
	stacktest.Check(t, newCLIMigrator(t, schema).Up())
	wantSameSchemaAsFreshInstall(t, schema)

	// golang-migrate silently skips a file whose name it cannot parse.
	files := stacktest.Must(fs.Glob(migrations.Files, "*"))(t)
	output := runMigrations(t.Context(), schema.URL, migrations.Files, longLimits)
	wantContains(t, output, fmt.Sprint("done at version ", len(files)))
}

// The release from commit d8e03f2 created and dropped indexes with CONCURRENTLY. If it was killed during a migration,
// it left an index invalid or missing.
func TestHalfBuiltIndexIsRepaired(t *testing.T) {
	t.Parallel()
	invalid := func(index string) string {
		return `UPDATE pg_index SET indisvalid = false WHERE indexrelid = '` + index + `'::regclass`
	}
	for _, c := range []struct {
		version uint
		damage  string
	}{
		{4, `CREATE INDEX orders_by_customer_status ON orders (customer_id, status, id); ` +
			invalid("orders_by_customer_status")},
		{5, invalid("orders_by_customer")},
		{5, invalid("orders_by_customer_status")},
		{6, `DROP INDEX orders_by_customer_status`},
	} {
		schema := stacktest.Schema(t)
		stacktest.Check(t, newCLIMigrator(t, schema).Migrate(c.version))
		stacktest.Check(t, schema.Exec(t.Context(), c.damage))
		wantContains(t, runMigrations(t.Context(), schema.URL, migrations.Files, longLimits), "done")
		wantSameSchemaAsFreshInstall(t, schema)
	}
}

func TestManyMigrateAtOnceBehindAPooler(t *testing.T) {
	t.Parallel()
	pg, schema := stacktest.Postgres(t), stacktest.Schema(t)
	stacktest.Check(t, pg.Exec(t.Context(), fmt.Sprintf(`CREATE DATABASE %s`, schema.Name)))
	for _, size := range []string{"1", "4"} {
		config := "default_pool_size = " + size
		pooler := stacktest.Must(stacktest.PgBouncer(t.Context(), stacktest.New(t), pg, config))(t)
		url := strings.Replace(pg.URLVia(pooler.Addr), "/postgres?", "/"+schema.Name+"?", 1)
		execSQL(t, url, `DROP SCHEMA public CASCADE; CREATE SCHEMA public`)
		var results []<-chan string
		for range 6 {
			results = append(results, startMigrations(t.Context(), url, migrations.Files, longLimits))
		}
		var logs strings.Builder
		for _, result := range results {
			log := stacktest.Receive(t, "the migration", result)
			wantContains(t, log, "done")
			logs.WriteString(log)
		}
		got := strings.Count(logs.String(), "msg=migrating")
		want := len(stacktest.Must(fs.Glob(migrations.Files, "*"))(t))
		if got != want {
			t.Errorf("%d migrations were applied, and not %d:\n%s", got, want, logs.String())
		}
	}
}

func TestNextFileCanUseANewEnumValue(t *testing.T) {
	t.Parallel()
	schema := stacktest.Schema(t)
	stacktest.Check(t, schema.Exec(t.Context(), `CREATE TYPE colour AS ENUM ('red')`))
	files := migrationFiles(
		`ALTER TYPE colour ADD VALUE 'blue'`,
		`SELECT 'blue'::colour -- with no line break at the end`,
	)
	wantContains(t, runMigrations(t.Context(), schema.URL, files, longLimits), "done at version 2")
}

func TestMigrationOutlastsTheRolesTimeoutAndOurOwnLimits(t *testing.T) {
	t.Parallel()
	url := stack.WithParam(stacktest.Schema(t).URL, "options", "-c statement_timeout=2s")
	limits := migrationLimits{lockWait: time.Second, responseTimeout: 5 * time.Second}
	files := migrationFiles(`SELECT pg_sleep(6)`)
	wantContains(t, runMigrations(t.Context(), url, files, limits), "done at version 1")
}

func TestFailedMigrationLeavesNoTrace(t *testing.T) {
	t.Parallel()
	url := stacktest.Schema(t).URL
	failing := migrationFiles(`CREATE TABLE a ()`, `CREATE TABLE b (); SELECT 1/0`)
	wantContains(t, runMigrations(t.Context(), url, failing, longLimits), "from version 1", "division by zero")
	output := runMigrations(t.Context(), url, migrationFiles(`CREATE TABLE a ()`, `CREATE TABLE b ()`), longLimits)
	wantContains(t, output, "done at version 2")
}

func TestWaitsAreLoggedAndBounded(t *testing.T) {
	t.Parallel()
	url := stacktest.Schema(t).URL
	first := migrationFiles(`CREATE TABLE a ()`)
	both := migrationFiles(`CREATE TABLE a ()`, `SET LOCAL lock_timeout = 10; DROP TABLE a`)
	wantContains(t, runMigrations(t.Context(), url, first, longLimits), "done")

	const lockSQL = `SELECT pg_advisory_xact_lock(hashtextextended(current_schema() || '.shop_migrations', 0))`
	release := holdTransaction(t, url, lockSQL)
	wantContains(t, runMigrations(t.Context(), url, both, shortWaitLimits),
		"waiting for another instance", "gave up after 200ms at version 1", "holds the migration lock")
	release()

	release = holdTransaction(t, url, `TABLE a`)
	limits := migrationLimits{lockWait: 2 * time.Second, responseTimeout: stacktest.WaitTimeout}
	output := runMigrations(t.Context(), url, both, limits)
	wantContains(t, output, "waiting for a table", "gave up after 2s", "lock timeout")
	release()
	wantContains(t, runMigrations(t.Context(), url, both, longLimits), "done at version 2")
}

func TestDirtyOrNewerSchemaIsRefused(t *testing.T) {
	t.Parallel()
	schema := stacktest.Schema(t)
	files := migrationFiles(`SELECT`, `SELECT`)
	wantContains(t, runMigrations(t.Context(), schema.URL, files, longLimits), "done")
	for state, advice := range map[string][]string{
		"1, true":  {"dirty", "`force 1` if its changes are there", "`force -- -1` if not"},
		"2, true":  {"dirty", "`force 2` if its changes are there", "`force 1` if not"},
		"3, false": {"newer shop, to version 3", "knows only 2", "run the newer release"},
	} {
		stacktest.Check(t, schema.Exec(t.Context(), `UPDATE shop_migrations SET (version, dirty) = (`+state+`)`))
		wantContains(t, runMigrations(t.Context(), schema.URL, files, longLimits), advice...)
	}
}

func TestSilentServerIsReported(t *testing.T) {
	t.Parallel()
	pg := stacktest.Postgres(t)
	proxy := stacktest.Proxy(t, pg.Addr)
	schema := stacktest.Schema(t)
	url := stack.WithParam(pg.URLVia(proxy.Addr), "search_path", schema.Name)
	sleepSQL := `SELECT pg_sleep(60) AS ` + schema.Name
	limits := migrationLimits{lockWait: stacktest.WaitTimeout, responseTimeout: 5 * time.Second}
	result := startMigrations(t.Context(), url, migrationFiles(sleepSQL), limits)
	stacktest.Eventually(t, "the migration runs", func() bool {
		return len(queryStrings(t, pg.URL(), `SELECT state FROM pg_stat_activity WHERE query = '`+sleepSQL+`'`)) > 0
	})
	proxy.Set(stack.Stalled)
	wantContains(t, stacktest.Receive(t, "the failure", result), "lost touch with PostgreSQL")
}
