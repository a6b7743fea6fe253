package lab

import (
	"math"
	"slices"
	"strings"
	"time"

	"shop/loadtest/internal/check"
	"shop/loadtest/internal/traffic"
)

// measure computes a run's figures. If the fault targeted one product, all figures but OthersLatency leave out the
// buyers of other products.
func measure(h History, finding check.Finding) Result {
	r := Result{OfferedPerS: float64(h.OfferedPerS), GeneratorLimit: h.GeneratorLimit}
	attempts := slices.DeleteFunc(slices.Clone(h.Attempts), h.Fault.SparesCartOf)
	if len(attempts) == 0 {
		return r
	}
	began := traffic.EarliestStart(attempts)
	r.Requests = CountRequests(attempts)
	r.Timeline = timeline(attempts, h.Fault.TargetSKU != "")
	r.Acknowledged = r.Timeline[len(r.Timeline)-1].Sold

	window := h.Measured
	if window.To.IsZero() {
		window = Window{From: began, To: endOfSelling(attempts, h.Stock)}
	}
	speed := window.speed(attempts)
	r.setSpeed(speed)
	if r.OfferedPerS > 0 {
		r.SustainedRate = new(speed.ServedPerSecond >= SustainedShare*r.OfferedPerS)
	}

	stall := Millis(traffic.LongestStall(attempts))
	if h.Fault.Ended.IsZero() {
		r.Stall = stall
		return r
	}
	r.Fault = &FaultSummary{
		Start:           Seconds(h.Fault.Began.Sub(began)),
		End:             Seconds(h.Fault.Ended.Sub(began)),
		Evidence:        strings.TrimSpace(h.Fault.Evidence),
		Outage:          stall,
		OthersLatency:   Millis(finding.OthersLatency),
		SoldWhileFrozen: h.Fault.SoldWhileFrozen,
	}
	// A Recovery of 0 means that nothing was sold after the fault, so a very short recovery is rounded up to 0.1 ms.
	if finding.Recovery > 0 {
		r.Fault.Recovery = Millis(max(finding.Recovery, 100*time.Microsecond))
	}
	return r
}

func (w Window) speed(attempts []traffic.Attempt) traffic.Speed {
	if w.WholeBatches {
		return traffic.MeasureBatches(attempts, w.From, w.To)
	}
	return traffic.Measure(attempts, traffic.Granted, w.From, w.To)
}

// setSpeed records the throughput and latency of the granted requests.
// Refused requests count only toward AchievedPerS, because they are fast and would improve the other figures.
func (r *Result) setSpeed(s traffic.Speed) {
	r.OrdersPerS = math.Round(s.PerSecond*100) / 100
	r.AchievedPerS = math.Round(s.AllPerSecond*100) / 100
	r.P50, r.P99 = Millis(s.P50), Millis(s.P99)
}

// endOfSelling returns the end of the last attempt that was granted, or that got no final response while its products
// were in stock. Throughput is measured up to this time. So the time after a sell-out does not lower the figure, but an
// outage does.
func endOfSelling(attempts []traffic.Attempt, stock int64) time.Time {
	last := traffic.EarliestStart(attempts)
	acknowledged := map[string]bool{}
	sold := map[string]int64{}
	for _, a := range attempts {
		granted := a.Outcome() == traffic.Granted
		inStock := !slices.ContainsFunc(a.Cart, func(sku string) bool { return sold[sku] >= stock })
		unserved := inStock && !a.IsFinal() && a.Outcome() != traffic.Unsent
		if (granted || unserved) && a.End.After(last) {
			last = a.End
		}
		if granted && !acknowledged[a.IdempotencyKey] {
			acknowledged[a.IdempotencyKey] = true
			for _, sku := range a.Cart {
				sold[sku]++
			}
		}
	}
	return last
}

// timeline returns the running total of units granted. It samples the total at most about a hundred times, each time
// between two consecutive sales. A sample gives two points with the same total, one at the time of each of those sales.
// With oneProduct, each order counts as one unit.
func timeline(attempts []traffic.Attempt, oneProduct bool) []Point {
	began, ended := traffic.EarliestStart(attempts), attempts[len(attempts)-1].End
	points, sold := []Point{{}}, int64(0)
	plot := func(at time.Time) { points = append(points, Point{Seconds(at.Sub(began)), sold}) }

	lastSale, lastPlotted := began, began
	acknowledged := map[string]bool{}
	for _, a := range attempts {
		if a.Outcome() != traffic.Granted || acknowledged[a.IdempotencyKey] {
			continue
		}
		acknowledged[a.IdempotencyKey] = true
		if a.End.Sub(lastPlotted) > ended.Sub(began)/100 {
			// The same total is plotted at both ends of the gap, so that a period without sales is a horizontal line.
			plot(lastSale)
			plot(a.End)
			lastPlotted = a.End
		}
		if oneProduct {
			sold++
		} else {
			sold += int64(len(a.Cart))
		}
		if a.End.After(lastSale) {
			lastSale = a.End
		}
	}
	plot(lastSale)
	plot(ended)
	return points
}

// CountRequests counts the attempts by their outcome.
func CountRequests(attempts []traffic.Attempt) (r Requests) {
	acknowledged := map[string]bool{}
	for _, a := range attempts {
		switch outcome := a.Outcome(); {
		case outcome == traffic.Unsent:
			r.Unsent++
		case outcome == traffic.Granted:
			r.Granted++
			acknowledged[a.IdempotencyKey] = true
		case outcome == traffic.Unknown:
			r.Unknown++
		case a.Code == "sold_out":
			r.SoldOut++
		default:
			r.OtherRefused++
		}
	}
	r.Total = len(attempts) - r.Unsent
	r.Repeated = r.Granted - len(acknowledged)
	return r
}
