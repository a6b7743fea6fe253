package report

import (
	"cmp"
	"math"
	"time"

	"shop/loadtest/internal/audit"
	"shop/loadtest/internal/traffic"
)

// Measure judges a record and fills in all that follows from it. Speed covers
// the first request to the last sale.
func Measure(c Case, record audit.Record) Run {
	finding := audit.Judge(record)
	run := Run{
		Case: c, Verdict: finding.Verdict, Violations: finding.Violations, Note: finding.Doubt,
		Stocked: record.Stocked, Sold: finding.Sold, Oversold: finding.Oversold,
	}
	// A run that should fail must fail in the way that it is there to show.
	if c.Expected == audit.Violated && run.Verdict == audit.Violated && (finding.Doubt != "" || !finding.LostUpdate()) {
		run.Verdict, run.Note = audit.Inconclusive, cmp.Or(finding.Doubt, "a promise was broken, but no update was lost")
	}
	if len(record.Attempts) == 0 {
		return run
	}
	began, ended := Began(record.Attempts), record.Attempts[len(record.Attempts)-1].End
	lastSale, step := began, ended.Sub(began)/100
	sold := map[string]bool{}
	run.Timeline = []Point{{}}
	plot := func(at time.Time) {
		run.Timeline = append(run.Timeline, Point{Seconds(at.Sub(began)), int64(len(sold))})
	}
	plotted := began
	for _, a := range record.Attempts {
		run.Requests.count(a)
		if a.Outcome() != traffic.Granted {
			continue
		}
		if a.End.Sub(plotted) > step { // the level just before, so that a pause is drawn flat
			plot(lastSale)
			plot(a.End)
			plotted = a.End
		}
		sold[a.Key] = true
		if a.End.After(lastSale) {
			lastSale = a.End
		}
	}
	plot(lastSale)
	plot(ended)
	run.SetSpeed(traffic.Measure(record.Attempts, traffic.Granted, began, lastSale))
	run.AchievedPerS = math.Round(float64(len(record.Attempts)) / ended.Sub(began).Seconds())
	if !record.Healthy.IsZero() {
		run.Fault = &Fault{End: Seconds(record.Healthy.Sub(began)), Recovery: Millis(finding.Recovery)}
	}
	return run
}

// Began is when the first of the attempts was sent.
func Began(attempts []traffic.Attempt) (began time.Time) {
	for i, a := range attempts {
		if i == 0 || a.Start.Before(began) {
			began = a.Start
		}
	}
	return began
}

func (r *Requests) count(a traffic.Attempt) {
	r.Total++
	switch outcome := a.Outcome(); {
	case outcome == traffic.Granted:
		r.Granted++
	case outcome == traffic.Unknown:
		r.Unknown++
	case a.Code == "sold_out":
		r.SoldOut++
	default:
		r.OtherRefused++
	}
}

// SetSpeed records the pace of the granted requests. Refusals are fast, and would flatter it.
func (r *Run) SetSpeed(s traffic.Speed) {
	r.OrdersPerS, r.P50, r.P99 = math.Round(s.PerSecond), Millis(s.P50), Millis(s.P99)
}

// Add counts one instance's metrics, times sign.
func (c *Counters) Add(m traffic.Metrics, sign int64) {
	c.Fenced += sign * int64(m.Sum("shop_fence_refusals_total"))
	c.TokenResets += sign * int64(m.Sum("shop_token_resets_total"))
	c.Fallbacks += sign * int64(m.Sum("shop_fence_fallbacks_total"))
	c.LostLeases += sign * int64(m.Sum("shop_lost_leases_total"))
}

// Millis rounds to a tenth of a millisecond.
func Millis(d time.Duration) float64 { return math.Round(d.Seconds()*1e4) / 10 }

// Seconds rounds to a millisecond.
func Seconds(d time.Duration) float64 { return math.Round(d.Seconds()*1e3) / 1e3 }
