package redlock

import (
	"context"
	"slices"
	"time"

	"shop/internal/lock"
	"shop/internal/lock/keylock"
)

// stragglerTimeout is how long a vote waits for the remaining servers, once a majority has answered without
// deciding it. The remaining servers may be frozen.
const stragglerTimeout = 50 * time.Millisecond

// A quorum sends one caller's requests to all the servers at once, so the caller need not wait for the slowest server.
// Each server still gets the requests in order, so a release cannot overtake the acquire that it undoes.
type quorum struct {
	*Lock
	// latest has a channel for each server, which gets the answer to the latest request to that server.
	latest []chan answer
}

func (l *Lock) newQuorum() *quorum {
	return &quorum{Lock: l, latest: make([]chan answer, len(l.nodes))}
}

// An answer is one server's reply or error.
type answer struct {
	keylock.Reply
	err  error
	node *node
}

// A call sends one request to one server. It is given that server's answer to the previous call.
type call func(ctx context.Context, n *node, previous answer) (keylock.Reply, error)

func acquireOn(r keylock.Request) call {
	return func(ctx context.Context, n *node, _ answer) (keylock.Reply, error) { return n.Try(ctx, r) }
}

func extendOn(r keylock.Request, token lock.Token) call {
	return func(ctx context.Context, n *node, _ answer) (keylock.Reply, error) { return n.Extend(ctx, r, token) }
}

func releaseOn(r keylock.Request) call {
	return func(ctx context.Context, n *node, _ answer) (keylock.Reply, error) {
		return keylock.Reply{}, n.Release(ctx, r)
	}
}

// asOldest sets the request's Since earlier than every waiter's mark, so that no mark can block a holder's renewal.
func asOldest(r keylock.Request) keylock.Request {
	r.Since = time.UnixMicro(1)
	return r
}

// giveBack releases the request's keys except those in keep, which is sorted.
// It asks every server that may have given a key, and waits for no answer.
func (q *quorum) giveBack(r keylock.Request, keep []string) {
	r.Keys = slices.DeleteFunc(slices.Clone(r.Keys), func(key string) bool {
		_, kept := slices.BinarySearch(keep, key)
		return kept
	})
	q.send(func(ctx context.Context, n *node, previous answer) (keylock.Reply, error) {
		if previous.err == nil && len(previous.Won) == 0 {
			return keylock.Reply{}, nil
		}
		return keylock.Reply{}, n.Release(ctx, r)
	})
}

// send makes a call on every server, and returns the channel on which the answers will come.
func (q *quorum) send(ask call) <-chan answer {
	answers := make(chan answer, len(q.nodes))
	for i, n := range q.nodes {
		before := q.latest[i]
		next := make(chan answer, 1)
		q.latest[i] = next
		// The timeout starts now, so requests cannot pile up behind a stalled server.
		ctx, cancel := q.config.Request(context.Background())
		q.requests.Go(func() {
			defer cancel()
			var previous answer
			if before != nil {
				previous = <-before
			}
			reply, err := ask(ctx, n, previous)
			if err == nil {
				n.late.Store(false)
			}
			next <- answer{reply, err, n}
			answers <- answer{reply, err, n}
		})
	}
	return answers
}

// vote makes a call on every server and counts the answers. It fails if no majority answers.
//
// Once a majority has answered, vote waits for the other servers only while they can change the outcome,
// and for no longer than grace. A server that was late is not waited for again until it has answered.
func (q *quorum) vote(ctx context.Context, r keylock.Request, grace time.Duration, ask call) (*tally, error) {
	answers := q.send(ask)
	t := newTally(q.nodes, r.Keys)
	var late <-chan time.Time
	for {
		select {
		case a := <-answers:
			if err := t.add(a); err != nil {
				return nil, err
			}
		case <-late:
			for _, n := range t.pending {
				n.late.Store(true)
			}
			return t, nil
		case <-ctx.Done():
			return nil, ctx.Err()
		}

		if len(t.replies) < t.majority {
			continue
		}
		if t.decided() || t.onlyLateArePending() {
			return t, nil
		}
		if late == nil {
			late = time.After(grace)
		}
	}
}

// confirm makes a call on every server, and succeeds once the call has succeeded on a majority.
func (q *quorum) confirm(ctx context.Context, ask call) error {
	_, err := q.vote(ctx, keylock.Request{}, 0, ask)
	return err
}
