package dashboard

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"shop/internal/clock"
	"shop/loadtest/cluster"
	"shop/loadtest/internal/fault"
	"shop/loadtest/internal/scenario"
	"shop/loadtest/internal/story"
	"shop/loadtest/internal/trace"
)

// whyNoFreeze says why no holder can be frozen now. It returns "" if a freeze is possible. The caller holds d.mu.
func (d *Dashboard) whyNoFreeze() string {
	s := d.sale
	switch {
	case !s.running() || s.Phase != selling:
		return "The holder of the lock can be frozen only while buyers are coming."
	case s.SoldOut:
		return "Sold out: nobody writes any more, so there is no holder to freeze."
	case len(d.instances.list()) == 1:
		return "A freeze needs a second instance, to sell meanwhile."
	case slices.ContainsFunc(d.needs(d.setup), func(s *server) bool { return !s.latest.Load().Usable }):
		return "Nobody holds the lock while a server is down."
	}
	return ""
}

// longestFreeze outlasts the longest lease that the form allows.
const longestFreeze = 70 * time.Second

// freeze suspends the next instance that is about to write, until another instance has sold. It adds the outcome to the
// sale's story.
func (d *Dashboard) freeze(ctx context.Context, _ struct{}) error {
	var s *sale
	var why string
	d.withMutex(func() { s, why = d.sale, d.whyNoFreeze() })
	if why != "" {
		return d.unlessStopped(why)
	}
	d.announce("Freezing the holder of the lock")
	d.freezing.Store(true)
	defer d.freezing.Store(false)

	waiting, cancel := context.WithTimeout(s.sending, 10*time.Second+d.setup.work())
	defer cancel()
	holder, err := d.fleet.StopAnyAtOrder(waiting)
	if err != nil {
		return d.unlessStopped("no instance was about to sell anything, so none was frozen")
	}
	freeze := fault.Freeze(d.fleet.Instance(holder.Name).Process)
	_ = freeze.Inject(ctx) // a signal cannot fail
	began := time.Now()
	d.instances.mark(holder.Name, frozen)
	end := d.markFault(freezeMark, "Instance "+holder.Name+" has read the stock, and is frozen before it can write.")

	overtaking, err := d.awaitOvertaking(s.sending, holder)
	lasted := time.Since(began)
	saleEnded := s.sending.Err() != nil

	// An open batch of another instance would overwrite the holder's stale write, and hide most of its harm.
	// New buyers are therefore held back while the open batches finish.
	d.instances.admission.Lock()
	defer d.instances.admission.Unlock()
	clock.Sleep(s.sending, 150*time.Millisecond+2*d.setup.work())
	holder.Release()
	_ = freeze.Heal(ctx)
	d.instances.mark(holder.Name, serving)
	if err != nil {
		end("Instance " + holder.Name + " was frozen between its read and its write. " +
			whyNotOvertaken(d.strategies.Named(d.setup.Strategy), d.setup.LeaseMS.duration(), lasted, saleEnded))
		return nil
	}
	end(d.freezeStory(ctx, holder, overtaking, len(s.skus) > 1))
	return nil
}

// unlessStopped returns the error for a freeze that did not happen. It returns nil if the user has stopped the sale.
func (d *Dashboard) unlessStopped(why string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.sale != nil && d.sale.Ended == stopped {
		return nil
	}
	return errors.New(why)
}

// whyNotOvertaken explains a freeze during which no other instance sold.
func whyNotOvertaken(strategy cluster.Strategy, lease, lasted time.Duration, saleEnded bool) string {
	text := fmt.Sprintf("No other instance sold its products in %.1f s", lasted.Seconds())
	if saleEnded {
		text = fmt.Sprintf("The sale ended %.1f s later, before another instance had sold", lasted.Seconds())
	}
	text += ", so nothing was put to the test."
	if strategy.TakesLock() && lasted < lease {
		text += fmt.Sprintf(" A frozen holder can keep its lock for the length of the lease, which was %g s.",
			lease.Seconds())
	}
	return text
}

// awaitOvertaking waits until another instance has sold one of the holder's products, or a lease has long run out.
func (d *Dashboard) awaitOvertaking(ctx context.Context, holder *cluster.Holder) (trace.Step, error) {
	ctx, cancel := context.WithTimeout(ctx, min(d.setup.LeaseMS.duration()+5*time.Second+d.setup.work(), longestFreeze))
	defer cancel()
	write, err := holder.AwaitOtherWrite(ctx)
	if err == nil {
		// The freeze lasts at least a second, so that the chart shows it even under a strategy with no lease.
		time.Sleep(time.Until(holder.Reads[write.SKU].Time.Add(time.Second)))
	}
	return write, err
}

// freezeStory waits until the trace shows what the holder did when it woke, and returns the story.
func (d *Dashboard) freezeStory(
	ctx context.Context,
	holder *cluster.Holder,
	overtaking trace.Step,
	manyProducts bool,
) string {
	freeze := story.Freeze{
		Strategy:     d.strategies.Named(d.setup.Strategy),
		Cause:        scenario.Pause.Cause,
		ManyProducts: manyProducts,
		Reads:        holder.Reads,
		Overtaking:   overtaking,
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second+d.setup.work())
	defer cancel()
	for wasComplete := false; ; clock.Sleep(ctx, 100*time.Millisecond) {
		text, complete := freeze.Tell(d.fleet.Trace.Steps())
		// A complete story is read once more, to include the batch's other products, which are traced one by one.
		if wasComplete || ctx.Err() != nil {
			return text
		}
		wasComplete = complete
	}
}
