// Package lab is the one way to make a run, and the one way to judge it:
//
//	Run(system, workload, faults) → History    does things and records them; it decides nothing
//	Judge(history, expectation)   → Result     is pure, and nothing changes its verdict afterwards
//
// Package report draws the results. Every command of the lab makes and judges its runs here.
package lab

import (
	"context"

	"golang.org/x/sync/errgroup"

	"shop/loadtest/internal/traffic"
	"shop/loadtest/internal/workload"
)

// A System is some running instances that sell over HTTP, and a way to stock them and to count their orders.
type System interface {
	// Stock makes new products of a shape, each with the given units.
	// It returns their sale, in which no buyer has come yet.
	Stock(ctx context.Context, shape workload.Shape, seed uint64, units int64) (*traffic.Sale, error)
	// URLs lists the instances that buyers are sent to now.
	URLs() []string
	// Inspect reads what the system itself recorded of a sale, once the buyers have gone.
	Inspect(ctx context.Context, buyers *traffic.Sale) (Inspection, error)
}

// A Workload is the products of a run, and the buyers who come for them.
type Workload struct {
	Shape workload.Shape
	Seed  uint64
	// Stock is the units of each product.
	Stock int64
	// Begin sends the buyers who come before the faults, and may leave more of them coming.
	Begin Step
	// Finish follows the faults. It returns when every buyer has an answer.
	Finish Step
}

// A Step is a part of a workload, or a fault from its start to its end. It writes what it sees into the recording.
// An error means that the run could not be made. A nil Step does nothing.
type Step func(context.Context, *Recording) error

// A Recording is a run under way.
type Recording struct {
	System System
	Buyers *traffic.Sale
	History
}

// Run stocks the system, sends the workload, and inspects the system.
// The faults all run concurrently, between the workload's Begin and Finish.
func Run(ctx context.Context, system System, w Workload, faults ...Step) History {
	r := &Recording{System: system, History: History{Stock: w.Stock}}
	stopTiming := timePauses()
	r.Err = r.play(ctx, w, faults)
	r.LabPaused = stopTiming()
	if r.Chaos != nil { // a history of chaos is saved and judged by itself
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

func (r *Recording) play(ctx context.Context, w Workload, faults []Step) (err error) {
	ctx, endStrayBuyers := context.WithCancel(ctx)
	defer endStrayBuyers()

	r.Buyers, err = r.System.Stock(ctx, w.Shape, w.Seed, w.Stock)
	if err != nil {
		return err
	}
	err = r.runSteps(ctx, w.Begin)
	if err != nil {
		return err
	}
	err = r.runSteps(ctx, faults...)
	if err != nil {
		return err
	}
	err = r.runSteps(ctx, w.Finish)
	if err != nil {
		return err
	}
	r.Buyers.RetryUnknown(ctx, r.System.URLs()...)
	return nil
}

// runSteps runs steps side by side, and waits for them all.
func (r *Recording) runSteps(ctx context.Context, steps ...Step) error {
	var running errgroup.Group
	for _, step := range steps {
		if step != nil {
			running.Go(func() error { return step(ctx, r) })
		}
	}
	return running.Wait()
}

// Offer sends a load whose rate the results are to show, and returns when every request has ended.
func (r *Recording) Offer(ctx context.Context, load traffic.Load) {
	r.OfferedPerS = load.Rate
	r.GeneratorLimit = r.Buyers.Run(ctx, load)
}
