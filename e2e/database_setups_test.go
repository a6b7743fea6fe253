package e2e_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"shop/loadtest/stack"
	"shop/loadtest/stack/stacktest"
)

func TestUnusualDatabaseSettingsChangeNoAnswer(t *testing.T) {
	t.Parallel()
	d := deploy(t, stack.Settings{"LOCK_STRATEGY": "pg-lease"})
	const options = "-c DateStyle=German -c TimeZone=Asia/Kathmandu -c IntervalStyle=iso_8601 " +
		"-c standard_conforming_strings=off -c bytea_output=escape -c array_nulls=off " +
		"-c transform_null_equals=on -c exit_on_error=on"
	url := stack.WithParam(d.settings["DATABASE_URL"], "options", options)
	// In this mode every value travels as text, whose format these options change.
	url = stack.WithParam(url, "default_query_exec_mode", "simple_protocol")

	sendCommonStatements(d.serve(stack.Settings{"DATABASE_URL": url}), "unusual")
	d.audit()
}

func TestUnservableDatabaseIsRefusedBeforeAnyMigration(t *testing.T) {
	t.Parallel()
	d := deploy(t, nil)
	refused := func(command, setting, value string) string {
		url := stack.WithParam(d.schema.URL, setting, value)
		out, code := runShop(t, stack.Settings{"DATABASE_URL": url, "LISTEN_ADDR": stack.FreeAddr()}, command)
		return fmt.Sprint("exit ", code, " ", out)
	}
	for _, command := range []string{"migrate", "audit", "serve"} {
		contains(t, refused(command, "client_encoding", "WIN1252"), "exit 1", "client_encoding is WIN1252")
		if t.Failed() {
			return // a serve that is not refused would never exit
		}
	}
	contains(t, refused("serve", "track_activities", "off"), "exit 1", "track_activities is off")
	equal(t, "tables", d.count(`SELECT count(*) FROM pg_tables WHERE schemaname = current_schema()`), 0)
}

// A trigger gives the error of a full disk. Package postgres has a test in which a file really cannot grow.
func TestInstanceIsUnreadyWhileTheDiskIsFull(t *testing.T) {
	i := serveOne(t, stack.Settings{"LOCK_WAIT": "2s"})
	i.ensureProduct("a", 1)
	i.awaitMetric("shop_ready", 1)
	i.exec(`CREATE FUNCTION no_space() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE disk_full; END $$;
		CREATE TRIGGER no_space BEFORE INSERT ON movements FOR EACH ROW EXECUTE FUNCTION no_space()`)
	stacktest.Eventually(t, "an order is unavailable", func() bool { return i.buy("a").outcome() == "unavailable" })
	i.awaitMetric("shop_ready", 0) // with no call of /readyz
	contains(t, i.awaitReadiness("unavailable").Detail, "postgres")
	equal(t, "the log names the cause", strings.Contains(i.Instance.Log(), "ran out of disk space"), true)

	i.exec(`DROP FUNCTION no_space CASCADE`)
	i.awaitReadiness("200")
	i.buyRetrying("after", "a")
	i.audit()
}

func TestEveryCommandPresentsTheClientCertificate(t *testing.T) {
	t.Parallel()
	pg := stacktest.Must(stacktest.New(t).Postgres(t.Context()))(t)
	certs := stacktest.Certs(t)
	stacktest.Check(t, pg.Exec(t.Context(), `CREATE DATABASE secured`))
	stacktest.Check(t, stacktest.RequireCertificate(t.Context(), pg, "secured", certs))
	url := func(hosts, mode string) string {
		url := strings.Replace(pg.URLVia(hosts), "/postgres?", "/secured?", 1)
		return stack.WithParam(strings.Replace(url, "=disable", "="+mode, 1), "sslrootcert", certs.CA)
	}
	shop := func(url string, args ...string) string {
		out, code := runShop(t, stack.Settings{"DATABASE_URL": url}, args...)
		return fmt.Sprint("exit ", code, " ", out)
	}
	contains(t, shop(url(pg.Addr, "verify-full"), "migrate"), "exit 1", "requires a valid client certificate")
	missing := stack.WithParam(stack.WithParam(url(pg.Addr, "require"), "sslcert", certs.Cert), "sslkey", "absent.key")
	contains(t, shop(missing, "migrate"), "exit 2", "sslkey", "no such file")

	for _, url := range []string{
		url(pg.Addr, "verify-full"),
		url(pg.Addr, "allow"), // TLS is the second try
		url(stack.FreeAddr()+","+pg.Addr, "prefer"),
	} {
		url = stack.WithParam(stack.WithParam(url, "sslcert", certs.Cert), "sslkey", certs.Key)
		for _, args := range [][]string{{"migrate"}, {"prune", "--before", "2020-01-01T00:00:00Z"}, {"audit"}} {
			contains(t, shop(url, args...), "exit 0")
		}
		d := deploy(t, stack.Settings{"DATABASE_URL": url, "LOCK_STRATEGY": "pg-lease"})
		i := d.serve(nil)
		i.create(d.schema.Name, 1)
		i.expect("201", i.buy(d.schema.Name))
		i.Stop()
	}
}

// The listener is the connection that waits, with LISTEN, for notices of released locks.
func TestIdleSessionTimeoutSparesTheListener(t *testing.T) {
	t.Parallel()
	d := deploy(t, nil)
	url := stack.WithParam(d.settings["DATABASE_URL"], "idle_session_timeout", "1s")
	d.serve(stack.Settings{"DATABASE_URL": stack.WithParam(url, "application_name", d.schema.Name)})
	stacktest.Eventually(t, "a listener has been idle for twice the timeout", func() bool {
		return d.count(`SELECT count(*) FROM pg_stat_activity WHERE application_name = 'shop ' || current_schema()
			AND query LIKE 'LISTEN%' AND state_change < now() - interval '2 s'`) > 0
	})
}

// A trigger makes the readiness check's write take 2 s, which is longer than /readyz waits.
func TestReadyMetricAgreesWithReadyzOnASlowServer(t *testing.T) {
	i := serveOne(t, nil)
	i.awaitMetric("shop_ready", 1)
	i.exec(`CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS
		$$ BEGIN PERFORM pg_sleep(2); RETURN NULL; END $$;
		CREATE TRIGGER slow AFTER UPDATE ON products EXECUTE FUNCTION slow()`)
	i.awaitReadiness("unavailable")
	i.awaitMetric("shop_ready", 0)
}

// The leases last longer than the test, so their rows disappear only if the batch of expiries releases them.
func TestThousandsOfLocksAreReleasedAfterABatchOfExpiries(t *testing.T) {
	t.Parallel()
	d := deploy(t, stack.Settings{"LOCK_STRATEGY": "pg-lease", "RESERVATION_TTL": "1h"})
	i := d.serve(nil)
	var file strings.Builder
	file.WriteString("sku,stock\n")
	lines := make([]line, 3120)
	for n := range lines {
		lines[n] = line{fmt.Sprint("sku-", n), 1}
		fmt.Fprintf(&file, "sku-%d,1000000\n", n)
	}
	i.importCSV(file.String())
	for cart := range slices.Chunk(lines[:3000], 50) {
		i.expect("201", i.order("", "late", cart...))
	}

	// A batch has room for 1,024 lock keys of expiries. Those alone fit in the NOTIFY payload that announces their
	// release. With the buyers' lock keys in the same batch, they do not.
	carts := slices.Collect(slices.Chunk(lines[3000:], 6))
	send := newKeepAliveSender(t)
	stop := runClients(t, len(carts), func(ctx context.Context, buyer int) {
		send(ctx, "POST", i.URL()+"/v1/orders", orderBody("buyer", carts[buyer]...))
	})
	stacktest.Eventually(t, "the buyers are at work", func() bool { return i.available("sku-3119") < 1_000_000 })
	d.exec(`UPDATE orders SET expires_at = now() WHERE customer_id = 'late'`)
	i.awaitMetric("shop_expired_orders_total", 60)
	stop()
	stacktest.Eventually(t, "no product is locked", func() bool {
		return d.count(`SELECT count(*) FROM locks WHERE name <> 'leader'`) == 0
	})
	lacks(t, i.Instance.Log(), "releasing a lock failed")
}

// A trigger gives the first write the error of a deadlock.
func TestDeadlockIsLoggedAsADeadlock(t *testing.T) {
	i := serveOne(t, nil)
	i.create("a", 1)
	i.exec(`CREATE SEQUENCE tries;
		CREATE FUNCTION deadlock() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
			IF nextval('tries') = 1 THEN
				RAISE deadlock_detected USING DETAIL = 'Process 1 waits for process 2.';
			END IF;
			RETURN NEW;
		END $$;
		CREATE TRIGGER deadlock BEFORE INSERT ON orders FOR EACH ROW EXECUTE FUNCTION deadlock()`)
	i.expect("201", i.buy("a"))
	equal(t, "write conflicts", i.metric("shop_write_conflicts_total"), 0)
	i.awaitLog("to break a deadlock")
	contains(t, i.Instance.Log(), "DETAIL: Process 1 waits for process 2.")
}
