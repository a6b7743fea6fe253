package engine

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"

	"shop/internal/batch"
	"shop/internal/order"
	"shop/internal/stock"
)

const (
	// sweepInterval is the pause between two searches for overdue orders.
	sweepInterval = 250 * time.Millisecond
	// sweepPageSize is the most overdue orders in a page. One query returns two pages: the oldest orders, and the
	// newest, so that a backlog does not delay the orders that become overdue later. A batch locks a limited number of
	// products, and a large page makes it likely that each locked product has several orders to expire.
	sweepPageSize = 1500
	// retryRejectedAfter is the delay before an expiry that PostgreSQL rejected is retried.
	retryRejectedAfter = time.Minute
)

// A sweeper queues the expiries of overdue orders.
type sweeper struct {
	*Engine
	goroutines sync.WaitGroup

	mu sync.Mutex
	// queued has the orders whose expiry is in the queue.
	queued map[uuid.UUID]*call
	// rejected has the orders whose expiry PostgreSQL rejected, and when each expiry may be tried again.
	rejected map[uuid.UUID]time.Time
}

// ExpireOverdueOrders expires overdue orders until ctx ends.
// One sweeper is enough. Two sweepers are harmless, because each expiry is decided again under the lock.
func (e *Engine) ExpireOverdueOrders(ctx context.Context) {
	s := &sweeper{Engine: e, queued: map[uuid.UUID]*call{}, rejected: map[uuid.UUID]time.Time{}}
	defer s.goroutines.Wait()
	for ctx.Err() == nil {
		readCtx, cancel := context.WithTimeout(ctx, e.config.LockWait)
		exceptOrders, exceptSKUs := s.ordersAndSKUsToSkip()
		overdue, err := e.store.OverdueOrders(readCtx, exceptOrders, exceptSKUs, sweepPageSize)
		cancel()

		e.logError(err)
		var readNextPage <-chan struct{}
		if err == nil {
			pageDone := s.queueExpiries(ctx, overdue)
			if len(overdue) >= sweepPageSize {
				readNextPage = pageDone // More orders are probably overdue, so skip the rest of the interval.
			}
		}
		select {
		case <-time.After(sweepInterval):
		case <-readNextPage:
		case <-ctx.Done():
		}
	}
}

// ordersAndSKUsToSkip lists the orders and products whose expiries cannot be written now. The next query leaves them
// out, so that they do not fill the page and hide other overdue orders.
func (s *sweeper) ordersAndSKUsToSkip() (orders []uuid.UUID, skus []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	orders, skus = s.queue.suspectOrdersAndStuckSKUs(slices.Collect(maps.Values(s.queued)))
	for id, until := range s.rejected {
		if time.Now().Before(until) {
			orders = append(orders, id)
		} else {
			delete(s.rejected, id)
		}
	}
	return orders, skus
}

// queueExpiries queues an expiry for each overdue order that has none queued yet. The returned channel is closed once
// all the new expiries have completed. If none of them succeeded, it is never closed, so the caller does not spin.
func (s *sweeper) queueExpiries(ctx context.Context, overdue map[uuid.UUID][]stock.LockKey) <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	var expiries sync.WaitGroup
	anySucceeded := false
	done := make(chan struct{})
	for id, lockKeys := range overdue {
		if _, rejected := s.rejected[id]; rejected || s.queued[id] != nil {
			continue
		}
		c := s.queue.add(order.Expire(id), batch.Expiry, stock.SortLockKeys(lockKeys))
		s.queued[id] = c
		expiries.Go(func() {
			err := s.queue.wait(ctx, c).Err
			s.mu.Lock()
			defer s.mu.Unlock()
			delete(s.queued, id)
			if err == nil {
				anySucceeded = true
			}
			if errors.Is(err, errRejected) {
				s.store.Log.Warn("an expiry was rejected", "order", id, "retry_in", retryRejectedAfter.String())
				s.rejected[id] = time.Now().Add(retryRejectedAfter)
			}
		})
	}
	s.goroutines.Go(func() {
		expiries.Wait()
		if anySucceeded {
			close(done)
		}
	})
	return done
}
