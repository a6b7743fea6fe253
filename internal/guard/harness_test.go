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
	"shop/internal/postgres"
	"shop/internal/stack"
	"shop/internal/stack/stacktest"
	"shop/internal/stock"
	"shop/internal/telemetry"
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
	*stock.Store
	shop  *shop
	guard guard.Guard
}

func (s *shop) instance(g guard.Guard) *instance {
	store := &stock.Store{
		Writes: stacktest.Must(s.db.WritePool(s.ttl))(s), Reads: stacktest.Must(s.db.ReadPool(s.ttl))(s),
		TTL: s.ttl, Metrics: telemetry.NewMetrics(""), Log: telemetry.NewLogger(io.Discard),
	}
	s.Cleanup(func() { store.Writes.Close(); store.Reads.Close() })
	return &instance{Store: store, shop: s, guard: g}
}

func (s *shop) locker() *lock.Locker {
	config := lock.Config{Prefix: s.schema.Name, TTL: s.ttl}
	backend := stacktest.Must(redislock.New(redisconn.Server{URL: "redis://" + stacktest.Redis(s).Addr}, config))(s)
	locker := lock.New(backend, lock.Options{Config: config})
	s.Cleanup(func() { _ = locker.Close() })
	return locker
}

func (s *shop) leased() *instance { return s.instance(guard.Lease(s.locker())) }

// expireLeases ends them behind their holders' backs.
func (s *shop) expireLeases() {
	stacktest.Must(stack.RedisDo(s.Context(), stacktest.Redis(s).Addr, "EVAL",
		`for _, key in ipairs(redis.call('KEYS', ARGV[1])) do redis.call('DEL', key) end return 1`, "0", s.schema.Name+":*:lock:*"))(s)
}

type hold struct {
	guard.Hold
	shop    *shop
	skus    []string
	release func()
}

// hold begins a hold that has taken nothing yet.
func (i *instance) hold(skus ...string) *hold {
	session := stacktest.Must(i.Open(i.shop.Context()))(i.shop)
	h := &hold{Hold: i.guard.Hold(session), shop: i.shop, skus: skus}
	h.release = sync.OnceFunc(func() { h.Release(); session.Close(context.Background()) })
	i.shop.Cleanup(h.release)
	return h
}

func (i *instance) reading(skus ...string) *hold {
	h := i.hold(skus...)
	i.shop.wantNames("withheld", stacktest.Must(h.read())(i.shop).Withheld)
	return h
}

const patience = 200 * time.Millisecond

func (h *hold) take() (missed []string) {
	return stacktest.Must(h.Take(h.shop.Context(), h.skus, patience))(h.shop)
}

func (h *hold) read() (stock.Reading, error) {
	return h.Read(h.shop.Context(), stock.Query{Names: h.skus, Patience: patience})
}

// sell takes a unit of each product, and records it in the same statement.
func (h *hold) sell() error {
	change := guard.Change{
		Effects: map[string]guard.Effect{},
		Records: stock.Records{SQL: `, sold AS (INSERT INTO movements (sku, kind, change) SELECT sku, 'decrement', -1 FROM written)`},
	}
	for _, sku := range h.skus {
		change.Effects[sku] = guard.Effect{Available: -1}
	}
	_, err := h.Write(h.shop.Context(), change)
	return err
}

func (s *shop) wantNames(what string, got []string, want ...string) {
	s.Helper()
	if !slices.Equal(got, want) {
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
