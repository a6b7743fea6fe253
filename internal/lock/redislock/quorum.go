package redislock

import (
	"context"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"shop/internal/lock"
)

// A quorum talks to all of Redlock's servers at once and never waits for the
// slowest. Each server still gets the requests in order, so that a release
// cannot overtake the acquire that it undoes.
type quorum struct {
	base *base
	last []chan outcome // each server's latest request
}

type outcome struct {
	attempt
	err error
}

func newQuorum(b *base) *quorum {
	return &quorum{base: b, last: make([]chan outcome, len(b.nodes))}
}

// yes makes a vote of a plain answer.
func yes(ok bool, err error) (attempt, error) {
	if ok && err == nil {
		return attempt{token: 1}, nil
	}
	return attempt{}, err
}

func (q *quorum) each(request func(ctx context.Context, node redis.UniversalClient, last outcome) outcome) {
	for i, node := range q.base.nodes {
		previous, done := q.last[i], make(chan outcome, 1)
		q.last[i] = done
		// The time limit starts now, so requests cannot pile up behind a stalled server.
		ctx, cancel := q.base.config.Request(context.Background())
		q.base.requests.Go(func() {
			defer cancel()
			var last outcome
			if previous != nil {
				last = <-previous
			}
			done <- request(ctx, node, last)
		})
	}
}

// tell sends a request and waits for no answer.
func (q *quorum) tell(request func(ctx context.Context, node redis.UniversalClient, last outcome)) {
	q.each(func(ctx context.Context, node redis.UniversalClient, last outcome) outcome {
		request(ctx, node, last)
		return outcome{}
	})
}

type question func(context.Context, redis.UniversalClient) (attempt, error)

// ask returns as soon as the result is settled.
func (q *quorum) ask(ctx context.Context, request question) tally { return q.vote(ctx, request, false) }

// canvass is ask for a caller who can try again: it soon gives up on a split vote, which a stalled server would drag out.
func (q *quorum) canvass(ctx context.Context, request question) tally {
	return q.vote(ctx, request, true)
}

func (q *quorum) vote(ctx context.Context, request question, impatient bool) tally {
	size := len(q.base.nodes)
	outcomes := make(chan outcome, size)
	q.each(func(ctx context.Context, node redis.UniversalClient, _ outcome) outcome {
		got, err := request(ctx, node)
		outcomes <- outcome{got, err}
		return outcome{got, err}
	})

	t := tally{majority: size/2 + 1, retry: q.base.config.TTL / 3}
	var patience <-chan time.Time
	for range size {
		select {
		case o := <-outcomes:
			t.count(o)
		case <-patience:
			return t
		case <-ctx.Done():
			t.failure = ctx.Err()
			return t
		}
		if t.won() || t.refusals >= t.majority || t.failures > size-t.majority {
			break
		}
		if impatient && patience == nil && t.answers() >= t.majority {
			patience = time.After(20 * time.Millisecond)
		}
	}
	return t
}

type tally struct {
	majority           int
	tokens             []lock.Token
	refusals, failures int
	failure            error
	retry              time.Duration
}

func (t *tally) count(o outcome) {
	switch {
	case o.err != nil:
		t.failures++
		t.failure = o.err
	case o.token != 0:
		t.tokens = append(t.tokens, o.token)
	default:
		t.refusals++
		t.retry = min(t.retry, o.retry)
	}
}

func (t tally) answers() int { return len(t.tokens) + t.refusals }

func (t tally) won() bool { return len(t.tokens) >= t.majority }

// err is nil if a majority answered, yes or no.
func (t tally) err() error {
	if t.answers() >= t.majority {
		return nil
	}
	return fmt.Errorf("fewer than %d Redlock servers answer: %w", t.majority, t.failure)
}
