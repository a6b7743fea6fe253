package store

import (
	"context"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"

	"shop/internal/order"
	"shop/internal/stock"
)

// A Query says what a critical section reads.
type Query struct {
	// LockKeys name the products and limit groups to read. They are sorted.
	LockKeys []stock.LockKey
	// Timeout bounds each wait for a lock.
	Timeout  time.Duration
	Requests []*order.Request
}

// A Reading is a snapshot, and the fencing token and version of each row in it.
type Reading struct {
	order.Snapshot
	RowStates map[stock.LockKey]RowState
}

const (
	readProductsSQL = `
		SELECT ` + productColumns + `, ` + rowStateColumns + `
		FROM products WHERE sku = ANY ($1::text[]) ORDER BY sku`
	readGroupsSQL = `SELECT name, ` + rowStateColumns + ` FROM limit_groups WHERE name = ANY ($1::text[]) ORDER BY name`
)

// Read reads rows without locking them.
func (s *Session) Read(ctx context.Context, q Query) (Reading, error) {
	return s.read(ctx, q, func(kind stock.LockKind, names []string) *pgx.QueuedQuery {
		return s.next.Queue(byKind{readProductsSQL, readGroupsSQL}[kind], names)
	})
}

// ReadForUpdate begins a transaction, and locks rows as it reads them.
func (s *Session) ReadForUpdate(ctx context.Context, q Query) (Reading, error) {
	s.Begin()
	s.setLockTimeout(q.Timeout)
	return s.read(ctx, q, func(kind stock.LockKind, names []string) *pgx.QueuedQuery {
		return s.next.Queue(byKind{readProductsSQL + ` FOR UPDATE`, readGroupsSQL + ` FOR UPDATE`}[kind], names)
	})
}

func newReading(rows int) Reading {
	return Reading{
		RowStates: make(map[stock.LockKey]RowState, rows),
		Snapshot: order.Snapshot{
			Locked:          make(map[stock.LockKey]bool, rows),
			Products:        make(map[string]stock.Product, rows),
			Orders:          map[uuid.UUID]order.Order{},
			IdempotencyKeys: map[string]order.IdempotencyRecord{},
			Holdings:        map[order.Holding]int64{},
			HasOrders:       map[string]bool{},
		},
	}
}

// read reads the products and limit groups first, with the statements that queueRows gives. All else is read in
// later statements, because a subquery would see the database as it was before the row lock.
// A sale or a confirmation takes one round trip. A customer's limit takes one more, and so does a replay.
//
// Without a lock, a request's first attempt can commit between two statements. The retry must not be refused because of
// that attempt's effects. So the idempotency keys are read last, and again after the holdings.
func (s *Session) read(
	ctx context.Context, q Query, queueRows func(stock.LockKind, []string) *pgx.QueuedQuery,
) (Reading, error) {
	r := newReading(len(q.LockKeys))
	var ids []uuid.UUID
	var idempotencyKeys []string
	for _, request := range q.Requests {
		ids = appendUnlessZero(ids, request.OrderID)
		idempotencyKeys = appendUnlessZero(idempotencyKeys, request.IdempotencyKey)
	}

	if skus := stock.NamesOfKind(q.LockKeys, stock.ProductKind); skus != nil {
		queueRows(stock.ProductKind, skus).Query(r.scanProducts)
	}
	if groups := stock.NamesOfKind(q.LockKeys, stock.GroupKind); groups != nil {
		queueRows(stock.GroupKind, groups).Query(r.scanGroups)
	}
	r.queueOrders(&s.next, ids)
	r.queueHasOrders(&s.next, q.Requests)
	queueIdempotencyKeys(&s.next, idempotencyKeys, r.IdempotencyKeys)
	if err := s.Flush(ctx); err != nil {
		return r, err
	}
	for _, lockKey := range q.LockKeys {
		_, found := r.RowStates[lockKey]
		r.Locked[lockKey] = found
	}

	if needed := order.HoldingsNeeded(r.Snapshot, q.Requests); needed != nil {
		r.queueHoldings(&s.next, needed)
		queueIdempotencyKeys(&s.next, idempotencyKeys, r.IdempotencyKeys)
		if err := s.Flush(ctx); err != nil {
			return r, err
		}
	}

	var replayed []uuid.UUID
	for _, record := range r.IdempotencyKeys {
		replayed = appendUnlessZero(replayed, record.OrderID)
	}
	r.queueOrders(&s.next, replayed)
	return r, s.Flush(ctx)
}

func appendUnlessZero[T comparable](values []T, value T) []T {
	var zero T
	if value == zero {
		return values
	}
	return append(values, value)
}

func (r *Reading) scanProducts(rows pgx.Rows) error {
	var p stock.Product
	var state RowState
	fields := append(productFields(&p), (*int64)(&state.Token), &state.Version, &state.Revision, &r.Now)
	return forEachRow(rows, func() {
		r.Products[p.SKU] = p
		r.RowStates[stock.ProductLockKey(p.SKU)] = state
	}, fields...)
}

func (r *Reading) scanGroups(rows pgx.Rows) error {
	var name string
	var state RowState
	fields := []any{&name, (*int64)(&state.Token), &state.Version, &state.Revision, &r.Now}
	return forEachRow(rows, func() { r.RowStates[stock.GroupLockKey(name)] = state }, fields...)
}

const ordersSQL = `
	SELECT ` + orderColumns + `
	FROM orders o JOIN order_items ON order_id = ANY (ARRAY[o.id])
	WHERE o.id = ANY ($1::uuid[])`

func (r *Reading) queueOrders(b *pgx.Batch, ids []uuid.UUID) {
	if len(ids) == 0 {
		return
	}
	b.Queue(ordersSQL, column(ids, orNull)).Query(func(rows pgx.Rows) error {
		orders, _, err := scanOrders(rows)
		for _, o := range orders {
			r.Orders[o.ID] = o
		}
		return err
	})
}

const hasOrdersSQL = `
	SELECT line.sku
	FROM unnest($1::text[]) AS given, LATERAL (SELECT sku FROM order_items WHERE sku = given LIMIT 1) line`

func (r *Reading) queueHasOrders(b *pgx.Batch, requests []*order.Request) {
	var skus []string
	for _, request := range requests {
		if request.ChecksForOrders {
			skus = append(skus, stock.NamesOfKind(request.LockKeys, stock.ProductKind)...)
		}
	}
	if skus == nil {
		return
	}
	b.Queue(hasOrdersSQL, skus).Query(func(rows pgx.Rows) error {
		var sku string
		return forEachRow(rows, func() { r.HasOrders[sku] = true }, &sku)
	})
}

const idempotencyKeysSQL = `SELECT key, request_hash, order_id FROM idempotency_keys WHERE key = ANY ($1::text[])`

func queueIdempotencyKeys(b *pgx.Batch, idempotencyKeys []string, into map[string]order.IdempotencyRecord) {
	if len(idempotencyKeys) == 0 {
		return
	}
	b.Queue(idempotencyKeysSQL, idempotencyKeys).Query(func(rows pgx.Rows) error {
		var idempotencyKey string
		var requestHash []byte
		var id uuid.NullUUID
		return forEachRow(rows, func() {
			record := order.IdempotencyRecord{OrderID: id.UUID}
			copy(record.RequestHash[:], requestHash)
			into[idempotencyKey] = record
		}, &idempotencyKey, &requestHash, &id)
	})
}
