package postgres

import (
	"context"
	"sync"
	"time"
)

const (
	watchEvery = time.Second
	// watchTimeout allows for a ping that fails, a search, and a new connection.
	watchTimeout = 5 * time.Second
)

// WhileReachable runs work whenever the primary answers, until ctx ends. The context of work ends when
// the primary stops answering, so that an instance that can do nothing gives up what others could use.
func (p *Pool) WhileReachable(ctx context.Context, work func(context.Context), lost func(error)) {
	for ctx.Err() == nil {
		if p.pingInTime(ctx) != nil {
			pause(ctx, askAgain)
			continue
		}
		reachable, stop := context.WithCancel(ctx)
		var working sync.WaitGroup
		working.Go(func() { work(reachable) })
		var err error
		for err == nil && pause(ctx, watchEvery) {
			err = p.pingInTime(ctx)
		}
		if ctx.Err() == nil {
			lost(err)
		}
		stop()
		working.Wait()
	}
}

func (p *Pool) pingInTime(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, watchTimeout)
	defer cancel()
	return p.Ping(ctx)
}
