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

// serve takes every change of stock through the same steps: lock, read, decide, write, release, answer.
// Requests that serve leaves unanswered keep their place in the queue.
func (e *Engine) serve(ctx context.Context, b *runningBatch) error {
	// The connection comes first, so that an instance that has lost its database contends for no lock.
	session, err := e.store.NewSession(ctx)
	if err != nil {
		return err
	}
	defer session.Close(ctx)
	section := e.guardFor(b).Enter(session)
	defer section.Release()

	snapshot, err := e.acquire(ctx, b, section, session)
	if err != nil {
		return err
	}
	b.markRead()
	err = e.simulateWork(ctx, b, snapshot)
	if err != nil {
		return err
	}

	calls := e.queue.pin(b) // From here on, these calls cannot give up.
	decision := order.Decide(snapshot, e.config.Reservations, requestsOf(calls))

	err = write(ctx, decision, section, session)

	// Many answers would compete with the release for the processor, and so keep other instances waiting.
	if len(calls) > 1 {
		releaseFirst(section)
	}

	e.answer(calls, snapshot, decision, err)
	return err
}

// guardFor skips the lock for a batch whose requests will probably all be refused, as after a sell-out.
func (e *Engine) guardFor(b *runningBatch) guard.Guard {
	b.readOnly = len(b.Waiters) > 0 && e.lastSeen.allUnchanged(b.Waiters)
	if b.readOnly {
		return guard.ReadOnly()
	}
	return e.config.Guard
}

// simulateWork stands for business logic between the read and the write, and is where the lab can stop a holder.
// A batch that changes nothing skips the work.
func (e *Engine) simulateWork(ctx context.Context, b *runningBatch, snapshot order.Snapshot) error {
	hasWork := e.config.SimulatedWork != 0 || e.config.SimulatedWorkPerOrder != 0
	if b.readOnly || (!hasWork && !e.config.Barrier.isArmed()) {
		return nil
	}

	decision := order.Decide(snapshot, e.config.Reservations, b.query().Requests)
	if !decision.Writes() {
		return nil
	}
	if err := e.config.Barrier.pass(ctx, &decision.Change); err != nil {
		return err
	}

	work := e.config.SimulatedWork
	for _, result := range decision.Results {
		if result.NeedsCommit && !result.Replayed && result.Order.Status != order.Expired {
			work += e.config.SimulatedWorkPerOrder
		}
	}
	clock.Sleep(ctx, work)
	return ctx.Err()
}

// write commits the decision's change. It returns nil only once the results are durable.
func write(ctx context.Context, decision *order.Decision, section guard.Section, session *store.Session) error {
	if !decision.Writes() {
		if decision.Granted() {
			// A success without a write depends on an earlier commit, which may not have reached the standby.
			return session.AwaitStandby(ctx)
		}
		return nil
	}
	written, err := section.Write(ctx, &decision.Change)
	for _, row := range written {
		decision.Rebase(row.SKU, row.Counts)
	}
	return err
}

// releaseFirst starts the release, and waits briefly for the release to finish.
// The wait is bounded, so that a slow lock server does not delay the answers for long.
func releaseFirst(section guard.Section) {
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

// answer gives the calls their results, as far as the outcome of the write allows.
// A call that gets no result is decided again in a later batch.
func (e *Engine) answer(calls []*call, snapshot order.Snapshot, decision *order.Decision, writeErr error) {
	for i, result := range decision.Results {
		switch {
		case errors.Is(writeErr, store.ErrUnknown) && result.NeedsCommit:
			decision.Results[i].Err = errOutcomeUnknown
		case writeErr != nil:
			missing, _ := result.Missing()
			decision.Results[i].Err = &order.Retry{Missing: missing}
		}
	}
	e.lastSeen.learn(calls, snapshot, decision.Writes())
	if answered := e.queue.answer(calls, decision.Results); answered > 0 {
		e.store.Metrics.BatchSize.Observe(float64(answered))
	}
	if writeErr == nil {
		e.store.Metrics.Expired.Add(float64(decision.Expired))
	}
}
