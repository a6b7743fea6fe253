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

// faults has a step for each fault of the plan, which waits for its time.
func (s *chaosRun) faults() (steps []lab.Step) {
	// The plan keeps the faults of one part apart, but a restart may take longer than planned.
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
	harm, strike := s.faultOf(f), chaos.InjectedFault{Fault: f, Start: chaos.Now()}
	if err := s.strikeHolder(ctx, f, harm); err != nil {
		return err
	}
	clock.Sleep(ctx, f.For)
	err := harm.Heal(ctx)
	strike.End = chaos.Now()
	s.noting.Lock()
	defer s.noting.Unlock()
	s.history.Injected = append(s.history.Injected, strike)
	return err
}

// strikeHolder sends an instance a buyer first, and strikes when that buyer's batch stands at the barrier.
// Other faults may keep the instance from its lock. Then this one strikes without a holder.
func (s *chaosRun) strikeHolder(ctx context.Context, f chaos.Fault, harm fault.Fault) error {
	wait := s.LockTTL / 2
	if f == s.plan.OpeningFault { // no other fault can be in the way
		wait = patience
	}
	bounded := func(step fault.Step) error {
		ctx, cancel := context.WithTimeout(ctx, wait)
		defer cancel()
		return step.Do(ctx)
	}
	var missed error
	release := func() {}
	if barrier := s.barriers[f.Target]; barrier != nil {
		barrier.Lock()
		release = barrier.Unlock
		missed = bounded(func(catching context.Context) error {
			holder, err := s.fleet.StopAtOrder(catching, f.Target, chaos.TargetCustomer, func() { s.buying.Go(func() { s.shop.OrderFromTarget(ctx, f.Target) }) })
			if err == nil {
				release = func() { holder.Release(); barrier.Unlock() }
			}
			return err
		})
	}
	var err error
	if f.Kind == chaos.LockRow { // an instance may have the row for all of the fault's time
		err = bounded(harm.Inject)
	} else {
		err = s.noteExit(harm.Inject(ctx))
	}
	release()
	if missed = errors.Join(missed, bounded(harm.AwaitEffect)); missed != nil && f == s.plan.OpeningFault {
		return fault.Missed("no reply to a commit was lost")
	}
	return err
}

// noteExit gives the judge an instance that ended unasked, or badly. It returns any other error.
func (s *chaosRun) noteExit(err error) error {
	exit, ok := errors.AsType[*cluster.ExitError](err)
	if !ok {
		return err
	}
	s.noting.Lock()
	defer s.noting.Unlock()
	s.history.Exits = append(s.history.Exits, fmt.Sprintf("instance %s exited with %d", exit.Name, exit.Code))
	return nil
}
