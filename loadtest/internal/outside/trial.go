package outside

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"shop/internal/clock"
	"shop/loadtest/internal/fault"
	"shop/loadtest/internal/lab"
	"shop/loadtest/internal/traffic"
	"shop/loadtest/internal/wire"
)

const (
	// trialStock leaves units to sell after the held order and the two that overtake it.
	trialStock  = 5
	soldByOther = 2
	// retryAfter spaces out the buyers of an instance that refuses at once, as when its lock is taken.
	retryAfter = 50 * time.Millisecond
	// surelyEmptyRounds is how many rounds of refusals end a sell-out.
	// A single round could be due to a lock that was about to be released.
	surelyEmptyRounds = 3
)

// A trial is one order that meets one fault at one step.
type trial struct {
	*Service
	*lab.Recording
	// step is an index of the service's steps. One past the last stands for the moment after the answer.
	step int
	// open counts the requests that have no answer yet.
	open sync.WaitGroup
	// sentByA holds the messages of A's order. events holds sentences that describe what happened at the held step.
	sentByA []wire.Observation
	events  []string
	// overtaken says that B sold during the fault.
	overtaken bool
	// missedItsStep says that the order did not reach the step that the recorded orders took.
	missedItsStep bool
}

// errStepMissed makes a trial inconclusive. Such a trial is worth another try.
var errStepMissed = errors.New("the order did not come to its step")

// send places an order in the background.
func (t *trial) send(ctx context.Context, at *instance) <-chan traffic.Attempt {
	answer := make(chan traffic.Attempt, 1)
	t.open.Go(func() {
		ctx, cancel := context.WithTimeout(ctx, t.longestRequest())
		defer cancel()
		answer <- t.Buyers.Buy(ctx, at.url(), t.Buyers.NewKey())
	})
	return answer
}

// holdOrder sends a buyer to an instance, and reports whether the order came to the trial's step within a time.
// That message then waits until the instance's network is released.
func (t *trial) holdOrder(ctx context.Context, at *instance, within time.Duration) (<-chan traffic.Attempt, bool) {
	at.network.Watch()
	reached := at.network.Hold(t.steps[t.step].Step)
	answer := t.send(ctx, at)
	giveUp := time.After(within)
	for {
		select {
		case <-reached:
			return answer, true
		case <-answer:
			// The step may come just after the answer, as an unlock often does.
			giveUp = time.After(4 * retryAfter)
		case <-giveUp:
			at.network.Release()
			return answer, false
		case <-ctx.Done():
			return answer, false
		}
	}
}

// holdA begins a fault by stopping an order at instance A. The channel receives the order's answer, if still pending.
func (t *trial) holdA(ctx context.Context) (<-chan traffic.Attempt, error) {
	answer, held := t.holdOrder(ctx, t.a, t.Pause)
	if !held {
		return nil, fmt.Errorf("%w: %w", fault.ErrMissed, errStepMissed)
	}
	t.Fault.Began = time.Now()
	return answer, nil
}

// letBSell sends buyers to B, one after another, until it has sold a few units or the pause is over.
// cause begins the line of the story that reports B's sales.
func (t *trial) letBSell(ctx context.Context, cause string) error {
	return t.letBSellUntil(ctx, cause, func() bool { return false })
}

// letBSellUntil is like letBSell, but also ends once enough returns true.
func (t *trial) letBSellUntil(ctx context.Context, cause string, enough func() bool) error {
	t.b.network.Watch()
	began := time.Now()
	waiting, giveUp := context.WithTimeout(ctx, t.Pause)
	defer giveUp()
	go func() {
		for clock.Sleep(waiting, retryAfter) {
			if enough() {
				giveUp()
			}
		}
	}()

	var sales []time.Duration
	for over := false; len(sales) < soldByOther && !over; {
		err := t.revive(ctx, t.b)
		if err != nil {
			return err
		}
		select {
		case a := <-t.send(ctx, t.b):
			if a.Outcome() == traffic.Granted {
				sales = append(sales, time.Since(began))
			} else {
				over = !clock.Sleep(ctx, retryAfter)
			}
		case <-waiting.Done():
			over = true
		}
	}

	t.overtaken = len(sales) > 0
	if t.overtaken {
		t.tell("%s B sells %d, the first after %.1f s.", cause, len(sales), sales[0].Seconds())
	} else {
		t.tell("%s B sells nothing in %s.", cause, min(t.Pause, time.Since(began).Round(100*time.Millisecond)))
	}
	return ctx.Err()
}

func (t *trial) tell(format string, args ...any) {
	t.events = append(t.events, fmt.Sprintf(format, args...))
}

// sellOut sends buyers to both instances in turn. It ends when the stock is gone,
// or when nobody has been told yes for a whole pause. A no may only mean that a lock is still taken.
func (t *trial) sellOut(ctx context.Context) error {
	t.Attempts = t.Buyers.Attempts()
	inDoubtAfterFault := t.Tally(t.Pause).Answers().InDoubt
	t.b.network.Watch()

	for wait, emptyRounds := retryAfter, 0; ; {
		sold, err := t.offerToEach(ctx)
		if err != nil {
			return err
		}
		tally := t.Tally(t.Pause)
		answers := tally.Answers()
		if answers.Yes > 2*t.History.Stock { // the subject might never stop selling
			return nil
		}
		if sold {
			emptyRounds = 0
			continue
		}
		emptyRounds++
		gone, err := t.stockIsGone(ctx, answers.Yes, inDoubtAfterFault, answers.Resumed)
		if gone && emptyRounds >= surelyEmptyRounds || err != nil {
			return err
		}
		if !gone && t.Attempts[len(t.Attempts)-1].End.Sub(answers.LastProgress) > t.Pause {
			if !answers.Resumed && t.Fault.Missed == "" {
				t.Fault.Missed = t.leaseOutlastsPause(ctx)
			}
			return nil
		}
		if !clock.Sleep(ctx, wait) {
			return ctx.Err()
		}
		wait = min(2*wait, 10*retryAfter)
	}
}

// offerToEach sends one buyer to each instance, and reports whether either was told yes.
func (t *trial) offerToEach(ctx context.Context) (sold bool, err error) {
	for _, i := range t.instances() {
		err := t.revive(ctx, i)
		if err != nil {
			return false, err
		}
	}
	for _, i := range t.instances() {
		// An instance that hangs for the whole pause counts as not selling.
		waiting, cancel := context.WithTimeout(ctx, t.Pause+time.Second)
		sold = t.Buyers.Buy(waiting, i.url(), t.Buyers.NewKey()).Outcome() == traffic.Granted || sold
		cancel()
	}
	t.Attempts = t.Buyers.Attempts()
	return sold, ctx.Err()
}

// stockIsGone reports whether every unit is sold. If too few buyers were told yes, it counts the stored orders.
// If the subject cannot count, it assumes that the buyers whom the fault left in doubt have the missing units.
func (t *trial) stockIsGone(ctx context.Context, yeses, inDoubtAfterFault int64, resumed bool) (bool, error) {
	stock := t.History.Stock
	if yeses >= stock {
		return true, nil
	}
	stored, err := t.Shelf.Count(ctx, t.place(t.Buyers.SKU))
	if stored != nil {
		return *stored >= stock, err
	}
	return resumed && yeses+inDoubtAfterFault >= stock, err
}
