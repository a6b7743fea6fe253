package report

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"charm.land/lipgloss/v2"
	"charm.land/lipgloss/v2/table"

	"shop/loadtest/internal/audit"
)

const textWidth = 100

var bold = lipgloss.NewStyle().Bold(true)

// wrap hides hyphens from lipgloss, which would break a flag or a strategy's name at them.
func wrap(text string) string {
	const nonBreaking = "\u2011"
	return strings.ReplaceAll(lipgloss.Wrap(strings.ReplaceAll(text, "-", nonBreaking), textWidth, ""), nonBreaking, "-")
}

// Print writes the key, a table for each scenario, the finding and the advice. Colour is dropped if w is no terminal.
func (r Results) Print(w io.Writer) {
	var out strings.Builder
	paragraph := func(text string) { fmt.Fprintf(&out, "\n%s\n", wrap(strings.TrimSpace(text))) }
	paragraph(r.legend())
	for _, scenario := range r.Scenarios {
		runs := r.runsOf(scenario.Name)
		if !slices.ContainsFunc(runs, Run.checkedProgress) {
			scenario.Bounds = ""
		}
		paragraph(bold.Render(scenario.Name) + ": " + scenario.About + " " + scenario.Bounds)
		if scenario.Name == "throughput" {
			out.WriteString(r.speedTables(runs))
		} else {
			out.WriteString(runTable(runs))
		}
	}
	if len(r.RoundTrips) > 0 {
		paragraph("Round trips, as measured: " + r.DescribeRoundTrips() + ".")
	}
	for _, warning := range r.Warnings {
		paragraph("Warning: " + warning)
	}
	paragraph(bold.Render(r.Finding()) + " " + r.Recovery())
	for _, advice := range r.Advice {
		paragraph(bold.Render("Advice for "+advice.Shape+", from these runs alone.") + " " + advice.Text)
	}
	_, _ = lipgloss.Fprint(w, out.String())
}

func (r Run) checkedProgress() bool {
	return !slices.Contains(r.Unchecked, audit.Recovers.Number()) || !slices.Contains(r.Unchecked, audit.KeepsSelling.Number())
}

// DescribeRoundTrips lists them in a phrase.
func (r Results) DescribeRoundTrips() string {
	var parts []string
	for _, trip := range r.RoundTrips {
		parts = append(parts, fmt.Sprintf("%.2f ms to %s", trip.Millis, trip.Server))
	}
	return strings.Join(parts, ", ")
}

// notes end a table, and say what it has no room for, each once.
func notes(runs []Run) string {
	lines := []string{"\n"}
	add := func(who, text string) {
		if line := fmt.Sprintf("  %s: %s\n", who, text); text != "" && !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	for _, run := range runs {
		switch {
		case run.Surprise():
			add(run.Label(), cmp.Or(run.Why(), "no promise was broken"))
		case run.Verdict == audit.Skipped:
			add(run.Strategy, run.Why())
		default:
			add(run.Strategy, run.lockDoubt())
			add(run.Label(), run.turnedAway())
		}
		add(run.Label(), run.aimedAgain())
		add(run.Label(), run.GeneratorLimit)
	}
	return strings.Join(lines, "")
}

func (r Results) legend() string {
	var promises []string
	for _, p := range audit.Promises {
		promises = append(promises, fmt.Sprint(p.Number(), " ", p))
	}
	text := "The promises: " + strings.Join(promises, "; ") + ". A run held if it broke none of those that it could check. " +
		"A hold is one turn with the lock: read, decide, write. A lease is a lock that can run out. " +
		"The fence is PostgreSQL refusing a holder that was overtaken, and fenced counts its refusals."
	if slices.ContainsFunc(r.FenceCosts, func(c FenceCost) bool { return !c.BeyondNoise }) {
		text += " ~ marks a figure that these runs cannot tell from noise."
	}
	return text
}

func runTable(runs []Run) string {
	headers := []string{"strategy", "stocked", "sold", "oversold", "lost", "orders/s", "p50", "p99", "fenced", "bystanders", "resumed in"}
	var rows [][]string
	for _, run := range runs {
		row := make([]string, len(headers))
		if row[0] = run.Label(); run.Verdict != audit.Skipped {
			copy(row[1:], runCells(run))
		}
		rows = append(rows, row)
	}
	return draw(headers, rows, runs) + notes(runs)
}

func runCells(run Run) []string {
	var lost, speed, bystanders, resumed string
	if run.LostOrders > 0 {
		lost = count(int64(run.LostOrders))
	}
	if run.Fault == nil || run.OfferedPerS > 0 { // a rate over a trickle, a stall and a rush would say nothing of the lock
		speed = rate(run.OrdersPerS)
	}
	if run.Fault != nil && run.Fault.Recovery > 0 {
		resumed = millis(run.Fault.Recovery)
	}
	if run.Fault != nil && run.Fault.BystanderWait > 0 {
		bystanders = millis(run.Fault.BystanderWait)
	}
	return []string{
		count(run.Stocked), count(run.Sold), count(run.Oversold), lost, speed, millis(run.P50), millis(run.P99), count(run.Fenced), bystanders, resumed,
	}
}

func numbers(promises []int) string { return strings.Trim(fmt.Sprint(promises), "[]") }

// dropEmpty removes the columns in which no row has anything.
func dropEmpty(headers []string, rows [][]string) []string {
	for column := len(headers) - 1; column > 0; column-- {
		if slices.ContainsFunc(rows, func(row []string) bool { return row[column] != "" }) {
			continue
		}
		headers = slices.Delete(headers, column, column+1)
		for i := range rows {
			rows[i] = slices.Delete(rows[i], column, column+1)
		}
	}
	return headers
}

// draw ends each row with the promises that its run broke or left unchecked, and its verdict.
func draw(headers []string, rows [][]string, runs []Run) string {
	for i, run := range runs {
		rows[i] = append(rows[i], numbers(run.Broken), numbers(run.Unchecked))
	}
	headers = dropEmpty(append(headers, "broke", "unchecked"), rows)
	t := table.New().Headers(append(headers, "verdict")...).
		Border(lipgloss.NormalBorder()).BorderLeft(false).BorderRight(false).BorderColumn(false).BorderBottom(false)
	for i, row := range rows {
		t.Row(append(row, runs[i].Outcome())...)
	}
	return t.StyleFunc(func(row, column int) lipgloss.Style {
		style := lipgloss.NewStyle().Padding(0, 1)
		if column > 0 && column < len(headers) {
			style = style.Align(lipgloss.Right)
		}
		if row == table.HeaderRow {
			return style.Bold(true)
		}
		switch run := runs[row]; {
		case run.Verdict == audit.Violated:
			return style.Foreground(lipgloss.Red).Bold(run.Surprise())
		case column < len(headers):
			return style
		case run.Verdict == audit.Held && !run.Surprise():
			return style.Foreground(lipgloss.Green)
		}
		return style.Foreground(lipgloss.Yellow)
	}).String()
}
