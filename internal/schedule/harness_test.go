package schedule_test

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"shop/internal/schedule"
)

// These tests run on synctest's clock, so their times are exact and cost nothing.

type request struct {
	names  []string
	class  schedule.Class
	served int
}

func (r *request) Names() []string       { return r.names }
func (r *request) Class() schedule.Class { return r.class }

// A world is some queues that contend for first-come locks.
type world struct {
	*testing.T
	// work is how long a batch keeps its names.
	work    time.Duration
	senders sync.WaitGroup

	mu sync.Mutex
	// lines has the contenders for each name. The first holds it.
	lines   map[string][]*contender
	changed chan struct{}
	batches [][]*request
}

type contender struct{ names []string }

func newWorld(t *testing.T, work time.Duration) *world {
	t.Helper()
	return &world{T: t, work: work, lines: map[string][]*contender{}, changed: make(chan struct{})}
}

var usual = schedule.Config{BatchMax: 512, QueueMax: 1000, Wait: 10 * time.Second, Turns: 4}

func (w *world) queue(config schedule.Config) *schedule.Queue[*request] {
	q := schedule.New(config, w.serve)
	w.Cleanup(func() { w.senders.Wait(); q.Drain() })
	return q
}

// take joins every line in one step, and leaves those that it does not head in time.
func (w *world) take(ctx context.Context, c *contender, names []string, patience time.Duration) (missed []string) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	w.mu.Lock()
	defer w.mu.Unlock()
	c.names = append(c.names, names...)
	for _, name := range names {
		w.lines[name] = append(w.lines[name], c)
	}
	for {
		missed = slices.DeleteFunc(slices.Clone(names), func(name string) bool { return w.lines[name][0] == c })
		if len(missed) == 0 || ctx.Err() != nil {
			w.leave(c, missed)
			return missed
		}
		changed := w.changed
		w.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		}
		w.mu.Lock()
	}
}

func (w *world) leave(c *contender, names []string) {
	for _, name := range names {
		w.lines[name] = slices.DeleteFunc(w.lines[name], func(other *contender) bool { return other == c })
	}
	close(w.changed)
	w.changed = make(chan struct{})
}

func (w *world) release(c *contender) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.leave(c, c.names)
}

// stick holds names from outside, until unstick.
func (w *world) stick(names ...string) (unstick func()) {
	c := &contender{}
	w.take(w.Context(), c, names, time.Hour)
	return func() { w.release(c) }
}

func (w *world) serve(ctx context.Context, t *schedule.Turn[*request]) {
	c := &contender{}
	defer w.release(c)
	names, patience := t.Names()
	if !t.Took(w.take(ctx, c, names, patience)) {
		return
	}
	t.Forgo(w.take(ctx, c, t.Widen(), 0))
	if len(t.Close().Requests) == 0 {
		return
	}
	t.Held(nil)
	select {
	case <-time.After(w.work):
	case <-ctx.Done():
		return
	}
	w.write(c, t.Pin())
	t.Answer(func(*request) bool { return true })
}

func (w *world) write(c *contender, batch []*request) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.batches = append(w.batches, batch)
	for _, r := range batch {
		r.served++
		for _, name := range r.names {
			if line := w.lines[name]; len(line) == 0 || line[0] != c {
				w.Errorf("a request was served without %q", name)
			}
		}
	}
}

// An outcome is filled in when its request ends.
type outcome struct {
	*request
	err        error
	ended      time.Time
	took       time.Duration
	isAnswered chan struct{}
}

func (o *outcome) await() *outcome { <-o.isAnswered; return o }

func (w *world) send(q *schedule.Queue[*request], names ...string) *outcome {
	return w.submit(w.Context(), q, &request{names: names})
}

func (w *world) submit(ctx context.Context, q *schedule.Queue[*request], r *request) *outcome {
	o, began := &outcome{request: r, isAnswered: make(chan struct{})}, time.Now()
	w.senders.Go(func() {
		defer close(o.isAnswered)
		o.err = q.Submit(ctx, r)
		o.ended, o.took = time.Now(), time.Since(began)
	})
	time.Sleep(time.Nanosecond) // so that arrivals have an order
	return o
}

// stream sends a request every so often.
func stream(count int, every time.Duration, send func(n int) *outcome) (all []*outcome) {
	for n := range count {
		all = append(all, send(n))
		time.Sleep(every)
	}
	return all
}

func (w *world) wantServedWithin(limit time.Duration, outcomes ...*outcome) {
	w.Helper()
	for _, o := range outcomes {
		if o.await(); o.err != nil || o.took > limit {
			w.Fatalf("%q: got %v after %s, want an answer within %s", o.names, o.err, o.took, limit)
		}
	}
}
