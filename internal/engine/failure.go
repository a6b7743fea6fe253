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

// A diagnosis is what the error that ended a batch means.
type diagnosis struct {
	// failure is what the batcher must avoid.
	failure batch.Failure
	// lockedOrders has the orders whose rows another transaction has locked. The requests for those orders must pause.
	lockedOrders []uuid.UUID
	servers      serverState
	// timesAreUsual says that no timeout lengthened the batch, so the batcher may learn from its timing.
	timesAreUsual bool
	// warning is the message to log, or empty for no message.
	warning string
}

// A serverState is what a batch has shown of PostgreSQL and the lock server.
type serverState int

const (
	serversNotSeen serverState = iota
	serversWorking
	serversFailing
)

// diagnose interprets the error that ended a batch.
// cancelled says that the batcher stopped the batch. Most errors are then only a result of the cancellation.
func diagnose(err error, cancelled bool) diagnosis {
	blocked, isBlocked := errors.AsType[*store.BlockedWrite](err)
	switch {
	case isBlocked && len(blocked.Orders) > 0:
		return diagnosis{
			lockedOrders: blocked.Orders, servers: serversWorking,
			warning: "an order's row is locked by another transaction",
		}
	case isBlocked:
		return diagnosis{
			failure: batch.WriteBlocked, servers: serversWorking,
			warning: "a write waited in vain for a row that another transaction has locked, such as a holding",
		}
	case errors.Is(err, store.ErrLockTimeout):
		return diagnosis{failure: batch.TimedOut, servers: serversWorking}
	case errors.Is(err, store.ErrDeadlock):
		return diagnosis{
			servers: serversWorking,
			warning: "PostgreSQL ended a batch to break a deadlock; it is tried again",
		}
	case err == nil || errors.Is(err, store.ErrConflict) || errors.Is(err, errNobodyToServe):
		return diagnosis{servers: serversWorking, timesAreUsual: true}
	case errors.Is(err, store.ErrRejected):
		return diagnosis{failure: batch.Rejected}
	case cancelled && !errors.Is(err, store.ErrUnknown):
		return diagnosis{}
	}
	return diagnosis{servers: serversFailing, warning: "a batch failed"}
}

// run serves a batch, handles its failure if there is one, and returns the outcome for the batcher.
func (e *Engine) run(ctx context.Context, b *runningBatch) batch.Outcome {
	began := time.Now()
	err := e.serve(ctx, b)
	if !b.readAt.IsZero() && !b.readOnly {
		e.store.Metrics.LockWait.Observe(b.readAt.Sub(began).Seconds())
		e.store.Metrics.LockHold.Observe(time.Since(b.readAt).Seconds())
	}

	d := diagnose(err, ctx.Err() != nil)
	switch {
	case d.lockedOrders != nil:
		e.store.Log.Warn(d.warning, "order", d.lockedOrders[0])
		e.queue.blockOrders(b, d.lockedOrders)
	case d.failure == batch.WriteBlocked:
		e.store.Log.Warn(d.warning, "locks", keyNames(b.query().LockKeys))
	case d.failure == batch.Rejected && len(b.Waiters) == 1:
		e.store.Log.Warn("a write was rejected", "error", err)
		e.queue.giveUp(b.Waiters[0].Request, clientError(err))
	case d.warning != "":
		e.store.Log.Warn(d.warning, "error", err)
	}

	switch d.servers {
	case serversWorking:
		e.queue.serversWork()
	case serversFailing:
		pause := e.queue.serversFail()
		clock.Sleep(ctx, pause)
	case serversNotSeen:
	}

	outcome := batch.Outcome{Failure: d.failure}
	if d.timesAreUsual {
		outcome.ReadAt = b.readAt
	}
	return outcome
}
