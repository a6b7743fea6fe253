package pglock_test

import (
	"context"
	"fmt"
	"hash/crc32"
	"log/slog"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"shop/internal/lock"
	"shop/internal/lock/keylock"
	"shop/internal/lock/locktest"
	"shop/internal/lock/pglock"
	"shop/internal/postgres"
	"shop/loadtest/stack"
	"shop/loadtest/stack/stacktest"
)

func TestMain(m *testing.M) { stacktest.Main(m) }

// newTarget migrates the database at adminURL, and returns a Target that inspects it. The lock's clients connect to
// clientURL(addr), where the suite may replace addr with the address of a proxy.
func newTarget(t *testing.T, adminURL, addr string, clientURL func(addr string) string) locktest.Target {
	t.Helper()
	stacktest.Must(stacktest.Must(postgres.Parse(adminURL))(t).Migrate(t.Context(), slog.New(slog.DiscardHandler)))(t)
	admin := stacktest.Must(pgxpool.New(t.Context(), adminURL))(t)
	t.Cleanup(admin.Close)
	count := func(t *testing.T, prefix string) (n int) {
		t.Helper()
		const sql = `
			SELECT (SELECT count(*) FROM locks WHERE prefix = $1)
			     + (SELECT count(*) FROM lock_marks WHERE prefix = $1)`
		stacktest.Check(t, admin.QueryRow(t.Context(), sql, prefix).Scan(&n))
		return n
	}
	return locktest.Target{
		Servers: []string{addr}, CountEntries: count, CountStored: count,
		Open: func(t *testing.T, servers []string, config lock.Config) lock.Backend {
			t.Helper()
			db := stacktest.Must(postgres.Parse(clientURL(servers[0])))(t)
			return pglock.New(stacktest.Must(db.LeasePool(config.TTL))(t), config)
		},
		Erase: func(t *testing.T, prefix string) {
			t.Helper()
			stacktest.Must(admin.Exec(t.Context(), `DELETE FROM locks WHERE prefix = $1`, prefix))(t)
		},
		SetClockBack: func(t *testing.T, prefix string, by time.Duration) {
			t.Helper()
			const sql = `UPDATE locks SET expires_at = expires_at + $2 WHERE prefix = $1`
			stacktest.Must(admin.Exec(t.Context(), sql, prefix, by))(t)
		},
	}
}

func targetWithoutPooler(t *testing.T) locktest.Target {
	t.Helper()
	server := stacktest.Postgres(t)
	schema := stacktest.Schema(t)
	return newTarget(t, schema.URL, server.Addr, func(addr string) string {
		return stack.WithParam(server.URLVia(addr), "search_path", schema.Name)
	})
}

func TestConformance(t *testing.T) { locktest.RunWhiteBox(t, targetWithoutPooler(t)) }

func TestBehindPgBouncer(t *testing.T) {
	servers := stacktest.New(t)
	server := stacktest.Must(servers.Postgres(t.Context()))(t)
	pooler := stacktest.Must(stacktest.PgBouncer(t.Context(), servers, server))(t)
	pooled := newTarget(t, server.URL(), pooler.Addr, server.URLVia)
	pooled.WaitersPoll = true
	locktest.Run(t, pooled)
}

func TestTokensRiseAfterExpiredRowsAreCleanedUp(t *testing.T) {
	pg := targetWithoutPooler(t)
	config := lock.Config{Prefix: "p", TTL: time.Second}
	locker := lock.New(pg.Open(t, pg.Servers, config), lock.Options{Config: config})
	defer locker.Close()
	acquire := func() (lease *lock.Lease) {
		stacktest.Eventually(t, "the lock is taken", func() bool {
			lease, _ = locker.Acquire(t.Context(), "a")
			return lease != nil
		})
		return lease
	}
	abandoned := acquire()
	stacktest.Eventually(t, "the expired row is gone", func() bool { return pg.CountStored(t, "p") == 0 })
	if next := acquire(); next.Token() <= abandoned.Token() {
		t.Fatalf("token %d came after %d", next.Token(), abandoned.Token())
	}
}

// The test shadows pg_notify with a function that fails as it would if the NOTIFY queue were full.
func TestReleaseDoesNotDependOnItsNotice(t *testing.T) {
	schema := stacktest.Schema(t)
	config := lock.Config{Prefix: "p", TTL: time.Hour}
	pg := newTarget(t, schema.URL, "", func(string) string {
		return stack.WithParam(schema.URL, "search_path", schema.Name+",pg_catalog")
	})
	stacktest.Check(t, schema.Exec(t.Context(), `CREATE FUNCTION pg_notify(text, text) RETURNS void LANGUAGE plpgsql AS
		$$ BEGIN RAISE program_limit_exceeded USING MESSAGE = 'too many notifications in the NOTIFY queue'; END $$`))
	locker := lock.New(pg.Open(t, pg.Servers, config), lock.Options{Config: config})
	defer locker.Close()
	stacktest.Check(t, stacktest.Must(locker.Acquire(t.Context(), "a"))(t).Release())
	rows := pg.CountStored(t, "p")
	if rows != 0 {
		t.Errorf("%d rows are left", rows)
	}
}

func TestNoticeThatDoesNotFitWakesEveryone(t *testing.T) {
	schema := stacktest.Schema(t)
	config := lock.Config{Prefix: "wide", TTL: time.Hour}
	pg := newTarget(t, schema.URL, "", func(string) string { return schema.URL })
	listener := stacktest.Must(stack.Connect(t.Context(), schema.URL))(t)
	defer listener.Close(t.Context())
	channel := fmt.Sprintf("shop_locks_%08x", crc32.ChecksumIEEE([]byte(config.Prefix)))
	stacktest.Must(listener.Exec(t.Context(), "LISTEN "+channel))(t)
	locker := lock.New(pg.Open(t, pg.Servers, config), lock.Options{Config: config})
	defer locker.Close()
	keys := make([]string, 1500)
	for i := range keys {
		keys[i] = fmt.Sprint("sku-", i)
	}
	ctx, cancel := context.WithTimeout(t.Context(), stacktest.WaitTimeout)
	defer cancel()
	stacktest.Check(t, stacktest.Must(locker.AcquireMany(ctx, keys, 0))(t).Release())
	for payload := ""; payload != keylock.WakeAll; {
		payload = stacktest.Must(listener.WaitForNotification(ctx))(t).Payload
	}
}
