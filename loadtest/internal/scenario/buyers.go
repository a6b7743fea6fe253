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

// Most runs with a fault have the same load. Buyers come at a low, steady rate (the trickle) before and during the
// fault. Then a burst of buyers (the rush) sells out the stock, so that any unit that was wrongly put back is sold
// again.
const (
	faultStock = 600
	// effectTimeout bounds each wait for an effect of a fault. A wait that must outlast a lease adds LOCK_TTL.
	effectTimeout = 20 * time.Second
)

// trickleRate is 50 buyers a second, or fewer under a long lease, so that the stock outlasts the fault.
func (t *trial) trickleRate() int { return int(50 * restartTTL / max(t.LockTTL, restartTTL)) }

// A trickle is buyers of one product who come at a steady rate. The zero value sends none.
type trickle struct {
	buyers *traffic.Sale
	load   traffic.Load
	stop   func()
	// flowing ends when the last buyer has an answer.
	flowing context.Context
}

func (r *trickle) resume(ctx context.Context) {
	_, sold := r.buyers.Progress()
	stop := make(chan struct{})
	load := r.load
	load.Count = faultStock - 50 - sold
	load.Stop = stop

	flowing, ended := context.WithCancel(ctx)
	r.flowing = flowing
	r.stop = func() {
		close(stop)
		<-flowing.Done()
	}
	go func() {
		defer ended()
		r.buyers.Run(ctx, load)
	}()
}

// pause stops the trickle, and waits for the requests in flight. It reports whether the trickle had been started.
func (r *trickle) pause() bool {
	if r.stop == nil {
		return false
	}
	r.stop()
	r.stop = nil
	return true
}

// An injection runs a fault from start to end. It returns evidence that the fault took effect, or fault.ErrMissed.
type injection func(liveTrial, context.Context) (evidence string, err error)

// inject turns an injection into the fault steps of a run. If the fault misses, the run is still judged,
// but cannot pass.
func (t *trial) inject(injectFault injection) []lab.Step {
	return []lab.Step{t.step(func(l liveTrial, ctx context.Context) error {
		evidence, err := injectFault(l, ctx)
		if errors.Is(err, fault.ErrMissed) {
			l.Fault.Missed = err.Error()
			return nil
		}
		l.Fault.Evidence = evidence
		return err
	})}
}

// underTrickle completes a script: the fault is injected while buyers trickle in at urls, and the rush follows.
func (t *trial) underTrickle(s script, urls func() []string, injectFault injection) script {
	s.workload.Begin = t.step(func(l liveTrial, ctx context.Context) error {
		t.trickle = trickle{buyers: l.Buyers, load: traffic.Load{
			URLs: urls, InFlight: faultStock, Rate: t.trickleRate(), Cart: l.firstProduct, ReplaceBusy: true,
		}}
		t.trickle.resume(ctx)
		return l.awaitSales(ctx, time.Time{}, int64(t.trickleRate()/2))
	})
	s.faults = t.inject(injectFault)
	s.workload.Finish = t.step(func(l liveTrial, ctx context.Context) error {
		if t.beforeStopping != nil {
			defer t.beforeStopping()
		}
		tooLate := l.Fault.Missed == "" && l.missesResume(t.trickle.flowing)
		t.trickle.pause()
		if tooLate { // the judge needs no more of a service that has not resumed
			return nil
		}
		return l.sellOut(ctx, urls)
	})
	return s
}

func (l liveTrial) awaitSales(ctx context.Context, since time.Time, n int64) error {
	return stack.Await(ctx, fmt.Sprint(n, " sales"), func(context.Context) error {
		sold := l.salesSince(since)
		if sold < n {
			return fmt.Errorf("only %d", sold)
		}
		return nil
	})
}

func (l liveTrial) firstProduct(uint64) []string { return l.Buyers.SKUs[:1] }

// sellOut ends a run with the rush.
func (l liveTrial) sellOut(ctx context.Context, urls func() []string) error {
	l.Buyers.RetryUnknown(ctx, urls()...)
	l.Buyers.Run(ctx, traffic.Load{
		URLs: urls, InFlight: 64, Cart: l.firstProduct, Count: faultStock + 100, Duration: effectTimeout,
	})
	return l.probe(ctx)
}

// missesResume waits for the first sale after the fault, and reports whether the resume bound passed first.
// It returns false if the trickle ends, since only the rush can then bring a sale.
func (l liveTrial) missesResume(trickling context.Context) bool {
	isSaleSince := func(a traffic.Attempt) bool { return l.Fault.ShowsSelling(a) && a.End.After(l.Fault.Ended) }
	for trickling.Err() == nil {
		if slices.ContainsFunc(l.Buyers.Attempts(), isSaleSince) {
			clock.Sleep(trickling, 200*time.Millisecond) // for the chart to show the trickle again
			return false
		}
		if time.Since(l.Fault.Ended) > l.Bounds.Resume {
			return true
		}
		clock.Sleep(trickling, 25*time.Millisecond)
	}
	return false
}

// probe asks each instance to decide one request, and records the instances that do not.
func (l liveTrial) probe(ctx context.Context) error {
	for _, url := range l.fleet.URLs() {
		probe, cancel := context.WithTimeout(ctx, effectTimeout+l.LockTTL)
		err := l.Buyers.BuyUntilAnswered(probe, url, l.Buyers.NewKey(), 100)
		if err != nil {
			l.Stuck = append(l.Stuck, err.Error())
		}
		cancel()
	}
	return nil
}

// sendInBackground sends more buyers, and returns a function that waits for their answers.
func (l liveTrial) sendInBackground(ctx context.Context, load traffic.Load) (wait func()) {
	load.InFlight = faultStock
	load.Count = cmp.Or(load.Count, faultStock)

	var sending sync.WaitGroup
	sending.Go(func() { l.Buyers.Run(ctx, load) })
	return sending.Wait
}
