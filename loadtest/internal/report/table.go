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

// Print writes a table for each scenario, and the finding. Colour is dropped if w is no terminal.
func (r Results) Print(w io.Writer) {
	var out strings.Builder
	for _, scenario := range r.Scenarios {
		runs := r.runsOf(scenario.Name)
		fmt.Fprintf(&out, "\n%s\n", lipgloss.Wrap(bold.Render(scenario.Name)+": "+scenario.About, textWidth, ""))
		if scenario.Name == "throughput" {
			out.WriteString(speedTable(runs))
		} else {
			out.WriteString(runTable(runs))
		}
		var notes []string
		for _, run := range runs {
			note := fmt.Sprintf("  %s: %s\n", run.Strategy, run.Why())
			if run.Surprise() {
				note = fmt.Sprintf("  %s: %s\n", run.Label(), cmp.Or(run.Why(), "no promise was broken"))
			}
			if (run.Surprise() || run.Verdict == audit.Skipped) && !slices.Contains(notes, note) {
				notes = append(notes, note)
			}
		}
		out.WriteString("\n" + strings.Join(notes, ""))
	}
	fmt.Fprintf(&out, "\nheld: every promise was kept. fenced: stale claims and writes that PostgreSQL refused.\n\n%s\n",
		lipgloss.Wrap(strings.TrimSpace(bold.Render(r.Finding())+" "+r.Recovery()), textWidth, ""))
	_, _ = lipgloss.Fprint(w, out.String())
}

func runTable(runs []Run) string {
	faulty := slices.ContainsFunc(runs, func(r Run) bool { return r.Fault != nil })
	headers := []string{"strategy", "stocked", "sold", "oversold", "orders/s", "p50", "p99", "fenced"}
	if faulty {
		headers = append(headers, "resumed in")
	}
	var rows [][]string
	for _, run := range runs {
		row := make([]string, len(headers))
		if row[0] = run.Label(); run.Verdict != audit.Skipped {
			copy(row[1:], []string{
				count(run.Stocked), count(run.Sold), count(run.Oversold), rate(run.OrdersPerS), millis(run.P50), millis(run.P99), count(run.Fenced),
			})
		}
		if run.Fault != nil {
			row[len(row)-1] = millis(run.Fault.Recovery)
		}
		rows = append(rows, row)
	}
	if faulty { // a rate over a trickle, a stall and a rush would say nothing of the lock
		column := slices.Index(headers, "orders/s")
		headers = slices.Delete(headers, column, column+1)
		for i := range rows {
			rows[i] = slices.Delete(rows[i], column, column+1)
		}
	}
	return draw(headers, rows, runs)
}

func speedTable(runs []Run) string {
	cells := func(p *pace) []string {
		if p == nil {
			return []string{"", "", ""}
		}
		return []string{rate(p.Rate.Median), millis(p.P50.Median), millis(p.P99.Median)}
	}
	var rows [][]string
	var verdicts []Run
	for _, row := range speedRows(runs) {
		var fenced int64
		for _, run := range row.Runs {
			fenced += run.Fenced
		}
		rows = append(rows, slices.Concat([]string{row.Strategy}, cells(row.Single), cells(row.Batched), []string{count(fenced)}))
		verdicts = append(verdicts, row.Worst)
	}
	return draw([]string{"strategy", "unbatched/s", "p50", "p99", "batched/s", "p50", "p99", "fenced"}, rows, verdicts)
}

// draw ends each row with the verdict of its run.
func draw(headers []string, rows [][]string, runs []Run) string {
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
