package order

import (
	"context"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"shop/internal/lock"
)

const (
	sweepEvery = 250 * time.Millisecond
	sweepPage  = 2000
	// sweepLanes bounds the sets of products being expired at once.
	sweepLanes = 64
)

// Sweep expires overdue orders until ctx ends. One sweeper is enough. Two are
// harmless, because each expiry is decided again under the guard.
func (s *Service) Sweep(ctx context.Context) {
	sweeper := sweeper{Service: s, slots: make(chan struct{}, sweepLanes)}
	defer sweeper.running.Wait()
	for lock.Sleep(ctx, sweepEvery, nil) == nil {
		_ = s.readFailure(sweeper.pass(ctx))
	}
}

type sweeper struct {
	*Service
	slots   chan struct{}
	running sync.WaitGroup
	// busy has the lanes with expiries under way. A pass skips them, so a stuck product delays no other.
	busy sync.Map
}

// pass finds all overdue orders, a page at a time, and hands them to their lanes.
func (s *sweeper) pass(ctx context.Context) error {
	due, count := map[string][]*request{}, 0
	var last Order
	for full := true; full && count < 100*sweepPage; {
		page, err := s.overdue(ctx, last)
		if err != nil {
			return err
		}
		for _, o := range page {
			r := &request{action: expire, items: o.Items}
			key := r.laneKey()
			if _, busy := s.busy.Load(key); busy {
				continue
			}
			if n := len(due[key]); n == 0 || len(due[key][n-1].orders) == sweepPage {
				due[key] = append(due[key], r)
			}
			r = due[key][len(due[key])-1]
			r.orders = append(r.orders, o.ID)
			count++
		}
		if full = len(page) == sweepPage; full {
			last = page[len(page)-1]
		}
	}
	for key, requests := range due {
		select {
		case s.slots <- struct{}{}:
		case <-ctx.Done():
			return nil
		}
		s.busy.Store(key, true)
		s.running.Go(func() {
			defer func() { s.busy.Delete(key); <-s.slots }()
			for _, r := range requests {
				if _, err := s.submit(ctx, r); err != nil {
					return // the next pass finds what is left
				}
			}
		})
	}
	return nil
}

func (s *sweeper) overdue(ctx context.Context, after Order) ([]Order, error) {
	ctx, cancel := context.WithTimeout(ctx, s.config.Wait)
	defer cancel()
	rows, _ := s.store.Reads.Query(ctx, `
		SELECT `+orderColumns+` FROM (
			SELECT * FROM orders
			WHERE status = 'reserved' AND expires_at <= statement_timestamp() AND (expires_at, id) > ($1, $2)
			ORDER BY expires_at, id LIMIT $3) o
		ORDER BY expires_at, id`, after.ExpiresAt, after.ID, sweepPage)
	return pgx.CollectRows(rows, scanOrder)
}
