package scenario

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"shop/internal/clock"
	"shop/loadtest/cluster"
	"shop/loadtest/internal/chaos"
	"shop/loadtest/internal/fault"
	"shop/loadtest/internal/lab"
	"shop/loadtest/stack"
)

// faults returns a step for each fault of the plan. Each step sleeps until its fault is due.
func (s *chaosRun) faults() (steps []lab.Step) {
	// The plan never overlaps two faults on one part of the system. A mutex for each part keeps that true
	// when a restart takes longer than planned.
	parts := map[string]*sync.Mutex{}
	for _, f := range s.plan.Faults {
		if parts[f.Part()] == nil {
			parts[f.Part()] = new(sync.Mutex)
		}
		part := parts[f.Part()]
		steps = append(steps, func(ctx context.Context, _ *lab.Recording) error {
			clock.Sleep(ctx, f.After)
			part.Lock()
			defer part.Unlock()
			err := s.inject(ctx, f)
			if err != nil && !errors.Is(err, fault.ErrMissed) {
				return fmt.Errorf("%s: %w", f, err)
			}
			return nil
		})
	}
	return steps
}

func (s *chaosRun) faultOf(f chaos.Fault) fault.Fault {
	members := s.servers.Local[cluster.Server(f.Target)]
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
		return fault.Freeze(members[:len(members)/2+1]...)
	case chaos.KillServer:
		return fault.Kill(members[:len(members)/2+1]...)
	case chaos.KillDatabase:
		return fault.CrashDatabase(s.servers.Database)
	default:
		return fault.LockRow(s.fleet.Schema, f.Target)
	}
}

func (s *chaosRun) inject(ctx context.Context, f chaos.Fault) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	action := s.faultOf(f)
	record := chaos.InjectedFault{Fault: f, Start: chaos.Now()}
	if err := s.injectAtBarrier(ctx, f, action); err != nil {
		return err
	}
	clock.Sleep(ctx, f.For)
	err := action.Heal(ctx)
	record.End = chaos.Now()
	s.historyMu.Lock()
	defer s.historyMu.Unlock()
	s.history.Injected = append(s.history.Injected, record)
	return err
}

// injectAtBarrier sends the target instance a buyer, and injects the fault when that buyer's batch is at the barrier.
// If other faults keep the instance from getting the lock, the fault is injected without a holder.
func (s *chaosRun) injectAtBarrier(ctx context.Context, f chaos.Fault, action fault.Fault) error {
	wait := s.LockTTL / 2
	if f == s.plan.OpeningFault { // no other fault can be in the way
		wait = effectTimeout
	}
	withTimeout := func(step fault.Step) error {
		ctx, cancel := context.WithTimeout(ctx, wait)
		defer cancel()
		return step.Do(ctx)
	}
	var missed error
	release := func() {}
	if barrier := s.barriers[f.Target]; barrier != nil {
		barrier.Lock()
		release = barrier.Unlock
		sendBuyer := func() {
			s.buying.Go(func() { s.shop.OrderFromTarget(ctx, f.Target) })
		}
		missed = withTimeout(func(waiting context.Context) error {
			holder, err := s.fleet.StopAtOrder(waiting, f.Target, chaos.TargetCustomer, sendBuyer)
			if err == nil {
				release = func() {
					holder.Release()
					barrier.Unlock()
				}
			}
			return err
		})
	}

	var err error
	if f.Kind == chaos.LockRow { // an instance may hold the row lock for longer than the fault lasts
		err = withTimeout(action.Inject)
	} else {
		err = s.noteExit(action.Inject(ctx))
	}
	release()

	missed = errors.Join(missed, withTimeout(action.AwaitEffect))
	if missed != nil && f == s.plan.OpeningFault {
		return fault.Missed("no reply to a commit was lost")
	}
	return err
}

// noteExit records a cluster.ExitError in the history, for the judge. It returns any other error.
func (s *chaosRun) noteExit(err error) error {
	exit, ok := errors.AsType[*cluster.ExitError](err)
	if !ok {
		return err
	}
	s.historyMu.Lock()
	defer s.historyMu.Unlock()
	s.history.Exits = append(s.history.Exits, fmt.Sprintf("instance %s exited with %d", exit.Name, exit.Code))
	return nil
}
