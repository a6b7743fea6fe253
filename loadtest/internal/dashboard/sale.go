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
	maxFinishedSales = 100
	// maxTraceEntries is how many entries of the trace are kept. It is enough for the reads of any batch in flight.
	maxTraceEntries = 50_000
	sampleInterval  = 200 * time.Millisecond
)

// A phase is how far a sale has come.
type phase string

const (
	selling  phase = "selling"
	stopping phase = "stopping" // no new buyers are sent, and the requests in flight are finishing
	checking phase = "checking" // unanswered requests are retried, and the ledger is read
	finished phase = "finished"
)

// These are the reasons for which a sale can end early.
const (
	stopped = "stopped" // the user pressed Stop
	cutOff  = "cut off" // the sale reached Config.LongestSale
)

func formatCount[N int | int64](n N) string { return humanize.Comma(int64(n)) }

// A sale is a flash sale of the dashboard, running or finished.
type sale struct {
	Number int `json:"number"`
	plan
	// Description describes the plan in sentences.
	Description string `json:"settings"`
	// StrategyLabels names each strategy that the sale ran under. IsUnsafe is true if any of them can oversell.
	StrategyLabels []string `json:"guards"`
	IsUnsafe       bool     `json:"unsafe"`
	Phase          phase    `json:"phase"`
	// EarlyEnd is "stopped" or "cut off", if the sale ended before all its buyers were sent.
	EarlyEnd string `json:"ended"`
	// Stocked is the initial stock, summed over all products.
	Stocked int64 `json:"stocked"`
	tally
	// Fenced counts the refusals by the fencing check, on this sale's products only.
	Fenced int64 `json:"fenced"`
	// OrdersPerS is the throughput of the last second. Once the sale has finished, it is the throughput of the whole
	// sale.
	OrdersPerS float64 `json:"orders_per_s"`
	P99        float64 `json:"p99_ms"`
	// Verdict is empty until the sale has finished. Violations and Remarks explain the verdict.
	Verdict string `json:"verdict"`
	// Caveats qualify the verdict "passed", in a few words each.
	Caveats []string `json:"caveats"`
	// CouldNotOversell says that an oversell was impossible in this sale, so an Oversold of 0 proves nothing.
	CouldNotOversell bool        `json:"could_not_oversell"`
	Violations       []string    `json:"breaches"`
	Remarks          []string    `json:"remarks"`
	Timeline         []lab.Point `json:"timeline"`
	Events           []saleEvent `json:"faults"`

	// verdict is the value that Verdict shows as text.
	verdict     check.Verdict
	tokenResets int64
	skus        []string
	began       time.Time
	// orderCounts has the number of orders granted so far, for each point of Timeline.
	orderCounts []int
	// sendCtx is cancelled, by stopSending, when no more buyers are to be sent.
	sendCtx     context.Context
	stopSending context.CancelFunc
}

// An eventKind is the kind of a saleEvent.
type eventKind string

const (
	freezeEvent     eventKind = "freeze"
	switchEvent     eventKind = "switch"
	outageEvent     eventKind = "outage"
	tokenResetEvent eventKind = "token-reset"
)

// A saleEvent is a freeze, a switch, an outage or a token reset during a sale. Start and End are seconds from the start
// of the sale. End is 0 until the event has ended.
type saleEvent struct {
	Kind  eventKind `json:"kind"`
	Start float64   `json:"start"`
	End   float64   `json:"end"`
	Story string    `json:"story"`
}

func (s *sale) isRunning() bool { return s != nil && s.Phase != finished }

func (s *sale) elapsedSeconds() float64 { return lab.Seconds(time.Since(s.began)) }

func (s *sale) recordStrategy(label string, safe bool) {
	s.StrategyLabels = slices.Compact(append(s.StrategyLabels, label))
	s.IsUnsafe = s.IsUnsafe || !safe
}

func describePlan(p plan, shape workload.Shape, strategy cluster.Strategy) string {
	arrival := "as fast as possible"
	if p.Rate > 0 {
		arrival = "at " + formatCount(p.Rate) + " a second"
	}
	text := fmt.Sprintf("%s buyers %s. Each order names %s. Each product has a stock of %s. The sale runs with %s.",
		formatCount(p.Buyers), arrival, shape, formatCount(p.Stock), p.describeDelays())
	if strategy.IsLease() {
		text += fmt.Sprintf(" The lease is %g s.", p.LeaseMS.duration().Seconds())
	}
	return text
}

// startSale stocks the products, and starts the sale in the background. It returns when the first buyers are about to
// be sent. The context must stay alive until the sale has finished.
func (d *Dashboard) startSale(ctx context.Context, p plan, load workload.Workload) error {
	s := &sale{
		Number:      1,
		plan:        p,
		Description: describePlan(p, load.Shape, d.strategies.Named(p.Strategy)),
		Phase:       selling,
		Stocked:     p.Stock * int64(load.Shape.Products),
		tally:       newTally(p.Stock, load.Shape),
		Timeline:    []lab.Point{{}},
		orderCounts: []int{0},
	}
	s.recordStrategy(d.strategyLabel(p.setup))

	started := make(chan error, 1)
	d.background.Go(func() {
		stopSampling := func() {}
		history := lab.Run(ctx, labSystem{d}, lab.Workload{
			Shape: load.Shape,
			Seed:  load.Seed,
			Stock: p.Stock,
			Begin: func(ctx context.Context, r *lab.Recording) error {
				d.setCurrentSale(ctx, s, r.Buyers.SKUs)
				stopSampling = d.sampleUntilStopped(s, r.Buyers)
				started <- nil
				d.sendBuyers(ctx, s, r)
				return nil
			},
		})
		if s.began.IsZero() { // Begin was never called
			started <- d.logError("the products could not be stocked", history.Err)
			return
		}
		stopSampling()
		d.finishSale(ctx, s, history)
	})
	return <-started
}

// setCurrentSale makes s the sale that the page displays.
func (d *Dashboard) setCurrentSale(ctx context.Context, s *sale, skus []string) {
	s.skus, s.began = skus, time.Now()
	s.sendCtx, s.stopSending = context.WithCancel(ctx)
	d.withMutex(func() {
		if d.sale != nil {
			s.Number = d.sale.Number + 1
		}
		d.sale, d.form = s, s.plan
	})
}

// sendBuyers sends the sale's buyers, and returns when every request has ended.
func (d *Dashboard) sendBuyers(ctx context.Context, s *sale, r *lab.Recording) {
	r.OfferLoad(ctx, traffic.Load{
		URLs: r.System.URLs,
		// At a fixed rate, the buyers who wait for a frozen instance must not hold up the others.
		InFlight: min(max(256, 10*s.Rate), 4000),
		Rate:     s.Rate,
		Count:    s.Buyers,
		Duration: d.longestSale,
		Stop:     s.sendCtx.Done(),
	})
	s.stopSending()
	d.withMutex(func() { s.Phase = checking })
}

// sampleUntilStopped updates the sale's figures periodically. The returned function takes a last sample and stops.
func (d *Dashboard) sampleUntilStopped(s *sale, buyers *traffic.Sale) (stop func()) {
	ended := make(chan struct{})
	var sampling sync.WaitGroup
	sampling.Go(func() {
		for done := false; !done; {
			select {
			case <-time.After(sampleInterval):
			case <-ended:
				done = true
			}
			if !d.isFreezing.Load() {
				d.fleet.Trace.Trim(maxTraceEntries)
			}
			d.withMutex(func() { s.sample(buyers.Attempts(), d.fleet.Trace.Fencing()) })
		}
	})
	return func() {
		close(ended)
		sampling.Wait()
	}
}

func (s *sale) sample(attempts []traffic.Attempt, fencing trace.FencingCounts) {
	s.addNewAttempts(attempts)
	s.countFencing(fencing)

	now := s.elapsedSeconds()
	secondAgo := max(0, len(s.Timeline)-int(time.Second/sampleInterval)) // an index into the timeline
	newOrders := s.granted - s.orderCounts[secondAgo]
	interval := max(now-s.Timeline[secondAgo].Seconds, 0.001)
	s.OrdersPerS = float64(newOrders) / interval
	s.Timeline = append(s.Timeline, lab.Point{Seconds: now, Sold: s.Sold})
	s.orderCounts = append(s.orderCounts, s.granted)
}

const tokenResetStory = "The fencing tokens restarted from a lower number, which happens after a restart of the " +
	"lock server or a switch of strategy. PostgreSQL first refused the lower token, and that counts under " +
	"“Refused by fencing”. Then it accepted the new numbering. That is a token reset."

// countFencing updates the counts of refusals and token resets. Each product has its own token reset, but consecutive
// resets are recorded as one event.
func (s *sale) countFencing(fencing trace.FencingCounts) {
	lastEventIsReset := len(s.Events) > 0 && s.Events[len(s.Events)-1].Kind == tokenResetEvent
	if fencing.TokenResets > s.tokenResets && !lastEventIsReset {
		now := s.elapsedSeconds()
		s.Events = append(s.Events, saleEvent{Kind: tokenResetEvent, Start: now, End: now, Story: tokenResetStory})
	}
	s.Fenced = fencing.Refusals
	s.tokenResets = fencing.TokenResets
}

func (d *Dashboard) stopSale() {
	d.withMutex(func() {
		if s := d.sale; s != nil && s.Phase == selling {
			s.Phase, s.EarlyEnd = stopping, stopped
			s.stopSending()
		}
	})
}

// beginEvent adds an event to the running sale, if there is one. The returned function ends the event, and replaces its
// story. The chart shades the time between the two calls.
func (d *Dashboard) beginEvent(kind eventKind, story string) (end func(story string)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	s := d.sale
	if !s.isRunning() {
		return func(string) {}
	}
	i := len(s.Events)
	s.Events = append(s.Events, saleEvent{Kind: kind, Start: s.elapsedSeconds(), Story: story})
	return func(story string) {
		d.withMutex(func() {
			if s.isRunning() { // the story of a finished sale must not change
				s.Events[i].End, s.Events[i].Story = s.elapsedSeconds(), story
			}
		})
	}
}
