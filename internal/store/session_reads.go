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
	Timeout time.Duration
	// Requests determine what else is read, such as orders, holdings and idempotency keys.
	Requests []*order.Request
}

// A ReadResult is what a critical section has read: the snapshot on which requests are decided, and the state of each
// product's and limit group's row for the fencing check.
type ReadResult struct {
	order.Snapshot
	RowStates map[stock.LockKey]RowState
}

const (
	readProductsSQL = `
		SELECT ` + productColumns + `, ` + rowStateColumns + `
		FROM products WHERE sku = ANY ($1::text[]) ORDER BY sku`
	readGroupsSQL = `SELECT name, ` + rowStateColumns + ` FROM limit_groups WHERE name = ANY ($1::text[]) ORDER BY name`
)

var (
	readSQL          = sqlByLockKind{stock.ProductKind: readProductsSQL, stock.GroupKind: readGroupsSQL}
	readForUpdateSQL = sqlByLockKind{
		stock.ProductKind: readProductsSQL + ` FOR UPDATE`,
		stock.GroupKind:   readGroupsSQL + ` FOR UPDATE`,
	}
)

// Read reads rows without locking them.
func (s *Session) Read(ctx context.Context, q Query) (ReadResult, error) {
	return s.read(ctx, q, func(kind stock.LockKind, names []string) *pgx.QueuedQuery {
		return s.pending.Queue(readSQL[kind], names)
	})
}

// ReadForUpdate begins a transaction, and locks rows as it reads them.
func (s *Session) ReadForUpdate(ctx context.Context, q Query) (ReadResult, error) {
	s.Begin()
	s.setLockTimeout(q.Timeout)
	return s.read(ctx, q, func(kind stock.LockKind, names []string) *pgx.QueuedQuery {
		return s.pending.Queue(readForUpdateSQL[kind], names)
	})
}

func newReadResult(rows int) ReadResult {
	return ReadResult{
		RowStates: make(map[stock.LockKey]RowState, rows),
		Snapshot: order.Snapshot{
			LockedRows:      make(map[stock.LockKey]bool, rows),
			Products:        make(map[string]stock.Product, rows),
			Orders:          map[uuid.UUID]order.Order{},
			IdempotencyKeys: map[string]order.IdempotencyRecord{},
			Holdings:        map[order.Holding]int64{},
			HasOrders:       map[string]bool{},
		},
	}
}

// read implements Read, ReadForUpdate and Claim. queueRows queues the statement that reads the products or the limit
// groups, which may wait for row locks. Everything else is read by later statements, because a subquery would use the
// snapshot from before that wait.
//
// The read for a purchase or a confirmation takes one round trip. Checking a customer's limit takes one more, and so
// does reading the order of a repeated request.
//
// The idempotency keys are read at the end of the first round trip, and again after the holdings. Without a lock, a
// request's first attempt can commit between two of these statements. If its retry saw the reduced stock but not the
// idempotency key, the retry would be refused as sold out although the order exists.
func (s *Session) read(
	ctx context.Context, q Query, queueRows func(stock.LockKind, []string) *pgx.QueuedQuery,
) (ReadResult, error) {
	r := newReadResult(len(q.LockKeys))
	var orderIDs []uuid.UUID
	var idempotencyKeys []string
	for _, request := range q.Requests {
		orderIDs = appendUnlessZero(orderIDs, request.OrderID)
		idempotencyKeys = appendUnlessZero(idempotencyKeys, request.IdempotencyKey)
	}

	if skus := stock.NamesOfKind(q.LockKeys, stock.ProductKind); skus != nil {
		queueRows(stock.ProductKind, skus).Query(r.scanProducts)
	}
	if groups := stock.NamesOfKind(q.LockKeys, stock.GroupKind); groups != nil {
		queueRows(stock.GroupKind, groups).Query(r.scanGroups)
	}
	r.queueOrdersRead(&s.pending, orderIDs)
	r.queueHasOrdersRead(&s.pending, q.Requests)
	queueIdempotencyRead(&s.pending, idempotencyKeys, r.IdempotencyKeys)
	if err := s.Flush(ctx); err != nil {
		return r, err
	}
	for _, lockKey := range q.LockKeys {
		_, found := r.RowStates[lockKey]
		r.LockedRows[lockKey] = found
	}

	if needed := order.HoldingsNeeded(r.Snapshot, q.Requests); needed != nil {
		r.queueHoldingsRead(&s.pending, needed)
		queueIdempotencyRead(&s.pending, idempotencyKeys, r.IdempotencyKeys)
		if err := s.Flush(ctx); err != nil {
			return r, err
		}
	}

	var replayedOrderIDs []uuid.UUID
	for _, record := range r.IdempotencyKeys {
		replayedOrderIDs = appendUnlessZero(replayedOrderIDs, record.OrderID)
	}
	r.queueOrdersRead(&s.pending, replayedOrderIDs)
	return r, s.Flush(ctx)
}

func appendUnlessZero[T comparable](values []T, value T) []T {
	var zero T
	if value == zero {
		return values
	}
	return append(values, value)
}

func (r *ReadResult) scanProducts(rows pgx.Rows) error {
	var p stock.Product
	var state RowState
	fields := append(productFields(&p), (*int64)(&state.Token), &state.Version, &state.Revision, &r.Now)
	return forEachRow(rows, func() {
		r.Products[p.SKU] = p
		r.RowStates[stock.ProductLockKey(p.SKU)] = state
	}, fields...)
}

func (r *ReadResult) scanGroups(rows pgx.Rows) error {
	var name string
	var state RowState
	fields := []any{&name, (*int64)(&state.Token), &state.Version, &state.Revision, &r.Now}
	return forEachRow(rows, func() { r.RowStates[stock.GroupLockKey(name)] = state }, fields...)
}

const ordersSQL = `
	SELECT ` + orderColumns + `
	FROM orders o JOIN order_items ON order_id = ANY (ARRAY[o.id])
	WHERE o.id = ANY ($1::uuid[])`

func (r *ReadResult) queueOrdersRead(b *pgx.Batch, ids []uuid.UUID) {
	if len(ids) == 0 {
		return
	}
	b.Queue(ordersSQL, column(ids, uuidOrNull)).Query(func(rows pgx.Rows) error {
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

func (r *ReadResult) queueHasOrdersRead(b *pgx.Batch, requests []*order.Request) {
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

func queueIdempotencyRead(b *pgx.Batch, idempotencyKeys []string, into map[string]order.IdempotencyRecord) {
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
