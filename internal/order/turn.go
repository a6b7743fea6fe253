package order

import (
	"context"
	"errors"
	"slices"
	"time"

	"shop/internal/guard"
	"shop/internal/lock"
	"shop/internal/postgres"
	"shop/internal/schedule"
	"shop/internal/stock"
)

// releasePatience is how long answers wait for a lock server that is slow to release.
const releasePatience = 5 * time.Millisecond

// A turn serves one batch. Requests that it leaves unanswered keep their place in the queue.
type turn struct {
	*Service
	*schedule.Turn[*request]
	watch   *watch
	session *stock.Session
	hold    guard.Hold
}

// run is the one path of every change of stock.
func (t *turn) run(ctx context.Context) (err error) {
	// The connection comes first, so that an instance that has lost its database contends for no lock.
	if t.session, err = t.store.Open(ctx); err != nil {
		return err
	}
	defer t.session.Close(ctx)
	if t.refusing.Load() && !t.Doubtful() {
		return t.peek(ctx)
	}
	t.hold = t.config.Guard.Hold(t.session)
	defer t.hold.Release()

	began := time.Now()
	if got, err := t.take(ctx); err != nil || !got {
		return err
	}
	facts, requests, err := t.read(ctx, t.hold.Read)
	if err != nil || len(requests) == 0 {
		return err
	}
	held := time.Now()
	t.store.Metrics.LockWait.Observe(held.Sub(began).Seconds())
	defer func() { t.store.Metrics.LockHold.Observe(time.Since(held).Seconds()) }()
	if err := t.simulateWork(ctx, facts, requests); err != nil {
		return err
	}

	requests = t.Pin()
	draft := decide(facts, requests)
	err = t.commit(ctx, draft)
	if len(requests) > 1 { // many answers would crowd the release off the processor, and keep other instances waiting
		t.releaseSoon()
	}
	t.answer(requests, draft, err)
	return err
}

// peek serves a batch from a fresh read without the guard, if that batch changes nothing.
func (t *turn) peek(ctx context.Context) error {
	facts, requests, err := t.read(ctx, t.session.Read)
	if err != nil || len(requests) == 0 {
		return err
	}
	requests = t.Pin()
	draft := decide(facts, requests)
	if draft.writes() {
		err = stock.ErrAgain
	} else {
		err = t.commit(ctx, draft)
	}
	t.answer(requests, draft, err)
	return err
}

// take waits for the turn's names, if that is to come before the read, and then tries for
// those of the requests that have come meanwhile. It reports whether the turn can go on.
func (t *turn) take(ctx context.Context) (bool, error) {
	if !t.Early() {
		return true, nil
	}
	names, patience := t.Names()
	missed, err := t.hold.Take(ctx, names, patience)
	if won := stock.Without(names, missed); err == nil && t.Doubtful() && len(won) > 0 {
		var stuck []string
		stuck, err = t.session.CheckRows(ctx, won, patience)
		missed = append(slices.Clip(missed), stuck...)
	}
	if err == nil && t.Doubtful() && patience > 0 && len(missed) > 0 {
		t.store.Log.Warn("requests are waiting for a lock or a row that another keeps", "lock", stock.LockName(missed[0]))
	}
	if err != nil || !t.Took(missed) {
		return false, err
	}
	if more := t.Widen(); more != nil {
		missed, err = t.hold.Take(ctx, more, 0)
		t.Forgo(missed)
	}
	return true, err
}

// read closes the batch and then reads, so that the read falls within each of its requests.
func (t *turn) read(ctx context.Context, read reader) (facts, []*request, error) {
	batch := t.Turn.Close()
	if len(batch.Requests) == 0 {
		return facts{}, nil, nil
	}
	facts, err := readFacts(ctx, t.session, read, stock.Query{Names: batch.Names, Patience: batch.Patience}, batch.Requests)
	if err == nil {
		err = t.findLocked(ctx, &facts)
	}
	if err != nil {
		return facts, nil, err
	}
	t.watch.holding.Store(true)
	t.groups.learn(facts.Rows)
	return facts, t.Held(facts.Withheld), nil
}

// simulateWork stands for business logic between the read and the write. A batch that changes nothing has none.
func (t *turn) simulateWork(ctx context.Context, facts facts, requests []*request) error {
	if t.config.SimulatedWork == 0 && t.config.SimulatedWorkPerOrder == 0 {
		return nil
	}
	draft, work := decide(facts, requests), t.config.SimulatedWork
	if !draft.writes() {
		return nil
	}
	for _, v := range draft.verdicts {
		if v.staked && !v.replayed {
			work += t.config.SimulatedWorkPerOrder
		}
	}
	return lock.Sleep(ctx, work, nil)
}

// commit makes the draft's verdicts true, and durable.
func (t *turn) commit(ctx context.Context, d *draft) error {
	if !d.writes() {
		// A yes now repeats an earlier commit, which may have reached only one server.
		if slices.ContainsFunc(d.verdicts, func(v verdict) bool { return v.refusal == nil && !v.postponed }) {
			return t.session.AwaitStandby(ctx)
		}
		return nil
	}
	written, err := t.hold.Write(ctx, d.change())
	if _, blocked := errors.AsType[*stock.Blocked](err); blocked && len(d.changed) > 0 {
		t.lockedOrders.raise(suspectFor)
	}
	for _, row := range written {
		d.correct(row)
	}
	return err
}

// releaseSoon gives the release a head start.
func (t *turn) releaseSoon() {
	released := make(chan struct{})
	go func() {
		defer close(released)
		t.hold.Release()
	}()
	_ = lock.Sleep(context.Background(), releasePatience, released)
}

// answer gives the requests their verdicts, as far as the outcome of the commit allows.
func (t *turn) answer(requests []*request, d *draft, outcome error) {
	unknown, answered := errors.Is(outcome, stock.ErrUnknown), 0
	for i, r := range requests {
		switch v := d.verdicts[i]; {
		case unknown && v.staked:
			r.answer = refuse(errOutcomeUnknown)
		case postgres.DuplicateID(outcome) && v.staked:
			r.answer = refuse(errUnavailable)
		case outcome != nil || v.postponed:
			r.answer.postponed = true
			t.name(r)
		default:
			r.answer = v.answer
			answered++
		}
	}
	t.refusing.Store(answered > 0 && !d.writes() && !t.config.Unqueued)
	if answered > 0 {
		t.store.Metrics.BatchSize.Observe(float64(answered))
	}
	if outcome == nil {
		t.store.Metrics.Expired.Add(float64(d.expired()))
	}
	t.Answer(func(r *request) bool { return !r.answer.postponed })
}
