package redlock

import (
	"context"
	"slices"
	"time"

	"shop/internal/lock"
	"shop/internal/lock/keylock"
)

// stragglerTimeout limits how long an acquisition waits for the remaining servers, after a majority has responded
// without deciding the outcome. The wait is limited because those servers may be frozen.
const stragglerTimeout = 50 * time.Millisecond

// A quorum sends one caller's requests to all the servers at once, so the caller need not wait for the slowest server.
// Each server still gets the requests in order, so a release cannot overtake the acquire that it undoes.
type quorum struct {
	*Lock
	// lastResponse has a channel for each server, which receives the response to the latest request to that server. The
	// next request to the server waits on that channel.
	lastResponse []chan response
}

func (l *Lock) newQuorum() *quorum {
	return &quorum{Lock: l, lastResponse: make([]chan response, len(l.nodes))}
}

// A response is one server's reply or error.
type response struct {
	keylock.Reply
	err  error
	node *node
}

// A requestFunc sends one request to one server. previous is that server's response to the quorum's preceding request.
type requestFunc func(ctx context.Context, n *node, previous response) (keylock.Reply, error)

func acquireRequest(r keylock.Request) requestFunc {
	return func(ctx context.Context, n *node, _ response) (keylock.Reply, error) {
		return n.AcquireNoTimeout(ctx, r)
	}
}

func extendRequest(r keylock.Request, token lock.Token) requestFunc {
	return func(ctx context.Context, n *node, _ response) (keylock.Reply, error) { return n.Extend(ctx, r, token) }
}

func releaseRequest(r keylock.Request) requestFunc {
	return func(ctx context.Context, n *node, _ response) (keylock.Reply, error) {
		return keylock.Reply{}, n.Release(ctx, r)
	}
}

// asOldestWaiter returns r with a WaitingSince that is earlier than every mark, so that no waiter's mark can block a
// holder's renewal.
func asOldestWaiter(r keylock.Request) keylock.Request {
	r.WaitingSince = time.UnixMicro(1)
	return r
}

// releaseExcept releases the request's keys except those in keep, which must be sorted. It skips the servers that are
// known to have granted nothing, and does not wait for the responses.
func (q *quorum) releaseExcept(r keylock.Request, keep []string) {
	r.Keys = slices.DeleteFunc(slices.Clone(r.Keys), func(key string) bool {
		_, kept := slices.BinarySearch(keep, key)
		return kept
	})
	q.broadcast(func(ctx context.Context, n *node, previous response) (keylock.Reply, error) {
		if previous.err == nil && len(previous.Acquired) == 0 {
			return keylock.Reply{}, nil
		}
		return keylock.Reply{}, n.Release(ctx, r)
	})
}

// broadcast sends a request to every server, and returns a channel that receives each server's response.
func (q *quorum) broadcast(request requestFunc) <-chan response {
	responses := make(chan response, len(q.nodes))
	for i, n := range q.nodes {
		previousDone := q.lastResponse[i]
		done := make(chan response, 1)
		q.lastResponse[i] = done
		// The timeout starts now, so requests cannot pile up behind a stalled server.
		ctx, cancel := q.config.RequestContext(context.Background())
		q.requests.Go(func() {
			defer cancel()
			var previous response
			if previousDone != nil {
				previous = <-previousDone
			}
			reply, err := request(ctx, n, previous)
			if err == nil {
				n.isSlow.Store(false)
			}
			done <- response{reply, err, n}
			responses <- response{reply, err, n}
		})
	}
	return responses
}

// vote sends a request to every server and counts the responses. It fails unless a majority responds without an error.
//
// Once a majority has responded, vote waits for the other servers only while they can change the outcome, and for no
// longer than grace. If that wait times out, those servers are flagged as slow. Later votes do not wait for a slow
// server once they have a majority of responses.
func (q *quorum) vote(
	ctx context.Context, r keylock.Request, grace time.Duration, request requestFunc,
) (*tally, error) {
	responses := q.broadcast(request)
	t := newTally(q.nodes, r.Keys)
	var graceOver <-chan time.Time
	for {
		select {
		case resp := <-responses:
			if err := t.add(resp); err != nil {
				return nil, err
			}
		case <-graceOver:
			for _, n := range t.pending {
				n.isSlow.Store(true)
			}
			return t, nil
		case <-ctx.Done():
			return nil, ctx.Err()
		}

		if len(t.replies) < t.majority {
			continue
		}
		if t.isDecided() || t.onlySlowArePending() {
			return t, nil
		}
		if graceOver == nil {
			graceOver = time.After(grace)
		}
	}
}

// requireMajority sends a request to every server, and returns nil once it has succeeded on a majority.
func (q *quorum) requireMajority(ctx context.Context, request requestFunc) error {
	_, err := q.vote(ctx, keylock.Request{}, 0, request)
	return err
}
