package report

import (
	"fmt"
	"slices"
	"strings"

	"shop/loadtest/internal/check"
)

// verboseParts returns what --verbose adds: a table of each scenario's runs, and the story of one oversell.
func (d Drawing) verboseParts() (parts []string) {
	var invariants []string
	for _, i := range check.Invariants {
		invariants = append(invariants, fmt.Sprint(i.Number(), " ", i))
	}
	legend := "The invariants: " + strings.Join(invariants, "; ") + ". A run passed if it broke none of the " +
		"invariants that it could check. Outage is the longest time for which no buyer was served."
	if d.HasLease {
		legend += " Fenced counts the times that the fencing check refused an instance."
	}
	parts = append(parts, wrap(legend))
	for _, s := range d.Sections {
		about := strings.TrimSpace(bold.Render(s.Name+s.Tag) + ": " + s.About + " " + s.Bounds)
		parts = append(parts, wrap(about)+runTable(slices.Concat(s.Cases...)).text())
	}
	for _, r := range d.FeaturedRuns {
		title := bold.Render(r.Scenario + ", " + r.Title)
		story := r.Story()
		parts = append(parts, wrap(fmt.Sprintf("%s: %s %s", title, story.Lines, story.Summary)))
	}
	return parts
}

// runColumns are the columns of a table of runs. A column's text is "" for a run to which it does not apply.
var runColumns = []struct {
	title string
	text  func(*run) string
}{
	{"Stocked", func(r *run) string { return formatCount(r.Stocked) }},
	{"Sold", func(r *run) string { return formatCount(r.Sold) }},
	{"Oversold", func(r *run) string { return formatCount(r.Oversold) }},
	{"Lost", func(r *run) string { return textIf(r.LostOrders > 0, formatCount(r.LostOrders)) }},
	// A run with a fault mixes slow, stalled and fast phases, so its throughput is shown only at a fixed rate.
	{"Orders/s", func(r *run) string {
		return textIf(r.Fault == nil || r.OfferedPerS > 0, formatRate(r.OrdersPerS))
	}},
	{"p50", func(r *run) string { return formatMillis(r.P50) }},
	{"p99", func(r *run) string { return formatMillis(r.P99) }},
	{"Fenced", func(r *run) string { return textIf(r.Lease || r.Fenced > 0, formatCount(r.Fenced)) }},
	{"Other products’ p50", func(r *run) string { return millisIfAny(r.faultOrZero().OthersLatency) }},
	{"Outage", func(r *run) string { return millisIfAny(r.faultOrZero().Outage) }},
	{"Resumed in", func(r *run) string { return millisIfAny(r.faultOrZero().Recovery) }},
	{"Broke", func(r *run) string { return strings.Trim(fmt.Sprint(r.BrokenInvariants), "[]") }},
	{"Untested", func(r *run) string { return strings.Trim(fmt.Sprint(r.UncheckedInvariants), "[]") }},
}

func millisIfAny(ms float64) string { return textIf(ms > 0, formatMillis(ms)) }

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
	add(Column{TitleLines: []string{"Run"}, IsText: true}, func(r *run) Figure { return Figure{Text: r.Title} })
	for _, detail := range runColumns {
		add(Column{TitleLines: strings.Fields(detail.title)}, func(r *run) Figure {
			return Figure{Text: textIf(r.Verdict != check.Skipped, detail.text(r))}
		})
	}
	add(Column{TitleLines: []string{"Verdict"}, IsText: true}, func(r *run) Figure {
		return Figure{Text: r.Outcome(), Verdict: r.Verdict, Unexpected: r.IsUnexpected()}
	})
	return t
}
