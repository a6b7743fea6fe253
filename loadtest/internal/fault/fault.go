// Package fault defines the faults that can be injected into a cluster.
// The scenarios, the chaos runs and the dashboard all use these faults.
package fault

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"

	"shop/loadtest/cluster"
	"shop/loadtest/stack"
)

// A Step is one part of a fault. A nil Step does nothing.
type Step func(context.Context) error

// Do takes the step.
func (s Step) Do(ctx context.Context) error {
	if s == nil {
		return nil
	}
	return s(ctx)
}

func infallible(do func()) Step {
	return func(context.Context) error {
		do()
		return nil
	}
}

// A Fault is up to four steps, which run in the order of the fields.
type Fault struct {
	// Prepare comes before the holder takes its lock.
	Prepare Step
	Inject  Step
	// AwaitEffect waits until the fault has had its effect, if the effect needs a write by the holder.
	AwaitEffect Step
	// Heal is nil if the fault is over once it has been injected.
	Heal Step
}

// WithoutHealing leaves out the healing.
func (f Fault) WithoutHealing() Fault {
	f.Heal = nil
	return f
}

// ErrMissed wraps the reason why a fault did not land.
var ErrMissed = errors.New("the fault did not land")

// Missed returns an ErrMissed.
func Missed(why string) error { return fmt.Errorf("%w: %s", ErrMissed, why) }

func each(processes stack.Group, do func(*stack.Process)) Step {
	return infallible(func() {
		for _, p := range processes {
			do(p)
		}
	})
}

func together(processes stack.Group, do func(*stack.Process, context.Context) error) Step {
	return func(ctx context.Context) error {
		var all errgroup.Group
		for _, p := range processes {
			all.Go(func() error { return do(p, ctx) })
		}
		return all.Wait()
	}
}

// Freeze stops processes with SIGSTOP, as a long garbage collection or a paused machine would.
func Freeze(processes ...*stack.Process) Fault {
	return Fault{Inject: each(processes, (*stack.Process).Freeze), Heal: each(processes, (*stack.Process).Thaw)}
}

// Kill ends servers with kill -9. Redis comes back empty, since it keeps nothing on disk.
func Kill(servers ...*stack.Process) Fault {
	return Fault{Inject: each(servers, (*stack.Process).Kill), Heal: together(servers, (*stack.Process).Start)}
}

// KillInstance ends an instance with kill -9. Inject returns a cluster.ExitError if the instance had crashed already.
func KillInstance(fleet *cluster.Fleet, name string) Fault {
	return Fault{
		Inject: func(ctx context.Context) error { return fleet.Kill(ctx, name) },
		Heal:   func(ctx context.Context) error { return fleet.Restart(ctx, name) },
	}
}

// Cut puts a link into a failed state.
func Cut(link *cluster.Link, state stack.Link) Fault {
	return Fault{Inject: infallible(func() { link.Set(state) }), Heal: infallible(func() { link.Set(stack.Up) })}
}
