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

// holderName is the instance that faults are aimed at. It gets one buyer, and the others get the rest.
const holderName = "A"

// A holderFault is a fault that must strike the holder of the lock, between its read and its write.
type holderFault struct {
	fault fault.Fault
	// settings are the holder's own.
	settings stack.Settings
	// did says what the fault did, as the start of the run's evidence.
	did string
	// wait keeps the holder at the barrier for as long as the fault needs, and returns more evidence.
	wait func(*holder, context.Context) (string, error)
	// unwritten says that the fault leaves no write of the holder's to be seen: it dies, or loses PostgreSQL.
	unwritten bool
	// mustCommit keeps other buyers away from before the holder's read until wait calls resumeSale.
	// Under a strategy with no lock, their orders could otherwise make its write lose the race.
	mustCommit bool
}

// A holder is the instance that stands at the barrier.
type holder struct {
	*cluster.Holder
	live
	read trace.Step
	// answer waits for the answer to its one order.
	answer func() traffic.Attempt
	// overtaking is the first write that another instance made meanwhile, if any.
	overtaking trace.Step
	// blockedAll says that no other instance sold though one had to, so that the read never went stale.
	blockedAll bool
	// resumeSale lets the other buyers back in, if they were kept away.
	resumeSale func()
}

// holdersBuyer is the key of the one order that the holder gets.
const holdersBuyer = "the-holders-buyer"

// atHolder makes a scenario of a fault. prepare starts the servers and links that the fault harms.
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
		strike := func(l live, ctx context.Context) (string, error) { return l.strike(ctx, f) }
		return t.underTrickle(s, traffic.At(t.fleet.URLsExcept(holderName)...), strike), nil
	}
}

func (t *trial) startFor(ctx context.Context, f holderFault) (script, error) {
	if !f.unwritten { // its buyer must outwait the fault, or there would be nothing left to write
		f.settings = with(f.settings, stack.Settings{"LOCK_WAIT": (t.LockTTL + 30*time.Second).String()})
	}
	return t.start(ctx, faultStock, f.settings)
}

// strike stops the holder at the barrier, and takes the fault's steps. It returns when the holder's buyer has an answer.
func (l live) strike(ctx context.Context, a holderFault) (evidence string, err error) {
	l.Fault.Holder = l.fleet.Instance(holderName).URL()
	if err := a.fault.Prepare.Do(ctx); err != nil {
		return "", err
	}
	resumeSale := func() {}
	if a.mustCommit && l.trickle.pause() {
		resumeSale = sync.OnceFunc(func() { l.trickle.resume(ctx) })
		defer resumeSale()
	}
	h, err := l.catch(ctx)
	h.resumeSale = resumeSale
	defer h.answer()
	if err != nil {
		return "", fault.Missed("instance " + holderName + " never got the lock")
	}
	defer h.Release()

	l.Fault.Began = time.Now()
	if err := a.fault.Inject.Do(ctx); err != nil {
		return "", err
	}
	l.markHealthy() // unless there is something to heal
	evidence, err = a.wait(h, ctx)
	if h.overtaking.Event != "" && !a.unwritten && l.trickle.pause() {
		// A commit that is under way could keep the row from the holder for so long that it drops its read.
		defer l.trickle.resume(ctx)
	}
	h.Release()
	if a.fault.Heal != nil {
		if err := a.fault.Heal(ctx); err != nil {
			return "", err
		}
		l.markHealthy()
	}
	if err == nil && l.Lease && !a.unwritten && !h.blockedAll {
		err = h.awaitWrite(ctx)
	}
	return a.did + " " + evidence, err
}

func (l live) catch(ctx context.Context) (h *holder, err error) {
	answered := make(chan traffic.Attempt, 1)
	h = &holder{live: l, answer: sync.OnceValue(func() traffic.Attempt { return <-answered })}
	catching, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	h.Holder, err = l.fleet.StopAtOrder(catching, holderName, holdersBuyer, func() {
		go func() { answered <- l.Buyers.Buy(ctx, l.Fault.Holder, holdersBuyer) }()
	})
	if err == nil {
		h.read = h.Reads[l.Buyers.SKU]
	}
	return h, err
}

// awaitWrite fails if the holder gives up its read, which then harms nothing, with fencing or without.
func (h *holder) awaitWrite(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if next, _ := h.Next(ctx, h.read.SKU, func(trace.Step) bool { return true }); !next.IsWrite() {
		return fault.Missed("the holder dropped its read without writing")
	}
	return nil
}

// untilOvertaken waits for another instance to sell. If none does where the scenario
// bounds the outage, the fault has landed all the same, and it is for the judge to find that.
func (h *holder) untilOvertaken(ctx context.Context) (evidence string, err error) {
	limit, outage := patience+h.LockTTL, h.Bounds.Outage
	if outage > 0 {
		limit = outage + time.Second
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	if h.overtaking, err = h.AwaitOtherWrite(ctx); err == nil {
		return fmt.Sprintf("Instance %s sold %.1f s after the holder's read.", h.overtaking.Instance, h.overtaking.Time.Sub(h.read.Time).Seconds()), nil
	}
	if h.blockedAll = true; outage > 0 {
		return "No other instance sold.", nil
	}
	return "", fault.Missed("no other instance sold")
}

// pastItsLease keeps the holder from writing for longer than a lease lasts. That also covers
// the half second by which etcd can be late in ending one.
func (h *holder) pastItsLease(ctx context.Context) (evidence string, err error) {
	clock.Sleep(ctx, h.LockTTL+1500*time.Millisecond)
	evidence = fmt.Sprintf("The holder had not written %.1f s after its read.", time.Since(h.read.Time).Seconds())
	if !h.Renew {
		_, err = h.untilOvertaken(ctx)
	}
	h.markHealthy()
	return evidence, err
}

// notAtAll lets the holder go on as soon as the fault has struck.
func (*holder) notAtAll(context.Context) (string, error) { return "", nil }
