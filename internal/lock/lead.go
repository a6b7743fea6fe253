package lock

import (
	"context"
	"time"

	"shop/internal/clock"
)

// Lead runs term whenever this process holds key, until ctx ends. The term's
// context ends when the lease is lost. A frozen leader learns that late, so two
// terms can overlap, and term must be harmless when they do.
func (l *Locker) Lead(ctx context.Context, key string, term func(context.Context), failed func(error)) {
	for ctx.Err() == nil {
		lease, err := l.Acquire(ctx, key)
		if err != nil {
			if ctx.Err() == nil {
				failed(err)
			}
			clock.Sleep(ctx, 250*time.Millisecond)
			continue
		}
		leading, stepDown := context.WithCancel(ctx)
		context.AfterFunc(lease.state.lost, stepDown)
		term(leading)
		stepDown()
		_ = lease.Release()
	}
}
