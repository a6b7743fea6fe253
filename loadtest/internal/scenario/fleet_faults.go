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

// The faults in this file need no holder: they affect all instances alike.

// successor returns the strategy to switch to, which is the next safe strategy that needs no lock server.
func (t *trial) successor(ctx context.Context) (string, error) {
	all, err := cluster.ReadStrategies(ctx, t.runner.Shop)
	if err != nil {
		return "", err
	}
	after := slices.Index(all.Names(), t.Strategy.Name) + 1
	inTurn := slices.Concat(all[after:], all[:after])
	return inTurn.Where(func(s cluster.Strategy) bool { return s.IsSafe() && !s.HasLockServer() })[0].Name, nil
}

func (t *trial) rollingSwitch(ctx context.Context) (script, error) {
	const writesEach = 10
	next, err := t.successor(ctx)
	if err != nil {
		return script{}, err
	}
	t.fleet.Settings["SIMULATED_WORK"] = "30ms"
	s, err := t.start(ctx, faultStock, nil)
	return t.underTrickle(s, t.fleet.URLs, func(l liveTrial, ctx context.Context) (string, error) {
		l.Fault.Began = time.Now()
		defer l.markHealthy()
		for i, name := range t.fleet.Names() {
			err := errors.Join(t.fleet.Stop(ctx, name), t.fleet.Start(ctx, name, stack.Settings{"LOCK_STRATEGY": next}))
			if err != nil {
				return "", err
			}
			if i == 0 && !t.bothWrite(ctx, name, writesEach) {
				return "", fault.Missed("the two strategies did not both sell")
			}
		}
		const evidence = "%s and %s each wrote at least %d times side by side."
		return fmt.Sprintf(evidence, t.Strategy.Name, next, writesEach), nil
	}), err
}

// bothWrite reports whether both sides of a switch write the given number of times before a timeout. One side is the
// given instance, and the other side is all the other instances together.
func (t *trial) bothWrite(ctx context.Context, instance string, times int) bool {
	ctx, cancel := context.WithTimeout(ctx, effectTimeout)
	defer cancel()

	var ownWrites, otherWrites int
	_, err := t.fleet.Trace.Await(ctx, time.Now(), func(s trace.Step) bool {
		if s.Event == "write" {
			if s.Instance == instance {
				ownWrites++
			} else {
				otherWrites++
			}
		}
		return min(ownWrites, otherWrites) >= times
	})
	return err == nil
}

// stuckShape has the stuck product, a product that shares carts with it, and a product that never does. The other 99
// products make the carts differ.
var stuckShape = workload.Shape{
	Name:      "carts",
	Products:  102,
	CartSize:  workload.CartSize{Min: 3, Max: 3},
	AlwaysHot: true,
}

// stuck locks a row of the scratch schema only, so it may run on a user's own server.
func (t *trial) stuck(ctx context.Context) (script, error) {
	s, err := t.start(ctx, faultStock, nil)
	return t.underTrickle(s, t.fleet.URLs, liveTrial.lockRow), err
}

func (l liveTrial) lockRow(ctx context.Context) (string, error) {
	skus := l.Buyers.SKUs
	stuck := skus[0]
	beside := skus[1] // ordered both alone and in carts with the stuck product
	alone := skus[2]  // never in a cart with the stuck product
	others := skus[3:]
	cart := func(n uint64) []string {
		// The trickle takes some of the buyers' numbers, so a number is hashed to keep the three carts equally likely.
		switch hash := n * 2654435761 >> 16; hash % 3 {
		case 0:
			return []string{beside}
		case 1:
			return []string{alone}
		default:
			return []string{beside, stuck, others[hash%uint64(len(others))]}
		}
	}

	lock := fault.LockRow(l.fleet.Schema, stuck)
	if err := lock.Inject(ctx); err != nil {
		return "", err
	}
	l.Fault.TargetSKU = stuck
	l.Fault.Began = time.Now()

	length := 3 * l.LockTTL // far longer than buyers of other products may wait
	load := traffic.Load{URLs: l.fleet.URLs, Rate: l.trickleRate(), Duration: length, Cart: cart}
	wait := l.sendInBackground(ctx, load)
	defer wait()
	clock.Sleep(ctx, length)
	l.markHealthy()
	locked := l.Fault.Ended.Sub(l.Fault.Began)
	return fmt.Sprintf("Another session kept the product's row locked for %.1f s.", locked.Seconds()), lock.Heal(ctx)
}

func (t *trial) promoteLaggingStandby(ctx context.Context) (script, error) {
	const lag = 10 // orders
	pair, err := t.ownPair(ctx, stack.Asynchronous)
	if err != nil {
		return script{}, err
	}
	s, err := t.start(ctx, faultStock, nil)
	return t.underTrickle(s, t.fleet.URLs, func(l liveTrial, ctx context.Context) (string, error) {
		if err := pair.Detach(ctx); err != nil {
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
		defer l.markHealthy()
		evidence := fmt.Sprintf("The standby was at least %d orders behind when the primary was killed.", lag)
		return evidence, pair.Promote(ctx)
	}), err
}
