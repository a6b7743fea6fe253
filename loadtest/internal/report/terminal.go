package report

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"charm.land/lipgloss/v2"

	"shop/loadtest/internal/check"
)

const (
	textWidth = 110
	// mostNotes keeps the table on the screen when much went wrong.
	mostNotes = 5
)

var bold = lipgloss.NewStyle().Bold(true)

// wrap indents all lines but the first. It hides hyphens from lipgloss, which would break a flag or a strategy's name at them.
func wrap(text string) string {
	const nonBreaking, indent = "\u2011", "  "
	lines := lipgloss.Wrap(strings.ReplaceAll(text, "-", nonBreaking), textWidth-len(indent), "")
	return strings.NewReplacer(nonBreaking, "-", "\n", "\n"+indent).Replace(lines) + "\n"
}

// Print writes the overview, after every run if verbose. Colour is dropped if w is no terminal.
func (r Results) Print(w io.Writer, verbose bool) {
	var parts []string
	if verbose {
		parts = r.everyRun()
	}
	v := r.overview(r.cards())
	var key, findings, gridKey []string
	for _, term := range v.Table.Key {
		key = append(key, wrap(bold.Render(term.Name+":")+" "+term.Value))
	}
	for _, finding := range v.Findings {
		findings = append(findings, wrap("• "+finding))
	}
	grid := v.Grid.draw()
	for _, term := range v.Grid.Key {
		gridKey = append(gridKey, bold.Render(term.Name+":")+" "+term.Value)
	}
	if gridKey != nil {
		grid += wrap(strings.Join(gridKey, "  "))
	}
	parts = append(parts, v.Table.draw(), strings.Join(key, ""), strings.Join(findings, ""), grid, r.smallPrint(v.Notes, verbose))
	_, _ = lipgloss.Fprint(w, "\n"+strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "\n"))
}

func (r Results) smallPrint(notes []note, verbose bool) string {
	var out strings.Builder
	for i, n := range notes {
		if i == mostNotes && !verbose {
			fmt.Fprintf(&out, "And %s, which --verbose and the report show.\n", plural(len(notes)-i, "more note"))
			break
		}
		if !n.Alarm {
			out.WriteString(wrap(n.Of+":") + "  " + wrap(n.Text))
			continue
		}
		// A cause is not wrapped, so that a log can be searched for it. After its first line may come a server's log.
		cause := n.Text
		if !verbose {
			cause, _, _ = strings.Cut(cause, "\n")
		}
		fmt.Fprintf(&out, "%s\n  %s\n", bold.Foreground(lipgloss.Red).Render(n.Of+":"), cause)
	}
	if i := slices.IndexFunc(r.Scenarios, func(s Scenario) bool { return s.Name == "loadtest" }); i >= 0 && !verbose {
		out.WriteString(wrap(r.Scenarios[i].About))
	}
	if len(r.RoundTrips) > 0 {
		out.WriteString(wrap("Round trips, as measured: " + r.DescribeRoundTrips() + "."))
	}
	for _, warning := range r.Warnings {
		out.WriteString(wrap("Warning: " + warning))
	}
	return out.String()
}

// DescribeRoundTrips lists them in a phrase.
func (r Results) DescribeRoundTrips() string {
	var parts []string
	for _, trip := range r.RoundTrips {
		parts = append(parts, fmt.Sprintf("%.2f ms to %s", trip.Millis, trip.Server))
	}
	return strings.Join(parts, ", ")
}

// draw sets the table with room to breathe, or tightly if it would then be too wide.
func (t table) draw() string {
	if len(t.Rows) == 0 {
		return ""
	}
	if roomy := t.drawWith("  ", " / "); lipgloss.Width(roomy) <= textWidth {
		return roomy
	}
	return t.drawWith(" ", "/")
}

func (t table) drawWith(gap, slash string) string {
	height := 0
	for _, c := range t.Columns {
		height = max(height, len(c.Lines))
	}
	var blocks []string
	for i, c := range t.Columns {
		lines := make([]string, height-len(c.Lines))
		for _, line := range c.Lines {
			lines = append(lines, bold.Render(line))
		}
		for _, cells := range t.Rows {
			var figures []string
			for _, f := range cells[i] {
				figures = append(figures, f.style().Render(f.Text))
			}
			lines = append(lines, strings.Join(figures, slash))
		}
		blocks = append(blocks, gap, lipgloss.JoinVertical(map[bool]lipgloss.Position{true: lipgloss.Left, false: lipgloss.Right}[c.Words], lines...))
	}
	whole := lipgloss.JoinHorizontal(lipgloss.Top, blocks[1:]...)
	return strings.Join(slices.Insert(strings.Split(whole, "\n"), height, strings.Repeat("─", lipgloss.Width(whole))), "\n") + "\n"
}

func (f figure) style() lipgloss.Style {
	style := lipgloss.NewStyle().Bold(f.Run != nil && f.Run.Surprise())
	switch {
	case f.Verdict == check.Failed:
		return style.Foreground(lipgloss.Red)
	case f.Run != nil && (f.Run.Surprise() || !judged(f.Run.Run)):
		return style.Foreground(lipgloss.Yellow)
	case f.Verdict == check.Passed:
		return style.Foreground(lipgloss.Green)
	}
	return style
}
