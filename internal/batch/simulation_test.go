package batch_test

import (
	"slices"
	"testing"
	"time"

	"shop/internal/batch"
	"shop/internal/stock"
)

// These tests drive batchers on a simulated clock, against simulated FIFO locks.
// The times are therefore exact, and no test sleeps.

const ms = time.Millisecond

var defaultConfig = batch.Config{BatchMax: 512, QueueMax: 1000, Wait: 10 * time.Second, Concurrency: 4}

type request struct {
	skus  []string
	class batch.Class
	// timeout is the client's timeout, or 0 for none. failsWrite makes the write of its batch fail.
	timeout    time.Duration
	failsWrite bool
	onEnd      func(*request)

	waiter      *batch.Waiter[*request]
	sent, ended time.Time
	// outcome is "served", "full", "late" or "rejected".
	outcome string
	// writes counts the batches that wrote the request.
	writes int
}

type simulation struct {
	*testing.T
	now, began time.Time
	// times has the times at which there are events, in order.
	times  []time.Time
	events map[time.Time][]func()
	// work is how long a batch holds its keys. roundTrip is how long it takes to reach the lock server.
	work, roundTrip time.Duration
	// allOrNothing imitates PostgreSQL's locks: a wait that times out releases all its keys, and does not say which key
	// it missed.
	allOrNothing bool
	// queues has the contenders for each key. The first holds it.
	queues  map[stock.LockKey][]*contender
	written [][]*request
}

func newSimulation(t *testing.T, work time.Duration) *simulation {
	t.Helper()
	start := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	return &simulation{
		T:      t,
		now:    start,
		began:  start,
		work:   work,
		events: map[time.Time][]func(){},
		queues: map[stock.LockKey][]*contender{},
	}
}

func (s *simulation) after(d time.Duration, do func()) {
	at := s.now.Add(d)
	if i, found := slices.BinarySearchFunc(s.times, at, time.Time.Compare); !found {
		s.times = slices.Insert(s.times, i, at)
	}
	s.events[at] = append(s.events[at], do)
}

// advance moves the clock forward by d, and runs the events that become due.
func (s *simulation) advance(d time.Duration) {
	until := s.now.Add(d)
	for len(s.times) > 0 && !s.times[0].After(until) {
		s.now, s.times = s.times[0], s.times[1:]
		due := s.events[s.now]
		delete(s.events, s.now)
		for _, do := range due {
			do()
		}
	}
	s.now = until
}

// underBothKindsOfLock runs a test with locks that say which keys they missed, and with locks that do not.
func underBothKindsOfLock(t *testing.T, work time.Duration, test func(*simulation)) {
	t.Helper()
	for name, allOrNothing := range map[string]bool{"Leases": false, "PostgreSQL": true} {
		t.Run(name, func(t *testing.T) {
			s := newSimulation(t, work)
			s.allOrNothing = allOrNothing
			test(s)
		})
	}
}

func keysOf(skus []string) (keys []stock.LockKey) {
	for _, sku := range skus {
		keys = append(keys, stock.ProductLockKey(sku))
	}
	return stock.SortLockKeys(keys)
}

// A contender is a client of the lock server: a batch, or another process.
type contender struct {
	keys []stock.LockKey
	// check is set while the contender waits. It ends the wait if the contender has all its keys, or if force is set.
	check func(force bool)
}

// lock queues the contender for all the keys in one step. After the timeout, the contender leaves the queues of the
// keys that it has not acquired. The callback then gets those keys.
func (s *simulation) lock(
	c *contender, keys []stock.LockKey, timeout time.Duration, then func(missed []stock.LockKey),
) {
	c.keys = append(c.keys, keys...)
	for _, key := range keys {
		s.queues[key] = append(s.queues[key], c)
	}
	waiting := true
	check := func(force bool) {
		if !waiting {
			return
		}
		missed := slices.DeleteFunc(slices.Clone(keys), func(key stock.LockKey) bool { return s.queues[key][0] == c })
		if len(missed) == 0 || force {
			waiting = false
			c.check = nil
			s.unlock(c, missed)
			then(missed)
		}
	}
	c.check = check
	s.after(timeout, func() { check(true) })
	check(timeout == 0)
}

func (s *simulation) unlock(c *contender, keys []stock.LockKey) {
	for _, key := range keys {
		s.queues[key] = slices.DeleteFunc(s.queues[key], func(other *contender) bool { return other == c })
		if len(s.queues[key]) > 0 {
			if check := s.queues[key][0].check; check != nil {
				s.after(0, func() { check(false) })
			}
		}
	}
}

// lockExternally locks products on behalf of another process, until release is called.
func (s *simulation) lockExternally(skus ...string) (release func()) {
	c := &contender{}
	s.lock(c, keysOf(skus), time.Hour, func([]stock.LockKey) {})
	return func() { s.unlock(c, c.keys) }
}

// An instance is the driver of one batcher.
type instance struct {
	*simulation
	*batch.Batcher[*request]
	wait    time.Duration
	cancels map[*batch.Batch[*request]]func()
	wakeAt  time.Time
}

func (s *simulation) instance(config batch.Config) *instance {
	return &instance{
		simulation: s,
		Batcher:    batch.New[*request](config),
		wait:       config.Wait,
		cancels:    map[*batch.Batch[*request]]func(){},
	}
}

// step calls Ready, and does what the batcher asks for.
func (i *instance) step() {
	ready := i.Ready(i.now)
	for _, b := range ready.Start {
		i.serve(b)
	}
	for _, b := range ready.Cancel {
		i.after(0, i.cancels[b])
	}
	if !ready.WakeAt.IsZero() && !ready.WakeAt.Equal(i.wakeAt) {
		i.wakeAt = ready.WakeAt
		i.after(ready.WakeAt.Sub(i.now), i.step)
	}
}

func (i *instance) serve(b *batch.Batch[*request]) {
	c := &contender{}
	ended := false
	finish := func(outcome batch.Outcome) {
		if !ended {
			ended = true
			if c.check != nil {
				c.check(true)
			}
			i.unlock(c, c.keys)
			i.Finish(i.now, b, outcome)
			i.step()
		}
	}
	i.cancels[b] = func() { finish(batch.Outcome{}) }
	var next func()
	next = func() {
		switch readAt := i.now; {
		case ended:
		case len(b.ToLock) > 0:
			i.lock(c, b.ToLock, b.Timeout, func(missed []stock.LockKey) {
				switch {
				case ended:
				case i.allOrNothing && b.Timeout > 0 && len(missed) > 0:
					finish(batch.Outcome{Failure: batch.TimedOut})
				default:
					i.KeysLocked(i.now, b, missed)
					i.step()
					next()
				}
			})
		case len(b.Waiters) == 0:
			finish(batch.Outcome{})
		default:
			i.after(i.work, func() {
				if ended {
					return
				}
				outcome := batch.Outcome{ReadAt: readAt}
				committed := i.write(c, b)
				if !committed {
					outcome.Failure = batch.Rejected
				}
				finish(outcome)
			})
		}
	}
	i.after(i.roundTrip, next)
}

// write serves the batch's unanswered requests. It returns false, and serves none, if one of them has failsWrite.
func (i *instance) write(c *contender, b *batch.Batch[*request]) bool {
	var requests []*request
	for _, waiter := range b.Waiters {
		if waiter.Request.outcome == "" {
			requests = append(requests, waiter.Request)
		}
	}
	if slices.ContainsFunc(requests, func(r *request) bool { return r.failsWrite }) {
		if len(b.Waiters) == 1 {
			i.abandon(requests[0], "rejected")
		}
		return false
	}
	i.written = append(i.written, requests)
	for _, r := range requests {
		for _, key := range keysOf(r.skus) {
			if queue := i.queues[key]; len(queue) == 0 || queue[0] != c {
				i.Errorf("a request was served without %s", key)
			}
		}
		r.writes++
		i.Remove(r.waiter)
		i.end(r, "served")
	}
	return true
}

func (i *instance) end(r *request, outcome string) {
	r.outcome = outcome
	r.ended = i.now
	if r.onEnd != nil {
		i.after(0, func() { r.onEnd(r) })
	}
}

func (i *instance) abandon(r *request, why string) {
	if r.outcome == "" {
		i.Abandon(i.now, r.waiter)
		i.end(r, why)
	}
}

func (i *instance) submit(r *request) *request {
	r.sent = i.now
	added, evicted := i.Add(i.now, r, r.class, keysOf(r.skus))
	r.waiter = added
	if added == nil {
		i.end(r, "full")
	} else if evicted != nil {
		i.end(evicted.Request, "full")
	}
	timeout := i.wait
	if r.timeout > 0 {
		timeout = min(timeout, r.timeout)
	}
	i.after(timeout, func() { i.abandon(r, "late"); i.step() })
	i.step()
	return r
}

func (i *instance) buy(skus ...string) *request { return i.submit(&request{skus: skus}) }

// sendEvery calls send count times, and advances the clock by interval after each call.
func (s *simulation) sendEvery(count int, interval time.Duration, send func(n int) *request) (all []*request) {
	for n := range count {
		all = append(all, send(n))
		s.advance(interval)
	}
	return all
}

func (s *simulation) await(r *request) *request {
	for r.outcome == "" {
		s.advance(s.times[0].Sub(s.now))
	}
	return r
}

func (s *simulation) wantServedWithin(limit time.Duration, requests ...*request) {
	s.Helper()
	for _, r := range requests {
		if took := s.await(r).ended.Sub(r.sent); r.outcome != "served" || took > limit {
			s.Fatalf("%q was %s after %s, want served within %s", r.skus, r.outcome, took, limit)
		}
	}
}
