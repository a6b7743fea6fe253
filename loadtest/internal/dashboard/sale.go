package dashboard

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/dustin/go-humanize"

	"shop/loadtest/cluster"
	"shop/loadtest/internal/check"
	"shop/loadtest/internal/lab"
	"shop/loadtest/internal/trace"
	"shop/loadtest/internal/traffic"
	"shop/loadtest/internal/workload"
)

const (
	keptSales = 100
	// keptSteps is how many steps of the trace are kept. It is enough for the reads of any batch that is under way.
	keptSteps   = 50_000
	sampleEvery = 200 * time.Millisecond
)

// A phase is how far a sale has come.
type phase string

const (
	selling  phase = "selling"
	stopping phase = "stopping" // no more buyers come, and the open requests are ending
	checking phase = "checking" // unanswered requests are repeated, and the ledger is read
	finished phase = "finished"
)

const stopped, cutOff = "stopped", "cut off"

func count[N int | int64](n N) string { return humanize.Comma(int64(n)) }

// A sale is a flash sale of the dashboard, running or finished.
type sale struct {
	Number int `json:"number"`
	plan
	// Settings describes the plan in sentences.
	Settings string `json:"settings"`
	// Guards names each setup that the sale ran under. Unsafe is set if any of those setups can oversell.
	Guards []string `json:"guards"`
	Unsafe bool     `json:"unsafe"`
	Phase  phase    `json:"phase"`
	// Ended is "stopped" or "cut off", if the sale ended before all its buyers had come.
	Ended string `json:"ended"`
	// Stocked is the units of all products.
	Stocked int64 `json:"stocked"`
	tally
	// Fenced counts refusals on this sale's products only.
	Fenced int64 `json:"fenced"`
	// OrdersPerS is the throughput of the last second. Once the sale has finished, it is the throughput of the whole
	// sale.
	OrdersPerS float64 `json:"orders_per_s"`
	P99        float64 `json:"p99_ms"`
	// Verdict is empty until the sale has finished. Breaches and Remarks explain the verdict.
	Verdict string `json:"verdict"`
	// Caveats qualify the verdict "passed", in a few words each.
	Caveats []string `json:"caveats"`
	// CouldNotOversell says that an oversell was impossible in this sale, so an Oversold of 0 proves nothing.
	CouldNotOversell bool        `json:"could_not_oversell"`
	Breaches         []string    `json:"breaches"`
	Remarks          []string    `json:"remarks"`
	Timeline         []lab.Point `json:"timeline"`
	Faults           []faultMark `json:"faults"`

	verdict     check.Verdict
	tokenResets int64
	skus        []string
	began       time.Time
	// orders has the count of orders at each point of the timeline.
	orders []int
	// sending ends when no more buyers are to come.
	sending context.Context
	stop    context.CancelFunc
}

// A markKind is a kind of thing that can happen to a sale.
type markKind string

const (
	freezeMark markKind = "freeze"
	switchMark markKind = "switch"
	outageMark markKind = "outage"
	resetMark  markKind = "token-reset"
)

// A faultMark records an event during a sale. Start and End are seconds from the start of the sale. End is 0 until the
// event has ended.
type faultMark struct {
	Kind  markKind `json:"kind"`
	Start float64  `json:"start"`
	End   float64  `json:"end"`
	Story string   `json:"story"`
}

func (s *sale) running() bool { return s != nil && s.Phase != finished }

func (s *sale) now() float64 { return lab.Seconds(time.Since(s.began)) }

func (s *sale) ranUnder(guard string, safe bool) {
	s.Guards = slices.Compact(append(s.Guards, guard))
	s.Unsafe = s.Unsafe || !safe
}

func describe(p plan, shape workload.Shape, strategy cluster.Strategy) string {
	arrival := "as fast as possible"
	if p.Rate > 0 {
		arrival = "at " + count(p.Rate) + " a second"
	}
	text := fmt.Sprintf("%s buyers %s. Each order names %s. Stock %s a product; %s.",
		count(p.Buyers), arrival, shape, count(p.Stock), p.costs())
	if strategy.IsLease() {
		text += fmt.Sprintf(" The lease is %g s.", p.LeaseMS.duration().Seconds())
	}
	return text
}

// startSale returns as the first buyers are sent. The context must stay alive until the sale has finished.
func (d *Dashboard) startSale(ctx context.Context, p plan, load workload.Workload) error {
	s := &sale{
		Number:   1,
		plan:     p,
		Settings: describe(p, load.Shape, d.strategies.Named(p.Strategy)),
		Phase:    selling,
		Stocked:  p.Stock * int64(load.Shape.Products),
		tally:    newTally(p.Stock, load.Shape),
		Timeline: []lab.Point{{}},
		orders:   []int{0},
	}
	s.ranUnder(d.guard(p.setup))

	started := make(chan error, 1)
	d.background.Go(func() {
		stopSampling := func() {}
		history := lab.Run(ctx, system{d}, lab.Workload{
			Shape: load.Shape,
			Seed:  load.Seed,
			Stock: p.Stock,
			Begin: func(ctx context.Context, r *lab.Recording) error {
				d.show(ctx, s, r.Buyers.SKUs)
				stopSampling = d.sampleUntilStopped(s, r.Buyers)
				started <- nil
				d.send(ctx, s, r)
				return nil
			},
		})
		if s.began.IsZero() {
			started <- d.logged("the products could not be stocked", history.Err)
			return
		}
		stopSampling()
		d.finish(ctx, s, history)
	})
	return <-started
}

// show makes s the sale that the page displays.
func (d *Dashboard) show(ctx context.Context, s *sale, skus []string) {
	s.skus, s.began = skus, time.Now()
	s.sending, s.stop = context.WithCancel(ctx)
	d.withMutex(func() {
		if d.sale != nil {
			s.Number = d.sale.Number + 1
		}
		d.sale, d.form = s, s.plan
	})
}

// send returns when the last buyer has an answer.
func (d *Dashboard) send(ctx context.Context, s *sale, r *lab.Recording) {
	r.Offer(ctx, traffic.Load{
		URLs: r.System.URLs,
		// At a fixed rate, the buyers who wait for a frozen instance must not hold up the others.
		InFlight: min(max(256, 10*s.Rate), 4000),
		Rate:     s.Rate,
		Count:    s.Buyers,
		Duration: d.longestSale,
		Stop:     s.sending.Done(),
	})
	s.stop()
	d.withMutex(func() { s.Phase = checking })
}

// sampleUntilStopped keeps the page's figures up to date. stop takes a last sample.
func (d *Dashboard) sampleUntilStopped(s *sale, buyers *traffic.Sale) (stop func()) {
	ended := make(chan struct{})
	var sampling sync.WaitGroup
	sampling.Go(func() {
		for done := false; !done; {
			select {
			case <-time.After(sampleEvery):
			case <-ended:
				done = true
			}
			if !d.freezing.Load() {
				d.fleet.Trace.Trim(keptSteps)
			}
			d.withMutex(func() { s.sample(buyers.Attempts(), d.fleet.Trace.Fencing()) })
		}
	})
	return func() {
		close(ended)
		sampling.Wait()
	}
}

func (s *sale) sample(attempts []traffic.Attempt, fencing trace.Fencing) {
	s.count(attempts)
	s.countFencing(fencing)

	now := s.now()
	before := max(0, len(s.Timeline)-int(time.Second/sampleEvery)) // the sample of a second ago
	s.OrdersPerS = float64(s.granted-s.orders[before]) / max(now-s.Timeline[before].Seconds, 0.001)
	s.Timeline = append(s.Timeline, lab.Point{Seconds: now, Sold: s.Sold})
	s.orders = append(s.orders, s.granted)
}

const resetStory = "The lock's fencing tokens started again from a lower number, as after a restart of its server " +
	"or a switch of strategy. PostgreSQL refused the lower token at first, which counts as refused by fencing, " +
	"and then accepted the new sequence. That is a token reset."

// countFencing updates the counts of refusals and token resets. Each product has its own token reset, but consecutive
// resets get only one mark.
func (s *sale) countFencing(fencing trace.Fencing) {
	isTold := len(s.Faults) > 0 && s.Faults[len(s.Faults)-1].Kind == resetMark
	if fencing.TokenResets > s.tokenResets && !isTold {
		now := s.now()
		s.Faults = append(s.Faults, faultMark{Kind: resetMark, Start: now, End: now, Story: resetStory})
	}
	s.Fenced = fencing.Refusals
	s.tokenResets = fencing.TokenResets
}

func (d *Dashboard) stopSale() {
	d.withMutex(func() {
		if s := d.sale; s != nil && s.Phase == selling {
			s.Phase, s.Ended = stopping, stopped
			s.stop()
		}
	})
}

// markFault adds a fault to the running sale, if there is one. The chart shades the time until end is called.
func (d *Dashboard) markFault(kind markKind, story string) (end func(story string)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	s := d.sale
	if !s.running() {
		return func(string) {}
	}
	i := len(s.Faults)
	s.Faults = append(s.Faults, faultMark{Kind: kind, Start: s.now(), Story: story})
	return func(story string) {
		d.withMutex(func() {
			if s.running() { // what happens after a sale is no part of its story
				s.Faults[i].End, s.Faults[i].Story = s.now(), story
			}
		})
	}
}
