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

// Each function here is one fault at the trial's step, from its start to its end.

const (
	rushStock    = 20
	rushBuyers   = 40
	rushInFlight = 16
	// rushDelay is the longest delay of a message. Delays are random, so that two orders' steps interleave in any way.
	rushDelay = 10 * time.Millisecond
)

// rush sends many buyers at once, and stops no step. Every message is delayed a little, so that orders overlap.
func (t *trial) rush(ctx context.Context) error {
	for _, i := range t.instances() {
		i.network.Delay(rushDelay)
	}
	ctx, cancel := context.WithTimeout(ctx, rushBuyers*time.Second+t.longestRequest())
	defer cancel()
	t.Buyers.Run(ctx, traffic.Load{URLs: t.URLs, InFlight: rushInFlight, Count: rushBuyers})
	t.sentByA = t.steps
	t.tell("%d buyers take these steps, %d at a time, at two instances.", rushBuyers, rushInFlight)
	if t.outOfReach != nil {
		return fmt.Errorf("%w: %w", fault.ErrMissed, t.outOfReach)
	}
	return nil
}

// slow holds a single message. Instance A keeps running, so a watchdog can renew A's lease, and B may have to wait.
func (t *trial) slow(ctx context.Context) error {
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

// release ends every fault that can be ended.
func (t *trial) release(instances ...*instance) {
	for _, i := range instances {
		i.network.Release()
		i.group.signal(syscall.SIGCONT)
	}
}

func (t *trial) pause(ctx context.Context) error {
	_, err := t.holdA(ctx)
	if err != nil {
		return err
	}
	t.freezeA()
	err = t.letBSell(ctx, "A is frozen.")
	if err != nil || t.overtaken {
		return err
	}
	return t.requireDatabaseWait(ctx)
}

// pauseBoth freezes A, holds B at the same step, and then lets A go first.
// A service that checks its fencing token only at the write accepts both writes.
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
	t.tell("A is frozen. B comes to the same step after %.1f s, and waits. A goes first, and then B.",
		time.Since(t.Fault.Began).Seconds())

	t.release(t.a)
	select {
	case <-answer:
	case <-time.After(time.Second): // A is waiting for B
	}
	return nil
}

// crash kills A, and the fault ends at that moment. A stays dead until the sell-out.
func (t *trial) crash(ctx context.Context) error {
	_, err := t.holdA(ctx)
	if err != nil {
		return err
	}
	t.a.kill()
	t.Fault.Ended = time.Now()
	return t.letBSell(ctx, "A is killed, and its next message is lost.")
}

// failover loses every write to Redis since the restock.
func (t *trial) failover(ctx context.Context) (err error) {
	err = t.servers.cutOffReplica(ctx)
	if err != nil {
		return err
	}
	if t.step < len(t.steps) {
		_, err = t.holdA(ctx)
	} else {
		err = t.answerAlone(ctx)
	}
	if err != nil {
		return err
	}
	if t.step < len(t.steps) && t.steps[t.step].Step.Server == string(cluster.Redis) {
		// The failover cuts the held connection. A client that then sends its message again must still wait,
		// or A's order would race B's, and the verdict would depend on timing.
		t.a.network.StallServer(string(cluster.Redis))
	}
	t.servers.failOver(t.instances()...)
	t.cold = true
	if t.step == len(t.steps) {
		t.release(t.instances()...)
	}
	// Once B waits in the database, the failover can do no more harm. The slow scenario tests that wait in full.
	return t.letBSellUntil(ctx, "Redis fails over to a replica that has none of this.", t.bWaitsInDatabase)
}

// answerAlone lets one order through to its answer, while every other message to Redis waits.
// No background worker can therefore read the order from Redis and store it.
func (t *trial) answerAlone(ctx context.Context) error {
	var steps []wire.Step
	for _, step := range t.steps {
		steps = append(steps, step.Steps...)
	}
	t.a.network.Watch()
	t.a.network.StallServer(string(cluster.Redis), steps...)
	t.b.network.StallServer(string(cluster.Redis))
	select {
	case a := <-t.send(ctx, t.a):
		if a.Outcome() == traffic.Granted {
			t.Fault.Began = time.Now()
			t.tell("A's buyer is told yes.")
			return nil
		}
	case <-time.After(t.Pause):
	}
	return fmt.Errorf("%w: %w", fault.ErrMissed, errStepMissed)
}
