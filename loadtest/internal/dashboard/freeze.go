package dashboard

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"shop/loadtest/cluster"
	"shop/loadtest/internal/fault"
	"shop/loadtest/internal/scenario"
	"shop/loadtest/internal/story"
	"shop/loadtest/internal/trace"
)

// whyNoFreeze says why no holder can be frozen now, or is empty if one can. The caller holds d.mu.
func (d *Dashboard) whyNoFreeze() string {
	switch s := d.sale; {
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

// freeze stops the next instance that is about to write, until another has sold, and tells what came of it.
func (d *Dashboard) freeze(ctx context.Context, _ struct{}) error {
	var s *sale
	var why string
	if d.locked(func() { s, why = d.sale, d.whyNoFreeze() }); why != "" {
		return errors.New(why)
	}
	d.announce("Freezing the holder of the lock")
	d.freezing.Store(true)
	defer d.freezing.Store(false)

	catching, cancel := context.WithTimeout(s.sending, 10*time.Second+d.setup.work())
	defer cancel()
	holder, err := d.fleet.CatchAny(catching)
	if err != nil {
		return errors.New("no instance was about to sell anything, so none was frozen")
	}
	freeze := fault.Freeze(d.fleet.Instance(holder.Name).Process)
	_ = freeze.Strike(ctx) // a signal cannot fail
	d.instances.mark(holder.Name, frozen)
	end := d.markFault("freeze", "Instance "+holder.Name+" has read the stock, and is frozen before it can write.")

	overtaking, err := d.awaitOvertaking(s.sending, holder)
	// A batch that another instance had open would write over the holder's stale write, and hide most of its harm. So they finish first.
	d.instances.doors.Lock()
	defer d.instances.doors.Unlock()
	pause(s.sending, 150*time.Millisecond+2*d.setup.work())
	holder.Release()
	_ = freeze.Heal(ctx)
	d.instances.mark(holder.Name, serving)
	switch frozen := "Instance " + holder.Name + " was frozen between its read and its write. "; {
	case err == nil:
		end(d.tell(ctx, holder, overtaking, len(s.skus) > 1))
	case s.sending.Err() != nil:
		end(frozen + "The sale ended before another instance had sold, so nothing was put to the test.")
	default:
		end(frozen + "No other instance sold its products meanwhile, so nothing was put to the test.")
	}
	return nil
}

// awaitOvertaking waits until another instance has sold one of the holder's products, or a lease has long run out.
func (d *Dashboard) awaitOvertaking(ctx context.Context, holder *cluster.Holder) (trace.Step, error) {
	ttl, _ := time.ParseDuration(d.fleet.Settings["LOCK_TTL"])
	ctx, cancel := context.WithTimeout(ctx, min(ttl+5*time.Second+d.setup.work(), 30*time.Second))
	defer cancel()
	write, err := holder.Overtaken(ctx)
	if err == nil { // long enough to see, where nothing waits for a lease
		time.Sleep(time.Until(holder.Reads[write.SKU].Time.Add(time.Second)))
	}
	return write, err
}

// tell waits for what the holder does when it wakes. Of its products, the story is about the one with most units put on sale again.
func (d *Dashboard) tell(ctx context.Context, holder *cluster.Holder, overtaking trace.Step, manyProducts bool) string {
	strategy := d.strategies.Named(d.setup.Strategy)
	concurrency := trace.ConcurrencyOf(strategy.Unbatched)
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second+d.setup.work())
	defer cancel()
	endOf := func(sku string) trace.Step {
		// Without a lock, the holder's other buyers read and write as well.
		end, _ := holder.Next(ctx, sku, func(s trace.Step) bool {
			return concurrency == trace.OneAtATime || s.Event == "write" && s.Time.After(overtaking.Time)
		})
		return end
	}
	facts := story.Facts{
		Kind:         strategy.Kind,
		NeverBatches: strategy.Unbatched,
		Cause:        scenario.Pause.Cause,
		Frozen:       true,
		ManyProducts: manyProducts,
	}
	isStale := endOf(overtaking.SKU).Event == "write" && strategy.Kind != cluster.Conditional
	if isStale { // for the trace of the batch's other products
		time.Sleep(100 * time.Millisecond)
	}
	bySKU := map[string][]trace.Step{}
	for _, s := range d.fleet.Trace.Steps() {
		if read, isHolders := holder.Reads[s.SKU]; isHolders && (s.Instance != holder.Name || concurrency == trace.SideBySide || !s.Time.Before(read.Time)) {
			bySKU[s.SKU] = append(bySKU[s.SKU], s)
		}
	}
	overlapOf := func(sku string) *trace.Overlap {
		if concurrency == trace.SideBySide {
			return trace.FirstWriteOver(bySKU[sku], holder.Name, overtaking.Time)
		}
		return trace.OverlapOf(bySKU[sku], holder.Reads[sku], endOf(sku))
	}
	facts.Overlap = overlapOf(overtaking.SKU)
	if !isStale {
		return story.Tell(facts).String()
	}
	facts.Account = facts.Overlap.Account()
	var most, inAll int64
	for sku, steps := range bySKU {
		overlap := overlapOf(sku)
		if overlap.OtherWrite.Event == "" {
			continue
		}
		account := overlap.Account()
		// The controls lose updates all the time, so a wider count would not be this freeze's alone.
		if whole := trace.Explain(steps, concurrency); whole != nil && strategy.IsLease() {
			account = whole
		}
		if inAll += account.PutBack; account.PutBack > most {
			most, facts.Overlap, facts.Account = account.PutBack, overlap, account
		}
	}
	if inAll > most {
		return fmt.Sprintf("%s With the other products of that batch, %s on sale again.", story.Tell(facts), story.Units(inAll, "is", "are"))
	}
	return story.Tell(facts).String()
}
