package engine

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"shop/internal/batch"
	"shop/internal/order"
	"shop/internal/stock"
)

var config = batch.Config{BatchMax: 10, QueueMax: 10, Wait: 10 * time.Second, Concurrency: 4}

func (q *queue) send() *call {
	return q.add(&order.Request{}, batch.Purchase, []stock.LockKey{stock.ProductLockKey("a")})
}

func TestServerFailureFailsOnlyCallsPastHalfTheirTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := newQueue(config, func(ctx context.Context, _ *runningBatch) batch.Outcome {
			<-ctx.Done()
			return batch.Outcome{}
		})
		old := q.send()
		time.Sleep(config.Wait/2 + 1)
		young := q.send()
		q.recordServerFailure()
		q.recordServersHealthy()
		youngErr, _ := errors.AsType[*order.Error](q.wait(t.Context(), young).Err)
		if !errors.Is(old.result.Err, errUnavailable) || youngErr.Code != order.Busy {
			t.Fatalf("got %v and %v", old.result.Err, youngErr)
		}
	})
}

// If the call timed out during the write, its client would be told that nothing was changed.
func TestCallWhoseWriteIsInFlightAwaitsItsOutcome(t *testing.T) {
	for _, outcome := range []error{nil, &order.Retry{}} {
		synctest.Test(t, func(t *testing.T) {
			var q *queue
			q = newQueue(config, func(_ context.Context, b *runningBatch) batch.Outcome {
				calls := q.pinCalls(b)
				time.Sleep(2 * config.Wait)
				q.answer(calls, []order.Result{{Err: outcome}})
				return batch.Outcome{}
			})
			began := time.Now()
			err := q.wait(t.Context(), q.send()).Err
			if (err == nil) != (outcome == nil) || time.Since(began) != 2*config.Wait {
				t.Fatalf("after %s it got %v", time.Since(began), err)
			}
		})
	}
}
