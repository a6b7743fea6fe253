package scenario

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"shop/internal/clock"
	"shop/loadtest/cluster"
	"shop/loadtest/internal/chaos"
	"shop/loadtest/internal/fault"
	"shop/loadtest/internal/lab"
	"shop/loadtest/stack"
)

// plannedFaultActions returns an action for each fault of the plan. Each action sleeps until its fault is due.
func (s *chaosRun) plannedFaultActions() (actions []lab.Action) {
	// In the plan, two faults on one part of the system never overlap. A mutex for each part keeps that true when a
	// restart takes longer than planned.
	parts := map[string]*sync.Mutex{}
	for _, f := range s.plan.Faults {
		if parts[f.Component()] == nil {
			parts[f.Component()] = new(sync.Mutex)
		}
		part := parts[f.Component()]
		actions = append(actions, func(ctx context.Context, _ *lab.Recording) error {
			clock.Sleep(ctx, f.After)
			part.Lock()
			defer part.Unlock()
			err := s.injectAndHeal(ctx, f)
			if err != nil && !errors.Is(err, fault.ErrMissed) {
				return fmt.Errorf("%s: %w", f, err)
			}
			return nil
		})
	}
	return actions
}

// faultOf returns the implementation of a planned fault.
func (s *chaosRun) faultOf(f chaos.Fault) fault.Fault {
	members := s.servers.Local[cluster.Server(f.Target)]
	majority := len(members)/2 + 1
	switch f.Kind {
	case chaos.FreezeInstance:
		return fault.Freeze(s.fleet.Instance(f.Target).Process)
	case chaos.KillInstance:
		return fault.KillInstance(s.fleet.Fleet, f.Target)
	case chaos.CutDatabase:
		return fault.Cut(s.databaseLinks[f.Target], stack.Down)
	case chaos.SilenceDatabase:
		return fault.Cut(s.databaseLinks[f.Target], stack.Stalled)
	case chaos.LoseReplies:
		return fault.LoseReplies(s.databaseLinks[f.Target], chaos.TargetCustomer)
	case chaos.CutLock:
		return fault.Cut(s.lockLinks[f.Target], stack.Down)
	case chaos.SilenceLock:
		return fault.Cut(s.lockLinks[f.Target], stack.Stalled)
	case chaos.FreezeServer:
		return fault.Freeze(members[:majority]...)
	case chaos.KillServer:
		return fault.Kill(members[:majority]...)
	case chaos.KillDatabase:
		return fault.CrashDatabase(s.servers.Database)
	default: // chaos.LockRow
		return fault.LockRow(s.fleet.Schema, f.Target)
	}
}

// injectAndHeal injects a fault, heals it after its planned duration, and records it in the history.
func (s *chaosRun) injectAndHeal(ctx context.Context, f chaos.Fault) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	implementation := s.faultOf(f)
	record := chaos.InjectedFault{Fault: f, Start: chaos.Now()}
	if err := s.injectAtBarrier(ctx, f, implementation); err != nil {
		return err
	}
	clock.Sleep(ctx, f.For)
	err := implementation.Heal(ctx)
	record.End = chaos.Now()
	s.historyMu.Lock()
	defer s.historyMu.Unlock()
	s.history.Injected = append(s.history.Injected, record)
	return err
}

// injectAtBarrier sends the target instance an order, and injects the fault while that order's batch is stopped at
// the barrier. If the target is not an instance, or if other faults keep the instance from acquiring the lock, the
// fault is injected anyway.
func (s *chaosRun) injectAtBarrier(ctx context.Context, f chaos.Fault, implementation fault.Fault) error {
	timeout := s.LockTTL / 2
	if f == s.plan.OpeningFault { // No other fault is active yet, and this one must take effect.
		timeout = effectTimeout
	}
	withTimeout := func(phase fault.Phase) error {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		return phase.Do(ctx)
	}

	release, barrierErr := s.stopTargetAtBarrier(ctx, f.Target, timeout)
	var err error
	if f.Kind == chaos.LockRow {
		// Inject waits for the row lock, which an instance may hold for longer than the fault is meant to last. So
		// that wait needs a timeout.
		err = withTimeout(implementation.Inject)
	} else {
		err = s.recordExit(implementation.Inject(ctx))
	}
	release()

	effectErr := withTimeout(implementation.AwaitEffect)
	hasMissed := barrierErr != nil || effectErr != nil
	if hasMissed && f == s.plan.OpeningFault {
		return fault.Missed("no reply to a commit was lost")
	}
	return err
}

// stopTargetAtBarrier sends the target an order, and waits until the order's batch is at the barrier. It does nothing
// if the target is not an instance. The caller must call release, even after an error.
func (s *chaosRun) stopTargetAtBarrier(
	ctx context.Context, target string, timeout time.Duration,
) (release func(), err error) {
	mutex := s.barrierMutexes[target]
	if mutex == nil {
		return func() {}, nil
	}
	mutex.Lock()

	sendOrder := func() {
		s.buyers.Go(func() { s.workload.OrderFromTarget(ctx, target) })
	}
	waitCtx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	holder, err := s.fleet.StopAtBarrier(waitCtx, target, chaos.TargetCustomer, sendOrder)
	if err != nil {
		return mutex.Unlock, err
	}
	return func() {
		holder.Resume()
		mutex.Unlock()
	}, nil
}

// recordExit records a cluster.ExitError in the history, for the judge. It returns any other error.
func (s *chaosRun) recordExit(err error) error {
	exit, ok := errors.AsType[*cluster.ExitError](err)
	if !ok {
		return err
	}
	s.historyMu.Lock()
	defer s.historyMu.Unlock()
	s.history.Exits = append(s.history.Exits, fmt.Sprintf("instance %s exited with %d", exit.Name, exit.Code))
	return nil
}
