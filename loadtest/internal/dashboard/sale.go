package dashboard

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"shop/loadtest/internal/audit"
	"shop/loadtest/internal/report"
	"shop/loadtest/internal/traffic"
)

const (
	longestSale = 5 * time.Minute
	keptSales   = 100
	sampleEvery = 200 * time.Millisecond
)

// A plan is a sale as the user asks for it.
type plan struct {
	setup
	Stock  int64  `json:"stock"`
	Buyers int    `json:"buyers"`
	Rate   int    `json:"rate"`
	Note   string `json:"note"`
}

func (p plan) check() error {
	switch {
	case p.Stock < 1 || p.Stock > 1_000_000:
		return errors.New("stock must be from 1 to 1,000,000")
	case p.Buyers < 1 || p.Buyers > 1_000_000:
		return errors.New("buyers must be from 1 to 1,000,000")
	case p.Rate < 0 || p.Rate > 100_000:
		return errors.New("buyers a second must be from 1 to 100,000, or 0 for flat out")
	case p.Rate > 0 && p.Buyers > p.Rate*int(longestSale.Seconds()):
		return errors.New("a sale may last 5 minutes; send fewer buyers, or more a second")
	case utf8.RuneCountInString(p.Note) > 200:
		return errors.New("the note must be at most 200 characters")
	}
	return nil
}

// A sale is one that is running or has ended.
type sale struct {
	Number int `json:"number"`
	plan
	// Guards names each setup that the sale ran under.
	Guards   []string `json:"guards"`
	Answered int      `json:"answered"`
	Sold     int64    `json:"sold"`
	Fenced   int64    `json:"fenced"`
	// OrdersPerS covers the last second, and at the end the whole sale.
	OrdersPerS float64 `json:"orders_per_s"`
	P99        float64 `json:"p99_ms"`
	// Verdict is empty while it runs.
	Verdict  audit.Verdict  `json:"verdict"`
	Why      string         `json:"why"`
	Timeline []report.Point `json:"timeline"`
	Faults   []fault        `json:"faults"`

	began time.Time
	stop  context.CancelFunc
}

// A fault is a freeze or a switch, in seconds of its sale. End is 0 while it lasts.
type fault struct {
	Kind  string  `json:"kind"`
	Start float64 `json:"start"`
	End   float64 `json:"end"`
	Story string  `json:"story"`
}

func (s *sale) running() bool { return s != nil && s.Verdict == "" }

func (s *sale) now() float64 { return report.Seconds(time.Since(s.began)) }

// startSale returns once the buyers are on their way. ctx must outlast them.
func (d *Dashboard) startSale(ctx context.Context, p plan) error {
	buyers := d.fleet.client.NewSale()
	if err := d.fleet.client.CreateProduct(ctx, d.fleet.urls()[0], buyers.SKU, p.Stock); err != nil {
		return err
	}
	d.fleet.trace.Follow(buyers.SKU)
	fencedBefore := d.fleet.fenced(ctx)
	selling, stop := context.WithCancel(ctx)
	p.Note = strings.TrimSpace(p.Note)
	s := &sale{Number: 1, plan: p, Guards: []string{d.guard(p.setup)}, Timeline: []report.Point{{}}, began: time.Now(), stop: stop}
	d.locked(func() {
		if d.sale != nil {
			s.Number = d.sale.Number + 1
		}
		d.sale = s
	})

	ended := make(chan struct{})
	d.background.Go(func() {
		defer close(ended)
		defer stop()
		// At a fixed rate, the buyers who wait for a frozen instance must not hold up the others.
		inFlight := min(max(256, 10*p.Rate), 4000)
		buyers.Run(ctx, traffic.Load{URLs: d.fleet.urls, InFlight: inFlight, Rate: p.Rate, Count: p.Buyers, Duration: longestSale, Stop: selling.Done()})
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
			d.locked(func() { s.sample(buyers, fenced) })
		}
		d.judge(ctx, s, buyers)
	})
	return nil
}

func (s *sale) sample(buyers *traffic.Sale, fenced int64) {
	answered, sold := buyers.Progress()
	s.Answered, s.Sold, s.Fenced = answered, int64(sold), fenced
	now, before := report.Point{Seconds: s.now(), Sold: s.Sold}, s.Timeline[max(0, len(s.Timeline)-int(time.Second/sampleEvery))]
	s.OrdersPerS = float64(now.Sold-before.Sold) / max(now.Seconds-before.Seconds, 0.001)
	s.Timeline = append(s.Timeline, now)
}

func (d *Dashboard) judge(ctx context.Context, s *sale, buyers *traffic.Sale) {
	record := audit.Record{Stocked: s.Stock, Attempts: buyers.Attempts()}
	var err error
	if record.Books, err = audit.ReadBooks(ctx, d.fleet.Settings["DATABASE_URL"], buyers.SKU); err != nil {
		record.Books, record.Doubt = nil, "the books could not be read: "+err.Error()
	}
	run := report.Measure(report.Case{}, record)
	d.locked(func() {
		s.Sold, s.OrdersPerS, s.P99, s.Verdict, s.Why = run.Sold, run.OrdersPerS, run.P99, run.Verdict, run.Why()
		row := *s
		row.Timeline = nil
		d.finished = slices.Insert(d.finished[:min(len(d.finished), keptSales-1)], 0, row)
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
		d.locked(func() { s.Faults[i].End, s.Faults[i].Story = s.now(), story })
	}
}
