package redislock

import (
	"context"
	"time"
)

// A quorum sends one attempt's requests to all the servers at once, so that it
// need not wait for the slowest. Each server still gets them in order: a release
// cannot overtake the look that it undoes.
type quorum struct {
	lock *Lock
	// traces has, for each server, a channel that its latest request ends by
	// sending on: whether the attempt may have left anything there.
	traces []chan bool
}

func newQuorum(l *Lock) quorum { return quorum{lock: l, traces: make([]chan bool, len(l.nodes))} }

// A request asks one server. It is told whether the attempt may have anything there.
type request func(ctx context.Context, n *node, present bool) answer

type reply struct {
	answer
	server int
}

// send returns a channel on which every server's reply will come.
func (q quorum) send(ask request) <-chan reply {
	replies := make(chan reply, len(q.traces))
	for i, n := range q.lock.nodes {
		previous, trace := q.traces[i], make(chan bool, 1)
		q.traces[i] = trace
		// The time limit starts now, so requests cannot pile up behind a stalled server.
		ctx, cancel := q.lock.config.Request(context.Background())
		run := func() {
			defer cancel()
			a := ask(ctx, n, previous != nil && <-previous)
			trace <- a.ticket != 0 || a.err != nil
			replies <- reply{a, i}
		}
		if len(q.traces) == 1 {
			run() // there is nobody else to hear from, so a goroutine would only add delay
		} else {
			q.lock.requests.Go(run)
		}
	}
	return replies
}

// stragglers is how long a try that a majority has left open waits for the other servers, which may be frozen.
const stragglers = 50 * time.Millisecond

// collect adds replies to t until a majority has answered and settled says that
// the rest cannot matter, or they are later than grace. It fails if no majority answers.
func collect(ctx context.Context, replies <-chan reply, t *tally, grace time.Duration, settled func() bool) error {
	var late <-chan time.Time
	for {
		select {
		case r := <-replies:
			if err := t.add(r); err != nil {
				return err
			}
		case <-late:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
		if t.answered < t.majority() {
			continue
		}
		if t.pending() == 0 || settled() {
			return nil
		}
		if late == nil {
			late = time.After(grace)
		}
	}
}

// confirm passes once a majority has done what ask does.
func (q quorum) confirm(ctx context.Context, ask request) error {
	return collect(ctx, q.send(ask), newTally(len(q.traces), 0), 0, func() bool { return true })
}
