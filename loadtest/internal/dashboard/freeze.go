package dashboard

import (
	"context"
	"errors"
	"slices"
	"time"

	"shop/loadtest/internal/trace"
)

// whyNoFreeze says why no holder can be frozen now, or is empty if one can. The caller holds d.mu.
func (d *Dashboard) whyNoFreeze() string {
	switch s := d.sale; {
	case !s.running() || s.Phase != selling:
		return "A holder can be frozen only while buyers are coming."
	case s.SoldOut:
		return "Sold out: nobody writes any more, so there is no holder to freeze."
	case d.setup.shortestHold() == 0:
		return "Without work in a hold, it is over too soon to freeze."
	case len(d.fleet.list()) == 1:
		return "A freeze needs a second instance, to sell meanwhile."
	case slices.ContainsFunc(d.needs(d.setup), func(s *server) bool { return !s.latest.Load().Usable }):
		return "Nobody holds the lock while a server is down."
	}
	return ""
}

// freeze stops the next instance that reads the stock, until another has sold, and tells what came of it.
func (d *Dashboard) freeze(ctx context.Context, _ struct{}) error {
	var s *sale
	var why string
	if d.locked(func() { s, why = d.sale, d.whyNoFreeze() }); why != "" {
		return errors.New(why)
	}
	d.announce("Freezing the holder")
	d.fleet.trace.Follow(s.skus...)
	defer d.fleet.trace.Follow() // a whole sale's steps could fill the memory

	strategy, _ := d.strategy(d.setup.Strategy)
	f := &freeze{fleet: d.fleet, strategy: strategy, setup: d.setup, products: len(s.skus)}
	if !f.catch(s.sending) {
		d.markFault("miss", "")("A freeze missed: no instance was caught between a read and its write.")
		return errors.New("no instance was caught between a read and its write; try again, or add work to each hold")
	}
	end := d.markFault("freeze", f.opening())
	f.awaitRival(s.sending)
	f.cutShort = s.sending.Err() != nil
	f.thaw(ctx)
	end(f.story())
	return nil
}

// A freeze is one holder, stopped between its read and its write.
type freeze struct {
	fleet    *fleet
	strategy Strategy
	setup    setup
	products int

	member int
	// read is the holder's. rival is the first write that another instance made of that product meanwhile, if any.
	read, rival trace.Step
	thawed      time.Time
	// cutShort says that the buyers had stopped coming by the thaw.
	cutShort bool
	// end is the holder's next step on the product, if any: its write, the refusal of it, or a new beginning.
	end trace.Step
}

// catch freezes a holder, and reports whether it found one.
func (f *freeze) catch(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second+2*f.setup.shortestHold())
	defer cancel()
	for {
		read, err := f.fleet.trace.Await(ctx, time.Now(), func(s trace.Step) bool { return s.Event == "read" && s.Stock > 0 })
		if err != nil {
			return false
		}
		time.Sleep(min(f.setup.shortestHold()/10, 5*time.Millisecond)) // for it to trace the hold's other products
		members := f.fleet.list()
		f.read, f.member = read, slices.IndexFunc(members, func(m member) bool { return m.Name == read.Instance })
		holder := members[f.member].process
		holder.Freeze()
		if time.Since(read.Time) < f.setup.shortestHold() { // any later, and the write may be on its way
			f.fleet.mark(f.member, frozen)
			return true
		}
		holder.Thaw()
	}
}

// awaitRival waits until another instance has sold one of the hold's products, or a lease has long run out.
func (f *freeze) awaitRival(ctx context.Context) {
	ttl, _ := time.ParseDuration(f.fleet.settings["LOCK_TTL"])
	ctx, cancel := context.WithTimeout(ctx, min(ttl+3*time.Second+f.setup.shortestHold(), 30*time.Second))
	defer cancel()
	reads := map[string]trace.Step{} // the frozen hold's, by product
	rival, err := f.fleet.trace.Await(ctx, f.read.Time.Add(-time.Nanosecond), func(s trace.Step) bool {
		if s.Instance == f.read.Instance {
			if s.Event == "read" {
				reads[s.SKU] = s
			}
			return false
		}
		// A write is traced after its commit, so the holder may have read this one already.
		read, held := reads[s.SKU]
		return held && s.Event == "write" && s.Version > read.Version
	})
	if err != nil {
		return
	}
	f.read, f.rival = reads[rival.SKU], rival
	time.Sleep(time.Until(f.read.Time.Add(time.Second))) // long enough to see, where nothing waits for a lease
}

// thaw lets the holder go on, and waits for what it does, and for any hold that was open beside it.
func (f *freeze) thaw(ctx context.Context) {
	f.thawed = time.Now()
	f.fleet.list()[f.member].process.Thaw()
	f.fleet.mark(f.member, serving)
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second+f.setup.shortestHold())
	defer cancel()
	f.end, _ = f.fleet.trace.Await(ctx, f.read.Time, func(s trace.Step) bool {
		if s.Instance != f.read.Instance || s.SKU != f.read.SKU {
			return false
		}
		if f.holding() == trace.SideBySide { // its other buyers read and write as well
			return s.Event == "write" && s.Version > f.rival.Version
		}
		return true
	})
	if f.end.Event == "write" {
		time.Sleep(300*time.Millisecond + f.setup.shortestHold())
	}
}

func (f *freeze) holding() trace.Holding {
	if f.strategy.Name == "none" {
		return trace.SideBySide
	}
	return trace.OneAtATime
}
