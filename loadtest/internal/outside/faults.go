package outside

import (
	"context"
	"fmt"
	"syscall"
	"time"

	"shop/loadtest/cluster"
	"shop/loadtest/internal/fault"
	"shop/loadtest/internal/traffic"
	"shop/loadtest/internal/wire"
)

// This file has the faults of the scenarios. Each of them is a faultFunc.

const (
	// In a rush, rushBuyers buyers compete for rushStock units, with rushInFlight orders in flight at a time.
	rushStock    = 20
	rushBuyers   = 40
	rushInFlight = 16
	// rushDelay is the longest delay of a message. Delays are random, so that two orders' steps interleave in any way.
	rushDelay = 10 * time.Millisecond
)

// rush sends many concurrent buyers, and holds no step. Every message is delayed a little, so that orders overlap.
func (t *trial) rush(ctx context.Context) error {
	for _, i := range t.instances() {
		i.network.Delay(rushDelay)
	}
	ctx, cancel := context.WithTimeout(ctx, rushBuyers*time.Second+t.requestTimeout())
	defer cancel()
	t.Buyers.Run(ctx, traffic.Load{URLs: t.URLs, InFlight: rushInFlight, Count: rushBuyers})
	t.sentByA = t.steps // The rush mixes the messages of many orders, so the story shows one recorded order instead.
	t.addToStory("%d buyers take these steps, %d at a time, at two instances.", rushBuyers, rushInFlight)
	if t.errStockStepsUnseen != nil {
		return fmt.Errorf("%w: %w", fault.ErrMissed, t.errStockStepsUnseen)
	}
	return nil
}

// slowMessage blocks a single message. Instance A keeps running, so a watchdog can renew its lease, and B may wait.
func (t *trial) slowMessage(ctx context.Context) error {
	_, err := t.holdA(ctx)
	if err != nil {
		return err
	}
	return t.letBSell(ctx, "The next message is slow.")
}

func (t *trial) freezeA() {
	t.a.group.signal(syscall.SIGSTOP)
	t.a.network.Stall()
}

// release unblocks the instances' messages, and resumes the instances if they are frozen.
func (t *trial) release(instances ...*instance) {
	for _, i := range instances {
		i.network.Release()
		i.group.signal(syscall.SIGCONT)
	}
}

// pauseA freezes A at the step, and lets B sell meanwhile. If B cannot, the trial is conclusive only if B was waiting
// for a lock in the database.
func (t *trial) pauseA(ctx context.Context) error {
	_, err := t.holdA(ctx)
	if err != nil {
		return err
	}
	t.freezeA()
	err = t.letBSell(ctx, "A is frozen.")
	if err != nil || t.bSoldDuringFault {
		return err
	}
	return t.requireDatabaseWait(ctx)
}

// pauseBoth freezes A, holds B at the same step, and then resumes A before B. The two fencing tokens thus arrive in
// rising order, so a service that records a token only with its write accepts both writes.
func (t *trial) pauseBoth(ctx context.Context) error {
	answer, err := t.holdA(ctx)
	if err != nil {
		return err
	}
	t.freezeA()
	held := false
	for giveUp := time.Now().Add(t.Pause); !held && time.Now().Before(giveUp) && ctx.Err() == nil; {
		_, held = t.holdOrder(ctx, t.b, time.Until(giveUp))
	}
	if !held {
		return fmt.Errorf("%w: at instance B, %w", fault.ErrMissed, errStepMissed)
	}
	t.addToStory("A is frozen. B comes to the same step after %.1f s, and waits. A goes first, and then B.",
		time.Since(t.Fault.Began).Seconds())

	t.release(t.a)
	select {
	case <-answer:
	case <-time.After(time.Second): // A is waiting for B
	}
	return nil
}

// crash kills A, and the fault ends at that moment. A is not restarted until sellOut.
func (t *trial) crash(ctx context.Context) error {
	_, err := t.holdA(ctx)
	if err != nil {
		return err
	}
	t.a.kill()
	t.Fault.Ended = time.Now()
	return t.letBSell(ctx, "A is killed, and its next message is lost.")
}

// failover promotes a Redis replica that has none of the writes made since the restock.
func (t *trial) failover(ctx context.Context) error {
	err := t.servers.cutOffReplica(ctx)
	if err != nil {
		return err
	}
	isAfterAnswer := t.stepIndex == len(t.steps)
	if isAfterAnswer {
		err = t.completeOrderWithRedisStalled(ctx)
	} else {
		_, err = t.holdA(ctx)
	}
	if err != nil {
		return err
	}
	if !isAfterAnswer && t.steps[t.stepIndex].MainStep.Server == string(cluster.Redis) {
		// The failover cuts the held connection. A client that then sends its message again must still wait,
		// or A's order would race B's, and the verdict would depend on timing.
		t.a.network.StallServer(string(cluster.Redis))
	}
	t.servers.failOver(t.instances()...)
	t.needsWarmUp = true
	if isAfterAnswer {
		t.release(t.instances()...)
	}
	// Once B is blocked in the database, the failover can do no more harm, so the trial ends early. The "slow" scenario
	// already covers the case in which B stays blocked for the whole pause.
	return t.letBSellUntil(ctx, "Redis fails over to a replica that has none of this.", t.bIsBlockedInDatabase)
}

// completeOrderWithRedisStalled lets one order at A run until it is answered, while all other messages to Redis are
// blocked. So no background worker can read the order from Redis and store it in the database.
func (t *trial) completeOrderWithRedisStalled(ctx context.Context) error {
	var steps []wire.Step
	for _, step := range t.steps {
		steps = append(steps, step.Steps...)
	}
	t.a.network.ResetObservations()
	t.a.network.StallServer(string(cluster.Redis), steps...)
	t.b.network.StallServer(string(cluster.Redis))
	select {
	case a := <-t.send(ctx, t.a):
		if a.Outcome() == traffic.Granted {
			t.Fault.Began = time.Now()
			t.addToStory("A's buyer is told yes.")
			return nil
		}
	case <-time.After(t.Pause):
	}
	return fmt.Errorf("%w: %w", fault.ErrMissed, errStepMissed)
}
