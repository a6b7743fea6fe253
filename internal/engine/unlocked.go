package engine

import (
	"context"
	"errors"
	"time"

	"github.com/google/uuid"

	"shop/internal/clock"
	"shop/internal/order"
	"shop/internal/stock"
	"shop/internal/store"
)

// The writes in this file need no lock on a product, and so join no batch. Each waits in a line with
// those that need the same row, so that a crowd which waits for one locked row takes one connection.

const (
	maxWaitingWrites = 10_000
	retryPause       = 50 * time.Millisecond
	// All new limit groups share a line, since the database lets only one be added at a time.
	newGroupsLine = "new groups"
)

// CreateProduct adds a product. After a replay it returns the product as it now stands.
func (e *Engine) CreateProduct(ctx context.Context, idempotencyKey string, p stock.Product) (order.Result, error) {
	if p.LimitGroup != nil {
		err := e.ensureGroup(ctx, *p.LimitGroup)
		if err != nil {
			return order.Result{}, err
		}
	}
	result := order.Result{Product: p}
	once := store.Idempotency{Key: idempotencyKey, RequestHash: order.CreateRequestHash(p)}
	err := e.writeUnlocked(ctx, p.LimitLockKey().String(), func(w *store.DirectWriter) (err error) {
		result.Replayed, err = w.CreateProduct(ctx, once, &result.Product)
		if errors.Is(err, store.ErrStaleToken) {
			return order.Errorf(order.AlreadyExists, "a product with the sku %q exists already", p.SKU)
		}
		return err
	})
	if err == nil && result.Replayed {
		result.Product, err = e.Product(ctx, p.SKU)
	}
	return result, err
}

// CloseIdempotencyKey settles every attempt with an idempotency key, and says what became of it. ownKey is that of this request.
func (e *Engine) CloseIdempotencyKey(ctx context.Context, ownKey, key string) (use order.IdempotencyRecord, replayed bool, err error) {
	if ownKey == key { // the client sends a checkout's key with each of its requests
		ownKey = ""
	}
	once := store.Idempotency{Key: ownKey, RequestHash: order.CloseRequestHash(key)}
	err = e.writeUnlocked(ctx, "idempotency key/"+key, func(w *store.DirectWriter) (err error) {
		use, replayed, err = w.CloseIdempotencyKey(ctx, once, key)
		return err
	})
	return use, replayed, err
}

// keysFor returns the keys that a request probably needs, and adds a limit group among them that is new.
// If the request turns out to need more, it waits for another batch.
func (e *Engine) keysFor(ctx context.Context, r *order.Request) ([]stock.LockKey, error) {
	keys := r.LockKeys
	if r.OrderID != uuid.Nil {
		ofOrder, found, err := e.orderKeys.get(ctx, r.OrderID)
		if err != nil || !found {
			return nil, e.readError(err, order.NoOrder(r.OrderID))
		}
		keys = union(keys, ofOrder)
	}
	for _, group := range stock.NamesOfKind(keys, stock.GroupKind) { // one that a product is to join
		_, err := e.Product(ctx, keys[0].Name)
		if err != nil {
			return nil, err
		}
		err = e.ensureGroup(ctx, group)
		if err != nil {
			return nil, err
		}
	}
	if r.ChecksLimits {
		keys = e.hints.withGroups(keys)
	}
	return keys, nil
}

// ensureGroup adds a limit group unless it exists, in which case it waits for no lock.
func (e *Engine) ensureGroup(ctx context.Context, name string) error {
	_, exists, err := e.groups.get(ctx, name)
	if err != nil || exists {
		return e.ClientError(err)
	}
	return e.writeUnlocked(ctx, newGroupsLine, func(w *store.DirectWriter) error { return w.AddGroup(ctx, name) })
}

// writeUnlocked repeats a write until it meets no lock, for at most LockWait.
// Each attempt takes a turn of its own, so that one write cannot hold up the rest of its line.
func (e *Engine) writeUnlocked(ctx context.Context, lineName string, write func(*store.DirectWriter) error) error {
	l := e.lines.join(lineName)
	if l == nil {
		return errTooManyWrites
	}
	defer e.lines.leave(l)
	waiting, cancel := context.WithTimeout(ctx, e.config.LockWait)
	defer cancel()

	err := l.inTurn(waiting, func() error { return e.store.TryDirectWrite(waiting, write) })
	for store.IsLockTimeout(err) && waiting.Err() == nil {
		err = l.inTurn(waiting, func() error { return e.store.RetryDirectWrite(waiting, write) })
		if store.IsLockTimeout(err) {
			clock.Sleep(waiting, retryPause)
		}
	}
	return e.ClientError(err)
}
