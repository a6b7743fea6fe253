package lock

import (
	"context"
	"time"

	"shop/internal/clock"
)

// electionRetryDelay is how long RunAsLeader waits after it has failed to acquire the lock.
const electionRetryDelay = 250 * time.Millisecond

// RunAsLeader uses the lock on key for leader election, until ctx ends. Whenever this process acquires the lock,
// RunAsLeader calls lead, and releases the lock when lead returns. It passes each failure to acquire the lock to
// onError, and tries again.
//
// The context of lead ends when the lease is lost. A leader that was paused learns of the loss late, so lead must be
// safe to run in two processes at once.
func (l *Locker) RunAsLeader(ctx context.Context, key string, lead func(context.Context), onError func(error)) {
	for ctx.Err() == nil {
		lease, err := l.Acquire(ctx, key)
		if err != nil {
			if ctx.Err() == nil {
				onError(err)
			}
			clock.Sleep(ctx, electionRetryDelay)
			continue
		}

		leaderCtx, stepDown := context.WithCancel(ctx)
		context.AfterFunc(lease.state.lost, stepDown)
		lead(leaderCtx)
		stepDown()
		_ = lease.Release()
	}
}
