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

// This file prepares the faults that target the holder, except that of the pause scenario. A method such as killHolder
// only returns its fault, which atHolder injects later.

// slowWork imitates slow work by keeping the holder at the barrier for longer than LOCK_TTL. It injects nothing else.
func (*trial) slowWork(context.Context) (holderFault, error) {
	return holderFault{wait: (*holder).waitPastLease}, nil
}

func (t *trial) killHolder(context.Context) (holderFault, error) {
	return holderFault{
		fault:           fault.KillInstance(t.fleet.Fleet, holderName).WithoutHealing(),
		summary:         "The holder was killed before its write.",
		wait:            (*holder).noWait,
		writeIsUntraced: true,
	}, nil
}

func (t *trial) cutOffLockServer(ctx context.Context) (holderFault, error) {
	link, err := t.fleet.NewLink(ctx, t.runner.Servers, t.Strategy.Server)
	if err != nil {
		return holderFault{}, err
	}
	return holderFault{
		fault:    fault.Cut(link, stack.Stalled),
		settings: link.Settings,
		wait:     (*holder).awaitOtherSale,
	}, nil
}

// startLockServer starts the strategy's lock server for this trial alone.
func (t *trial) startLockServer(ctx context.Context) (stack.Group, error) {
	members, _, err := t.Strategy.Server.Start(ctx, t.fleet.Stack)
	t.useLockServer(members)
	return members, err
}

func (t *trial) useLockServer(members stack.Group) {
	maps.Copy(t.fleet.Settings, t.Strategy.Server.Settings(members.Addrs()...))
}

// failOverLockServer kills part of a replicated lock server. The lease survives that on etcd, ZooKeeper and Redlock,
// but not on Redis with Sentinel.
func (t *trial) failOverLockServer(ctx context.Context) (holderFault, error) {
	leaseSurvives := holderFault{
		summary: "The leader of the three members was killed, and another member was elected.",
		wait:    (*holder).waitPastLease,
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
		return holderFault{fault: fault.FailOverRedis(redis), summary: summary, wait: (*holder).awaitOtherSale}, nil
	case cluster.Etcd:
		etcd, err := t.fleet.Stack.Etcd(ctx, 3, nil)
		if err != nil {
			return holderFault{}, err
		}
		t.useLockServer(etcd.Group)
		leaseSurvives.fault = fault.KillLeader(etcd.Leader)
	case cluster.ZooKeeper:
		ensemble, err := t.fleet.Stack.ZooKeeper(ctx, 3)
		if err != nil {
			return holderFault{}, err
		}
		t.useLockServer(ensemble.Group)
		leaseSurvives.fault = fault.KillLeader(ensemble.Leader)
	default: // cluster.Redlock
		servers, err := t.startLockServer(ctx)
		if err != nil {
			return holderFault{}, err
		}
		leaseSurvives.fault = fault.Kill(servers[:2]...).WithoutHealing()
		leaseSurvives.summary = "Two of five servers were killed."
	}
	return leaseSurvives, nil
}

func (t *trial) jumpClocks(ctx context.Context) (holderFault, error) {
	servers, err := t.startLockServer(ctx)
	if err != nil {
		return holderFault{}, err
	}
	return holderFault{
		fault:   fault.JumpClock(servers[:3]...),
		summary: "The holder's Redis keys were expired on three servers.",
		wait:    (*holder).awaitOtherSale,
	}, nil
}

func (t *trial) wipeLockServer(ctx context.Context) (holderFault, error) {
	f := holderFault{wait: func(h *holder, ctx context.Context) (string, error) {
		evidence, err := h.awaitOtherSale(ctx)
		if err == nil && h.otherWrite.Token >= h.read.Token {
			err = fault.Missed("fencing tokens did not go backwards")
		}
		return fmt.Sprintf("Fencing token %d came after %d. %s", h.otherWrite.Token, h.read.Token, evidence), err
	}}

	// A new server's fencing tokens start at the lowest value. So Prepare waits for some writes to raise the tokens, or
	// they could not go backwards after the wipe.
	f.fault.Prepare = func(ctx context.Context) error { return t.awaitWrites(ctx, 15) }
	if !t.Strategy.HasLockServer() {
		// The schema does not exist yet, so t.fleet.Schema is read only when the fault is injected.
		f.fault.Inject = func(ctx context.Context) error { return fault.WipeLeaseTables(t.fleet.Schema).Inject(ctx) }
		return f, nil
	}
	servers, err := t.startLockServer(ctx)
	f.fault.Inject = fault.Wipe(servers...).Inject
	if t.Strategy.Server == cluster.Redlock {
		// After the wipe, the first server to restart raises its token counter each time that an instance tries to
		// lock, although the lock fails for lack of a majority. The counters are therefore set very high before the
		// wipe, so that the new counter cannot catch up with the old tokens.
		f.fault.Prepare = fault.RaiseTokenCounters(servers...)
	}
	return f, err
}

// awaitWrites waits until the trace has n writes.
func (t *trial) awaitWrites(ctx context.Context, n int) error {
	ctx, cancel := context.WithTimeout(ctx, effectTimeout)
	defer cancel()
	_, err := t.fleet.Trace.Await(ctx, time.Time{}, func(s trace.Entry) bool {
		if s.Event == "write" {
			n--
		}
		return n == 0
	})
	return err
}

// loseCommitAndCrash lets the holder's write commit, drops PostgreSQL's reply, and then crashes and restarts
// PostgreSQL.
func (t *trial) loseCommitAndCrash(ctx context.Context) (holderFault, error) {
	servers, err := cluster.StartServers(ctx, t.fleet.Stack, nil)
	if err != nil {
		return holderFault{}, err
	}
	maps.Copy(t.fleet.Settings, servers.Settings)
	link, err := t.fleet.NewLink(ctx, servers, cluster.Postgres)
	if err != nil {
		return holderFault{}, err
	}

	loseReplies := fault.LoseReplies(link, holdersBuyer)
	crash := fault.CrashDatabase(servers.Database)
	f := holderFault{
		fault:           loseReplies.WithoutHealing(),
		settings:        link.Settings,
		writeIsUntraced: true,
		mustCommit:      true,
	}
	f.wait = func(h *holder, ctx context.Context) (string, error) {
		h.Resume()
		commitErr := h.awaitCommit(ctx)
		h.resumeOtherBuyers()
		if err := errors.Join(crash.Inject(ctx), loseReplies.Heal(ctx), crash.Heal(ctx)); err != nil {
			return "", err
		}
		h.markFaultEnded()
		if commitErr != nil || h.awaitAnswer().Outcome() == traffic.Granted {
			return "", fault.Missed("no reply to a commit was lost")
		}
		const evidence = "An order was committed, its buyer got status %d, and PostgreSQL was killed and recovered."
		return fmt.Sprintf(evidence, h.awaitAnswer().Status), nil
	}
	return f, nil
}

// awaitCommit waits until the holder's order is in the ledger.
func (h *holder) awaitCommit(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, effectTimeout)
	defer cancel()
	return stack.Await(ctx, "the holder's commit", func(ctx context.Context) error {
		ledgers, err := check.ReadLedgers(ctx, h.fleet.Schema.URL, h.read.SKU)
		isHoldersOrder := func(o check.OrderLine) bool { return o.Customer == holdersBuyer }
		if err == nil && !slices.ContainsFunc(ledgers[h.read.SKU].Orders, isHoldersOrder) {
			return errors.New("it is not in the ledger")
		}
		return err
	})
}

func (t *trial) cutOffDatabase(ctx context.Context) (holderFault, error) {
	link, err := t.fleet.NewLink(ctx, t.runner.Servers, cluster.Postgres)
	if err != nil {
		return holderFault{}, err
	}

	cut := fault.Cut(link, stack.Stalled)
	stop := make(chan struct{})
	return holderFault{
		fault:           cut.WithoutHealing(),
		settings:        link.Settings,
		writeIsUntraced: true,
		wait: func(h *holder, ctx context.Context) (string, error) {
			h.Resume()

			// A load balancer takes a while to notice the fault. Until then the instance keeps getting buyers,
			// and could take the lock again for them.
			awaitBuyers := h.sendInBackground(ctx, traffic.Load{
				URLs:     traffic.FixedURLs(h.Fault.Holder),
				Rate:     max(1, t.steadyRate()/10),
				Duration: time.Hour,
				Stop:     stop,
			})
			defer awaitBuyers()
			defer close(stop)
			defer h.markFaultEnded()
			evidence, err := h.awaitOtherSale(ctx)
			clock.Sleep(ctx, 2*t.LockTTL)
			return evidence, errors.Join(err, cut.Heal(ctx))
		},
	}, nil
}

// startPostgresPair starts a primary and its standby for this trial alone, and puts both in the instances'
// DATABASE_URL.
func (t *trial) startPostgresPair(ctx context.Context, replication stack.Replication) (*stack.PostgresPair, error) {
	pair, err := t.fleet.Stack.PostgresPair(ctx, replication)
	if err == nil {
		t.fleet.Settings["DATABASE_URL"] = pair.URL()
	}
	return pair, err
}

// readFromStandby makes the judge read the ledger from the standby.
func (t *trial) readFromStandby(pair *stack.PostgresPair) {
	t.fleet.Schema.URL = t.fleet.WithScratchSchema(pair.Standby.URL())
}

func (t *trial) failOverDatabase(ctx context.Context) (holderFault, error) {
	pair, err := t.startPostgresPair(ctx, stack.Synchronous)
	if err != nil {
		return holderFault{}, err
	}
	t.beforeStopping = pair.Primary.Kill
	const summary = "The primary stopped responding before the holder's write, and its standby was promoted."
	return holderFault{
		fault:           fault.SilencePrimary(pair),
		summary:         summary,
		writeIsUntraced: true,
		wait: func(*holder, context.Context) (string, error) {
			t.readFromStandby(pair)
			return "", nil
		},
	}, nil
}
