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
	// A batch has room for few keys. A large page gives it several orders for each.
	sweepPage = 1500
	// retryRejectedAfter is how long an order whose expiry cannot be written is left alone.
	retryRejectedAfter = time.Minute
)

// A sweeper queues the expiries of overdue orders.
type sweeper struct {
	*Engine
	running sync.WaitGroup
	// queued has the orders whose expiry is in the queue, and rejected the time until which each of the others is left alone.
	mu       sync.Mutex
	queued   map[uuid.UUID]*call
	rejected map[uuid.UUID]time.Time
}

// ExpireOverdueOrders expires overdue orders until ctx ends. One sweeper is enough. Two are harmless, because each expiry is decided again under the lock.
func (e *Engine) ExpireOverdueOrders(ctx context.Context) {
	s := &sweeper{Engine: e, queued: map[uuid.UUID]*call{}, rejected: map[uuid.UUID]time.Time{}}
	defer s.running.Wait()
	for ctx.Err() == nil {
		reading, cancel := context.WithTimeout(ctx, e.config.LockWait)
		exceptOrders, exceptSKUs := s.passedOver()
		overdue, err := e.store.Overdue(reading, exceptOrders, exceptSKUs, sweepPage)
		cancel()
		// After a full page there are more, so it goes on as soon as these are done.
		var done <-chan struct{}
		if e.ClientError(err) == nil {
			if done = s.expire(ctx, overdue); len(overdue) < sweepPage {
				done = nil
			}
		}
		select {
		case <-time.After(sweepEvery):
		case <-done:
		case <-ctx.Done():
		}
	}
}

// passedOver lists the orders and products that would only fill the page, since their expiries cannot be written now.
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

// expire queues the orders that are not queued yet. The channel closes once those have all been dealt with, if any of them was expired.
func (s *sweeper) expire(ctx context.Context, overdue map[uuid.UUID][]stock.LockKey) <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	var round sync.WaitGroup
	progress, done := false, make(chan struct{})
	for id, keys := range overdue {
		if _, rejected := s.rejected[id]; rejected || s.queued[id] != nil {
			continue
		}
		c := s.queue.add(order.Expire(id), batch.Expiry, stock.SortLockKeys(keys), true)
		s.queued[id] = c
		round.Go(func() {
			err := s.queue.wait(ctx, c).Err
			s.mu.Lock()
			defer s.mu.Unlock()
			delete(s.queued, id)
			if progress = progress || err == nil; errors.Is(err, errRejected) {
				s.store.Log.Warn("an expiry was rejected", "order", id, "retry_in", retryRejectedAfter.String())
				s.rejected[id] = time.Now().Add(retryRejectedAfter)
			}
		})
	}
	s.running.Go(func() {
		if round.Wait(); progress {
			close(done)
		}
	})
	return done
}
