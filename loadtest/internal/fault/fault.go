// Package fault defines the faults that can be injected into a cluster.
// The scenarios, the chaos runs and the dashboard all use these faults. A function such as Freeze only returns a Fault.
// Nothing happens until the Fault's phases are run.
package fault

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"

	"shop/loadtest/cluster"
	"shop/loadtest/stack"
)

// A Phase is one part of a fault. A nil Phase does nothing.
type Phase func(context.Context) error

// Do runs the phase, unless it is nil.
func (p Phase) Do(ctx context.Context) error {
	if p == nil {
		return nil
	}
	return p(ctx)
}

func infallible(do func()) Phase {
	return func(context.Context) error {
		do()
		return nil
	}
}

// A Fault has up to four phases, which run in the order of the fields. Only a scenario that targets the lock holder
// runs Prepare, and only a chaos run runs AwaitEffect.
type Fault struct {
	// Prepare runs before the holder acquires its lock.
	Prepare Phase
	// Inject starts the fault.
	Inject Phase
	// AwaitEffect waits until the fault has had its effect, if the effect needs a write by the holder.
	AwaitEffect Phase
	// Heal ends the fault. It is nil if there is nothing to undo, or if the fault is meant to stay in effect.
	Heal Phase
}

// WithoutHealing returns a copy of the fault that has no Heal phase.
func (f Fault) WithoutHealing() Fault {
	f.Heal = nil
	return f
}

// ErrMissed says that a fault did not have its intended effect, so the run cannot pass.
var ErrMissed = errors.New("the fault did not take effect")

// Missed returns an error that wraps ErrMissed and gives the reason.
func Missed(why string) error { return fmt.Errorf("%w: %s", ErrMissed, why) }

func inSequence(processes stack.Group, do func(*stack.Process)) Phase {
	return infallible(func() {
		for _, p := range processes {
			do(p)
		}
	})
}

func inParallel(processes stack.Group, do func(*stack.Process, context.Context) error) Phase {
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
	return Fault{
		Inject: inSequence(processes, (*stack.Process).Freeze),
		Heal:   inSequence(processes, (*stack.Process).Thaw),
	}
}

// Kill ends servers with kill -9, and Heal restarts them. Redis restarts empty, since it keeps nothing on disk.
func Kill(servers ...*stack.Process) Fault {
	return Fault{Inject: inSequence(servers, (*stack.Process).Kill), Heal: inParallel(servers, (*stack.Process).Start)}
}

// KillInstance ends an instance with kill -9. Inject returns a cluster.ExitError if the instance had crashed already.
func KillInstance(fleet *cluster.Fleet, name string) Fault {
	return Fault{
		Inject: func(ctx context.Context) error { return fleet.Kill(ctx, name) },
		Heal:   func(ctx context.Context) error { return fleet.Restart(ctx, name) },
	}
}

// Cut puts a link into the given state, such as stack.Down. Heal restores the link.
func Cut(link *cluster.Link, state stack.LinkState) Fault {
	return Fault{Inject: infallible(func() { link.Set(state) }), Heal: infallible(func() { link.Set(stack.Up) })}
}
