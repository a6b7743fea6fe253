package dashboard

import (
	"context"
	"slices"
	"time"

	"shop/internal/clock"
)

// everySecond calls check repeatedly in the background, a second apart, until ctx ends.
func (d *Dashboard) everySecond(ctx context.Context, check func()) {
	d.background.Go(func() {
		for {
			clock.Sleep(ctx, time.Second)
			if ctx.Err() != nil {
				return
			}
			check()
		}
	})
}

// startHealthChecks probes each server and instance in its own loop, so that a probe that hangs delays no other.
func (d *Dashboard) startHealthChecks(ctx context.Context) {
	for _, s := range d.servers {
		d.everySecond(ctx, d.newServerCheck(ctx, s))
	}
	for _, i := range d.instances.list() {
		d.everySecond(ctx, func() { d.instances.probe(ctx, i.Name) })
	}
	d.everySecond(ctx, func() { d.restartDownInstance(ctx) })
}

// An outage is a server's failure as it appears in one sale's story. The zero value means no outage.
type outage struct {
	sale  *sale
	story string
}

// newServerCheck returns a function that probes a server. If the running sale needs the server, the function records
// each outage as an event of that sale. When the outage changes, for example because the server loses its majority,
// the function ends the event and begins another.
func (d *Dashboard) newServerCheck(ctx context.Context, s *server) func() {
	var recorded outage
	var story string
	var end func(story string)
	return func() {
		health := s.probe(ctx)
		var current outage
		var soldOut bool
		d.withMutex(func() {
			if !health.isFullyUp() && d.sale.isRunning() && slices.Contains(d.requiredServers(d.setup), s) {
				current = outage{sale: d.sale, story: health.describeOutage()}
				soldOut = d.sale.SoldOut
			}
		})
		if current == recorded {
			return
		}
		if recorded.sale != nil {
			if health.isFullyUp() {
				story += " Then it came back."
			}
			end(story)
		}
		recorded = current
		story = current.story
		if soldOut {
			story += " The sale had sold out by then."
		}
		if current.sale != nil {
			end = d.beginEvent(outageEvent, story)
		}
	}
}

// restartDownInstance restarts an instance that was killed, or that a failed switch left on another setup.
func (d *Dashboard) restartDownInstance(ctx context.Context) {
	if !d.beginAction(ctx) {
		return
	}
	defer d.endAction()
	all := d.instances.list()
	i := slices.IndexFunc(all, func(i instance) bool { return !d.instances.isRunningWith(i, d.setup) })
	if i < 0 || d.checkRunnable(ctx, d.setup) != nil {
		return
	}
	d.setActivity("Restarting instance " + all[i].Name)
	story := "Instance " + all[i].Name + " was down."
	end := d.beginEvent(outageEvent, story)
	err := d.instances.restart(ctx, all[i], d.setup)
	// After a failed restart, the page shows the instance as down, and the next check retries.
	if err == nil {
		story += " It was started again."
	}
	end(story)
}
