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

// Each function here prepares the fault of one scenario that is aimed at the holder.

func (*trial) slowWork(context.Context) (holderFault, error) {
	return holderFault{wait: (*holder).pastItsLease}, nil
}

func (t *trial) killHolder(context.Context) (holderFault, error) {
	return holderFault{
		fault: fault.KillInstance(t.fleet.Fleet, holderName).WithoutHealing(),
		did:   "The holder was killed before its write.", wait: (*holder).notAtAll, unwritten: true,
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
		did:  "The leader of three was killed, and another was elected.",
		wait: (*holder).pastItsLease,
	}
	switch t.Strategy.Server {
	case cluster.Redis:
		redis, err := t.fleet.Stack.RedisSentinel(ctx)
		if err != nil {
			return holderFault{}, err
		}
		t.fleet.Settings["REDIS_URL"], t.fleet.Settings["REDIS_MODE"] = redis.URL(), "sentinel"
		const did = "The primary was killed before its replica had the lock, and Sentinel promoted the replica."
		return holderFault{fault: fault.FailOverRedis(redis), did: did, wait: (*holder).untilOvertaken}, nil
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
		survived.fault, survived.did = fault.Kill(servers[:2]...).WithoutHealing(), "Two of five servers were killed."
	}
	return survived, nil
}

func (t *trial) jumpClocks(ctx context.Context) (holderFault, error) {
	servers, err := t.ownLockServer(ctx)
	if err != nil {
		return holderFault{}, err
	}
	return holderFault{
		fault: fault.JumpClock(servers[:3]...), did: "The holder's keys were expired on three servers.",
		wait: (*holder).untilOvertaken,
	}, nil
}

func (t *trial) wipeLockServer(ctx context.Context) (holderFault, error) {
	a := holderFault{wait: func(h *holder, ctx context.Context) (string, error) {
		evidence, err := h.untilOvertaken(ctx)
		if err == nil && h.overtaking.Token >= h.read.Token {
			err = fault.Missed("fencing tokens did not go backwards")
		}
		return fmt.Sprintf("Fencing token %d came after %d. %s", h.overtaking.Token, h.read.Token, evidence), err
	}}
	// A new server's tokens are so low that they could not be seen to go backwards.
	age := func(ctx context.Context) error { return t.awaitWrites(ctx, 15) }
	if a.fault.Prepare = age; !t.Strategy.HasLockServer() {
		a.fault.Inject = func(ctx context.Context) error { return fault.WipeLeaseTables(t.fleet.Schema).Inject(ctx) }
		return a, nil
	}
	servers, err := t.ownLockServer(ctx)
	a.fault.Inject = fault.Wipe(servers...).Inject
	if t.Strategy.Server == cluster.Redlock { // the first server that is back counts every try that fails for want of the others
		a.fault.Prepare = fault.AgeTokens(servers...)
	}
	return a, err
}

func (t *trial) awaitWrites(ctx context.Context, n int) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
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
	lose, crash := fault.LoseReplies(link, holdersBuyer), fault.CrashDatabase(own.Database)
	f := holderFault{fault: lose.WithoutHealing(), settings: link.Settings, unwritten: true, mustCommit: true}
	f.wait = func(h *holder, ctx context.Context) (string, error) {
		h.Release()
		uncommitted := h.awaitCommit(ctx)
		h.resumeSale()
		if err := errors.Join(crash.Inject(ctx), lose.Heal(ctx), crash.Heal(ctx)); err != nil {
			return "", err
		}
		h.markHealthy()
		if uncommitted != nil || h.answer().Outcome() == traffic.Granted {
			return "", fault.Missed("no reply to a commit was lost")
		}
		return fmt.Sprintf("An order was committed, its buyer got %d, and PostgreSQL was killed and recovered.", h.answer().Status), nil
	}
	return f, nil
}

// awaitCommit waits until the holder's order is in the ledger.
func (h *holder) awaitCommit(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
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
	cut, stop := fault.Cut(link, stack.Stalled), make(chan struct{})
	return holderFault{
		fault: cut.WithoutHealing(), settings: link.Settings, unwritten: true,
		wait: func(h *holder, ctx context.Context) (string, error) {
			h.Release()
			// A load balancer takes a while to notice, so the instance has buyers for whom it could take the lock again.
			defer h.alongside(ctx, traffic.Load{
				URLs: traffic.At(h.Fault.Holder), Rate: max(1, t.trickleRate()/10), Duration: time.Hour, Stop: stop,
			})()
			defer close(stop)
			defer h.markHealthy()
			evidence, err := h.untilOvertaken(ctx)
			clock.Sleep(ctx, 2*t.LockTTL)
			return evidence, errors.Join(err, cut.Heal(ctx))
		},
	}, nil
}

// ownPair starts a primary and its standby for this trial alone, and names both to the instances.
func (t *trial) ownPair(ctx context.Context, replication stack.Replication) (*stack.PostgresPair, error) {
	pair, err := t.fleet.Stack.PostgresPair(ctx, replication)
	if err == nil {
		t.fleet.Settings["DATABASE_URL"] = pair.URL()
	}
	return pair, err
}

// readFromStandby makes the ledger that is judged the standby's.
func (t *trial) readFromStandby(pair *stack.PostgresPair) {
	t.fleet.Schema.URL = t.fleet.InSchema(pair.Standby.URL())
}

func (t *trial) failOverDatabase(ctx context.Context) (holderFault, error) {
	pair, err := t.ownPair(ctx, stack.Synchronous)
	if err != nil {
		return holderFault{}, err
	}
	t.beforeStopping = pair.Primary.Kill
	const did = "The primary went silent before the holder's write, and its standby was promoted."
	return holderFault{
		fault: fault.SilencePrimary(pair), did: did, unwritten: true,
		wait: func(*holder, context.Context) (string, error) {
			t.readFromStandby(pair)
			return "", nil
		},
	}, nil
}
