package outside

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"shop/internal/clock"
	"shop/loadtest/internal/check"
	"shop/loadtest/internal/fault"
	"shop/loadtest/internal/lab"
	"shop/loadtest/internal/traffic"
	"shop/loadtest/internal/wire"
)

const (
	// trialStock is large enough to leave some units after A's held order and B's sales during the fault.
	trialStock = 5
	// salesByB is the number of units that B tries to sell during a fault.
	salesByB = 2
	// retryInterval is the wait after a refusal. An instance may refuse immediately, for example if its lock is taken.
	retryInterval = 50 * time.Millisecond
	// refusedRoundsToStop is the number of consecutive rounds without a sale that ends sellOut. A round is one order at
	// each instance. A single round without a sale could be due to a lock that was about to be released.
	refusedRoundsToStop = 3
)

// A trial injects one fault at one step of one order.
type trial struct {
	*Service
	*lab.Recording
	// stepIndex is an index into Service.steps. len(steps) means that no step is held: the fault comes after the
	// answer, or the trial is a rush.
	stepIndex int
	// inFlight counts the requests that have no response yet.
	inFlight sync.WaitGroup
	// sentByA holds the messages of A's order. events holds sentences that describe what happened at the held step.
	sentByA []wire.Observation
	events  []string
	// bSoldDuringFault says that B accepted an order while the fault lasted.
	bSoldDuringFault bool
	// missedItsStep says that the order did not reach the step that the recorded orders took.
	missedItsStep bool
}

// errStepMissed makes a trial inconclusive. Such a trial is worth another try.
var errStepMissed = errors.New("the order did not come to its step")

// send places an order in the background.
func (t *trial) send(ctx context.Context, at *instance) <-chan traffic.Attempt {
	answer := make(chan traffic.Attempt, 1)
	t.inFlight.Go(func() {
		ctx, cancel := context.WithTimeout(ctx, t.requestTimeout())
		defer cancel()
		answer <- t.Buyers.Buy(ctx, at.url(), t.Buyers.NewBuyer())
	})
	return answer
}

// holdOrder sends an order to an instance, and reports whether the order reached the trial's step before the timeout.
// That step is then blocked until the instance's network is released. The returned channel receives the order's
// response. If the response came before the step, holdOrder has consumed it, and the channel stays empty.
func (t *trial) holdOrder(ctx context.Context, at *instance, timeout time.Duration) (<-chan traffic.Attempt, bool) {
	at.network.ResetObservations()
	reached := at.network.Hold(t.steps[t.stepIndex].MainStep)
	answer := t.send(ctx, at)
	giveUp := time.After(timeout)
	for {
		select {
		case <-reached:
			return answer, true
		case <-answer:
			// The step may come just after the answer, as an unlock often does.
			giveUp = time.After(4 * retryInterval)
		case <-giveUp:
			at.network.Release()
			return answer, false
		case <-ctx.Done():
			return answer, false
		}
	}
}

// holdA begins a fault by stopping an order at instance A. It returns the channel of holdOrder.
func (t *trial) holdA(ctx context.Context) (<-chan traffic.Attempt, error) {
	answer, held := t.holdOrder(ctx, t.a, t.Pause)
	if !held {
		return nil, fmt.Errorf("%w: %w", fault.ErrMissed, errStepMissed)
	}
	t.Fault.Began = time.Now()
	return answer, nil
}

// letBSell sends buyers to B, one after another, until B has sold salesByB units or Pause has passed. cause begins the
// line of the story that reports B's sales.
func (t *trial) letBSell(ctx context.Context, cause string) error {
	return t.letBSellUntil(ctx, cause, func() bool { return false })
}

// letBSellUntil is like letBSell, but also stops once shouldStop returns true.
func (t *trial) letBSellUntil(ctx context.Context, cause string, shouldStop func() bool) error {
	t.b.network.ResetObservations()
	began := time.Now()
	waiting, giveUp := context.WithTimeout(ctx, t.Pause)
	defer giveUp()
	go func() {
		for clock.Sleep(waiting, retryInterval) {
			if shouldStop() {
				giveUp()
			}
		}
	}()

	var sales []time.Duration
	for isDone := false; len(sales) < salesByB && !isDone; {
		err := t.restartIfExited(ctx, t.b)
		if err != nil {
			return err
		}
		select {
		case a := <-t.send(ctx, t.b):
			if a.Outcome() == traffic.Granted {
				sales = append(sales, time.Since(began))
			} else {
				isDone = !clock.Sleep(ctx, retryInterval)
			}
		case <-waiting.Done():
			isDone = true
		}
	}

	t.bSoldDuringFault = len(sales) > 0
	if t.bSoldDuringFault {
		t.addToStory("%s B sells %d, the first after %.1f s.", cause, len(sales), sales[0].Seconds())
	} else {
		t.addToStory("%s B sells nothing in %s.", cause, min(t.Pause, time.Since(began).Round(100*time.Millisecond)))
	}
	return ctx.Err()
}

// addToStory adds a sentence to the story that the user is shown.
func (t *trial) addToStory(format string, args ...any) {
	t.events = append(t.events, fmt.Sprintf(format, args...))
}

// sellOut sends buyers to both instances in turn. It ends when the stock is sold out, when more than twice the stock
// has been sold, or when no order has been accepted for a whole Pause. One refusal proves nothing, since a lock may
// still be held.
func (t *trial) sellOut(ctx context.Context) error {
	t.Attempts = t.Buyers.Attempts()
	unknownDuringFault := t.BlackBoxRecord(t.Pause).Summarize().Unknown
	t.b.network.ResetObservations()

	wait, refusedRounds := retryInterval, 0
	for {
		sold, err := t.orderAtEachInstance(ctx)
		if err != nil {
			return err
		}
		answers := t.BlackBoxRecord(t.Pause).Summarize()
		if answers.Granted > 2*t.History.Stock { // The oversell is proven, and the subject might never stop selling.
			return nil
		}
		if sold {
			refusedRounds = 0
			continue
		}
		refusedRounds++
		isSoldOut, err := t.isSoldOut(ctx, answers, unknownDuringFault)
		if err != nil {
			return err
		}
		if isSoldOut && refusedRounds >= refusedRoundsToStop {
			return nil
		}
		timeWithoutSale := t.Attempts[len(t.Attempts)-1].End.Sub(answers.LastProgress)
		if !isSoldOut && timeWithoutSale > t.Pause {
			if !answers.HasResumed && t.Fault.WhyMissed == "" {
				t.Fault.WhyMissed = t.adviceIfLeaseOutlastsPause(ctx)
			}
			return nil
		}
		if !clock.Sleep(ctx, wait) {
			return ctx.Err()
		}
		wait = min(2*wait, 10*retryInterval)
	}
}

// orderAtEachInstance sends one order to each instance, and reports whether either order was accepted.
func (t *trial) orderAtEachInstance(ctx context.Context) (sold bool, err error) {
	for _, i := range t.instances() {
		err := t.restartIfExited(ctx, i)
		if err != nil {
			return false, err
		}
	}
	for _, i := range t.instances() {
		// An instance that hangs for the whole pause counts as not selling.
		waiting, cancel := context.WithTimeout(ctx, t.Pause+time.Second)
		sold = t.Buyers.Buy(waiting, i.url(), t.Buyers.NewBuyer()).Outcome() == traffic.Granted || sold
		cancel()
	}
	t.Attempts = t.Buyers.Attempts()
	return sold, ctx.Err()
}

// isSoldOut reports whether every unit is sold. If too few orders were accepted, it counts the stored orders. If the
// subject cannot count them, isSoldOut assumes that the attempts with an unknown outcome during the fault bought units.
func (t *trial) isSoldOut(ctx context.Context, answers check.AnswerSummary, unknownDuringFault int64) (bool, error) {
	stock := t.History.Stock
	if answers.Granted >= stock {
		return true, nil
	}
	stored, err := t.Inventory.CountOrders(ctx, t.locationOf(t.Buyers.SKU))
	if stored != nil {
		return *stored >= stock, err
	}
	return answers.HasResumed && answers.Granted+unknownDuringFault >= stock, err
}
