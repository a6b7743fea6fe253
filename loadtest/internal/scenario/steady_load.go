package scenario

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"shop/internal/clock"
	"shop/loadtest/internal/fault"
	"shop/loadtest/internal/lab"
	"shop/loadtest/internal/traffic"
	"shop/loadtest/stack"
)

// Most runs with a fault have the same load. A steady load sends buyers at a low rate before and during the fault. A
// final burst of buyers then sells out the stock, so that any unit that a stale write put back on sale is sold a second
// time.
const (
	// faultStock is the initial stock of each product in such a run.
	faultStock = 600
	// unitsLeftForBurst is the part of the stock that the steady load does not order.
	unitsLeftForBurst = 50
	// effectTimeout bounds each wait for an effect of a fault. A wait that must outlast a lease adds LOCK_TTL.
	effectTimeout = 20 * time.Second
)

// steadyRate returns the rate of the steady load. It is 50 buyers a second for a LOCK_TTL of up to shortestRestartTTL,
// and no scenario with a fault has a longer LOCK_TTL by default. Under a longer lease the fault lasts longer, so the
// rate is proportionally lower, and the stock does not run out during the fault.
func (t *trial) steadyRate() int {
	return int(50 * shortestRestartTTL / max(t.LockTTL, shortestRestartTTL))
}

// A steadyLoad sends buyers of one product at a constant rate. It can be paused and started again. The zero value sends
// no buyers.
type steadyLoad struct {
	buyers *traffic.Sale
	load   traffic.Load
	stop   func()
	// running is cancelled when the load has ended and every request has a response.
	running context.Context
}

func (s *steadyLoad) start(ctx context.Context) {
	_, sold := s.buyers.Progress()
	stop := make(chan struct{})
	load := s.load
	load.Count = faultStock - unitsLeftForBurst - sold
	load.Stop = stop

	running, markEnded := context.WithCancel(ctx)
	s.running = running
	s.stop = func() {
		close(stop)
		<-running.Done()
	}
	go func() {
		defer markEnded()
		s.buyers.Run(ctx, load)
	}()
}

// pause stops the load, and waits for the requests in flight. It does nothing and returns false if the load was never
// started, or is already paused.
func (s *steadyLoad) pause() bool {
	if s.stop == nil {
		return false
	}
	s.stop()
	s.stop = nil
	return true
}

// An injection runs a fault from start to end. It returns evidence that the fault took effect, or fault.ErrMissed.
type injection func(liveTrial, context.Context) (evidence string, err error)

// faultActions wraps an injection for lab.Run. If the fault has no effect, the run is still judged, but cannot pass.
func (t *trial) faultActions(injectFault injection) []lab.Action {
	return []lab.Action{t.action(func(l liveTrial, ctx context.Context) error {
		evidence, err := injectFault(l, ctx)
		if errors.Is(err, fault.ErrMissed) {
			l.Fault.WhyMissed = err.Error()
			return nil
		}
		l.Fault.Evidence = evidence
		return err
	})}
}

// underSteadyLoad adds the usual workload and a fault to a prepared run. The fault is injected while the steady load
// goes to the instances at urls, and the final burst follows it.
func (t *trial) underSteadyLoad(run preparedRun, urls func() []string, injectFault injection) preparedRun {
	run.workload.Begin = t.action(func(l liveTrial, ctx context.Context) error {
		t.steadyLoad = steadyLoad{buyers: l.Buyers, load: traffic.Load{
			URLs:        urls,
			InFlight:    faultStock, // The load has fewer buyers than this, so the limit never delays one.
			Rate:        t.steadyRate(),
			Cart:        l.firstProductCart,
			ReplaceBusy: true,
		}}
		t.steadyLoad.start(ctx)
		return l.awaitSales(ctx, time.Time{}, int64(t.steadyRate()/2))
	})
	run.faults = t.faultActions(injectFault)
	run.workload.Finish = t.action(func(l liveTrial, ctx context.Context) error {
		if t.beforeStopping != nil {
			defer t.beforeStopping()
		}
		resumedTooLate := l.Fault.WhyMissed == "" && l.missesResumeBound(t.steadyLoad.running)
		t.steadyLoad.pause()
		if resumedTooLate { // The run has already failed, so the final burst is not needed.
			return nil
		}
		return l.sellOut(ctx, urls)
	})
	return run
}

// awaitSales waits until n buyers who arrived after since have been granted an order.
func (l liveTrial) awaitSales(ctx context.Context, since time.Time, n int64) error {
	return stack.Await(ctx, fmt.Sprint(n, " sales"), func(context.Context) error {
		sold := l.salesSince(since)
		if sold < n {
			return fmt.Errorf("only %d were made", sold)
		}
		return nil
	})
}

func (l liveTrial) firstProductCart(uint64) []string { return l.Buyers.SKUs[:1] }

// sellOut ends a run. It retries the requests of unknown outcome, sends the final burst, and probes the instances.
func (l liveTrial) sellOut(ctx context.Context, urls func() []string) error {
	l.Buyers.RetryUnknown(ctx, urls()...)
	l.Buyers.Run(ctx, traffic.Load{
		URLs:     urls,
		InFlight: 64,
		Cart:     l.firstProductCart,
		Count:    faultStock + 100,
		Duration: effectTimeout,
	})
	return l.probeInstances(ctx)
}

// missesResumeBound waits for the first sale after the fault, and reports whether the resume bound expired first. It
// returns false if the steady load ends first, since no sale is then possible until the final burst.
func (l liveTrial) missesResumeBound(loadRunning context.Context) bool {
	isSaleAfterFault := func(a traffic.Attempt) bool { return l.Fault.ShowsSelling(a) && a.End.After(l.Fault.Ended) }
	for loadRunning.Err() == nil {
		if slices.ContainsFunc(l.Buyers.Attempts(), isSaleAfterFault) {
			clock.Sleep(loadRunning, 200*time.Millisecond) // This lets the report's chart show that sales resumed.
			return false
		}
		if time.Since(l.Fault.Ended) > l.Bounds.Resume {
			return true
		}
		clock.Sleep(loadRunning, 25*time.Millisecond)
	}
	return false
}

// probeInstances sends each instance one order, with retries, and records the instances that give no final response to
// it.
func (l liveTrial) probeInstances(ctx context.Context) error {
	const maxTries = 100
	for _, url := range l.fleet.URLs() {
		probeCtx, cancel := context.WithTimeout(ctx, effectTimeout+l.LockTTL)
		err := l.Buyers.BuyUntilFinal(probeCtx, url, l.Buyers.NewBuyer(), maxTries)
		if err != nil {
			l.StuckInstances = append(l.StuckInstances, err.Error())
		}
		cancel()
	}
	return nil
}

// sendInBackground sends more buyers, and returns a function that waits for their answers. It sets
// load.InFlight to faultStock, which is also the default for load.Count.
func (l liveTrial) sendInBackground(ctx context.Context, load traffic.Load) (wait func()) {
	load.InFlight = faultStock
	load.Count = cmp.Or(load.Count, faultStock)

	var sending sync.WaitGroup
	sending.Go(func() { l.Buyers.Run(ctx, load) })
	return sending.Wait
}
