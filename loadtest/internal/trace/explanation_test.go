package trace_test

import (
	"flag"
	"testing"
	"time"

	"pgregory.net/rapid"

	"shop/loadtest/internal/trace"
)

// A product simulates a row that writers update without any lock.
type product struct{ available, version, sold int64 }

// Instances read and write in any order, and the explanation must add up to the units that were really oversold.
func TestExplainAccountsForEveryOversoldUnit(t *testing.T) {
	const stocked = 12
	if seed := flag.Lookup("rapid.seed"); seed.Value.String() == seed.DefValue {
		_ = seed.Value.Set("1")
	}
	rapid.Check(t, func(t *rapid.T) {
		concurrency := rapid.SampledFrom([]trace.Concurrency{trace.Sequential, trace.Concurrent}).Draw(t, "concurrency")
		products := map[string]*product{"boot": {available: stocked}, "hat": {available: stocked}}
		type writer struct {
			instance, sku string
			// slot distinguishes an instance's concurrent critical sections. It is 0 under Sequential.
			slot int
		}
		pendingReads := map[writer]trace.Entry{}
		var entries []trace.Entry
		for i := range rapid.IntRange(0, 200).Draw(t, "entries") {
			w := writer{
				instance: rapid.SampledFrom([]string{"A", "B", "C"}).Draw(t, "instance"),
				sku:      rapid.SampledFrom([]string{"boot", "hat"}).Draw(t, "sku"),
			}
			maxUnits := int64(5)
			if concurrency == trace.Concurrent {
				w.slot, maxUnits = rapid.IntRange(0, 2).Draw(t, "slot"), 1
			}
			p := products[w.sku]
			entry := trace.Entry{Instance: w.instance, SKU: w.sku, Time: time.Unix(int64(i), 0), Event: "read"}
			if read := pendingReads[w]; read.Stock > 0 {
				units := rapid.Int64Range(1, min(maxUnits, read.Stock)).Draw(t, "units")
				p.available = read.Stock - units
				p.version++
				p.sold += units
				entry.Event = "write"
			}
			entry.Stock, entry.Version = p.available, p.version
			delete(pendingReads, w)
			if entry.Event == "read" {
				pendingReads[w] = entry
			}
			entries = append(entries, entry)
		}

		var oversold, explained int64
		for _, p := range products {
			oversold += max(0, p.sold-stocked)
		}
		explanation := trace.Explain(entries, concurrency)
		if explanation != nil {
			explained = explanation.PutBack - explanation.Unsold
		}
		if explained != oversold {
			t.Fatalf("%d units were oversold, and the explanation covers %d", oversold, explained)
		}
	})
}
