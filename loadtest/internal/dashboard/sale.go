package dashboard

import (
	"context"
	"fmt"
	"slices"
	"time"

	"shop/loadtest/internal/audit"
	"shop/loadtest/internal/report"
	"shop/loadtest/internal/traffic"
	"shop/loadtest/internal/workload"
)

const (
	keptSales   = 100
	sampleEvery = 200 * time.Millisecond
)

// A phase is how far a sale has come.
type phase string

const (
	selling  phase = "selling"
	stopping phase = "stopping" // no more buyers come, and the open requests are ending
	checking phase = "checking" // unanswered requests are repeated, and the books are read
	finished phase = "finished"
)

// A sale is one that is running or has ended.
type sale struct {
	Number int `json:"number"`
	plan
	// Settings says the plan in words.
	Settings string `json:"settings"`
	// Guards names each setup that the sale ran under. Unsafe is set if one of them can oversell.
	Guards  []string `json:"guards"`
	Unsafe  bool     `json:"unsafe"`
	Phase   phase    `json:"phase"`
	Stopped bool     `json:"stopped"`
	// Stocked is the units of all products.
	Stocked int64 `json:"stocked"`
	tally
	Fenced int64 `json:"fenced"`
	// OrdersPerS covers the last second, and at the end the whole sale.
	OrdersPerS float64 `json:"orders_per_s"`
	P99        float64 `json:"p99_ms"`
	// Verdict is empty until the sale has finished. Breaches and Remarks say what lies behind it.
	Verdict  audit.Verdict  `json:"verdict"`
	Breaches []string       `json:"breaches"`
	Remarks  []string       `json:"remarks"`
	Timeline []report.Point `json:"timeline"`
	Faults   []fault        `json:"faults"`

	skus  []string
	began time.Time
	// orders has the count of orders at each point of the timeline.
	orders []int
	// sending ends when no more buyers are to come.
	sending context.Context
	stop    context.CancelFunc
}

// A fault is a freeze, a freeze that missed, a switch or an outage, in seconds of its sale. End is 0 while it lasts.
type fault struct {
	Kind  string  `json:"kind"`
	Start float64 `json:"start"`
	End   float64 `json:"end"`
	Story string  `json:"story"`
}

func (s *sale) running() bool { return s != nil && s.Phase != finished }

func (s *sale) now() float64 { return report.Seconds(time.Since(s.began)) }

func (s *sale) ranUnder(guard string, safe bool) {
	s.Guards, s.Unsafe = slices.Compact(append(s.Guards, guard)), s.Unsafe || !safe
}

func describe(p plan, shape workload.Shape) string {
	pace := "flat out"
	if p.Rate > 0 {
		pace = "at " + count(p.Rate) + " a second"
	}
	return fmt.Sprintf("%s buyers %s. Shape %s: %s. Stock %s a product; %s.", count(p.Buyers), pace, shape.Name, shape, count(p.Stock), p.costs())
}

// startSale returns once the buyers are on their way. ctx must outlast them.
func (d *Dashboard) startSale(ctx context.Context, p plan, load workload.Workload) error {
	buyers := d.fleet.client.NewSaleOf(load.Shape, load.Seed)
	if err := d.fleet.client.CreateProducts(ctx, d.fleet.urls()[0], buyers.SKUs, traffic.NewProduct{Stock: p.Stock}); err != nil {
		return d.logged("the products could not be stocked", err)
	}
	fencedBefore := d.fleet.fenced(ctx)
	s := &sale{
		Number: 1, plan: p, Settings: describe(p, load.Shape), Phase: selling, Stocked: p.Stock * int64(load.Shape.Products),
		tally: newTally(p.Stock, load.Shape), Timeline: []report.Point{{}}, orders: []int{0}, skus: buyers.SKUs, began: time.Now(),
	}
	s.sending, s.stop = context.WithCancel(ctx)
	s.ranUnder(d.guard(p.setup))
	d.locked(func() {
		if d.sale != nil {
			s.Number = d.sale.Number + 1
		}
		d.sale, d.form = s, p
	})

	ended := make(chan struct{})
	d.background.Go(func() {
		defer close(ended)
		// At a fixed rate, the buyers who wait for a frozen instance must not hold up the others.
		inFlight := min(max(256, 10*p.Rate), 4000)
		buyers.Run(ctx, traffic.Load{URLs: d.fleet.urls, InFlight: inFlight, Rate: load.Rate, Count: p.Buyers, Duration: longestSale, Stop: s.sending.Done()})
		s.stop()
		d.locked(func() { s.Phase = checking })
		buyers.Settle(ctx, d.fleet.urls()[0])
	})
	d.background.Go(func() {
		for done := false; !done; {
			select {
			case <-time.After(sampleEvery):
			case <-ended:
				done = true
			}
			fenced := d.fleet.fenced(ctx) - fencedBefore
			d.locked(func() { s.sample(buyers.Attempts(), fenced) })
		}
		d.finish(ctx, s, buyers)
	})
	return nil
}

func (s *sale) sample(attempts []traffic.Attempt, fenced int64) {
	s.count(attempts)
	s.Fenced = fenced
	now, before := s.now(), max(0, len(s.Timeline)-int(time.Second/sampleEvery))
	s.OrdersPerS = float64(s.granted-s.orders[before]) / max(now-s.Timeline[before].Seconds, 0.001)
	s.Timeline, s.orders = append(s.Timeline, report.Point{Seconds: now, Sold: s.Sold}), append(s.orders, s.granted)
}

// finish judges the sale, and keeps it with its story.
func (d *Dashboard) finish(ctx context.Context, s *sale, buyers *traffic.Sale) {
	record := audit.Record{Stocked: s.Stock, Attempts: buyers.Attempts()}
	var c report.Case
	d.locked(func() {
		record.Undisturbed = !slices.ContainsFunc(s.Faults, func(f fault) bool { return f.Kind != "miss" })
		strategy, _ := d.strategy(s.Strategy)
		c = report.Case{Lease: strategy.Lease, Fencing: s.Fencing, MustExclude: strategy.Lease && s.Fencing && record.Undisturbed}
	})
	var err error
	if record.Books, err = audit.ReadBooks(ctx, d.fleet.settings["DATABASE_URL"], buyers.SKUs...); err != nil && ctx.Err() == nil {
		record.Books, record.Doubt = nil, d.logged("the books could not be read", err).Error()
	}
	run := report.Measure(c, record)
	if !d.takeTurn(ctx) { // a freeze or a switch that is under way still has to end its story
		return
	}
	defer d.endTurn()
	d.locked(func() {
		s.Sold, s.Oversold, s.OrdersPerS, s.P99 = run.Sold, run.Oversold, run.OrdersPerS, run.P99
		run.LockExcluded = new(s.Fenced == 0)
		s.Phase, s.Verdict, s.Breaches, s.Remarks = finished, run.Verdict, run.Breaches(), s.remarks(run)
		row := *s
		row.Timeline, row.orders, row.skus, row.ledger = nil, nil, nil, nil
		d.finished = slices.Insert(d.finished[:min(len(d.finished), keptSales-1)], 0, row)
	})
}

// remarks says what the verdict alone would hide.
func (s *sale) remarks(run report.Run) (lines []string) {
	if s.Stopped {
		lines = append(lines, fmt.Sprintf("Stopped after %s of %s buyers.", count(s.Answered), count(s.Buyers)))
	}
	if run.Verdict == audit.Held && s.Unsafe {
		lines = append(lines, "This set-up can oversell, but nothing in this sale made it. So “held” proves nothing here.")
	}
	return append(lines, run.Remarks()...)
}

func (d *Dashboard) stopSale() {
	d.locked(func() {
		if s := d.sale; s != nil && s.Phase == selling {
			s.Phase, s.Stopped = stopping, true
			s.stop()
		}
	})
}

// markFault shades the running sale, if there is one, until end is called.
func (d *Dashboard) markFault(kind, story string) (end func(story string)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	s := d.sale
	if !s.running() {
		return func(string) {}
	}
	i := len(s.Faults)
	s.Faults = append(s.Faults, fault{Kind: kind, Start: s.now(), Story: story})
	return func(story string) {
		d.locked(func() {
			if s.running() { // what happens after a sale is no part of its story
				s.Faults[i].End, s.Faults[i].Story = s.now(), story
			}
		})
	}
}
