package order

import (
	"errors"
	"slices"
	"sync/atomic"

	"shop/internal/stock"
)

// Requests for many different products make batches of one. When there are more
// of those than connections, they would only queue for the pool, so they share a
// hold on all their products instead.

const (
	// sharedLane is no SKU.
	sharedLane = ""
	// sharedBatch and sharedLines bound the products that one frozen holder can block.
	sharedBatch, sharedLines = 64, 4
)

func (s *Service) shares(r *request, key string) bool {
	return s.store.Guard.Shares() && s.config.BatchMax > 1 && len(r.items) <= sharedLines &&
		!s.idleFlag(key).Load() && s.queue.Crowded(key, s.connections)
}

// workShared tries each batch once. What that leaves unanswered goes to its own
// lane, so that a stuck product does not fail its neighbours.
func (s *Service) workShared(l *lane) {
	for {
		ctx, more := l.Next()
		if !more {
			return
		}
		tickets := l.Take(min(s.config.BatchMax, sharedBatch))
		var skus []string
		for _, t := range tickets {
			skus = append(skus, t.Request.skus()...)
		}
		if skus == nil { // they have left since Next
			continue
		}
		slices.Sort(skus)
		w := worker{s, l, s.store.Contender(slices.Compact(skus)), new(atomic.Bool), func() []*ticket { return tickets }}
		if err := w.round(ctx, false); errors.Is(err, stock.ErrUnknown) {
			s.store.Log.Warn("a batch failed", "error", err)
		} else if err == nil {
			l.Blame(nil)
		}
		l.Move(tickets, (*request).laneKey)
	}
}
