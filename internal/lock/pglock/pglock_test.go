package pglock_test

import (
	"log/slog"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"shop/internal/lock"
	"shop/internal/lock/locktest"
	"shop/internal/lock/pglock"
	"shop/internal/postgres"
	"shop/internal/stack"
	"shop/internal/stack/stacktest"
)

func TestMain(m *testing.M) { stacktest.Main(m) }

func target(t *testing.T) locktest.Target {
	t.Helper()
	server, schema := stacktest.Postgres(t), stacktest.Schema(t)
	stacktest.Must(stacktest.Must(postgres.Parse(schema.URL))(t).Migrate(t.Context(), slog.New(slog.DiscardHandler)))(t)
	admin := stacktest.Must(pgxpool.New(t.Context(), schema.URL))(t)
	t.Cleanup(admin.Close)
	// An empty row is a slot, of which a process has as many as it has had attempts at once.
	count := func(t *testing.T, prefix string) (n int) {
		t.Helper()
		stacktest.Check(t, admin.QueryRow(t.Context(), `SELECT count(*) FROM lease_line WHERE prefix = $1 AND names <> ''`, prefix).Scan(&n))
		return n
	}
	return locktest.Target{
		Servers: []string{server.Addr}, Fair: true, Entries: count, Stored: count,
		Open: func(t *testing.T, servers []string, config lock.Config) lock.Backend {
			t.Helper()
			db := stacktest.Must(postgres.Parse(stack.WithParam(server.URLVia(servers[0]), "search_path", schema.Name)))(t)
			return pglock.New(stacktest.Must(db.LeasePool(config.TTL))(t), config)
		},
		Erase: func(t *testing.T, prefix string) {
			t.Helper()
			stacktest.Must(admin.Exec(t.Context(), `DELETE FROM lease_line WHERE prefix = $1`, prefix))(t)
		},
	}
}

func TestConformance(t *testing.T) { locktest.Run(t, target(t)) }

func TestTokensRiseAfterExpiredRowsAreCleanedUp(t *testing.T) {
	pg, config := target(t), lock.Config{Prefix: "p", TTL: time.Second}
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
	stacktest.Eventually(t, "the expired row is gone", func() bool { return pg.Stored(t, "p") == 0 })
	if next := acquire(); next.Token() <= abandoned.Token() {
		t.Fatalf("token %d came after %d", next.Token(), abandoned.Token())
	}
}
