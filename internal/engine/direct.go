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

// The writes in this file need no lock on a product, and so join no batch.
// Writes that need the same row share a queue. So all the writes that wait for one row lock use one connection.

const (
	maxWaitingWrites = 10_000
	retryPause       = 50 * time.Millisecond
	// All new limit groups share a queue, since the database lets only one group be added at a time.
	newGroupsQueue = "new groups"
)

// CreateProduct adds a product. After a replay, CreateProduct returns the product as it now stands.
func (e *Engine) CreateProduct(ctx context.Context, idempotencyKey string, p stock.Product) (order.Result, error) {
	if p.LimitGroup != nil {
		err := e.ensureGroup(ctx, *p.LimitGroup)
		if err != nil {
			return order.Result{}, err
		}
	}
	result := order.Result{Product: p}
	once := store.Idempotency{Key: idempotencyKey, RequestHash: order.CreateRequestHash(p)}
	err := e.writeDirectly(ctx, p.LimitLockKey().String(), func(w *store.DirectWriter) (err error) {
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

// CloseIdempotencyKey ensures that no further request takes effect with the idempotency key keyToClose.
// The result is the record of that idempotency key.
// ownKey is the idempotency key of this request.
func (e *Engine) CloseIdempotencyKey(
	ctx context.Context, ownKey, keyToClose string,
) (record order.IdempotencyRecord, replayed bool, err error) {
	if ownKey == keyToClose {
		// A client may send a checkout's idempotency key with every request of that checkout.
		ownKey = ""
	}
	once := store.Idempotency{Key: ownKey, RequestHash: order.CloseRequestHash(keyToClose)}
	err = e.writeDirectly(ctx, "idempotency key/"+keyToClose, func(w *store.DirectWriter) (err error) {
		record, replayed, err = w.CloseIdempotencyKey(ctx, once, keyToClose)
		return err
	})
	return record, replayed, err
}

// lockKeysFor returns the lock keys that a request probably needs, and creates any new limit group among them.
// If the request turns out to need more lock keys, the request waits for another batch.
func (e *Engine) lockKeysFor(ctx context.Context, r *order.Request) ([]stock.LockKey, error) {
	lockKeys := r.LockKeys
	if r.OrderID != uuid.Nil {
		ofOrder, found, err := e.orderLockKeys.get(ctx, r.OrderID)
		if err != nil || !found {
			return nil, e.readError(err, order.NoOrder(r.OrderID))
		}
		lockKeys = union(lockKeys, ofOrder)
	}

	// A limit group is among the lock keys only if a product is to join it. That product must exist.
	for _, group := range stock.NamesOfKind(lockKeys, stock.GroupKind) {
		_, err := e.Product(ctx, lockKeys[0].Name)
		if err != nil {
			return nil, err
		}
		err = e.ensureGroup(ctx, group)
		if err != nil {
			return nil, err
		}
	}
	if r.ChecksLimits {
		lockKeys = e.lastSeen.withGroups(lockKeys)
	}
	return lockKeys, nil
}

// ensureGroup adds a limit group unless it exists. For an existing group, ensureGroup waits for no lock.
func (e *Engine) ensureGroup(ctx context.Context, name string) error {
	_, exists, err := e.groups.get(ctx, name)
	if err != nil || exists {
		return e.ClientError(err)
	}
	return e.writeDirectly(ctx, newGroupsQueue, func(w *store.DirectWriter) error { return w.AddGroup(ctx, name) })
}

// writeDirectly repeats a write that times out on a row lock, for at most LockWait.
// Each attempt rejoins the end of the queue, so that one write cannot block the other writes.
func (e *Engine) writeDirectly(ctx context.Context, queueName string, write func(*store.DirectWriter) error) error {
	rowQueue := e.rowQueues.join(queueName)
	if rowQueue == nil {
		return errTooManyWrites
	}
	defer e.rowQueues.leave(rowQueue)
	waiting, cancel := context.WithTimeout(ctx, e.config.LockWait)
	defer cancel()

	err := rowQueue.inTurn(waiting, func() error { return e.store.TryDirectWrite(waiting, write) })
	for store.IsLockTimeout(err) && waiting.Err() == nil {
		err = rowQueue.inTurn(waiting, func() error { return e.store.RetryDirectWrite(waiting, write) })
		if store.IsLockTimeout(err) {
			clock.Sleep(waiting, retryPause)
		}
	}
	return e.ClientError(err)
}
