package store_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"testing"
	"time"

	"shop/internal/order"
	"shop/internal/postgres"
	"shop/internal/stock"
	"shop/internal/store"
	"shop/internal/telemetry"
	"shop/loadtest/stack"
	"shop/loadtest/stack/stacktest"
)

func TestMain(m *testing.M) { stacktest.Main(m) }

const lockTimeout = time.Second

// A fixture is a store on a migrated schema of its own.
type fixture struct {
	*testing.T
	schema *stack.Schema
	store  *store.Store
}

func newFixture(t *testing.T) *fixture {
	t.Helper()
	t.Parallel()
	f := &fixture{T: t, schema: stacktest.Schema(t)}
	// The application_name lets countAfterSessionsEnd tell this test's sessions from those of other tests.
	f.schema.URL = stack.WithParam(f.schema.URL, "application_name", f.schema.Name)
	stacktest.Must(f.database().Migrate(t.Context(), slog.New(slog.DiscardHandler)))(t)

	f.openStore()
	t.Cleanup(func() { f.store.Close() })
	return f
}

func (f *fixture) database() postgres.Database {
	return stacktest.Must(postgres.Parse(f.schema.URL))(f)
}

func (f *fixture) openStore() {
	f.store = stacktest.Must(store.Open(f.database(), store.Config{
		LockTTL:     time.Minute,
		ListTimeout: time.Minute,
		Metrics:     telemetry.NewMetrics(""),
		Log:         slog.New(slog.DiscardHandler),
	}))(f)
}

func (f *fixture) exec(sql string) {
	f.Helper()
	stacktest.Check(f, f.schema.Exec(f.Context(), sql))
}

// count runs sql, and returns the integer that it selects.
func (f *fixture) count(sql string) int64 {
	f.Helper()
	return stacktest.QueryInt(f, f.schema, sql)
}

// keepOpen runs sql in a transaction that stays open until rollBack is called.
func (f *fixture) keepOpen(sql string) (rollBack func()) {
	f.Helper()
	conn := stacktest.Must(stack.Connect(f.Context(), f.schema.URL))(f)
	f.Cleanup(func() { _ = conn.Close(context.Background()) })
	stacktest.Must(conn.Exec(f.Context(), `BEGIN; `+sql))(f)
	return func() { stacktest.Must(conn.Exec(f.Context(), `ROLLBACK`))(f) }
}

// growthOf runs work, and returns how much the result of sql, a query of PostgreSQL's statistics, has increased.
func (f *fixture) growthOf(sql string, work func()) int64 {
	f.Helper()
	before := f.countAfterSessionsEnd(sql)
	work()
	return f.countAfterSessionsEnd(sql) - before
}

// countAfterSessionsEnd closes the store, runs sql and opens the store again. A session may not report its statistics
// until it ends.
func (f *fixture) countAfterSessionsEnd(sql string) int64 {
	f.Helper()
	f.store.Close()
	defer f.openStore()

	stacktest.Eventually(f, "the sessions end", func() bool {
		return f.count(`SELECT count(*) FROM pg_stat_activity
			WHERE application_name LIKE '%' || current_schema() AND pid <> pg_backend_pid()`) == 0
	})
	return f.count(sql)
}

// create stores a product that is on sale, with the movement that brought its units in.
func (f *fixture) create(sku string, units int64) {
	f.Helper()
	f.exec(fmt.Sprintf(`
		INSERT INTO products (sku, name, stocked, available) VALUES ('%[1]s', '', %[2]d, %[2]d);
		INSERT INTO movements (sku, kind, change) VALUES ('%[1]s', 'stock', %[2]d)`, sku, units))
}

// availableOfA returns the available units of the product "a", which the tests sell.
func (f *fixture) availableOfA() int64 {
	f.Helper()
	return stacktest.Must(f.store.Products(f.Context(), []string{"a"}))(f)["a"].Available
}

// preload stores confirmed orders of one unit each. Order n has the id n, so they all sort before any new order.
func (f *fixture) preload(customer, sku string, orders int) {
	f.Helper()
	f.exec(fmt.Sprintf(`
		WITH placed AS (
			INSERT INTO orders (id, customer_id, status, created_at, expires_at)
			SELECT lpad(to_hex(n), 32, '0')::uuid, '%[1]s', 'confirmed', now(), now()
			FROM generate_series(1, %[3]d) n
			RETURNING id
		), lines AS (
			INSERT INTO order_items (order_id, sku, quantity) SELECT id, '%[2]s', 1 FROM placed
		), keyed AS (
			INSERT INTO idempotency_keys SELECT md5(id::text), sha256(''), id FROM placed
		)
		INSERT INTO movements (sku, kind, change, order_id) SELECT '%[2]s', 'reserve', -1, id FROM placed;
		INSERT INTO holdings (customer_id, sku, units) VALUES ('%[1]s', '%[2]s', %[3]d);
		UPDATE products SET available = available - %[3]d, confirmed = confirmed + %[3]d WHERE sku = '%[2]s'`,
		customer, sku, orders))
	f.exec(`VACUUM ANALYZE orders, order_items, idempotency_keys, movements, holdings, products`)
}

func purchase(customer, sku string, units int64) *order.Request {
	return order.Place(order.Cart{Customer: customer, Lines: []order.Item{{SKU: sku, Quantity: units}}})
}

func decide(readResult store.ReadResult, request *order.Request) *order.Decision {
	policy := order.ReservationPolicy{TTL: time.Hour, MaxTTL: time.Hour}
	return order.Decide(readResult.Snapshot, policy, []*order.Request{request})
}

// writeOf makes a write that adds the change to the stored counts, and checks no fencing token.
func writeOf(change *order.Change) store.Write {
	write := store.Write{Change: change, Relative: true, Timeout: lockTimeout}
	for _, lockKey := range stock.SortLockKeys(slices.Collect(maps.Keys(change.Rows))) {
		row := store.RowWrite{LockKey: lockKey, Counts: change.Rows[lockKey].Delta}
		if lockKey.Kind == stock.ProductKind {
			write.Products = append(write.Products, row)
		} else {
			write.Groups = append(write.Groups, row)
		}
	}
	return write
}

// serve reads, decides and writes one request under row locks. It returns an error only if the store fails. If the
// request is refused, the reason is in the result's Err.
func (f *fixture) serve(request *order.Request) (order.Result, error) {
	session, err := f.store.NewSession(f.Context())
	if err != nil {
		return order.Result{}, err
	}
	defer session.Close(f.Context())

	query := store.Query{LockKeys: request.LockKeys, Timeout: lockTimeout, Requests: []*order.Request{request}}
	for {
		readResult, err := session.ReadForUpdate(f.Context(), query)
		if err != nil {
			return order.Result{}, err
		}

		decision := decide(readResult, request)
		if missing, _ := decision.Results[0].NeedsRetry(); len(missing) > 0 {
			query.LockKeys = stock.SortLockKeys(slices.Concat(query.LockKeys, missing))
			continue
		}
		if decision.HasWrites() {
			_, err = session.Write(f.Context(), writeOf(&decision.Change))
		}
		return decision.Results[0], err
	}
}

// accept serves a request that must succeed, and returns its order.
func (f *fixture) accept(request *order.Request) order.Order {
	f.Helper()
	result := stacktest.Must(f.serve(request))(f)
	stacktest.Check(f, result.Err)
	return result.Order
}

func (f *fixture) wantLimitExceeded(request *order.Request) {
	f.Helper()
	result := stacktest.Must(f.serve(request))(f)
	refusal, refused := errors.AsType[*order.Error](result.Err)
	if !refused || refusal.Code != order.LimitExceeded {
		f.Fatalf("got %v, want %s", result.Err, order.LimitExceeded)
	}
}

func (f *fixture) wantError(what string, got, want error) {
	f.Helper()
	if !errors.Is(got, want) {
		f.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func equal[T comparable](tb testing.TB, what string, got, want T) {
	tb.Helper()
	if got != want {
		tb.Errorf("%s: got %v, want %v", what, got, want)
	}
}
