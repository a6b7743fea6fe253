package scenario

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"shop/internal/clock"
	"shop/loadtest/cluster"
	"shop/loadtest/internal/fault"
	"shop/loadtest/internal/trace"
	"shop/loadtest/internal/traffic"
	"shop/loadtest/internal/workload"
	"shop/loadtest/stack"
)

// The faults in this file affect all instances alike, so none of them stops a lock holder at the barrier.

// nextStrategy returns the strategy to switch to. It searches the list of all strategies for one that is safe and needs
// no lock server. The search starts after the trial's strategy, and wraps around.
func (t *trial) nextStrategy(ctx context.Context) (string, error) {
	all, err := cluster.ReadStrategies(ctx, t.runner.Shop)
	if err != nil {
		return "", err
	}
	after := slices.Index(all.Names(), t.Strategy.Name) + 1
	rotated := slices.Concat(all[after:], all[:after])
	candidates := rotated.Where(func(s cluster.Strategy) bool { return s.IsSafe() && !s.HasLockServer() })
	return candidates[0].Name, nil
}

// prepareSwitch prepares a rolling restart of the instances onto another strategy.
func (t *trial) prepareSwitch(ctx context.Context) (preparedRun, error) {
	const writesEach = 10
	next, err := t.nextStrategy(ctx)
	if err != nil {
		return preparedRun{}, err
	}
	t.fleet.Settings["SIMULATED_WORK"] = "30ms"
	run, err := t.startInstances(ctx, faultStock, nil)
	rollingRestart := func(l liveTrial, ctx context.Context) (string, error) {
		l.Fault.Began = time.Now()
		defer l.markFaultEnded()
		for i, name := range t.fleet.ServingNames() {
			stopErr := t.fleet.Stop(ctx, name)
			startErr := t.fleet.Start(ctx, name, stack.Settings{"LOCK_STRATEGY": next})
			if err := errors.Join(stopErr, startErr); err != nil {
				return "", err
			}
			if i == 0 && !t.bothStrategiesWrite(ctx, name, writesEach) {
				return "", fault.Missed("the two strategies did not both sell")
			}
		}
		const evidence = "%s and %s each wrote at least %d times while both were in use."
		return fmt.Sprintf(evidence, t.Strategy.Name, next, writesEach), nil
	}
	return t.underSteadyLoad(run, t.fleet.URLs, rollingRestart), err
}

// bothStrategiesWrite reports whether the old and the new strategy each write the given number of times before a
// timeout. The given instance has the new strategy, and all other instances have the old one.
func (t *trial) bothStrategiesWrite(ctx context.Context, instance string, times int) bool {
	ctx, cancel := context.WithTimeout(ctx, effectTimeout)
	defer cancel()

	var newWrites, oldWrites int
	_, err := t.fleet.Trace.Await(ctx, time.Now(), func(s trace.Entry) bool {
		if s.Event == "write" {
			if s.Instance == instance {
				newWrites++
			} else {
				oldWrites++
			}
		}
		return min(newWrites, oldWrites) >= times
	})
	return err == nil
}

// stuckShape is the shape of the stuck scenario. It has the product whose row is locked, one product that shares carts
// with it, and one that never does. Products from among the other 99 make the carts differ from each other.
var stuckShape = workload.Shape{
	Name:      "carts",
	Products:  102,
	CartSize:  workload.CartSize{Min: 3, Max: 3},
	AlwaysHot: true,
}

// prepareStuck prepares the stuck scenario. Its fault only locks a row in the scratch schema, so it may run on a user's
// own server.
func (t *trial) prepareStuck(ctx context.Context) (preparedRun, error) {
	run, err := t.startInstances(ctx, faultStock, nil)
	return t.underSteadyLoad(run, t.fleet.URLs, liveTrial.lockRow), err
}

// lockRow holds the row lock of one product for three times LOCK_TTL, and meanwhile sends buyers of that product and of
// others.
func (l liveTrial) lockRow(ctx context.Context) (string, error) {
	skus := l.Buyers.SKUs
	stuck := skus[0]
	cartMate := skus[1]  // ordered both alone and in carts with the stuck product
	unrelated := skus[2] // never in a cart with the stuck product
	fillers := skus[3:]
	cart := func(n uint64) []string {
		// The steady load uses up some of the buyer numbers, which could bias n%3. Hashing n keeps the three kinds of
		// cart equally likely.
		hash := n * 2654435761 >> 16 // Knuth's multiplicative hash
		switch hash % 3 {
		case 0:
			return []string{cartMate}
		case 1:
			return []string{unrelated}
		default:
			return []string{cartMate, stuck, fillers[hash%uint64(len(fillers))]}
		}
	}

	rowLock := fault.LockRow(l.fleet.Schema, stuck)
	if err := rowLock.Inject(ctx); err != nil {
		return "", err
	}
	l.Fault.TargetSKU = stuck
	l.Fault.Began = time.Now()

	length := 3 * l.LockTTL // far longer than buyers of other products may wait
	load := traffic.Load{URLs: l.fleet.URLs, Rate: l.steadyRate(), Duration: length, Cart: cart}
	wait := l.sendInBackground(ctx, load)
	defer wait()
	clock.Sleep(ctx, length)
	l.markFaultEnded()
	lockedFor := l.Fault.Ended.Sub(l.Fault.Began)
	evidence := fmt.Sprintf("Another session kept the product's row locked for %.1f s.", lockedFor.Seconds())
	return evidence, rowLock.Heal(ctx)
}

// prepareLaggingFailover prepares a failover of PostgreSQL to a standby that lacks the latest orders.
func (t *trial) prepareLaggingFailover(ctx context.Context) (preparedRun, error) {
	const lag = 10 // orders
	pair, err := t.startPostgresPair(ctx, stack.Asynchronous)
	if err != nil {
		return preparedRun{}, err
	}
	run, err := t.startInstances(ctx, faultStock, nil)
	failOver := func(l liveTrial, ctx context.Context) (string, error) {
		if err := pair.DetachStandby(ctx); err != nil {
			return "", err
		}
		l.Fault.Began = time.Now()
		err := l.awaitSales(ctx, l.Fault.Began, lag)
		if err != nil {
			return "", err
		}
		if err := fault.CrashDatabase(pair.Primary).Inject(ctx); err != nil {
			return "", err
		}
		t.readFromStandby(pair)
		defer l.markFaultEnded()
		evidence := fmt.Sprintf("The standby was at least %d orders behind when the primary was killed.", lag)
		return evidence, pair.Promote(ctx)
	}
	return t.underSteadyLoad(run, t.fleet.URLs, failOver), err
}
