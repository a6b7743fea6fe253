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
	sweepEvery = 250 * time.Millisecond
	// sweepPage is large so that a batch, which has room for few lock keys, gets several orders for each lock key.
	sweepPage = 1500
	// retryRejectedAfter is how long an order whose expiry cannot be written is left alone.
	retryRejectedAfter = time.Minute
)

// A sweeper queues the expiries of overdue orders.
type sweeper struct {
	*Engine
	running sync.WaitGroup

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
	defer s.running.Wait()
	for ctx.Err() == nil {
		reading, cancel := context.WithTimeout(ctx, e.config.LockWait)
		exceptOrders, exceptSKUs := s.passedOver()
		overdue, err := e.store.Overdue(reading, exceptOrders, exceptSKUs, sweepPage)
		cancel()

		var done <-chan struct{}
		if e.ClientError(err) == nil {
			pageDone := s.expire(ctx, overdue)
			if len(overdue) >= sweepPage {
				done = pageDone // More orders are probably overdue, so the next page is read without a pause.
			}
		}
		select {
		case <-time.After(sweepEvery):
		case <-done:
		case <-ctx.Done():
		}
	}
}

// passedOver lists the orders and products to leave out of the next page, since their expiries cannot be written now.
func (s *sweeper) passedOver() (orders []uuid.UUID, skus []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	orders, skus = s.queue.obstacles(slices.Collect(maps.Values(s.queued)))
	for id, until := range s.rejected {
		if time.Now().Before(until) {
			orders = append(orders, id)
		} else {
			delete(s.rejected, id)
		}
	}
	return orders, skus
}

// expire queues the expiries that are not queued yet.
// The channel closes once all the new expiries have ended, but only if at least one expiry succeeded.
func (s *sweeper) expire(ctx context.Context, overdue map[uuid.UUID][]stock.LockKey) <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	var round sync.WaitGroup
	progress := false
	done := make(chan struct{})
	for id, lockKeys := range overdue {
		if _, rejected := s.rejected[id]; rejected || s.queued[id] != nil {
			continue
		}
		c := s.queue.add(order.Expire(id), batch.Expiry, stock.SortLockKeys(lockKeys), true)
		s.queued[id] = c
		round.Go(func() {
			err := s.queue.wait(ctx, c).Err
			s.mu.Lock()
			defer s.mu.Unlock()
			delete(s.queued, id)
			if err == nil {
				progress = true
			}
			if errors.Is(err, errRejected) {
				s.store.Log.Warn("an expiry was rejected", "order", id, "retry_in", retryRejectedAfter.String())
				s.rejected[id] = time.Now().Add(retryRejectedAfter)
			}
		})
	}
	s.running.Go(func() {
		round.Wait()
		if progress {
			close(done)
		}
	})
	return done
}
