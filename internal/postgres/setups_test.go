package postgres

import (
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"shop/loadtest/stack"
	"shop/loadtest/stack/stacktest"
	"shop/migrations"
)

var noLog = slog.New(slog.DiscardHandler)

func execSQL(t *testing.T, url, sql string) {
	t.Helper()
	stacktest.Check(t, (&stack.Schema{URL: url}).Exec(t.Context(), sql))
}

// newDatabase returns the name and URL of an empty database in the shared server.
func newDatabase(t *testing.T, encoding string) (name, url string) {
	t.Helper()
	pg := stacktest.Postgres(t)
	name = stacktest.Schema(t).Name
	execSQL(t, pg.URL(), fmt.Sprintf(`CREATE DATABASE %s TEMPLATE template0 ENCODING '%s'`, name, encoding))
	return name, strings.Replace(pg.URL(), "/postgres?", "/"+name+"?", 1)
}

// newRole returns a URL that logs in as a new role with no privileges.
func newRole(t *testing.T, url, role string) string {
	t.Helper()
	execSQL(t, url, fmt.Sprintf(`CREATE ROLE %s LOGIN NOINHERIT PASSWORD 'secret'`, role))
	return regexp.MustCompile(`//[^@]*@`).ReplaceAllString(url, "//"+role+":secret@")
}

func mustParse(t *testing.T, url string) Database {
	t.Helper()
	return stacktest.Must(Parse(url))(t)
}

// migratedPool returns a pool of one connection on an up-to-date schema.
func migratedPool(t *testing.T, url string) *Pool {
	t.Helper()
	db := mustParse(t, stack.WithParam(url, "pool_ping_timeout", "30s"))
	stacktest.Must(db.Migrate(t.Context(), noLog))(t)
	pool := stacktest.Must(db.DedicatedPool(1, stacktest.WaitTimeout))(t)
	t.Cleanup(pool.Close)
	return pool
}

func TestSessionsIgnoreTheSettingsThatTheyInherit(t *testing.T) {
	t.Parallel()
	name, direct := newDatabase(t, "UTF8")
	for _, s := range []string{
		"statement_timeout = '1h'", "idle_session_timeout = '1h'", "exit_on_error = on",
		"synchronous_commit = off", "extra_float_digits = -10", "array_nulls = off",
		"transform_null_equals = on", "standard_conforming_strings = off", "bytea_output = escape",
		"DateStyle = 'SQL, DMY'", "TimeZone = 'Asia/Kathmandu'", "IntervalStyle = iso_8601",
	} {
		execSQL(t, direct, "ALTER DATABASE "+name+" SET "+s)
	}
	pg := stacktest.Postgres(t)
	pooler := stacktest.Must(stacktest.PgBouncer(t.Context(), stacktest.New(t), pg))(t)
	const (
		sql = `SELECT concat_ws('|', current_setting('statement_timeout'), current_setting('idle_session_timeout'),
			current_setting('exit_on_error'), current_setting('synchronous_commit'),
			1234567.5::float8, ('{NULL}'::text[])[1] IS NULL, (1 = NULL) IS NULL, 'a\n', 'a'::bytea,
			'2020-01-02T03:04:05Z'::timestamptz, interval '90 s')`
		want = `0|0|off|on|1234567.5|t|t|a\n|\x61|2020-01-02 03:04:05+00|00:01:30`
	)
	pooled := strings.Replace(direct, pg.Addr, pooler.Addr, 1)
	for _, url := range []string{
		direct,
		pooled,
		direct + "&default_query_exec_mode=simple_protocol",
		pooled + "&default_query_exec_mode=simple_protocol",
		direct + "&timezone=Asia/Tokyo&synchronous_commit=local&options=-c%20datestyle%3DGerman",
	} {
		db := mustParse(t, url)
		pool := stacktest.Must(db.WritePool(stacktest.WaitTimeout))(t)
		wantContains(t, fmt.Sprint(QueryOne(t.Context(), pool, pgx.RowTo[string], sql)), want)
		pool.Close()

		reader := stacktest.Must(db.ConnectToRead(t.Context()))(t)
		rows, _ := reader.Query(t.Context(), sql)
		wantContains(t, fmt.Sprint(pgx.CollectOneRow(rows, pgx.RowTo[string])), want)
		stacktest.Check(t, reader.Close(t.Context()))
	}
	wantContains(t, runMigrations(t.Context(), pooled, migrationFiles(`CREATE TABLE seen AS `+sql), longLimits), "done")
	wantContains(t, queryStrings(t, direct, `TABLE seen`)[0], want)
}

// LISTEN and migrations use connections outside a pool.
func TestConnectionOutsideAPoolInheritsNoTimeout(t *testing.T) {
	t.Parallel()
	url := stacktest.Schema(t).URL
	timeouts := []string{
		"statement_timeout", "lock_timeout", "idle_in_transaction_session_timeout", "idle_session_timeout",
	}
	for _, name := range timeouts {
		url = stack.WithParam(url, name, "1h")
	}
	conn := stacktest.Must(mustParse(t, url).Connect(t.Context()))(t)
	defer conn.Close(t.Context())
	for _, name := range timeouts {
		var value string
		stacktest.Check(t, conn.QueryRow(t.Context(), "SHOW "+name).Scan(&value))
		if value != "0" {
			t.Errorf("%s is %s", name, value)
		}
	}
}

func TestErrorsKeepTheServersDetailAndHint(t *testing.T) {
	t.Parallel()
	name, adminURL := newDatabase(t, "UTF8")
	pool := migratedPool(t, adminURL)
	err := Exec(t.Context(), pool, `DO $$ BEGIN RAISE 'no' USING DETAIL = 'why', HINT = 'how'; END $$`)
	wantContains(t, fmt.Sprint(err), "DETAIL: why", "HINT: how")

	db := mustParse(t, newRole(t, adminURL, name)) // The role is named after the database.
	execSQL(t, adminURL, `REVOKE CONNECT ON DATABASE `+name+` FROM PUBLIC`)
	_, err = db.ConnectToRead(t.Context())
	wantContains(t, fmt.Sprint(err), "CONNECT privilege")
	wantContains(t, fmt.Sprint(db.CheckSetup(t.Context(), noLog)), "CONNECT privilege")
}

// Earlier releases sent UTF-8 without setting client_encoding. The connections of this test do the same.
func TestOtherEncodingsAreRefusedAndTheManualsConversionKeepsTheText(t *testing.T) {
	t.Parallel()
	page := stacktest.Must(os.ReadFile("../../docs/3-operate/3-postgresql.md"))(t)
	script := regexp.MustCompile("(?s)## Moving to UTF8.*?```sh\n(.*?)```").FindSubmatch(page)[1]
	for _, c := range []struct{ server, client, text string }{
		{"WIN1252", "WIN1252", "café €"},
		{"SQL_ASCII", "SQL_ASCII", "größe 日本 🙂"},
		{"EUC_JP", "EUC_JP", "café"},
		{"UTF8", "LATIN1", "café 日本"},
		{"WIN1252", "UTF8", "café €"},
	} {
		t.Run(c.server+" read as "+c.client, func(t *testing.T) {
			t.Parallel()
			name, old := newDatabase(t, c.server)
			execSQL(t, old, fmt.Sprintf(`ALTER DATABASE %s SET client_encoding = '%s'`, name, c.client))
			stacktest.Check(t, newCLIMigrator(t, &stack.Schema{URL: old}).Migrate(1))
			text := "SET client_encoding = " + c.text // The script edits such a line, but must not edit this data.
			execSQL(t, old, `INSERT INTO products (sku, name, stocked, available) VALUES ('`+text+`', '', 0, 0)`)

			_, connectErr := mustParse(t, old).ConnectToRead(t.Context())
			migrateResult := runMigrations(t.Context(), old, migrations.Files, longLimits)
			for _, refusal := range []string{migrateResult, fmt.Sprint(connectErr)} {
				wantContains(t, refusal, "shop needs UTF8", "ENCODING="+c.client+" ", "Moving to UTF8")
			}
			wantContains(t, queryStrings(t, old, `SELECT 'version ' || version FROM shop_migrations`)[0], "version 1")

			moved := strings.Replace(old, name, name+"_utf8", 1)
			commands := strings.ReplaceAll(string(script), "shop_utf8", name+"_utf8")
			if c.server == "SQL_ASCII" { // One case also tests the manual's variant for a shared database.
				commands = strings.Replace(commands, "pg_dump ", "pg_dump --schema public ", 1)
			}
			shell := exec.CommandContext(t.Context(), "sh", "-ec", commands)
			shell.Dir = t.TempDir()
			shell.Env = []string{
				"PATH=" + stacktest.Postgres(t).Bin + ":" + os.Getenv("PATH"),
				"OLD=" + old,
				"NEW=" + moved,
				"ENCODING=" + c.client,
			}
			out, err := shell.CombinedOutput()
			if err != nil {
				t.Fatalf("%v: %s", err, out)
			}

			pool := migratedPool(t, moved)
			got := stacktest.Must(QueryOne(t.Context(), pool, pgx.RowTo[string], `SELECT sku FROM products`))(t)
			if got != text {
				t.Errorf("%q has become %q", text, got)
			}
		})
	}
}

func TestCheckSetupNamesEveryProblem(t *testing.T) {
	t.Parallel()
	role, adminURL := newDatabase(t, "UTF8") // The role is named after the database.
	url := newRole(t, adminURL, role)
	execSQL(t, adminURL, `GRANT CREATE ON SCHEMA public TO `+role)
	migratedPool(t, url)
	stacktest.Check(t, mustParse(t, url).CheckSetup(t.Context(), noLog))

	emitFunctions := queryStrings(t, adminURL, `
		SELECT string_agg(oid::regprocedure::text, ',') FROM pg_proc WHERE proname = 'pg_logical_emit_message'`)[0]
	execSQL(t, adminURL, `ALTER ROLE `+role+` SET track_activities = off;
		ALTER TABLE orders ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
		REVOKE EXECUTE ON FUNCTION pg_terminate_backend FROM PUBLIC;
		REVOKE SELECT ON pg_stat_activity FROM PUBLIC;
		REVOKE EXECUTE ON FUNCTION `+emitFunctions+` FROM PUBLIC`)
	refusal := fmt.Sprint(mustParse(t, url).CheckSetup(t.Context(), noLog))
	wantContains(t, refusal, "track_activities is off", "row security could hide rows of orders",
		"pg_logical_emit_message", "pg_terminate_backend", "pg_stat_activity")
	_, err := QueryOne(t.Context(), migratedPool(t, url), pgx.RowTo[int], `SELECT count(*) FROM orders`)
	wantContains(t, fmt.Sprint(err), "row-level security")

	_, grants, _ := strings.Cut(refusal, "run: ")
	execSQL(t, adminURL, grants+`ALTER ROLE `+role+` BYPASSRLS; ALTER ROLE `+role+` RESET track_activities`)
	stacktest.Check(t, mustParse(t, url).CheckSetup(t.Context(), noLog))
	stacktest.Check(t, migratedPool(t, url).CheckCommit(t.Context()))

	// The default search_path begins with the schema that is named after the role, if that schema exists.
	execSQL(t, adminURL, `CREATE SCHEMA AUTHORIZATION `+role)
	output := runMigrations(t.Context(), url, migrations.Files, longLimits)
	wantContains(t, output, `tables are in the schema "public"`, role)
}

func TestStalledSessionIsEndedWhenTheRoleActsAsAnother(t *testing.T) {
	t.Parallel()
	schema := stacktest.Schema(t)
	url := newRole(t, schema.URL, schema.Name)
	execSQL(t, schema.URL, fmt.Sprintf(`
		CREATE ROLE %[1]s_owner ROLE %[1]s;
		ALTER SCHEMA %[1]s OWNER TO %[1]s_owner;
		ALTER ROLE %[1]s SET role %[1]s_owner`, schema.Name))
	for _, mode := range []string{"cache_statement", "simple_protocol"} {
		pool := migratedPool(t, stack.WithParam(url, "default_query_exec_mode", mode))
		holdTransaction(t, stack.WithParam(url, "application_name", "shop"), `LOCK products`)
		ended := stacktest.Must(EndStalledSessions(t.Context(), pool, time.Hour))(t)
		if ended != 0 {
			t.Error("a session was ended before its time")
		}
		stacktest.Eventually(t, "the session is ended", func() bool {
			return stacktest.Must(EndStalledSessions(t.Context(), pool, time.Millisecond))(t) == 1
		})
		stacktest.Check(t, pool.Ping(t.Context())) // the lock is free, and the pool acts as the owner again
	}
}

// The test simulates a clock that was set back after the session stalled, by shadowing clock_timestamp.
func TestStalledSessionIsEndedAfterTheClockIsPutBack(t *testing.T) {
	t.Parallel()
	schema := stacktest.Schema(t)
	pool := migratedPool(t, stack.WithParam(schema.URL, "search_path", schema.Name+",pg_catalog"))
	execSQL(t, schema.URL, `CREATE FUNCTION clock_timestamp() RETURNS timestamptz LANGUAGE sql AS
		$$ SELECT pg_catalog.clock_timestamp() - interval '1 day' $$`)
	holdTransaction(t, stack.WithParam(schema.URL, "application_name", "shop"), `LOCK products`)
	stacktest.Eventually(t, "the session is ended", func() bool {
		return stacktest.Must(EndStalledSessions(t.Context(), pool, time.Hour))(t) == 1
	})
}

// The test simulates Aurora by shadowing pg_current_wal_lsn with a function that raises Aurora's error.
func TestSeveralHostsWorkWithoutAWALPosition(t *testing.T) {
	t.Parallel()
	pg, schema := stacktest.Postgres(t), stacktest.Schema(t)
	execSQL(t, schema.URL, `CREATE FUNCTION pg_current_wal_lsn() RETURNS pg_lsn LANGUAGE plpgsql AS
		$$ BEGIN RAISE object_not_in_prerequisite_state USING MESSAGE = 'wal_level must be set to ''logical'''; END $$`)
	db := mustParse(t, pg.URLVia(stack.FreeAddr()+","+pg.Addr)+"&search_path="+schema.Name+",pg_catalog")
	var log strings.Builder
	stacktest.Check(t, db.CheckSetup(t.Context(), slog.New(slog.NewTextHandler(&log, nil))))
	wantContains(t, log.String(), "a failover can lose orders")
}

func TestSequencesCatchUpAndNeverGoBack(t *testing.T) {
	t.Parallel()
	url := stacktest.Schema(t).URL
	pool := migratedPool(t, url)
	execSQL(t, url, `INSERT INTO movements (id, sku, kind, change) OVERRIDING SYSTEM VALUE VALUES (1, 'a', 'stock', 0);
		INSERT INTO event_writes (id, skus, events) VALUES (70, '{}', '{}')`)
	for _, want := range []string{"(2,71)", "(66,72)"} { // Each session caches 64 movement ids.
		stacktest.Check(t, AdvanceSequences(t.Context(), pool))
		nextIDs := queryStrings(t, url, `SELECT (nextval('movements_id_seq'), nextval('event_write_ids'))::text`)[0]
		wantContains(t, nextIDs, want)
	}
}
