package order

import (
	"context"
	"errors"
	"hash/maphash"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"shop/internal/batch"
	"shop/internal/lock"
	"shop/internal/stock"
)

type (
	lane   = batch.Lane[*request, answer]
	ticket = batch.Ticket[*request, answer]
)

// releasePatience is how long answers wait for a lock server that is slow to release.
const releasePatience = 5 * time.Millisecond

// A worker is one instance's contender for one set of products.
type worker struct {
	*Service
	lane      *lane
	contender *stock.Contender
	// idle remembers that the last batch wrote nothing, as after a sell-out. It
	// only chooses which read to try first, so lanes may share it.
	idle *atomic.Bool
	// take closes the batch.
	take func() []*ticket
}

func (s *Service) idleFlag(key string) *atomic.Bool {
	return &s.idle[maphash.String(s.seed, key)%uint64(len(s.idle))]
}

func (s *Service) work(l *lane) {
	if l.Key == sharedLane {
		s.workShared(l)
		return
	}
	w := worker{s, l, s.store.Contender(l.First.skus()), s.idleFlag(l.Key), func() []*ticket { return l.Take(s.config.BatchMax) }}
	for rounds, pause := 0, time.Duration(0); ; rounds++ {
		ctx, more := l.Next()
		if !more {
			return
		}
		// A lane that stays busy has rivals, and a batch that has room should grow while it waits for them.
		switch err := w.round(ctx, rounds > 0 && l.Len() < s.config.BatchMax); {
		case err == nil || errors.Is(err, stock.ErrAgain):
			pause = 0
			l.Blame(nil)
		case ctx.Err() == nil || errors.Is(err, stock.ErrUnknown):
			s.store.Log.Warn("a batch failed", "error", err)
			l.Blame(err)
			pause = min(2*pause+5*time.Millisecond, 200*time.Millisecond)
			_ = lock.Sleep(ctx, pause/2+rand.N(pause/2), nil)
		}
	}
}

// round serves one batch. Requests that it leaves unanswered keep their place.
func (w worker) round(ctx context.Context, eager bool) error {
	var holding atomic.Bool
	defer w.watch(ctx, &holding)()
	peek := w.idle.Load() && w.store.Guard.Queues()
	var hold *stock.Hold
	var err error
	if peek {
		hold, err = w.contender.Peek(ctx)
	} else {
		hold, err = w.contender.Hold(ctx, eager)
	}
	release := sync.OnceFunc(func() { hold.Release(ctx) })
	defer release()
	if err != nil {
		return err
	}
	holding.Store(true)
	defer holding.Store(false)

	// The batch is closed before the read, so the read falls within each of its requests.
	tickets := w.take()
	if len(tickets) == 0 {
		return nil
	}
	facts, err := readFacts(ctx, hold, requestsOf(tickets))
	if err != nil {
		return err
	}
	if w.config.SimulatedWork > 0 && !peek && decide(facts, requestsOf(tickets), w.config.ReservationTTL).writes() {
		if err := lock.Sleep(ctx, w.config.SimulatedWork, nil); err != nil {
			return err
		}
	}

	requests := requestsOf(w.lane.Pin(tickets))
	plan := decide(facts, requests, w.config.ReservationTTL)
	w.idle.Store(!plan.writes())
	products := facts.Products
	switch {
	case !plan.writes():
	case peek:
		err = stock.ErrAgain
	default:
		products, err = hold.Write(ctx, plan.change, plan.records())
	}
	if err == nil {
		w.count(plan)
	}
	answerAll := sync.OnceFunc(func() {
		w.lane.Unpin(func(i int) (answer, bool) {
			v := plan.verdicts[i]
			if errors.Is(err, stock.ErrUnknown) && v.staked {
				return answer{refusal: errOutcomeUnknown}, true
			}
			v.product = products[requests[i].items[0].SKU]
			return v.answer, err == nil && !v.deferred
		})
	})
	// Many answers would crowd the release off the processor, and keep every other instance waiting.
	if len(requests) > 1 {
		defer time.AfterFunc(releasePatience, answerAll).Stop()
		release()
	}
	answerAll()
	return err
}

func (w worker) count(p *plan) {
	w.store.Metrics.BatchSize.Observe(float64(len(p.verdicts)))
	for _, o := range p.changed {
		if o.Status == Expired {
			w.store.Metrics.Expired.Inc()
		}
	}
}

// watch tells a silent server from a long queue: while a round drags on, it
// probes the servers, so that waiting requests get "unavailable" and not "busy".
// A holder needs only PostgreSQL: a lost lease does not cancel its write.
func (w worker) watch(ctx context.Context, holding *atomic.Bool) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	step := min(w.config.Wait/5, 2*time.Second)
	timer := time.AfterFunc(step, func() {
		for ctx.Err() == nil {
			held := holding.Load()
			probe := w.probes.DoChan(strconv.FormatBool(held), func() (any, error) {
				ctx, cancel := context.WithTimeout(context.Background(), 2*step)
				defer cancel()
				if held {
					return nil, w.store.Reads.Ping(ctx)
				}
				return nil, errors.Join(w.store.Reads.Ping(ctx), w.store.Guard.Ping(ctx))
			})
			select {
			case result := <-probe:
				if result.Err != nil && ctx.Err() == nil {
					w.store.Log.Warn("a server does not answer", "error", result.Err)
				}
				w.lane.Blame(result.Err)
			case <-ctx.Done():
			}
			_ = lock.Sleep(ctx, step/4, nil)
		}
	})
	return func() { timer.Stop(); cancel() }
}

func requestsOf(tickets []*ticket) []*request {
	requests := make([]*request, len(tickets))
	for i, t := range tickets {
		requests[i] = t.Request
	}
	return requests
}
