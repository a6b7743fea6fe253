package engine

import (
	"context"
	"errors"
	"time"

	"shop/internal/clock"
	"shop/internal/guard"
	"shop/internal/order"
	"shop/internal/store"
)

// serve takes every change of stock through the same steps: lock, read, decide, write, release, answer. A batch of one
// request is answered before the release. Requests that serve leaves unanswered keep their place in the queue.
func (e *Engine) serve(ctx context.Context, b *runningBatch) error {
	// The connection comes first, so that an instance that has lost its database contends for no lock.
	session, err := e.store.NewSession(ctx)
	if err != nil {
		return err
	}
	defer session.Close(ctx)
	section := e.guardFor(b).Enter(session)
	defer section.Release()

	snapshot, err := e.lockAndRead(ctx, b, section, session)
	if err != nil {
		return err
	}
	b.markRead()
	err = e.simulateWork(ctx, b, snapshot)
	if err != nil {
		return err
	}

	calls := e.queue.pinCalls(b) // From here on, these calls cannot time out.
	decision := order.Decide(snapshot, e.config.Reservations, requestsOf(calls))

	err = write(ctx, decision, section, session)

	// Answering wakes a goroutine for each call. Those goroutines would compete with the release for the CPU, and so
	// keep other instances waiting for the lock.
	if len(calls) > 1 {
		releaseBeforeAnswering(section)
	}

	e.answer(calls, snapshot, decision, err)
	return err
}

// guardFor returns the guard for a batch, and sets b.isReadOnly. If the batch's requests will probably all be refused,
// as after a sell-out, the guard takes no lock.
func (e *Engine) guardFor(b *runningBatch) guard.Guard {
	b.isReadOnly = len(b.Waiters) > 0 && e.productHints.predictsNoWrite(b.Waiters)
	if b.isReadOnly {
		return guard.ReadOnly()
	}
	return e.config.Guard
}

// simulateWork sleeps to simulate business logic between the read and the write. It is also where the lab's Barrier can
// stop a holder. A batch that changes nothing skips both.
func (e *Engine) simulateWork(ctx context.Context, b *runningBatch, snapshot order.Snapshot) error {
	hasWork := e.config.SimulatedWork != 0 || e.config.SimulatedWorkPerOrder != 0
	if b.isReadOnly || (!hasWork && !e.config.Barrier.isArmed()) {
		return nil
	}

	decision := order.Decide(snapshot, e.config.Reservations, b.query().Requests)
	if !decision.HasWrites() {
		return nil
	}
	if err := e.config.Barrier.pauseIfMatched(ctx, &decision.Change); err != nil {
		return err
	}

	work := e.config.SimulatedWork
	for _, result := range decision.Results {
		// Refusals, replays and expiries add no work.
		if result.NeedsCommit && !result.Replayed && result.Order.Status != order.Expired {
			work += e.config.SimulatedWorkPerOrder
		}
	}
	clock.Sleep(ctx, work)
	return ctx.Err()
}

// write commits the decision's change. It returns nil only once the results are durable.
func write(ctx context.Context, decision *order.Decision, section guard.Section, session *store.Session) error {
	if !decision.HasWrites() {
		if decision.AnySucceeded() {
			// A success without a write, such as a replay, reports an earlier commit. That commit may not have
			// reached the synchronous standby yet, and a failover would then lose it.
			return session.AwaitStandby(ctx)
		}
		return nil
	}
	written, err := section.Write(ctx, &decision.Change)
	for _, row := range written {
		decision.CorrectCounts(row.SKU, row.Counts)
	}
	return err
}

// releaseBeforeAnswering starts the release, and waits briefly for the release to finish.
// The wait is bounded, so that a slow lock server does not delay the answers for long.
func releaseBeforeAnswering(section guard.Section) {
	released := make(chan struct{})
	go func() {
		defer close(released)
		section.Release()
	}()
	select {
	case <-released:
	case <-time.After(5 * time.Millisecond):
	}
}

// answer gives the calls their results if writeErr is nil. Otherwise the calls stay queued, and are decided again in a
// later batch. The exception is a write whose outcome is unknown: the calls that depend on it get errOutcomeUnknown.
func (e *Engine) answer(calls []*call, snapshot order.Snapshot, decision *order.Decision, writeErr error) {
	for i, result := range decision.Results {
		switch {
		case errors.Is(writeErr, store.ErrOutcomeUnknown) && result.NeedsCommit:
			decision.Results[i].Err = errOutcomeUnknown
		case writeErr != nil:
			missing, _ := result.NeedsRetry()
			decision.Results[i].Err = &order.Retry{Missing: missing}
		}
	}
	e.productHints.update(calls, snapshot, decision.HasWrites())
	if answered := e.queue.answer(calls, decision.Results); answered > 0 {
		e.store.Metrics.BatchSize.Observe(float64(answered))
	}
	if writeErr == nil {
		e.store.Metrics.Expired.Add(float64(decision.ExpiredCount))
	}
}
