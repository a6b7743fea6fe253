package report

import (
	"fmt"
	"slices"
	"strings"

	"shop/loadtest/internal/check"
)

// everyRun is what --verbose adds: a table of each scenario's runs, and the advice in full.
func (r Results) everyRun() (parts []string) {
	var invariants []string
	for _, p := range check.Invariants {
		invariants = append(invariants, fmt.Sprint(p.Number(), " ", p))
	}
	parts = append(parts, wrap("The invariants: "+strings.Join(invariants, "; ")+". A run passed if it broke none of those that it could check. "+
		"Fenced counts what the fencing check refused. Outage is the longest time in which no buyer was served."))
	for _, s := range r.sections(r.cards()) {
		parts = append(parts, wrap(strings.TrimSpace(bold.Render(s.Name)+": "+s.About+" "+s.Bounds))+runTable(s.Cards).draw())
	}
	for _, advice := range r.Advice {
		parts = append(parts, wrap(bold.Render("Advice for "+advice.Shape+", from these runs alone.")+" "+advice.Text))
	}
	return parts
}

// runTable leaves out the columns in which no run has anything.
func runTable(cards []*card) (t table) {
	titles := []string{"Run", "Stocked", "Sold", "Oversold", "Lost", "Orders/s", "p50", "p99", "Fenced", "Other products", "Outage", "Resumed in", "Broke", "Untested", "Verdict"}
	var texts [][]string
	for _, c := range cards {
		figures := make([]string, len(titles)-2)
		if c.Verdict != check.Skipped {
			figures = runFigures(c.Run)
		}
		texts = append(texts, slices.Concat([]string{c.Title()}, figures, []string{Outcome(c.Run)}))
	}
	t.Rows = make([]row, len(cards))
	for i, title := range titles {
		if !slices.ContainsFunc(texts, func(of []string) bool { return of[i] != "" }) {
			continue
		}
		last := i == len(titles)-1
		t.Columns = append(t.Columns, column{Lines: []string{title}, Words: i == 0 || last})
		for j, c := range cards {
			f := figure{Text: texts[j][i]}
			if last {
				f.Run, f.Verdict = c, c.Verdict
			}
			t.Rows[j] = append(t.Rows[j], cell{f})
		}
	}
	return t
}

func runFigures(run Run) []string {
	var lost, speed, others, outage, resumed string
	if run.LostOrders > 0 {
		lost = count(int64(run.LostOrders))
	}
	if run.Fault == nil || run.OfferedPerS > 0 { // a rate over a trickle, a stall and a rush would say nothing of the lock
		speed = rate(run.OrdersPerS)
	}
	if run.Fault != nil && run.Fault.Recovery > 0 {
		resumed = millis(run.Fault.Recovery)
	}
	if run.Fault != nil && run.Fault.Outage > 0 {
		outage = millis(run.Fault.Outage)
	}
	if run.Fault != nil && run.Fault.OthersLatency > 0 {
		others = millis(run.Fault.OthersLatency)
	}
	return []string{
		count(run.Stocked), count(run.Sold), count(run.Oversold), lost, speed, millis(run.P50), millis(run.P99), count(run.Fenced), others, outage, resumed,
		numbers(run.Broken), numbers(run.Unchecked),
	}
}

func numbers(invariants []int) string { return strings.Trim(fmt.Sprint(invariants), "[]") }
