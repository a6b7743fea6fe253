package engine

import (
	"context"
	"errors"
	"time"

	"github.com/google/uuid"

	"shop/internal/batch"
	"shop/internal/clock"
	"shop/internal/store"
)

// A diagnosis says how to handle the error that ended a batch.
type diagnosis struct {
	// failure is reported to the batcher.
	failure batch.Failure
	// lockedOrders has the orders whose rows another transaction has locked. The requests for those orders must pause.
	lockedOrders []uuid.UUID
	servers      serverState
	// timingIsTypical says that the batch ended normally or in a conflict, so its timing may go into the batcher's
	// estimates.
	timingIsTypical bool
	// warning is the message to log, or empty for no message.
	warning string
}

// A serverState is what a batch's outcome shows about the health of PostgreSQL and the lock server.
type serverState int

const (
	serversUntested serverState = iota
	serversWorking
	serversFailing
)

// diagnose interprets the error that ended a batch.
// cancelled says that the batcher stopped the batch. Most errors are then only a result of the cancellation.
func diagnose(err error, cancelled bool) diagnosis {
	blocked, isBlocked := errors.AsType[*store.BlockedWriteError](err)
	switch {
	case isBlocked && len(blocked.Orders) > 0:
		return diagnosis{
			lockedOrders: blocked.Orders, servers: serversWorking,
			warning: "an order's row is locked by another transaction",
		}
	case isBlocked:
		return diagnosis{
			failure: batch.WriteBlocked, servers: serversWorking,
			warning: "a write timed out on a row that another transaction has locked, such as a row of holdings",
		}
	case errors.Is(err, store.ErrLockTimeout):
		return diagnosis{failure: batch.TimedOut, servers: serversWorking}
	case errors.Is(err, store.ErrDeadlock):
		return diagnosis{
			servers: serversWorking,
			warning: "PostgreSQL ended a batch to break a deadlock; the batch will be retried",
		}
	case err == nil || errors.Is(err, store.ErrConflict) || errors.Is(err, errEmptyBatch):
		return diagnosis{servers: serversWorking, timingIsTypical: true}
	case errors.Is(err, store.ErrRejected):
		return diagnosis{failure: batch.Rejected}
	case cancelled && !errors.Is(err, store.ErrOutcomeUnknown):
		return diagnosis{}
	}
	return diagnosis{servers: serversFailing, warning: "a batch failed"}
}

// runBatch serves a batch, handles its failure if there is one, and returns the outcome for the batcher.
func (e *Engine) runBatch(ctx context.Context, b *runningBatch) batch.Outcome {
	began := time.Now()
	err := e.serve(ctx, b)
	if !b.readAt.IsZero() && !b.isReadOnly {
		e.store.Metrics.LockWait.Observe(b.readAt.Sub(began).Seconds())
		e.store.Metrics.LockHold.Observe(time.Since(b.readAt).Seconds())
	}

	d := diagnose(err, ctx.Err() != nil)
	switch {
	case d.lockedOrders != nil:
		e.store.Log.Warn(d.warning, "order", d.lockedOrders[0])
		e.queue.blockOrders(b, d.lockedOrders)
	case d.failure == batch.WriteBlocked:
		e.store.Log.Warn(d.warning, "locks", lockKeyNamesForLog(b.query().LockKeys))
	case d.failure == batch.Rejected && len(b.Waiters) == 1:
		e.store.Log.Warn("a write was rejected", "error", err)
		e.queue.failCall(b.Waiters[0].Request, serverFailureError(err))
	case d.warning != "":
		e.store.Log.Warn(d.warning, "error", err)
	}

	switch d.servers {
	case serversWorking:
		e.queue.recordServersHealthy()
	case serversFailing:
		pause := e.queue.recordServerFailure()
		clock.Sleep(ctx, pause)
	case serversUntested:
	}

	outcome := batch.Outcome{Failure: d.failure}
	if d.timingIsTypical {
		outcome.ReadAt = b.readAt
	}
	return outcome
}
