package scenario

import (
	"context"
	"fmt"
	"sync"
	"time"

	"shop/internal/clock"
	"shop/loadtest/cluster"
	"shop/loadtest/internal/fault"
	"shop/loadtest/internal/trace"
	"shop/loadtest/internal/traffic"
	"shop/loadtest/stack"
)

// holderName is the instance that faults target. It gets one buyer, and the other instances get the rest.
const holderName = "A"

// A holderFault is a fault that must be injected between the lock holder's read and its write.
type holderFault struct {
	fault fault.Fault
	// settings apply only to the holder's instance.
	settings stack.Settings
	// summary says what the fault did. It is the start of the run's evidence.
	summary string
	// wait keeps the holder at the barrier for as long as the fault needs, and returns more evidence.
	wait func(*holder, context.Context) (string, error)
	// losesWrite says that the trace will show no write by the holder, which dies or loses PostgreSQL.
	losesWrite bool
	// mustCommit keeps other buyers away from before the holder's read until wait calls resumeSale.
	// Under a strategy with no lock, their orders could otherwise make the holder's write lose the race.
	mustCommit bool
}

// A holder is the instance that is stopped at the barrier, between its read and its write.
type holder struct {
	*cluster.Holder
	liveTrial
	read trace.Step
	// answer waits for the answer to the holder's one order.
	answer func() traffic.Attempt
	// overtaking is the first write that another instance made meanwhile, if any.
	overtaking trace.Step
	// blockedAll says that the wait for another instance to sell timed out, so the holder's read never went stale.
	blockedAll bool
	// resumeSale restarts the other buyers, if mustCommit has paused them.
	resumeSale func()
}

// holdersBuyer is the idempotency key, and the customer, of the one order that the holder gets.
const holdersBuyer = "the-holders-buyer"

// atHolder turns a holderFault into a value for Scenario.prepare. The argument starts the servers and links that the
// fault affects.
func atHolder(
	prepare func(*trial, context.Context) (holderFault, error),
) func(*trial, context.Context) (script, error) {
	return func(t *trial, ctx context.Context) (script, error) {
		f, err := prepare(t, ctx)
		if err != nil {
			return script{}, err
		}
		s, err := t.startFor(ctx, f)
		if err != nil {
			return script{}, err
		}
		inject := func(l liveTrial, ctx context.Context) (string, error) { return l.injectAtHolder(ctx, f) }
		return t.underTrickle(s, traffic.At(t.fleet.URLsExcept(holderName)...), inject), nil
	}
}

func (t *trial) startFor(ctx context.Context, f holderFault) (script, error) {
	if !f.losesWrite { // the holder's buyer must wait out the fault, or there would be no order to write
		f.settings = mergeSettings(f.settings, stack.Settings{"LOCK_WAIT": (t.LockTTL + 30*time.Second).String()})
	}
	return t.start(ctx, faultStock, f.settings)
}

// injectAtHolder stops the holder at the barrier, and takes the fault's steps.
// It returns when the holder's buyer has an answer.
func (l liveTrial) injectAtHolder(ctx context.Context, f holderFault) (evidence string, err error) {
	l.Fault.Holder = l.fleet.Instance(holderName).URL()
	if err := f.fault.Prepare.Do(ctx); err != nil {
		return "", err
	}
	resumeSale := func() {}
	if f.mustCommit && l.trickle.pause() {
		resumeSale = sync.OnceFunc(func() { l.trickle.resume(ctx) })
		defer resumeSale()
	}

	h, err := l.stopHolder(ctx)
	h.resumeSale = resumeSale
	defer h.answer()
	if err != nil {
		return "", fault.Missed("instance " + holderName + " never got the lock")
	}
	defer h.Release()

	l.Fault.Began = time.Now()
	if err := f.fault.Inject.Do(ctx); err != nil {
		return "", err
	}
	l.markHealthy() // marked again below if the fault has a Heal step
	evidence, err = f.wait(h, ctx)
	if h.overtaking.Event != "" && !f.losesWrite && l.trickle.pause() {
		// Another instance's commit could hold the row lock for so long that the holder drops its read.
		defer l.trickle.resume(ctx)
	}
	h.Release()
	if f.fault.Heal != nil {
		if err := f.fault.Heal(ctx); err != nil {
			return "", err
		}
		l.markHealthy()
	}
	if err == nil && l.Lease && !f.losesWrite && !h.blockedAll {
		err = h.awaitWrite(ctx)
	}
	return f.summary + " " + evidence, err
}

// stopHolder sends the holder its one buyer, and waits until that order is at the barrier.
// The returned holder's answer can be called even after an error.
func (l liveTrial) stopHolder(ctx context.Context) (h *holder, err error) {
	answered := make(chan traffic.Attempt, 1)
	h = &holder{liveTrial: l, answer: sync.OnceValue(func() traffic.Attempt { return <-answered })}
	waiting, cancel := context.WithTimeout(ctx, effectTimeout)
	defer cancel()
	h.Holder, err = l.fleet.StopAtOrder(waiting, holderName, holdersBuyer, func() {
		go func() { answered <- l.Buyers.Buy(ctx, l.Fault.Holder, holdersBuyer) }()
	})
	if err == nil {
		h.read = h.Reads[l.Buyers.SKU]
	}
	return h, err
}

// awaitWrite reports a missed fault if the holder drops its read, since there is then no stale write to test.
func (h *holder) awaitWrite(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, effectTimeout)
	defer cancel()
	if next, _ := h.Next(ctx, h.read.SKU, func(trace.Step) bool { return true }); !next.IsWrite() {
		return fault.Missed("the holder dropped its read without writing")
	}
	return nil
}

// untilOvertaken waits for another instance to sell. If none does, the fault has missed, unless the scenario
// bounds the outage. In that case the fault has landed, and the judge reports the outage.
func (h *holder) untilOvertaken(ctx context.Context) (evidence string, err error) {
	limit := effectTimeout + h.LockTTL
	outage := h.Bounds.Outage
	if outage > 0 {
		limit = outage + time.Second
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()

	h.overtaking, err = h.AwaitOtherWrite(ctx)
	if err == nil {
		delay := h.overtaking.Time.Sub(h.read.Time).Seconds()
		return fmt.Sprintf("Instance %s sold %.1f s after the holder's read.", h.overtaking.Instance, delay), nil
	}

	h.blockedAll = true
	if outage > 0 {
		return "No other instance sold.", nil
	}
	return "", fault.Missed("no other instance sold")
}

// pastItsLease keeps the holder from writing for longer than a lease lasts. The wait includes the half second by which
// etcd can be late in expiring a lease.
func (h *holder) pastItsLease(ctx context.Context) (evidence string, err error) {
	clock.Sleep(ctx, h.LockTTL+1500*time.Millisecond)
	evidence = fmt.Sprintf("The holder had not written %.1f s after its read.", time.Since(h.read.Time).Seconds())
	if !h.Renew {
		_, err = h.untilOvertaken(ctx)
	}
	h.markHealthy()
	return evidence, err
}

// noWait lets the holder go on as soon as the fault has been injected.
func (*holder) noWait(context.Context) (string, error) { return "", nil }
