// Package lab executes and judges the runs of every command of the lab, in two stages:
//
//	Run(system, workload, faults) → History    sends the load, injects the faults, and records what happens
//	Judge(history, expectation)   → Result     is a pure function, whose verdict is final
//
// Package report presents the results.
package lab

import (
	"context"

	"golang.org/x/sync/errgroup"

	"shop/loadtest/internal/traffic"
	"shop/loadtest/internal/workload"
)

// A System is the service under test: running instances that sell over HTTP, with a way to create products and to read
// the stored orders.
type System interface {
	// Stock creates the products of a shape, each with the given units. It returns a sale of those products, which has
	// sent no buyers yet.
	Stock(ctx context.Context, shape workload.Shape, seed uint64, units int64) (*traffic.Sale, error)
	// URLs lists the instances that buyers are sent to now.
	URLs() []string
	// Inspect reads the system's own records of a sale. It is called after all requests have ended.
	Inspect(ctx context.Context, buyers *traffic.Sale) (Inspection, error)
}

// A Workload has the products that a run stocks, and the actions that send its buyers. Unlike a workload.Workload,
// which only describes traffic, it is executed by Run.
type Workload struct {
	Shape workload.Shape
	Seed  uint64
	// Stock is the units of each product.
	Stock int64
	// Begin runs before the faults. It may start a load that continues in the background.
	Begin Action
	// Finish runs after the faults. It returns when all requests have ended.
	Finish Action
}

// An Action is a part of a run: a workload's Begin or Finish, or one fault from its injection to its healing. It adds
// its observations to the recording. An error aborts the run. A nil Action does nothing.
type Action func(context.Context, *Recording) error

// A Recording is the state of a run in progress, including its History so far.
type Recording struct {
	System System
	// Buyers sends the run's requests, and records their attempts.
	Buyers *traffic.Sale
	History
}

// Run stocks the system, sends the workload, and inspects the system.
// The faults all run concurrently, between the workload's Begin and Finish.
func Run(ctx context.Context, system System, w Workload, faults ...Action) History {
	r := &Recording{System: system, History: History{Stock: w.Stock}}
	stopWatching := watchForPauses()
	r.Err = r.stockAndSell(ctx, w, faults)
	r.LabPaused = stopWatching()
	if r.Chaos != nil { // The chaos history is saved and judged separately, so it needs LabPaused too.
		r.Chaos.LabPaused = r.LabPaused
	}
	if r.Buyers != nil {
		r.SKUs, r.Attempts = r.Buyers.SKUs, r.Buyers.Attempts()
	}
	if r.Err == nil {
		r.Inspection, r.Err = system.Inspect(ctx, r.Buyers)
	}
	return r.History
}

func (r *Recording) stockAndSell(ctx context.Context, w Workload, faults []Action) (err error) {
	ctx, cancelBackgroundLoads := context.WithCancel(ctx)
	defer cancelBackgroundLoads()

	r.Buyers, err = r.System.Stock(ctx, w.Shape, w.Seed, w.Stock)
	if err != nil {
		return err
	}
	err = r.runConcurrently(ctx, w.Begin)
	if err != nil {
		return err
	}
	err = r.runConcurrently(ctx, faults...)
	if err != nil {
		return err
	}
	err = r.runConcurrently(ctx, w.Finish)
	if err != nil {
		return err
	}
	r.Buyers.RetryUnknown(ctx, r.System.URLs()...)
	return nil
}

// runConcurrently runs the actions concurrently, and waits for them all.
func (r *Recording) runConcurrently(ctx context.Context, actions ...Action) error {
	var running errgroup.Group
	for _, action := range actions {
		if action != nil {
			running.Go(func() error { return action(ctx, r) })
		}
	}
	return running.Wait()
}

// OfferLoad sends a load, and returns when every request has ended. Unlike Buyers.Run, it also sets OfferedPerS and
// GeneratorLimit.
func (r *Recording) OfferLoad(ctx context.Context, load traffic.Load) {
	r.OfferedPerS = load.Rate
	r.GeneratorLimit = r.Buyers.Run(ctx, load)
}
