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
	// LockKeys are those of products and limit groups, sorted.
	LockKeys []stock.LockKey
	// Timeout bounds each wait for one of them.
	Timeout  time.Duration
	Requests []*order.Request
}

// A Reading is a snapshot, and the fencing token and version of each row in it.
type Reading struct {
	order.Snapshot
	RowStates map[stock.LockKey]RowState
}

const (
	readProductsSQL = `SELECT ` + productColumns + `, ` + fenceColumns + ` FROM products WHERE sku = ANY ($1::text[]) ORDER BY sku`
	readGroupsSQL   = `SELECT name, ` + fenceColumns + ` FROM limit_groups WHERE name = ANY ($1::text[]) ORDER BY name`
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

// read reads the stock first, with the statements that queueRows gives, and all else in later ones: a subquery would see the
// database as it was before the lock. A sale or a confirmation takes one round trip. A limit takes one more, and so does a replay.
//
// Without a lock, a first attempt can commit between two statements, and its retry must not be refused
// over what that attempt did. So the idempotency keys come last, and are read again after the holdings.
func (s *Session) read(ctx context.Context, q Query, queueRows func(stock.LockKind, []string) *pgx.QueuedQuery) (Reading, error) {
	r := Reading{RowStates: make(map[stock.LockKey]RowState, len(q.LockKeys)), Snapshot: order.Snapshot{
		Locked: make(map[stock.LockKey]bool, len(q.LockKeys)), Products: make(map[string]stock.Product, len(q.LockKeys)),
		Orders: map[uuid.UUID]order.Order{}, IdempotencyKeys: map[string]order.IdempotencyRecord{}, Holdings: map[order.Holding]int64{},
		HasOrders: map[string]bool{},
	}}
	var ids []uuid.UUID
	var idempotencyKeys []string
	for _, request := range q.Requests {
		ids, idempotencyKeys = appendUnlessZero(ids, request.OrderID), appendUnlessZero(idempotencyKeys, request.IdempotencyKey)
	}

	if skus := stock.NamesOfKind(q.LockKeys, stock.ProductKind); skus != nil {
		queueRows(stock.ProductKind, skus).Query(r.scanProducts)
	}
	if groups := stock.NamesOfKind(q.LockKeys, stock.GroupKind); groups != nil {
		queueRows(stock.GroupKind, groups).Query(r.scanGroups)
	}
	r.queueOrders(&s.next, ids)
	r.queueOrdered(&s.next, q.Requests)
	queueIdempotencyKeys(&s.next, idempotencyKeys, r.IdempotencyKeys)
	if err := s.Flush(ctx); err != nil {
		return r, err
	}
	for _, key := range q.LockKeys {
		_, r.Locked[key] = r.RowStates[key]
	}

	if needed := order.HoldingsNeeded(r.Snapshot, q.Requests); needed != nil {
		r.queueHoldings(&s.next, needed)
		queueIdempotencyKeys(&s.next, idempotencyKeys, r.IdempotencyKeys)
		if err := s.Flush(ctx); err != nil {
			return r, err
		}
	}

	var replayed []uuid.UUID
	for _, use := range r.IdempotencyKeys {
		replayed = appendUnlessZero(replayed, use.OrderID)
	}
	r.queueOrders(&s.next, replayed)
	return r, s.Flush(ctx)
}

func appendUnlessZero[T comparable](values []T, value T) []T {
	if value == *new(T) {
		return values
	}
	return append(values, value)
}

func (r *Reading) scanProducts(rows pgx.Rows) error {
	var p stock.Product
	var f RowState
	return forEachRow(rows, func() { r.Products[p.SKU], r.RowStates[stock.ProductLockKey(p.SKU)] = p, f },
		append(productFields(&p), (*int64)(&f.Token), &f.Version, &f.Revision, &r.Now)...)
}

func (r *Reading) scanGroups(rows pgx.Rows) error {
	var name string
	var f RowState
	return forEachRow(rows, func() { r.RowStates[stock.GroupLockKey(name)] = f }, &name, (*int64)(&f.Token), &f.Version, &f.Revision, &r.Now)
}

const ordersSQL = `SELECT ` + orderColumns + ` FROM orders o JOIN order_items ON order_id = ANY (ARRAY[o.id]) WHERE o.id = ANY ($1::uuid[])`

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

const orderedSQL = `SELECT line.sku FROM unnest($1::text[]) AS given, LATERAL (SELECT sku FROM order_items WHERE sku = given LIMIT 1) line`

func (r *Reading) queueOrdered(b *pgx.Batch, requests []*order.Request) {
	var skus []string
	for _, request := range requests {
		if request.ChecksForOrders {
			skus = append(skus, stock.NamesOfKind(request.LockKeys, stock.ProductKind)...)
		}
	}
	if skus == nil {
		return
	}
	b.Queue(orderedSQL, skus).Query(func(rows pgx.Rows) error {
		var sku string
		return forEachRow(rows, func() { r.HasOrders[sku] = true }, &sku)
	})
}

const idempotencyKeysSQL = `SELECT key, request_hash, order_id FROM idempotency_keys WHERE key = ANY ($1::text[])`

func queueIdempotencyKeys(b *pgx.Batch, keys []string, into map[string]order.IdempotencyRecord) {
	if len(keys) == 0 {
		return
	}
	b.Queue(idempotencyKeysSQL, keys).Query(func(rows pgx.Rows) error {
		var key string
		var fingerprint []byte
		var id uuid.NullUUID
		return forEachRow(rows, func() {
			use := order.IdempotencyRecord{OrderID: id.UUID}
			copy(use.RequestHash[:], fingerprint)
			into[key] = use
		}, &key, &fingerprint, &id)
	})
}
