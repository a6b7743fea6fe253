package stock_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"shop/internal/lock"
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

func (s *shop) store(guard stock.Guard) *stock.Store {
	store := &stock.Store{
		Writes: stacktest.Must(s.db.WritePool(s.ttl))(s), Reads: stacktest.Must(s.db.ReadPool(s.ttl))(s),
		Guard: guard, TTL: s.ttl, Metrics: telemetry.NewMetrics(""), Log: telemetry.NewLogger(io.Discard),
	}
	s.Cleanup(func() { store.Writes.Close(); store.Reads.Close() })
	return store
}

func (s *shop) leased(fence bool) *stock.Store {
	config := lock.Config{Prefix: s.schema.Name, TTL: s.ttl}
	backend := stacktest.Must(redislock.New(redislock.Server{URL: "redis://" + stacktest.Redis(s).Addr}, config))(s)
	locker := lock.New(backend, lock.Options{Config: config})
	s.Cleanup(func() { _ = locker.Close() })
	return s.store(stock.Lease(locker, fence))
}

// expireLeases ends them behind their holders' backs.
func (s *shop) expireLeases() {
	stacktest.Must(stack.RedisDo(s.Context(), stacktest.Redis(s).Addr, "EVAL",
		`for _, key in ipairs(redis.call('KEYS', ARGV[1])) do redis.call('DEL', key) end return 1`, "0", s.schema.Name+":*:lock:*"))(s)
}

type hold struct {
	*stock.Hold
	shop *shop
	done bool
}

func (s *shop) hold(c *stock.Contender) *hold {
	h := &hold{Hold: stacktest.Must(c.Hold(s.Context(), false))(s), shop: s}
	s.Cleanup(h.release)
	return h
}

func (h *hold) release() {
	if !h.done {
		h.done = true
		h.Release(context.Background())
	}
}

func (h *hold) read() error {
	_, err := h.Read(h.shop.Context(), func(*pgx.Batch) {})
	return err
}

// sell takes a unit of each product, and records it in the same statement.
func (h *hold) sell() error {
	_, err := h.Write(h.shop.Context(), stock.Change{Effects: map[string]stock.Effect{"a": {Taken: 1}, "b": {Taken: 1}}},
		stock.Records{SQL: `, sold AS (INSERT INTO movements (sku, kind, change) SELECT sku, 'decrement', -1 FROM written)`})
	return err
}

func (s *shop) reading(store *stock.Store, skus ...string) *hold {
	h := s.hold(store.Contender(skus))
	stacktest.Check(s, h.read())
	return h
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

// With the stale write first, a fence that checked only the write would pass both.
func TestStaleHolderIsRefusedInEitherOrder(t *testing.T) {
	for _, fence := range []bool{true, false} {
		for _, staleFirst := range []bool{true, false} {
			t.Run(fmt.Sprintf("fence=%v/staleFirst=%v", fence, staleFirst), func(t *testing.T) {
				s := newShop(t)
				stale := s.reading(s.leased(fence), "a")
				s.expireLeases()
				fresh := s.reading(s.leased(fence), "a")
				var staleErr, freshErr error
				if staleFirst {
					staleErr, freshErr = stale.sell(), fresh.sell()
				} else {
					freshErr, staleErr = fresh.sell(), stale.sell()
				}
				s.want("the fresh write", freshErr, nil)
				if fence {
					s.want("the stale write", staleErr, stock.ErrAgain)
					s.wantSold(1)
				} else {
					s.wantSold(2)
				}
			})
		}
	}
}

func TestStaleClaimIsRefusedAndIsNoTokenReset(t *testing.T) {
	s := newShop(t)
	store := s.leased(true)
	contender := store.Contender([]string{"a"})
	stale := s.hold(contender)
	s.expireLeases()
	fresh := s.reading(s.leased(true), "a")
	s.want("the stale claim", stale.read(), stock.ErrAgain)
	s.want("the fresh write", fresh.sell(), nil)
	stale.release()
	fresh.release()
	s.want("the next claim", s.hold(contender).read(), nil)
	if resets := testutil.ToFloat64(store.Metrics.TokenResets); resets != 0 {
		t.Fatalf("%v token resets", resets)
	}
}

func TestLostLeaseAloneDoesNotCancelTheWrite(t *testing.T) {
	s := newShop(t)
	h := s.reading(s.leased(true), "a")
	s.expireLeases()
	s.want("the write", h.sell(), nil)
}

func TestResentWriteCannotLandTwice(t *testing.T) {
	s := newShop(t)
	h := s.reading(s.leased(true), "a")
	s.want("the write", h.sell(), nil)
	s.want("its copy", h.sell(), stock.ErrAgain)
	s.wantSold(1)
}

func TestEveryKindOfWriteUsesUpOthersReads(t *testing.T) {
	for name, guard := range map[string]stock.Guard{"pg-row": stock.RowLock(), "pg-advisory": stock.AdvisoryLock(), "atomic": stock.Atomic()} {
		t.Run(name+" before a lease", func(t *testing.T) {
			s := newShop(t)
			claimed := s.reading(s.leased(true), "a")
			s.want("the other write", s.reading(s.store(guard), "a").sell(), nil)
			s.want("the lease's write", claimed.sell(), stock.ErrAgain)
		})
		if name == "pg-row" { // nobody can write within its hold
			continue
		}
		t.Run("a lease before "+name, func(t *testing.T) {
			s := newShop(t)
			other := s.reading(s.store(guard), "a")
			s.want("the lease's write", s.reading(s.leased(true), "a").sell(), nil)
			s.want("the other write", other.sell(), stock.ErrAgain)
		})
	}
}

func TestCartIsNotHalfWritten(t *testing.T) {
	s := newShop(t)
	cart := s.reading(s.leased(true), "a", "b")
	s.exec(`UPDATE products SET version = version + 1 WHERE sku = 'b'`)
	s.want("the write", cart.sell(), stock.ErrAgain)
	s.wantSold(0)
}

func TestTwoRefusedWritesLeadToOneTransaction(t *testing.T) {
	s := newShop(t)
	store := s.leased(true)
	contender := store.Contender([]string{"a"})
	rival := func() error {
		return s.schema.Exec(t.Context(), `SET lock_timeout = 100; UPDATE products SET version = version + 1`)
	}
	for round := range 3 {
		h := s.hold(contender)
		s.want("the claim", h.read(), nil)
		if err := rival(); postgres.LockTimeout(err) != (round == 2) {
			t.Fatalf("in round %d the rival got %v", round, err)
		}
		s.want("the write", h.sell(), []error{stock.ErrAgain, stock.ErrAgain, nil}[round])
		h.release()
	}
	if fallbacks := testutil.ToFloat64(store.Metrics.Fallbacks); fallbacks != 1 {
		t.Fatalf("%v fallbacks", fallbacks)
	}
}

// A claim commits without waiting for the disk. That must never carry over to a write.
func TestWritesWaitForTheDisk(t *testing.T) {
	s := newShop(t)
	s.exec(`ALTER TABLE movements ADD CHECK (current_setting('synchronous_commit') = 'on')`)
	contender := s.leased(true).Contender([]string{"a"})
	for _, refusals := range []int{0, 2} { // after two, claim and write share a transaction
		s.exec(`UPDATE products SET available = 1`)
		for round := range refusals + 1 {
			h := s.hold(contender)
			s.want("the claim", h.read(), nil)
			var want error
			if round < refusals {
				s.exec(`UPDATE products SET version = version + 1`)
				want = stock.ErrAgain
			}
			s.want("the write", h.sell(), want)
			h.release()
		}
	}
	s.wantSold(2)
}

// No timeout of PostgreSQL's ends a session whose client stops before the pipeline's Sync.
func TestCutPipelineDoesNotBlockTheProduct(t *testing.T) {
	s := newShop(t)
	s.ttl = time.Second
	store := s.store(stock.RowLock())
	cut := stacktest.Must(store.Writes.Connect(t.Context()))(t)
	defer cut.Close(t.Context())
	pipeline := cut.PgConn().StartPipeline(t.Context())
	pipeline.SendQueryParams(`UPDATE products SET version = version + 1`, nil, nil, nil, nil)
	pipeline.SendFlushRequest()
	stacktest.Check(t, pipeline.Flush())
	stacktest.Must(stacktest.Must(pipeline.GetResults())(t).(*pgconn.ResultReader).Close())(t)

	contender := store.Contender([]string{"a"})
	stacktest.Eventually(t, "a sale", func() bool {
		h, err := contender.Hold(t.Context(), false)
		defer h.Release(t.Context())
		attempt := &hold{Hold: h, shop: s}
		return err == nil && attempt.read() == nil && attempt.sell() == nil
	})
	if ended := testutil.ToFloat64(store.Metrics.EndedSessions); ended != 1 {
		t.Fatalf("%v sessions were ended", ended)
	}
}
