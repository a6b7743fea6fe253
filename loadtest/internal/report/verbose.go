package report

import (
	"fmt"
	"slices"
	"strings"

	"shop/loadtest/internal/check"
)

// everyRun is what --verbose adds: a table of each scenario's runs, and the story of one oversell.
func (d Drawing) everyRun() (parts []string) {
	var invariants []string
	for _, i := range check.Invariants {
		invariants = append(invariants, fmt.Sprint(i.Number(), " ", i))
	}
	legend := "The invariants: " + strings.Join(invariants, "; ") + ". A run passed if it broke none of those " +
		"that it could check. Outage is the longest time in which no buyer was served."
	if d.HasLease {
		legend += " Fenced counts what the fencing check refused."
	}
	parts = append(parts, wrap(legend))
	for _, s := range d.Sections {
		about := strings.TrimSpace(bold.Render(s.Name+s.Tag) + ": " + s.About + " " + s.Bounds)
		parts = append(parts, wrap(about)+runTable(slices.Concat(s.Cases...)).text())
	}
	for _, r := range d.Featured {
		title, told := bold.Render(r.Scenario+", "+r.Title), r.Story()
		parts = append(parts, wrap(fmt.Sprintf("%s: %s %s", title, told.Lines, told.Sum)))
	}
	return parts
}

// details are the columns of a table of runs. The function text returns "" if the column does not apply to the run.
var details = []struct {
	title string
	text  func(*run) string
}{
	{"Stocked", func(r *run) string { return count(r.Stocked) }},
	{"Sold", func(r *run) string { return count(r.Sold) }},
	{"Oversold", func(r *run) string { return count(r.Oversold) }},
	{"Lost", func(r *run) string { return textIf(r.LostOrders > 0, count(r.LostOrders)) }},
	// A run with a fault mixes slow, stalled and fast phases, so its rate says nothing of the lock.
	{"Orders/s", func(r *run) string { return textIf(r.Fault == nil || r.OfferedPerS > 0, rate(r.OrdersPerS)) }},
	{"p50", func(r *run) string { return millis(r.P50) }},
	{"p99", func(r *run) string { return millis(r.P99) }},
	{"Fenced", func(r *run) string { return textIf(r.Lease || r.Fenced > 0, count(r.Fenced)) }},
	{"Other products", func(r *run) string { return millisIfAny(r.fault().OthersLatency) }},
	{"Outage", func(r *run) string { return millisIfAny(r.fault().Outage) }},
	{"Resumed in", func(r *run) string { return millisIfAny(r.fault().Recovery) }},
	{"Broke", func(r *run) string { return strings.Trim(fmt.Sprint(r.Broken), "[]") }},
	{"Untested", func(r *run) string { return strings.Trim(fmt.Sprint(r.Unchecked), "[]") }},
}

func millisIfAny(ms float64) string { return textIf(ms > 0, millis(ms)) }

func textIf(applies bool, text string) string {
	if !applies {
		return ""
	}
	return text
}

// runTable returns a table with a row for each run. It leaves out the columns that are empty in every row.
func runTable(all runs) Table {
	t := Table{Rows: make([][]Cell, len(all))}
	add := func(c Column, figure func(*run) Figure) {
		if all.any(func(r *run) bool { return figure(r).Text != "" }) {
			t.Columns = append(t.Columns, c)
			for i, r := range all {
				t.Rows[i] = append(t.Rows[i], Cell{figure(r)})
			}
		}
	}
	add(Column{Lines: []string{"Run"}, Words: true}, func(r *run) Figure { return Figure{Text: r.Title} })
	for _, detail := range details {
		add(Column{Lines: strings.Fields(detail.title)}, func(r *run) Figure {
			return Figure{Text: textIf(r.Verdict != check.Skipped, detail.text(r))}
		})
	}
	add(Column{Lines: []string{"Verdict"}, Words: true}, func(r *run) Figure {
		return Figure{Text: r.Outcome(), Verdict: r.Verdict, Unexpected: r.IsUnexpected()}
	})
	return t
}
