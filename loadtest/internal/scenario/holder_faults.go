package scenario

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"shop/internal/clock"
	"shop/loadtest/cluster"
	"shop/loadtest/internal/check"
	"shop/loadtest/internal/fault"
	"shop/loadtest/internal/trace"
	"shop/loadtest/internal/traffic"
	"shop/loadtest/stack"
)

// This file prepares the faults that target the holder, one for each scenario.

func (*trial) slowWork(context.Context) (holderFault, error) {
	return holderFault{wait: (*holder).pastItsLease}, nil
}

func (t *trial) killHolder(context.Context) (holderFault, error) {
	return holderFault{
		fault:      fault.KillInstance(t.fleet.Fleet, holderName).WithoutHealing(),
		summary:    "The holder was killed before its write.",
		wait:       (*holder).noWait,
		losesWrite: true,
	}, nil
}

func (t *trial) cutOffLockServer(ctx context.Context) (holderFault, error) {
	link, err := t.fleet.Link(ctx, t.runner.Servers, t.Strategy.Server)
	if err != nil {
		return holderFault{}, err
	}
	return holderFault{
		fault: fault.Cut(link, stack.Stalled), settings: link.Settings,
		wait: (*holder).untilOvertaken,
	}, nil
}

// ownLockServer starts the strategy's lock server for this trial alone.
func (t *trial) ownLockServer(ctx context.Context) (stack.Group, error) {
	members, _, err := t.Strategy.Server.Start(ctx, t.fleet.Stack)
	t.useLockServer(members)
	return members, err
}

func (t *trial) useLockServer(members stack.Group) {
	maps.Copy(t.fleet.Settings, t.Strategy.Server.Settings(members.Addrs()...))
}

func (t *trial) failOverLockServer(ctx context.Context) (holderFault, error) {
	survived := holderFault{
		summary: "The leader of three was killed, and another was elected.",
		wait:    (*holder).pastItsLease,
	}
	switch t.Strategy.Server {
	case cluster.Redis:
		redis, err := t.fleet.Stack.RedisSentinel(ctx)
		if err != nil {
			return holderFault{}, err
		}
		t.fleet.Settings["REDIS_URL"] = redis.URL()
		t.fleet.Settings["REDIS_MODE"] = "sentinel"
		const summary = "The primary was killed before its replica had the lock, and Sentinel promoted the replica."
		return holderFault{fault: fault.FailOverRedis(redis), summary: summary, wait: (*holder).untilOvertaken}, nil
	case cluster.Etcd:
		etcd, err := t.fleet.Stack.Etcd(ctx, 3, nil)
		if err != nil {
			return holderFault{}, err
		}
		t.useLockServer(etcd.Group)
		survived.fault = fault.KillLeader(etcd.Leader)
	case cluster.ZooKeeper:
		ensemble, err := t.fleet.Stack.ZooKeeper(ctx, 3)
		if err != nil {
			return holderFault{}, err
		}
		t.useLockServer(ensemble.Group)
		survived.fault = fault.KillLeader(ensemble.Leader)
	default:
		servers, err := t.ownLockServer(ctx)
		if err != nil {
			return holderFault{}, err
		}
		survived.fault = fault.Kill(servers[:2]...).WithoutHealing()
		survived.summary = "Two of five servers were killed."
	}
	return survived, nil
}

func (t *trial) jumpClocks(ctx context.Context) (holderFault, error) {
	servers, err := t.ownLockServer(ctx)
	if err != nil {
		return holderFault{}, err
	}
	return holderFault{
		fault: fault.JumpClock(servers[:3]...), summary: "The holder's keys were expired on three servers.",
		wait: (*holder).untilOvertaken,
	}, nil
}

func (t *trial) wipeLockServer(ctx context.Context) (holderFault, error) {
	f := holderFault{wait: func(h *holder, ctx context.Context) (string, error) {
		evidence, err := h.untilOvertaken(ctx)
		if err == nil && h.overtaking.Token >= h.read.Token {
			err = fault.Missed("fencing tokens did not go backwards")
		}
		return fmt.Sprintf("Fencing token %d came after %d. %s", h.overtaking.Token, h.read.Token, evidence), err
	}}

	// A new server's tokens are too low to be seen to go backwards, so some writes must raise them first.
	f.fault.Prepare = func(ctx context.Context) error { return t.awaitWrites(ctx, 15) }
	if !t.Strategy.HasLockServer() {
		f.fault.Inject = func(ctx context.Context) error { return fault.WipeLeaseTables(t.fleet.Schema).Inject(ctx) }
		return f, nil
	}
	servers, err := t.ownLockServer(ctx)
	f.fault.Inject = fault.Wipe(servers...).Inject
	if t.Strategy.Server == cluster.Redlock {
		// After the wipe, the first server to restart raises its fencing token on every attempt that fails for lack of
		// a majority. The tokens from before the wipe must be higher than those raised tokens.
		f.fault.Prepare = fault.AgeTokens(servers...)
	}
	return f, err
}

// awaitWrites waits until the trace has n writes.
func (t *trial) awaitWrites(ctx context.Context, n int) error {
	ctx, cancel := context.WithTimeout(ctx, effectTimeout)
	defer cancel()
	_, err := t.fleet.Trace.Await(ctx, time.Time{}, func(s trace.Step) bool {
		if s.Event == "write" {
			n--
		}
		return n == 0
	})
	return err
}

func (t *trial) loseCommitAndCrash(ctx context.Context) (holderFault, error) {
	own, err := cluster.StartServers(ctx, t.fleet.Stack, nil)
	if err != nil {
		return holderFault{}, err
	}
	maps.Copy(t.fleet.Settings, own.Settings)
	link, err := t.fleet.Link(ctx, own, cluster.Postgres)
	if err != nil {
		return holderFault{}, err
	}

	lose := fault.LoseReplies(link, holdersBuyer)
	crash := fault.CrashDatabase(own.Database)
	f := holderFault{fault: lose.WithoutHealing(), settings: link.Settings, losesWrite: true, mustCommit: true}
	f.wait = func(h *holder, ctx context.Context) (string, error) {
		h.Release()
		commitErr := h.awaitCommit(ctx)
		h.resumeSale()
		if err := errors.Join(crash.Inject(ctx), lose.Heal(ctx), crash.Heal(ctx)); err != nil {
			return "", err
		}
		h.markHealthy()
		if commitErr != nil || h.answer().Outcome() == traffic.Granted {
			return "", fault.Missed("no reply to a commit was lost")
		}
		const evidence = "An order was committed, its buyer got %d, and PostgreSQL was killed and recovered."
		return fmt.Sprintf(evidence, h.answer().Status), nil
	}
	return f, nil
}

// awaitCommit waits until the holder's order is in the ledger.
func (h *holder) awaitCommit(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, effectTimeout)
	defer cancel()
	return stack.Await(ctx, "the holder's commit", func(ctx context.Context) error {
		ledgers, err := check.ReadLedgers(ctx, h.fleet.Schema.URL, h.read.SKU)
		isTheHolders := func(o check.Order) bool { return o.Customer == holdersBuyer }
		if err == nil && !slices.ContainsFunc(ledgers[h.read.SKU].Orders, isTheHolders) {
			return errors.New("it is not in the ledger")
		}
		return err
	})
}

func (t *trial) cutOffDatabase(ctx context.Context) (holderFault, error) {
	link, err := t.fleet.Link(ctx, t.runner.Servers, cluster.Postgres)
	if err != nil {
		return holderFault{}, err
	}

	cut := fault.Cut(link, stack.Stalled)
	stop := make(chan struct{})
	return holderFault{
		fault: cut.WithoutHealing(), settings: link.Settings, losesWrite: true,
		wait: func(h *holder, ctx context.Context) (string, error) {
			h.Release()

			// A load balancer takes a while to notice the fault. Until then the instance keeps getting buyers,
			// and could take the lock again for them.
			awaitBuyers := h.sendInBackground(ctx, traffic.Load{
				URLs:     traffic.At(h.Fault.Holder),
				Rate:     max(1, t.trickleRate()/10),
				Duration: time.Hour,
				Stop:     stop,
			})
			defer awaitBuyers()
			defer close(stop)
			defer h.markHealthy()
			evidence, err := h.untilOvertaken(ctx)
			clock.Sleep(ctx, 2*t.LockTTL)
			return evidence, errors.Join(err, cut.Heal(ctx))
		},
	}, nil
}

// ownPair starts a primary and its standby for this trial alone, and puts both in the instances' DATABASE_URL.
func (t *trial) ownPair(ctx context.Context, replication stack.Replication) (*stack.PostgresPair, error) {
	pair, err := t.fleet.Stack.PostgresPair(ctx, replication)
	if err == nil {
		t.fleet.Settings["DATABASE_URL"] = pair.URL()
	}
	return pair, err
}

// readFromStandby makes the judge read the ledger from the standby.
func (t *trial) readFromStandby(pair *stack.PostgresPair) {
	t.fleet.Schema.URL = t.fleet.InSchema(pair.Standby.URL())
}

func (t *trial) failOverDatabase(ctx context.Context) (holderFault, error) {
	pair, err := t.ownPair(ctx, stack.Synchronous)
	if err != nil {
		return holderFault{}, err
	}
	t.beforeStopping = pair.Primary.Kill
	const summary = "The primary went silent before the holder's write, and its standby was promoted."
	return holderFault{
		fault: fault.SilencePrimary(pair), summary: summary, losesWrite: true,
		wait: func(*holder, context.Context) (string, error) {
			t.readFromStandby(pair)
			return "", nil
		},
	}, nil
}
