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
	case !s.isRunning() || s.Phase != selling:
		return "The holder of the lock can be frozen only while buyers are arriving."
	case s.SoldOut:
		return "Sold out: nobody writes any more, so there is no holder to freeze."
	case len(d.instances.list()) == 1:
		return "A freeze needs a second instance, which sells while the first is frozen."
	case slices.ContainsFunc(d.requiredServers(d.setup), func(s *server) bool { return !s.lastHealth.Load().Usable }):
		return "Nobody holds the lock while a server is down."
	}
	return ""
}

// maxFreeze limits a freeze. It is longer than the longest lease that the form allows.
const maxFreeze = 70 * time.Second

// freezeHolder suspends the next instance that is about to write, until another instance has sold. It adds the
// outcome to the sale's story.
func (d *Dashboard) freezeHolder(ctx context.Context, _ struct{}) error {
	var s *sale
	var why string
	d.withMutex(func() { s, why = d.sale, d.whyNoFreeze() })
	if why != "" {
		return d.errorUnlessStopped(why)
	}
	d.setActivity("Freezing the holder of the lock")
	d.isFreezing.Store(true)
	defer d.isFreezing.Store(false)

	waitCtx, cancel := context.WithTimeout(s.sendCtx, 10*time.Second+d.setup.minWork())
	defer cancel()
	holder, err := d.fleet.StopAnyAtBarrier(waitCtx)
	if err != nil {
		return d.errorUnlessStopped("no instance was about to sell anything, so none was frozen")
	}
	freeze := fault.Freeze(d.fleet.Instance(holder.Name).Process)
	_ = freeze.Inject(ctx) // a signal cannot fail
	began := time.Now()
	d.instances.setCondition(holder.Name, frozen)
	end := d.beginEvent(freezeEvent, "Instance "+holder.Name+" has read the stock, and is frozen before it can write.")

	otherWrite, err := d.awaitOtherWrite(s.sendCtx, holder)
	lasted := time.Since(began)
	saleEnded := s.sendCtx.Err() != nil

	// If another instance had a batch in flight, that batch would overwrite the holder's stale write and hide most of
	// the oversell. So new buyers are blocked, and the batches in flight get time to finish before the holder resumes.
	d.instances.admission.Lock()
	defer d.instances.admission.Unlock()
	clock.Sleep(s.sendCtx, 150*time.Millisecond+2*d.setup.minWork())
	holder.Resume()
	_ = freeze.Heal(ctx)
	d.instances.setCondition(holder.Name, serving)
	if err != nil {
		reason := whyNoOtherWrite(d.strategies.Named(d.setup.Strategy), d.setup.LeaseMS.duration(), lasted, saleEnded)
		end("Instance " + holder.Name + " was frozen between its read and its write. " + reason)
		return nil
	}
	end(d.freezeStory(ctx, holder, otherWrite, len(s.skus) > 1))
	return nil
}

// errorUnlessStopped returns the error for a freeze that did not happen. It returns nil if the user has stopped the
// sale.
func (d *Dashboard) errorUnlessStopped(why string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.sale != nil && d.sale.EarlyEnd == stopped {
		return nil
	}
	return errors.New(why)
}

// whyNoOtherWrite explains a freeze during which no other instance sold.
func whyNoOtherWrite(strategy cluster.Strategy, lease, lasted time.Duration, saleEnded bool) string {
	text := fmt.Sprintf("No other instance sold its products in %.1f s", lasted.Seconds())
	if saleEnded {
		text = fmt.Sprintf("The sale ended %.1f s later, before another instance had sold", lasted.Seconds())
	}
	text += ", so the freeze tested nothing."
	if strategy.TakesLock() && lasted < lease {
		text += fmt.Sprintf(" A frozen holder can keep its lock for the length of the lease, which was %g s.",
			lease.Seconds())
	}
	return text
}

// awaitOtherWrite waits until another instance has sold one of the holder's products, and returns that write. It times
// out five seconds after the holder's lease should have expired and the other instance should have done its work, or
// after maxFreeze if that is sooner.
func (d *Dashboard) awaitOtherWrite(ctx context.Context, holder *cluster.Holder) (trace.Entry, error) {
	timeout := min(d.setup.LeaseMS.duration()+d.setup.minWork()+5*time.Second, maxFreeze)
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	write, err := holder.AwaitOtherWrite(ctx)
	if err == nil {
		// The freeze lasts at least a second, so that the chart shows it even under a strategy with no lease.
		time.Sleep(time.Until(holder.Reads[write.SKU].Time.Add(time.Second)))
	}
	return write, err
}

// freezeStory waits until the trace shows what the holder did when it resumed, and returns the story.
func (d *Dashboard) freezeStory(
	ctx context.Context,
	holder *cluster.Holder,
	otherWrite trace.Entry,
	manyProducts bool,
) string {
	freeze := story.Freeze{
		Strategy:        d.strategies.Named(d.setup.Strategy),
		Cause:           scenario.Pause.Cause,
		ManyProducts:    manyProducts,
		Reads:           holder.Reads,
		FirstOtherWrite: otherWrite,
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second+d.setup.minWork())
	defer cancel()
	wasComplete := false
	for {
		text, complete := freeze.Tell(d.fleet.Trace.Entries())
		// A batch's products are traced one by one, so the story can look complete before all those products are in the
		// trace. The loop therefore polls once more after the story is first complete.
		if wasComplete || ctx.Err() != nil {
			return text
		}
		wasComplete = complete
		clock.Sleep(ctx, 100*time.Millisecond)
	}
}
