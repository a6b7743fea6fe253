package order

import (
	"context"
	"slices"
	"sync"
	"time"

	"shop/internal/lock"
	"shop/internal/postgres"
)

const (
	sweepEvery = 250 * time.Millisecond
	sweepPage  = 2000
	// sweepLanes bounds the lines under way.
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
	// busy has the lines that are under way. A pass skips their orders, so a stuck product takes at most two slots.
	busy sync.Map
}

// A line is one product's overdue orders: those of it alone, or the carts in which it is the busiest.
type line struct {
	sku   string
	carts bool
}

// pass hands the overdue orders to their lanes. A full queue does not stop it: a rush is when the units are wanted.
func (s *sweeper) pass(ctx context.Context) error {
	due, err := s.due(ctx)
	if err != nil {
		return err
	}
	for line, requests := range lineUp(due) {
		select {
		case s.slots <- struct{}{}:
		case <-ctx.Done():
			return nil
		}
		s.busy.Store(line, true)
		s.running.Go(func() {
			defer func() { s.busy.Delete(line); <-s.slots }()
			s.inTurn(ctx, requests)
		})
	}
	return nil
}

// inTurn submits one request after another, but moves on past one that is stuck. The next pass finds what fails.
func (s *sweeper) inTurn(ctx context.Context, requests []*request) {
	var open sync.WaitGroup
	defer open.Wait()
	for _, r := range requests {
		done := make(chan struct{})
		open.Go(func() {
			defer close(done)
			_, _ = s.queue.SubmitEvenIfFull(ctx, r.laneKey(), r)
		})
		if lock.Sleep(ctx, time.Second, done) != nil {
			return
		}
	}
}

// due reads the overdue orders a page at a time, and gathers those with the same products into requests.
func (s *sweeper) due(ctx context.Context) (requests []*request, err error) {
	open, count := map[string]*request{}, 0
	var last Order
	for full := true; full && count < 100*sweepPage; {
		page, err := s.overdue(ctx, last)
		if err != nil {
			return nil, err
		}
		for _, o := range page {
			if slices.ContainsFunc(o.Items, func(item Item) bool {
				_, busy := s.busy.Load(line{item.SKU, len(o.Items) > 1})
				return busy
			}) {
				continue
			}
			r := &request{action: expire, items: o.Items}
			key := r.laneKey()
			if open[key] == nil || len(open[key].orders) == sweepPage {
				open[key], requests = r, append(requests, r)
			}
			open[key].orders = append(open[key].orders, o.ID)
			count++
		}
		if full = len(page) == sweepPage; full {
			last = page[len(page)-1]
		}
	}
	return requests, nil
}

// lineUp puts carts that share a hot product in one line, since they would only wait for each other.
func lineUp(requests []*request) map[line][]*request {
	wanted := map[string]int{}
	for _, r := range requests {
		for _, item := range r.items {
			wanted[item.SKU]++
		}
	}
	lines := map[line][]*request{}
	for _, r := range requests {
		sku := slices.MaxFunc(r.items, func(a, b Item) int { return wanted[a.SKU] - wanted[b.SKU] }).SKU
		l := line{sku, len(r.items) > 1}
		lines[l] = append(lines[l], r)
	}
	return lines
}

func (s *sweeper) overdue(ctx context.Context, after Order) ([]Order, error) {
	ctx, cancel := context.WithTimeout(ctx, s.config.Wait)
	defer cancel()
	return postgres.Collect(ctx, s.store.Reads, scanOrder, `
		SELECT `+orderColumns+` FROM (
			SELECT * FROM orders
			WHERE status = 'reserved' AND expires_at <= statement_timestamp() AND (expires_at, id) > ($1, $2)
			ORDER BY expires_at, id LIMIT $3) o
		ORDER BY expires_at, id`, after.ExpiresAt, after.ID, sweepPage)
}
