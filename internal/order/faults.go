package order

import (
	"context"
	"errors"
	"math/rand/v2"
	"strconv"
	"sync/atomic"
	"time"

	"shop/internal/lock"
	"shop/internal/schedule"
	"shop/internal/stock"
)

// serve runs a turn, and tells the queue what got in its way.
func (s *Service) serve(ctx context.Context, scheduled *schedule.Turn[*request]) {
	t := &turn{Service: s, Turn: scheduled, watch: s.startWatch(ctx)}
	err := t.run(ctx)
	t.watch.stop()
	if blocked, ok := errors.AsType[*stock.Blocked](err); ok {
		t.Blocked(blocked.Names)
	}
	switch {
	case err == nil || errors.Is(err, stock.ErrAgain):
		s.failures.Store(0)
		s.queue.Blame(nil)
	case ctx.Err() == nil || errors.Is(err, stock.ErrUnknown):
		s.store.Log.Warn("a batch failed", "error", err)
		s.queue.Blame(err)
		pause := min(5*time.Millisecond<<min(s.failures.Add(1), 6), 200*time.Millisecond)
		_ = lock.Sleep(ctx, pause/2+rand.N(pause/2), nil)
	}
}

// A watch tells a silent server from a long queue: while a turn drags on, it
// probes the servers, so that waiting requests get "unavailable" and not "busy".
type watch struct {
	// holding says that the turn needs only PostgreSQL now: a lost lease does not cancel its write.
	holding atomic.Bool
	stop    func()
}

func (s *Service) startWatch(ctx context.Context) *watch {
	ctx, cancel := context.WithCancel(ctx)
	w, step := &watch{}, min(s.config.Wait/5, 2*time.Second)
	timer := time.AfterFunc(step, func() {
		for ctx.Err() == nil {
			needsLock := s.config.PingLock != nil && !w.holding.Load()
			probe := s.probes.DoChan(strconv.FormatBool(needsLock), func() (any, error) { return nil, s.probe(needsLock, 2*step) })
			select {
			case result := <-probe:
				if result.Err != nil && ctx.Err() == nil {
					s.store.Log.Warn("a server does not answer", "error", result.Err)
				}
				s.queue.Blame(result.Err)
			case <-ctx.Done():
			}
			_ = lock.Sleep(ctx, step/4, nil)
		}
	})
	w.stop = func() { timer.Stop(); cancel() }
	return w
}

func (s *Service) probe(needsLock bool, limit time.Duration) error {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	return s.ping(ctx, needsLock)
}

// Ping reports whether the servers that a change needs are answering.
func (s *Service) Ping(ctx context.Context) error { return s.ping(ctx, s.config.PingLock != nil) }

func (s *Service) ping(ctx context.Context, needsLock bool) error {
	if err := s.store.Reads.Ping(ctx); err != nil || !needsLock {
		return err
	}
	return s.config.PingLock(ctx)
}
