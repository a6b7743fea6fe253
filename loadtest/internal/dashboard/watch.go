package dashboard

import (
	"context"
	"slices"
	"time"

	"shop/internal/clock"
)

// everySecond runs check in the background until ctx ends.
func (d *Dashboard) everySecond(ctx context.Context, check func()) {
	d.background.Go(func() {
		for clock.Sleep(ctx, time.Second); ctx.Err() == nil; clock.Sleep(ctx, time.Second) {
			check()
		}
	})
}

// watch probes each server and instance in its own loop, so that a probe that hangs does not delay the others.
func (d *Dashboard) watch(ctx context.Context) {
	for _, s := range d.servers {
		d.everySecond(ctx, d.serverCheck(ctx, s))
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

// serverCheck returns a function that probes a server. The function records an outage in the story of the running sale,
// if that sale needs the server.
func (d *Dashboard) serverCheck(ctx context.Context, s *server) func() {
	var recorded outage
	var story string
	var end func(story string)
	return func() {
		health := s.probe(ctx)
		var current outage
		var soldOut bool
		d.withMutex(func() {
			if !health.whole() && d.sale.running() && slices.Contains(d.needs(d.setup), s) {
				current = outage{sale: d.sale, story: health.story()}
				soldOut = d.sale.SoldOut
			}
		})
		if current == recorded {
			return
		}
		if recorded.sale != nil {
			if health.whole() {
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
			end = d.markFault(outageMark, story)
		}
	}
}

// restartDownInstance restarts an instance that was killed, or that a failed switch left on another setup.
func (d *Dashboard) restartDownInstance(ctx context.Context) {
	if !d.takeTurn(ctx) {
		return
	}
	defer d.endTurn()
	members := d.instances.list()
	i := slices.IndexFunc(members, func(i instance) bool { return !d.instances.runs(i, d.setup) })
	if i < 0 || d.canRun(ctx, d.setup) != nil {
		return
	}
	d.announce("Restarting instance " + members[i].Name)
	story := "Instance " + members[i].Name + " was down."
	end := d.markFault(outageMark, story)
	err := d.instances.restart(ctx, members[i], d.setup)
	if err == nil { // else the page shows it as down, and the next check tries again
		story += " It was started again."
	}
	end(story)
}
