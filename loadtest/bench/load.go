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
	// PerS is orders, checkouts, reads, or refusals after a sell-out. In the mixed load it is
	// the orders for the hot product alone.
	PerS float64 `json:"per_s"`
	P50  float64 `json:"p50_ms"`
	P99  float64 `json:"p99_ms"`
	// CartsPerS is the rate of carts in the mixed load.
	CartsPerS float64 `json:"second_per_s,omitempty"`
	// LeastShare is the slowest instance's orders over an even share.
	LeastShare float64 `json:"least_share,omitempty"`
	// BaselinePool is the pool size of each of a baseline's instances.
	BaselinePool int `json:"peer_pool,omitempty"`
	// FeedLag is the age of the oldest order that the feed's reader was given.
	FeedLag float64 `json:"feed_lag_ms,omitempty"`
	// StatementsPerS is the SQL statements that PostgreSQL ran while products were read.
	StatementsPerS float64 `json:"statements_per_s,omitempty"`
	// Failed counts the requests that got neither what they asked for nor "sold out".
	Failed int `json:"failed"`
	// MemoryMB is the largest instance's resident memory, each second.
	MemoryMB []float64 `json:"memory_mb,omitempty"`
}

// loads splits the buyers into the loads that run side by side.
func (t trial) loads(d deployment) (loads []traffic.Load) {
	switch {
	case t.pinned:
		for _, url := range d.urls {
			loads = append(loads, traffic.Load{URLs: traffic.At(url)})
		}
	case t.mixed:
		hotAlone := func(uint64) []string { return d.buyers.SKUs[:1] }
		loads = []traffic.Load{{URLs: traffic.At(d.urls...), Cart: hotAlone}, {URLs: traffic.At(d.urls...)}}
	default:
		loads = []traffic.Load{{URLs: traffic.At(d.urls...)}}
	}
	for i := range loads {
		loads[i].InFlight = t.inFlight / len(loads)
		loads[i].Count = 10_000_000 // so many that Duration ends the load
		loads[i].Duration = t.warmUp + t.length
	}
	return loads
}

// load sends the trial's traffic, and measures it.
func (t trial) load(ctx context.Context, d deployment) (r result, err error) {
	switch t.action {
	case reserving:
		r, err = t.reserve(ctx, d)
	case checkingOut:
		r, err = t.checkOut(ctx, d)
	case reading:
		r, err = t.read(ctx, d)
	}
	r.Workload = t.name
	r.Subject = t.subject.name
	r.BaselinePool = t.baselinePool
	return r, err
}

// reserve measures reservations. With more than the usual requests in flight, it also samples memory each second.
func (t trial) reserve(ctx context.Context, d deployment) (r result, err error) {
	var feed *feedReader
	if t.followed {
		feed, err = followFeed(ctx, d)
		if err != nil {
			return r, err
		}
	}

	measured := t.window()
	var running sync.WaitGroup
	for _, load := range t.loads(d) {
		running.Go(func() { d.buyers.Run(ctx, load) })
	}
	var memoryMB []float64
	if t.inFlight > usualInFlight {
		memoryMB = sampleMemory(ctx, d, measured.to)
	}
	running.Wait()

	r = t.summarize(d.buyers.Attempts(), d.urls, measured)
	r.MemoryMB = memoryMB
	if t.followed {
		_, granted := d.buyers.Progress()
		r.FeedLag, err = feed.finish(granted)
	}
	return r, err
}

func sampleMemory(ctx context.Context, d deployment, until time.Time) (samplesMB []float64) {
	for time.Now().Before(until) && ctx.Err() == nil {
		time.Sleep(min(time.Second, time.Until(until)))
		samplesMB = append(samplesMB, largestMB(ctx, d))
	}
	return samplesMB
}

// summarize works out the figures of a trial of reservations.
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
	if t.mixed {
		isCart := func(a traffic.Attempt) bool { return len(a.Cart) > 1 }
		singles := slices.DeleteFunc(slices.Clone(attempts), isCart)
		singlesSpeed := traffic.Measure(singles, outcome, measured.from, measured.to)
		r.CartsPerS = math.Round(speed.PerSecond - singlesSpeed.PerSecond)
		speed = singlesSpeed
	}
	r.PerS = math.Round(speed.PerSecond)
	r.P50 = speed.P50.Seconds() * 1000
	r.P99 = lab.Millis(speed.P99)

	if t.pinned {
		r.LeastShare = leastShare(attempts, urls, measured.from, measured.to)
	}
	return r
}

// leastShare is the slowest instance's orders in the measured time, over an even share.
func leastShare(attempts []traffic.Attempt, urls []string, from, to time.Time) float64 {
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

func largestMB(ctx context.Context, d deployment) (most float64) {
	for _, url := range d.urls {
		metrics, _ := d.Client.Metrics(ctx, url) // an instance that does not answer counts as 0
		most = max(most, math.Round(metrics.Sum("process_resident_memory_bytes")/1e6))
	}
	return most
}
