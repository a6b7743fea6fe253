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

// holderName names the instance that a holderFault targets. Before the fault, that instance gets one buyer, whose order
// stops at the barrier. The steady load goes only to the other instances.
const holderName = "A"

// A holderFault is a fault that must be injected between the lock holder's read and its write. The lab stops the holder
// at that point, which is called the barrier, until the fault has had its effect.
type holderFault struct {
	fault fault.Fault
	// settings apply only to the holder's instance.
	settings stack.Settings
	// summary says what the fault did. It is the start of the run's evidence.
	summary string
	// wait is called after the fault has been injected, and returns more evidence once the fault has had its effect.
	// The holder stays at the barrier until wait returns, unless wait resumes the holder itself.
	wait func(*holder, context.Context) (string, error)
	// writeIsUntraced says that the trace will show no write by the holder, because the holder is killed or gets no
	// reply from PostgreSQL. The write may still have committed.
	writeIsUntraced bool
	// mustCommit pauses the other buyers, from before the holder's read until wait calls resumeOtherBuyers. Under a
	// strategy with no lock, their orders could otherwise conflict with the holder's write, which would then not
	// commit.
	mustCommit bool
}

// A holder is the instance that is stopped at the barrier, between its read and its write.
type holder struct {
	*cluster.Holder
	liveTrial
	// read is the trace's entry for the holder's read of the product.
	read trace.Entry
	// awaitAnswer waits for the response to the holder's only order.
	awaitAnswer func() traffic.Attempt
	// otherWrite is the first write that another instance made while the holder was stopped, if any.
	otherWrite trace.Entry
	// blockedAllSales says that the wait for another instance to sell timed out, so the holder's read never went stale.
	blockedAllSales bool
	// resumeOtherBuyers restarts the other buyers, if mustCommit has paused them.
	resumeOtherBuyers func()
}

// holdersBuyer is the idempotency key, and the customer, of the one order that the holder gets.
const holdersBuyer = "the-holders-buyer"

// atHolder returns a value for Scenario.prepare that injects a holderFault under the steady load. Its argument starts
// any servers and links that the fault needs, and returns the fault.
func atHolder(
	prepare func(*trial, context.Context) (holderFault, error),
) func(*trial, context.Context) (preparedRun, error) {
	return func(t *trial, ctx context.Context) (preparedRun, error) {
		f, err := prepare(t, ctx)
		if err != nil {
			return preparedRun{}, err
		}
		run, err := t.startForHolderFault(ctx, f)
		if err != nil {
			return preparedRun{}, err
		}
		inject := func(l liveTrial, ctx context.Context) (string, error) { return l.injectAtHolder(ctx, f) }
		return t.underSteadyLoad(run, traffic.FixedURLs(t.fleet.URLsExcept(holderName)...), inject), nil
	}
}

// startForHolderFault starts the instances, and gives the holder's instance the fault's settings.
func (t *trial) startForHolderFault(ctx context.Context, f holderFault) (preparedRun, error) {
	if !f.writeIsUntraced {
		// The holder's request must not time out during the fault, or there would be no order to write.
		f.settings = mergeSettings(f.settings, stack.Settings{"LOCK_WAIT": (t.LockTTL + 30*time.Second).String()})
	}
	return t.startInstances(ctx, faultStock, f.settings)
}

// injectAtHolder stops the holder at the barrier, injects the fault, lets the holder go on, and heals the fault. It
// returns when the holder's buyer has a response.
func (l liveTrial) injectAtHolder(ctx context.Context, f holderFault) (evidence string, err error) {
	l.Fault.Holder = l.fleet.Instance(holderName).URL()
	if err := f.fault.Prepare.Do(ctx); err != nil {
		return "", err
	}
	resumeOtherBuyers := func() {}
	if f.mustCommit && l.steadyLoad.pause() {
		resumeOtherBuyers = sync.OnceFunc(func() { l.steadyLoad.start(ctx) })
		defer resumeOtherBuyers()
	}

	h, err := l.stopHolder(ctx)
	h.resumeOtherBuyers = resumeOtherBuyers
	defer h.awaitAnswer()
	if err != nil {
		return "", fault.Missed("instance " + holderName + " never got the lock")
	}
	defer h.Resume()

	l.Fault.Began = time.Now()
	if err := f.fault.Inject.Do(ctx); err != nil {
		return "", err
	}
	l.markFaultEnded() // If the fault has a Heal phase, the end is marked again after that phase.
	evidence, err = f.wait(h, ctx)
	willWriteFromStaleRead := h.otherWrite.Event != "" && !f.writeIsUntraced
	if willWriteFromStaleRead && l.steadyLoad.pause() {
		// The other buyers are paused until the holder has written. Their commits could otherwise hold the row lock
		// for so long that the holder gives up its write.
		defer l.steadyLoad.start(ctx)
	}
	h.Resume()
	if f.fault.Heal != nil {
		if err := f.fault.Heal(ctx); err != nil {
			return "", err
		}
		l.markFaultEnded()
	}
	if err == nil && l.Lease && !f.writeIsUntraced && !h.blockedAllSales {
		err = h.awaitWrite(ctx)
	}
	return f.summary + " " + evidence, err
}

// stopHolder sends the holder its only order, and waits until that order is at the barrier. It returns a holder even
// with an error, so that the caller can call awaitAnswer.
func (l liveTrial) stopHolder(ctx context.Context) (h *holder, err error) {
	answered := make(chan traffic.Attempt, 1)
	h = &holder{liveTrial: l, awaitAnswer: sync.OnceValue(func() traffic.Attempt { return <-answered })}
	waitCtx, cancel := context.WithTimeout(ctx, effectTimeout)
	defer cancel()
	h.Holder, err = l.fleet.StopAtBarrier(waitCtx, holderName, holdersBuyer, func() {
		go func() { answered <- l.Buyers.Buy(ctx, l.Fault.Holder, holdersBuyer) }()
	})
	if err == nil {
		h.read = h.Reads[l.Buyers.SKU]
	}
	return h, err
}

// awaitWrite waits for the holder's next trace entry. If that entry is not an attempt to write, there is no stale write
// to test, and awaitWrite returns fault.ErrMissed.
func (h *holder) awaitWrite(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, effectTimeout)
	defer cancel()
	anyEntry := func(trace.Entry) bool { return true }
	next, _ := h.AwaitEntry(ctx, h.read.SKU, anyEntry) // After a timeout, next is not a write either.
	if !next.IsWrite() {
		return fault.Missed("the holder dropped its read without writing")
	}
	return nil
}

// awaitOtherSale waits for another instance to sell. If none does, it normally returns fault.ErrMissed. But if the
// scenario has an outage bound, the lack of sales is a failure of the service, so awaitOtherSale returns no error and
// the judge reports the outage.
func (h *holder) awaitOtherSale(ctx context.Context) (evidence string, err error) {
	timeout := effectTimeout + h.LockTTL
	outageBound := h.Bounds.Outage
	if outageBound > 0 {
		timeout = outageBound + time.Second
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()

	h.otherWrite, err = h.AwaitOtherWrite(ctx)
	if err == nil {
		delay := h.otherWrite.Time.Sub(h.read.Time).Seconds()
		return fmt.Sprintf("Instance %s sold %.1f s after the holder's read.", h.otherWrite.Instance, delay), nil
	}

	h.blockedAllSales = true
	if outageBound > 0 {
		return "No other instance sold.", nil
	}
	return "", fault.Missed("no other instance sold")
}

// waitPastLease keeps the holder at the barrier for longer than LOCK_TTL. The margin covers the half second by which
// etcd can be late in expiring a lease. With the watchdog off, waitPastLease then waits for another instance to sell.
func (h *holder) waitPastLease(ctx context.Context) (evidence string, err error) {
	clock.Sleep(ctx, h.LockTTL+1500*time.Millisecond)
	evidence = fmt.Sprintf("The holder had not written %.1f s after its read.", time.Since(h.read.Time).Seconds())
	if !h.Renew {
		_, err = h.awaitOtherSale(ctx)
	}
	h.markFaultEnded()
	return evidence, err
}

// noWait lets the holder go on as soon as the fault has been injected.
func (*holder) noWait(context.Context) (string, error) { return "", nil }
