package lab

import (
	"fmt"
	"slices"
	"strings"

	"shop/loadtest/internal/chaos"
	"shop/loadtest/internal/check"
	"shop/loadtest/internal/traffic"
)

// measureChaos works out the usual figures for a chaos run.
// The request counts and the speed cover only the calls that place an order.
func measureChaos(h chaos.History, finding check.Finding) Result {
	// ampleOrders has the orders for a product that never sells out. Those orders show whether the shop was selling.
	var attempts, ampleOrders []traffic.Attempt
	for _, c := range h.Calls {
		if c.Op != chaos.Place {
			continue
		}
		a := traffic.Attempt{
			IdempotencyKey: c.IdempotencyKey,
			Start:          c.Start,
			End:            c.End,
			Status:         c.Status,
			Code:           c.Answer.Code,
		}
		attempts = append(attempts, a)
		if c.IsAmpleOrder() {
			ampleOrders = append(ampleOrders, a)
		}
	}
	slices.SortFunc(ampleOrders, func(a, b traffic.Attempt) int { return a.End.Compare(b.End) })

	r := Result{Requests: CountRequests(attempts), Timeline: chaosTimeline(h)}
	r.setSpeed(traffic.Measure(attempts, traffic.Granted, h.Began, h.Ended))
	if len(h.Injected) == 0 {
		return r
	}

	faults := slices.Clone(h.Injected)
	slices.SortFunc(faults, func(a, b chaos.InjectedFault) int { return a.Start.Compare(b.Start) })
	var descriptions []string
	for _, injected := range faults {
		start, end := injected.Start.Sub(h.Began).Seconds(), injected.End.Sub(h.Began).Seconds()
		descriptions = append(descriptions, fmt.Sprintf("%s (%.1f to %.1f s)", injected.Fault, start, end))
	}
	r.Fault = &FaultSummary{
		Start:    Seconds(faults[0].Start.Sub(h.Began)),
		End:      Seconds(h.LastFaultEnd().Sub(h.Began)),
		Recovery: Millis(finding.Recovery),
		Outage:   Millis(traffic.LongestStall(ampleOrders)),
		Evidence: fmt.Sprintf("%d calls and %d events were judged. The faults were: %s.",
			len(h.Calls), len(h.Feed), strings.Join(descriptions, "; ")),
	}
	return r
}

// chaosTimeline returns the units that are ordered or decremented, at every tenth event of the feed. The curve falls
// when units go back on sale.
func chaosTimeline(h chaos.History) []Point {
	points, sold := []Point{{}}, int64(0)
	for i, e := range h.Feed {
		for _, c := range e.Changes {
			if e.OrderID != "" || e.Type == "stock.decremented" {
				sold -= c.Change
			}
		}
		if e.At.After(h.Began) && (i%10 == 0 || i == len(h.Feed)-1) {
			points = append(points, Point{Seconds: Seconds(e.At.Sub(h.Began)), Sold: sold})
		}
	}
	return points
}
