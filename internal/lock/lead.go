package lock

import (
	"context"
	"time"

	"shop/internal/clock"
)

// campaignRetryPause is how long Lead waits after it has failed to acquire the lock.
const campaignRetryPause = 250 * time.Millisecond

// Lead runs term whenever this process holds key, until ctx ends. It reports each failure to acquire key to onError.
//
// The term's context ends when the lease is lost. A frozen leader learns of the loss late, so two terms can overlap,
// and term must be harmless when they do.
func (l *Locker) Lead(ctx context.Context, key string, term func(context.Context), onError func(error)) {
	for ctx.Err() == nil {
		lease, err := l.Acquire(ctx, key)
		if err != nil {
			if ctx.Err() == nil {
				onError(err)
			}
			clock.Sleep(ctx, campaignRetryPause)
			continue
		}

		leading, stepDown := context.WithCancel(ctx)
		context.AfterFunc(lease.state.lost, stepDown)
		term(leading)
		stepDown()
		_ = lease.Release()
	}
}
