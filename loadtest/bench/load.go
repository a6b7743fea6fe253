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

type result struct {
	Workload string `json:"workload"`
	Subject  string `json:"entrant"`
	// PerS is orders, checkouts, reads, or refusals after a sell-out. In the mixed load it is
	// the orders for the hot product alone.
	PerS float64 `json:"per_s"`
	P50  float64 `json:"p50_ms"`
	P99  float64 `json:"p99_ms"`
	// SecondPerS is the carts of the mixed load.
	SecondPerS float64 `json:"second_per_s,omitempty"`
	// LeastShare is the slowest instance's orders over an even share.
	LeastShare float64 `json:"least_share,omitempty"`
	// BaselinePool is the connections of each of a baseline's instances.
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
		loads[i].InFlight, loads[i].Count, loads[i].Duration = t.inFlight/len(loads), 10_000_000, t.warmUp+t.length
	}
	return loads
}

func (t trial) load(ctx context.Context, d deployment) (result, error) {
	byAction := map[action]func(context.Context, deployment) (result, error){
		reserving: t.reserve, checkingOut: t.checkOut, reading: t.read,
	}
	r, err := byAction[t.action](ctx, d)
	r.Workload, r.Subject, r.BaselinePool = t.name, t.subject.name, t.baselinePool
	return r, err
}

func (t trial) reserve(ctx context.Context, d deployment) (r result, err error) {
	var feed *reader
	if t.followed {
		feed, err = follow(ctx, d)
		if err != nil {
			return r, err
		}
	}
	measured := t.window()
	from, to := measured.from, measured.to
	var running sync.WaitGroup
	for _, load := range t.loads(d) {
		running.Go(func() { d.buyers.Run(ctx, load) })
	}
	for t.inFlight > usualInFlight && time.Now().Before(to) && ctx.Err() == nil {
		time.Sleep(min(time.Second, time.Until(to)))
		r.MemoryMB = append(r.MemoryMB, largestMB(ctx, d))
	}
	running.Wait()

	attempts, outcome := d.buyers.Attempts(), traffic.Granted
	for _, a := range attempts {
		if !a.IsFinal() {
			r.Failed++
		}
	}
	if t.stock > 0 {
		outcome = traffic.Refused
	}
	speed := traffic.Measure(attempts, outcome, from, to)
	if t.mixed {
		isCart := func(a traffic.Attempt) bool { return len(a.Cart) > 1 }
		singles := traffic.Measure(slices.DeleteFunc(slices.Clone(attempts), isCart), outcome, from, to)
		speed, r.SecondPerS = singles, math.Round(speed.PerSecond-singles.PerSecond)
	}
	r.PerS, r.P50, r.P99 = math.Round(speed.PerSecond), speed.P50.Seconds()*1000, lab.Millis(speed.P99)
	if t.pinned {
		r.LeastShare = leastShare(attempts, d.urls, from, to)
	}
	if t.followed {
		_, granted := d.buyers.Progress()
		r.FeedLag, err = feed.finish(granted)
	}
	return r, err
}

// leastShare is the slowest instance's orders in the measured time, over an even share.
func leastShare(attempts []traffic.Attempt, urls []string, from, to time.Time) float64 {
	orders, sum := make([]float64, len(urls)), 0.0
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
		metrics, _ := d.Client.Metrics(ctx, url) // the other instance still counts
		most = max(most, math.Round(metrics.Sum("process_resident_memory_bytes")/1e6))
	}
	return most
}
