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
// Writes that need the same row share a queue and run one at a time, so a locked row ties up only one connection.

const (
	// maxWaitingWrites is the most writes in all row queues together.
	maxWaitingWrites = 10_000
	// retryPause is the pause after a retry that timed out on a lock.
	retryPause = 50 * time.Millisecond
	// All new limit groups share a queue, since the database lets only one group be added at a time.
	newGroupsQueue = "new groups"
)

// CreateProduct adds a product. If the request is a replay, the result has the product's current state.
func (e *Engine) CreateProduct(ctx context.Context, idempotencyKey string, p stock.Product) (order.Result, error) {
	if p.LimitGroup != nil {
		err := e.ensureGroup(ctx, *p.LimitGroup)
		if err != nil {
			return order.Result{}, err
		}
	}
	result := order.Result{Product: p}
	idempotency := store.Idempotency{Key: idempotencyKey, RequestHash: order.CreateRequestHash(p)}
	err := e.writeDirectly(ctx, p.LimitLockKey().String(), func(w *store.DirectWriter) (err error) {
		result.Replayed, err = w.CreateProduct(ctx, idempotency, &result.Product)
		if errors.Is(err, store.ErrRowsChanged) { // The write's only precondition is that the SKU is unused.
			return order.Errorf(order.AlreadyExists, "a product with the sku %q exists already", p.SKU)
		}
		return err
	})
	if err == nil && result.Replayed {
		result.Product, err = e.Product(ctx, p.SKU)
	}
	return result, err
}

// CloseIdempotencyKey ensures that no further request takes effect with the idempotency key keyToClose, and returns the
// record of what that idempotency key was used for. ownKey is the idempotency key of the closing request itself.
func (e *Engine) CloseIdempotencyKey(
	ctx context.Context, ownKey, keyToClose string,
) (record order.IdempotencyRecord, replayed bool, err error) {
	if ownKey == keyToClose {
		// A client may send keyToClose as the closing request's own idempotency key, for example because it reuses the
		// headers of the original request. The closing request must not use the idempotency key that it closes, so it
		// proceeds without one.
		ownKey = ""
	}
	idempotency := store.Idempotency{Key: ownKey, RequestHash: order.CloseRequestHash(keyToClose)}
	err = e.writeDirectly(ctx, "idempotency key/"+keyToClose, func(w *store.DirectWriter) (err error) {
		record, replayed, err = w.CloseIdempotencyKey(ctx, idempotency, keyToClose)
		return err
	})
	return record, replayed, err
}

// lockKeysFor returns the lock keys that a request probably needs, and creates any new limit group among them.
// If the request turns out to need more lock keys, the request waits for another batch.
func (e *Engine) lockKeysFor(ctx context.Context, r *order.Request) ([]stock.LockKey, error) {
	lockKeys := r.LockKeys
	if r.OrderID != uuid.Nil {
		orderLockKeys, found, err := e.orderLockKeys.get(ctx, r.OrderID)
		if err != nil || !found {
			return nil, e.lookupError(err, order.UnknownOrderError(r.OrderID))
		}
		lockKeys = unionOfLockKeys(lockKeys, orderLockKeys)
	}

	// Only an edit that moves a product into a limit group names the group's lock key, and the edit's first lock key is
	// the product. The product is read first, so that no group is created for a product that does not exist.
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
		lockKeys = e.productHints.withLimitGroups(lockKeys)
	}
	return lockKeys, nil
}

// ensureGroup adds a limit group unless it exists. For an existing group, ensureGroup waits for no lock.
func (e *Engine) ensureGroup(ctx context.Context, name string) error {
	_, exists, err := e.groups.get(ctx, name)
	if err != nil || exists {
		return e.TranslateError(err)
	}
	return e.writeDirectly(ctx, newGroupsQueue, func(w *store.DirectWriter) error { return w.AddGroup(ctx, name) })
}

// writeDirectly runs a write in the named row queue, and retries it after a lock timeout, for at most LockWait. Each
// attempt rejoins the end of the queue, so that one blocked write cannot starve the others.
func (e *Engine) writeDirectly(ctx context.Context, queueName string, write func(*store.DirectWriter) error) error {
	rowQueue := e.rowQueues.join(queueName)
	if rowQueue == nil {
		return errTooManyWrites
	}
	defer e.rowQueues.leave(rowQueue)
	ctx, cancel := context.WithTimeout(ctx, e.config.LockWait)
	defer cancel()

	err := rowQueue.runExclusively(ctx, func() error { return e.store.TryDirectWrite(ctx, write) })
	for store.IsLockTimeout(err) && ctx.Err() == nil {
		err = rowQueue.runExclusively(ctx, func() error { return e.store.RetryDirectWrite(ctx, write) })
		if store.IsLockTimeout(err) {
			clock.Sleep(ctx, retryPause)
		}
	}
	return e.TranslateError(err)
}
