package e2e_test

import (
	"fmt"
	"syscall"
	"testing"

	"shop/loadtest/stack"
	"shop/loadtest/stack/stacktest"
)

// holdMigrationLock stands for another instance that is in the middle of a long migration.
func (d *deployment) holdMigrationLock() (release func()) {
	d.Helper()
	conn := stacktest.Must(stack.Connect(d.Context(), d.schema.URL))(d)
	const lock = `SELECT pg_advisory_lock(hashtextextended(current_schema() || '.shop_migrations', 0))`
	stacktest.Must(conn.Exec(d.Context(), lock))(d)
	release = func() { _ = conn.Close(d.Context()) }
	d.Cleanup(release)
	return release
}

func TestInstanceThatWaitsForAMigrationIsAliveAndStops(t *testing.T) {
	t.Parallel()
	d := deploy(t, nil)
	release := d.holdMigrationLock()

	addr := stack.FreeAddr()
	var log output
	cmd := shopCommand(t, stack.Settings{"DATABASE_URL": d.schema.URL, "LISTEN_ADDR": addr}, "serve")
	cmd.Stderr = &log
	stacktest.Check(t, cmd.Start())
	log.await(t, "waiting for another instance")
	waiting := &instance{deployment: d, Instance: &stack.Instance{Process: &stack.Process{Addr: addr}}}
	waiting.expect("200", waiting.call("GET", "/livez", ""))
	contains(t, waiting.expect("unavailable", waiting.call("GET", "/readyz", "")).Detail, "starting")
	equal(t, "Retry-After", waiting.expect("unavailable", waiting.buy("a")).header.Get("Retry-After"), "1")
	stacktest.Check(t, cmd.Process.Signal(syscall.SIGTERM))
	stacktest.Check(t, stacktest.Receive(t, "the exit", later(cmd.Wait)))

	release()
	d.serve(nil).create("a", 1)
	// An instance with nothing to migrate does not wait for the migration lock.
	d.holdMigrationLock()
	i := d.serve(nil)
	i.expect("201", i.buy("a"))
}

// The server is a real one, which is made to give an older version's number.
func TestTooOldAServerIsRefusedByName(t *testing.T) {
	t.Parallel()
	d := deploy(t, nil)
	d.exec(`CREATE FUNCTION current_setting(name text) RETURNS text LANGUAGE sql
		AS $$ SELECT CASE name WHEN 'server_version_num' THEN '110022' ELSE pg_catalog.current_setting(name) END $$`)
	url := stack.WithParam(d.schema.URL, "search_path", d.schema.Name+",pg_catalog")
	for _, command := range []string{"serve", "migrate", "audit"} {
		out, code := runShop(t, stack.Settings{"DATABASE_URL": url, "LISTEN_ADDR": stack.FreeAddr()}, command)
		contains(t, fmt.Sprint("exit ", code, " ", out), "exit 1", "too old", "needs 12 or later")
	}
}
