package guard_test

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"shop/internal/guard"
	"shop/internal/lock"
	"shop/internal/lock/redisconn"
	"shop/internal/lock/redislock"
	"shop/internal/order"
	"shop/internal/postgres"
	"shop/internal/stock"
	"shop/internal/store"
	"shop/internal/telemetry"
	"shop/loadtest/stack"
	"shop/loadtest/stack/stacktest"
)

func TestMain(m *testing.M) { stacktest.Main(m) }

// A shop has one unit each of the products a and b.
type shop struct {
	*testing.T
	schema *stack.Schema
	db     postgres.Database
	ttl    time.Duration
}

func newShop(t *testing.T) *shop {
	t.Helper()
	s := &shop{T: t, schema: stacktest.Schema(t), ttl: time.Minute}
	s.db = stacktest.Must(postgres.Parse(s.schema.URL))(t)
	stacktest.Must(s.db.Migrate(t.Context(), slog.New(slog.DiscardHandler)))(t)
	s.exec(`INSERT INTO products (sku, name, stocked, available) VALUES ('a', '', 1, 1), ('b', '', 1, 1)`)
	return s
}

func (s *shop) exec(sql string) { stacktest.Check(s, s.schema.Exec(s.Context(), sql)) }

// An instance is one guard, with connections and metrics of its own.
type instance struct {
	*store.Store
	shop  *shop
	guard guard.Guard
}

func (s *shop) instance(g guard.Guard) *instance {
	config := store.Config{
		LockTTL:     s.ttl,
		ListTimeout: s.ttl,
		Metrics:     telemetry.NewMetrics(""),
		Log:         telemetry.NewLogger(io.Discard),
	}
	opened := stacktest.Must(store.Open(s.db, config))(s)
	s.Cleanup(opened.Close)
	return &instance{Store: opened, shop: s, guard: g}
}

func (s *shop) locker() *lock.Locker {
	config := lock.Config{Prefix: s.schema.Name, TTL: s.ttl}
	backend := stacktest.Must(redislock.New(redisconn.Server{URL: "redis://" + stacktest.Redis(s).Addr}, config))(s)
	locker := lock.New(backend, lock.Options{Config: config})
	s.Cleanup(func() { _ = locker.Close() })
	return locker
}

func (s *shop) leaseInstance() *instance { return s.instance(guard.Lease(s.locker())) }

// expireLeases deletes every lease from Redis, without telling the holders.
func (s *shop) expireLeases() {
	const deleteMatching = `for _, key in ipairs(redis.call('KEYS', ARGV[1])) do redis.call('DEL', key) end return 1`
	pattern := s.schema.Name + ":*:lock:*"
	stacktest.Must(stack.RedisDo(s.Context(), stacktest.Redis(s).Addr, "EVAL", deleteMatching, "0", pattern))(s)
}

type section struct {
	guard.Section
	shop     *shop
	session  *store.Session
	lockKeys []stock.LockKey
	// release calls Release and closes the session. Only the first call has an effect.
	release func()
}

// enter begins a critical section that has locked nothing yet.
func (i *instance) enter(skus ...string) *section {
	session := stacktest.Must(i.NewSession(i.shop.Context()))(i.shop)
	h := &section{Section: i.guard.Enter(session), shop: i.shop, session: session}
	for _, sku := range skus {
		h.lockKeys = append(h.lockKeys, stock.ProductLockKey(sku))
	}
	h.release = sync.OnceFunc(func() { h.Release(); session.Close(context.Background()) })
	i.shop.Cleanup(h.release)
	return h
}

// lockAndRead begins a critical section that has locked and read the products.
func (i *instance) lockAndRead(skus ...string) *section {
	h := i.enter(skus...)
	i.shop.wantLockKeys("missed", h.lock())
	i.shop.wantLockKeys("refused", h.refusedClaims())
	return h
}

// timeout limits each wait for a lock.
const timeout = 200 * time.Millisecond

func (h *section) lock() (missed []stock.LockKey) {
	return stacktest.Must(h.Lock(h.shop.Context(), h.lockKeys, timeout))(h.shop)
}

func (h *section) read() (order.Snapshot, error) {
	return h.Read(h.shop.Context(), store.Query{LockKeys: h.lockKeys, Timeout: timeout})
}

// refusedClaims reads, and returns the lock keys whose claim was refused.
func (h *section) refusedClaims() []stock.LockKey {
	snapshot := stacktest.Must(h.read())(h.shop)
	claimed := func(lockKey stock.LockKey) bool { return snapshot.LockedRows[lockKey] }
	return slices.DeleteFunc(slices.Clone(h.lockKeys), claimed)
}

// sell removes one available unit of each product, and records a movement for it in the same write.
func (h *section) sell() error {
	change := &order.Change{Rows: map[stock.LockKey]order.RowChange{}}
	for _, lockKey := range h.lockKeys {
		change.Rows[lockKey] = order.RowChange{Delta: stock.Counts{Available: -1}}
		change.Movements = append(change.Movements, order.Movement{SKU: lockKey.Name, Kind: "decrement", Change: -1})
	}
	_, err := h.Write(h.shop.Context(), change)
	return err
}

func (s *shop) wantLockKeys(what string, got []stock.LockKey, want ...string) {
	s.Helper()
	if !slices.Equal(stock.NamesOfKind(got, stock.ProductKind), want) {
		s.Fatalf("%s: got %q, want %q", what, got, want)
	}
}

func (s *shop) wantCount(what string, counter prometheus.Collector, want float64) {
	s.Helper()
	if got := testutil.ToFloat64(counter); got != want {
		s.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func (s *shop) want(what string, got, want error) {
	s.Helper()
	if !errors.Is(got, want) {
		s.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func (s *shop) wantSold(want int) {
	s.Helper()
	var sold int
	conn := stacktest.Must(s.db.Connect(s.Context()))(s)
	defer conn.Close(s.Context())
	stacktest.Check(s, conn.QueryRow(s.Context(), `SELECT count(*) FROM movements`).Scan(&sold))
	if sold != want {
		s.Fatalf("%d units were sold, want %d", sold, want)
	}
}
