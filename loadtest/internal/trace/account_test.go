package trace_test

import (
	"flag"
	"testing"
	"time"

	"pgregory.net/rapid"

	"shop/loadtest/internal/trace"
)

// A shelf is a product whose writers nothing keeps apart.
type shelf struct{ available, version, sold int64 }

// Holders read and write in any order, and the account must arrive at what was really oversold.
func TestTheAccountExplainsEveryOversoldUnit(t *testing.T) {
	const stocked = 12
	if seed := flag.Lookup("rapid.seed"); seed.Value.String() == seed.DefValue {
		_ = seed.Value.Set("1")
	}
	rapid.Check(t, func(t *rapid.T) {
		concurrency := rapid.SampledFrom([]trace.Concurrency{trace.OneAtATime, trace.SideBySide}).Draw(t, "concurrency")
		shelves := map[string]*shelf{"boot": {available: stocked}, "hat": {available: stocked}}
		type holder struct {
			instance, sku string
			slot          int
		}
		open := map[holder]trace.Step{}
		var steps []trace.Step
		for i := range rapid.IntRange(0, 200).Draw(t, "steps") {
			h := holder{
				instance: rapid.SampledFrom([]string{"A", "B", "C"}).Draw(t, "instance"),
				sku:      rapid.SampledFrom([]string{"boot", "hat"}).Draw(t, "sku"),
			}
			most := int64(5)
			if concurrency == trace.SideBySide {
				h.slot, most = rapid.IntRange(0, 2).Draw(t, "slot"), 1
			}
			s := shelves[h.sku]
			step := trace.Step{Instance: h.instance, SKU: h.sku, Time: time.Unix(int64(i), 0), Event: "read"}
			if read := open[h]; read.Stock > 0 {
				units := rapid.Int64Range(1, min(most, read.Stock)).Draw(t, "units")
				s.available = read.Stock - units
				s.version++
				s.sold += units
				step.Event = "write"
			}
			step.Stock, step.Version = s.available, s.version
			delete(open, h)
			if step.Event == "read" {
				open[h] = step
			}
			steps = append(steps, step)
		}

		var oversold, explained int64
		for _, s := range shelves {
			oversold += max(0, s.sold-stocked)
		}
		if account := trace.Explain(steps, concurrency); account != nil {
			explained = account.PutBack - account.Unsold
		}
		if explained != oversold {
			t.Fatalf("%d units were oversold, and the account explains %d", oversold, explained)
		}
	})
}
