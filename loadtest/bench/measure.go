package main

import (
	"context"
	"math"
	"slices"
	"sync"
	"time"

	"shop/loadtest/internal/lab"
	"shop/loadtest/internal/traffic"
)

// A result is what one trial measured.
type result struct {
	Workload string `json:"workload"`
	Subject  string `json:"entrant"`
	// PerSecond is the throughput. Depending on the workload it counts orders, checkouts, reads, or refusals after a
	// sell-out. In the workload "mixed" it counts only the orders for a single product.
	PerSecond float64 `json:"per_s"`
	P50       float64 `json:"p50_ms"`
	P99       float64 `json:"p99_ms"`
	// CartsPerSecond is the throughput of orders for several products, in the workload "mixed".
	CartsPerSecond float64 `json:"second_per_s,omitempty"`
	// SlowestShare is the slowest instance's number of orders, divided by the mean of all instances.
	SlowestShare float64 `json:"least_share,omitempty"`
	// BaselinePool is the pool size of each of a baseline's instances.
	BaselinePool int `json:"peer_pool,omitempty"`
	// FeedLag is the longest time, in milliseconds, between an order and the arrival of its event at the feed's reader.
	FeedLag float64 `json:"feed_lag_ms,omitempty"`
	// StatementsPerSecond is the rate of SQL statements that PostgreSQL ran during a trial of reads.
	StatementsPerSecond float64 `json:"statements_per_s,omitempty"`
	// Failed counts the requests that got neither what they asked for nor "sold out".
	Failed int `json:"failed"`
	// MemoryMB has a sample for each second: the highest resident memory of any instance. It is set only for
	// reservations with more than defaultInFlight requests in flight.
	MemoryMB []float64 `json:"memory_mb,omitempty"`
}

// loads splits the buyers into the loads that run concurrently.
func (t trial) loads(d deployment) (loads []traffic.Load) {
	switch {
	case t.pinsBuyers:
		for _, url := range d.urls {
			loads = append(loads, traffic.Load{URLs: traffic.FixedURLs(url)})
		}
	case t.mixesSinglesAndCarts:
		onlyHotProduct := func(uint64) []string { return d.buyers.SKUs[:1] }
		loads = []traffic.Load{
			{URLs: traffic.FixedURLs(d.urls...), Cart: onlyHotProduct},
			{URLs: traffic.FixedURLs(d.urls...)},
		}
	default:
		loads = []traffic.Load{{URLs: traffic.FixedURLs(d.urls...)}}
	}
	for i := range loads {
		loads[i].InFlight = t.inFlight / len(loads)
		loads[i].Count = 10_000_000 // so many that Duration ends the load
		loads[i].Duration = t.warmUp + t.duration
	}
	return loads
}

// measure sends the trial's traffic, and measures it.
func (t trial) measure(ctx context.Context, d deployment) (r result, err error) {
	switch t.action {
	case reserving:
		r, err = t.measureReservations(ctx, d)
	case checkingOut:
		r, err = t.measureCheckouts(ctx, d)
	case reading:
		r, err = t.measureReads(ctx, d)
	}
	r.Workload = t.name
	r.Subject = t.subject.name
	r.BaselinePool = t.baselinePool
	return r, err
}

// measureReservations measures new orders. With more than defaultInFlight requests in flight, it also samples the
// instances' memory each second.
func (t trial) measureReservations(ctx context.Context, d deployment) (r result, err error) {
	var feed *feedReader
	if t.followsFeed {
		feed, err = followFeed(ctx, d)
		if err != nil {
			return r, err
		}
	}

	measured := t.startWarmUp()
	var running sync.WaitGroup
	for _, load := range t.loads(d) {
		running.Go(func() { d.buyers.Run(ctx, load) })
	}
	var memoryMB []float64
	if t.inFlight > defaultInFlight {
		memoryMB = sampleMemory(ctx, d, measured.to)
	}
	running.Wait()

	r = t.summarize(d.buyers.Attempts(), d.urls, measured)
	r.MemoryMB = memoryMB
	if t.followsFeed {
		_, grantedCount := d.buyers.Progress()
		r.FeedLag, err = feed.finish(grantedCount)
	}
	return r, err
}

func sampleMemory(ctx context.Context, d deployment, until time.Time) (samplesMB []float64) {
	for time.Now().Before(until) && ctx.Err() == nil {
		time.Sleep(min(time.Second, time.Until(until)))
		samplesMB = append(samplesMB, maxResidentMB(ctx, d))
	}
	return samplesMB
}

// summarize computes the result of a trial of reservations.
func (t trial) summarize(attempts []traffic.Attempt, urls []string, measured window) (r result) {
	for _, attempt := range attempts {
		if !attempt.IsFinal() {
			r.Failed++
		}
	}

	outcome := traffic.Granted
	if t.stock > 0 {
		outcome = traffic.Refused
	}
	speed := traffic.Measure(attempts, outcome, measured.from, measured.to)
	if t.mixesSinglesAndCarts {
		isCart := func(a traffic.Attempt) bool { return len(a.Cart) > 1 }
		singles := slices.DeleteFunc(slices.Clone(attempts), isCart)
		singlesSpeed := traffic.Measure(singles, outcome, measured.from, measured.to)
		r.CartsPerSecond = math.Round(speed.PerSecond - singlesSpeed.PerSecond)
		speed = singlesSpeed
	}
	r.PerSecond = math.Round(speed.PerSecond)
	r.P50 = speed.P50.Seconds() * 1000
	r.P99 = lab.Millis(speed.P99)

	if t.pinsBuyers {
		r.SlowestShare = slowestInstanceShare(attempts, urls, measured.from, measured.to)
	}
	return r
}

// slowestInstanceShare returns the slowest instance's number of orders between from and to, divided by the mean of all
// instances. It is 1 if they all sold equally.
func slowestInstanceShare(attempts []traffic.Attempt, urls []string, from, to time.Time) float64 {
	orders := make([]float64, len(urls))
	var sum float64
	for _, a := range attempts {
		if a.Outcome() == traffic.Granted && a.End.After(from) && a.End.Before(to) {
			orders[slices.Index(urls, a.URL)]++
			sum++
		}
	}
	return slices.Min(orders) * float64(len(urls)) / max(sum, 1)
}

func maxResidentMB(ctx context.Context, d deployment) (highest float64) {
	for _, url := range d.urls {
		metrics, _ := d.Client.Metrics(ctx, url) // an instance that does not answer counts as 0
		highest = max(highest, math.Round(metrics.Sum("process_resident_memory_bytes")/1e6))
	}
	return highest
}
