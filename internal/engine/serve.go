package engine

import (
	"context"
	"errors"
	"slices"
	"time"

	"shop/internal/batch"
	"shop/internal/guard"
	"shop/internal/lock"
	"shop/internal/order"
	"shop/internal/postgres"
	"shop/internal/stock"
	"shop/internal/store"
)

// serve is the one path of every change of stock: lock, read, decide, write, release, answer.
// Requests that it leaves unanswered keep their place in the queue.
func (e *Engine) serve(ctx context.Context, b *runningBatch) error {
	// The connection comes first, so that an instance that has lost its database contends for no lock.
	session, err := e.store.NewSession(ctx)
	if err != nil {
		return err
	}
	defer session.Close(ctx)
	section := e.guardFor(b).Enter(session)
	defer section.Release()

	if err := e.lock(ctx, b, section, session); err != nil || len(b.Waiters) == 0 {
		return err
	}

	snapshot, err := section.Read(ctx, b.query()) // if nobody could join the batch, this also locks, which saves a round trip
	if err != nil {
		return err
	}
	b.markRead()
	if err := e.simulateWork(ctx, b, snapshot); err != nil {
		return err
	}

	calls := e.queue.pin(b) // from here on, none of them can give up
	decision := order.Decide(snapshot, e.config.Reservations, requestsOf(calls))

	err = write(ctx, decision, section, session)

	if len(calls) > 1 { // many answers would crowd the release off the processor, and keep other instances waiting
		releaseFirst(section)
	}

	e.answer(calls, snapshot, decision, err)
	return err
}

// guardFor spares the lock for a batch that will probably be refused whole, as after a sell-out.
func (e *Engine) guardFor(b *runningBatch) guard.Guard {
	if b.readOnly = !b.ForStuckKeys() && e.hints.allUnchanged(b.Waiters); b.readOnly {
		return guard.ReadOnly()
	}
	return e.config.Guard
}

// lock locks the keys that the batcher asks for, until that has settled who is in the batch.
func (e *Engine) lock(ctx context.Context, b *runningBatch, section guard.Section, session *store.Session) (err error) {
	for wereStuck := b.ForStuckKeys(); len(b.ToLock) > 0; wereStuck = false {
		var missed, blocked []stock.Key
		if keys := withoutOrders(b.ToLock); len(keys) > 0 {
			missed, err = section.Lock(ctx, keys, b.Timeout)
		}
		// A free lease is not a free row, and a stuck key may be stuck on either.
		if err == nil && wereStuck && len(missed) < len(b.ToLock) {
			won := slices.DeleteFunc(slices.Clone(b.ToLock), func(key stock.Key) bool { return slices.Contains(missed, key) })
			blocked, err = session.CheckRows(ctx, won, b.Timeout)
		}
		if err != nil {
			return err
		}
		e.queue.locked(b, slices.Concat(missed, blocked))
	}
	return nil
}

// simulateWork stands for business logic between the read and the write, and is where the lab can stop a holder. A batch that changes nothing has none.
func (e *Engine) simulateWork(ctx context.Context, b *runningBatch, snapshot order.Snapshot) error {
	if b.readOnly || e.config.SimulatedWork == 0 && e.config.SimulatedWorkPerOrder == 0 && !e.config.Barrier.isArmed() {
		return nil
	}
	decision, work := order.Decide(snapshot, e.config.Reservations, b.query().Requests), e.config.SimulatedWork
	if !decision.Writes() {
		return nil
	}
	if err := e.config.Barrier.pass(ctx, &decision.Change); err != nil {
		return err
	}
	for _, result := range decision.Results {
		if result.NeedsCommit && !result.Replayed && result.Order.Status != order.Expired {
			work += e.config.SimulatedWorkPerOrder
		}
	}
	return lock.Sleep(ctx, work, nil)
}

// write makes the decision's results true, and durable.
func write(ctx context.Context, decision *order.Decision, section guard.Section, session *store.Session) error {
	if !decision.Writes() {
		if decision.Granted() { // that yes rests on an earlier commit, which may have reached only one server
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

// releaseFirst gives the release a head start. Answers do not wait long for a slow lock server.
func releaseFirst(section guard.Section) {
	released := make(chan struct{})
	go func() {
		defer close(released)
		section.Release()
	}()
	_ = lock.Sleep(context.Background(), 5*time.Millisecond, released)
}

// answer gives the calls their results, as far as the outcome of the write allows. The others are decided again in a later batch.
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
	e.hints.learn(calls, snapshot, decision.Writes())
	if answered := e.queue.answer(calls, decision.Results); answered > 0 {
		e.store.Metrics.BatchSize.Observe(float64(answered))
	}
	if writeErr == nil {
		e.store.Metrics.Expired.Add(float64(decision.Expired))
	}
}

// run serves a batch, and tells the batcher what got in its way.
func (e *Engine) run(ctx context.Context, b *runningBatch) batch.Outcome {
	began, err := time.Now(), e.serve(ctx, b)
	outcome := batch.Outcome{ReadAt: b.readAt}
	if !b.readAt.IsZero() && !b.readOnly {
		e.store.Metrics.LockWait.Observe(b.readAt.Sub(began).Seconds())
		e.store.Metrics.LockHold.Observe(time.Since(b.readAt).Seconds())
	}
	timeout, timedOut := errors.AsType[*store.LockTimeout](err)
	if timedOut {
		// Its length was our own timeout, and says nothing of how long batches take.
		outcome = batch.Outcome{Stuck: timeout.Keys, Split: len(timeout.Keys) == 0 && !b.readAt.IsZero()}
		if outcome.Split {
			e.store.Log.Warn("a write waited in vain for a row that another transaction has locked, such as a holding",
				"locks", keyNames(b.query().Keys))
		}
		if ids := stock.Names(timeout.Keys, stock.OrderKind); ids != nil {
			e.store.Log.Warn("an order's row is locked by another transaction", "order", ids[0])
			e.queue.waitForOrders(b, timeout.Keys)
		}
	}
	outcome.TimedOut = timedOut || postgres.LockTimeout(err) // the second is a wait for a row of pg-lease
	switch {
	case errors.Is(err, store.ErrDeadlock):
		e.store.Log.Warn("PostgreSQL ended a batch to break a deadlock; it is tried again", "error", err)
		e.queue.serversWork()
	case err == nil || errors.Is(err, store.ErrConflict):
		e.queue.serversWork()
	case errors.Is(err, store.ErrRejected):
		if outcome = (batch.Outcome{Split: true}); len(b.Waiters) == 1 {
			e.store.Log.Warn("a write was rejected", "error", err)
			e.queue.giveUp(b.Waiters[0].Request, clientError(err))
		}
	case ctx.Err() == nil || errors.Is(err, store.ErrUnknown):
		e.store.Log.Warn("a batch failed", "error", err)
		outcome.ReadAt = time.Time{}
		_ = lock.Sleep(ctx, e.queue.serversFail(), nil)
	}
	return outcome
}
