package report

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"charm.land/lipgloss/v2"

	"shop/loadtest/internal/check"
	"shop/loadtest/internal/lab"
)

const (
	textWidth = 110
	// mostNotes limits the notes that are printed without --verbose, so that the table stays on the screen.
	mostNotes = 5
)

var bold = lipgloss.NewStyle().Bold(true)

// wrap indents all lines but the first. It hides hyphens from lipgloss, which would break a flag or a name at them.
func wrap(text string) string {
	const nonBreaking, indent = "\u2011", "  "
	lines := lipgloss.Wrap(strings.ReplaceAll(text, "-", nonBreaking), textWidth-len(indent), "")
	return strings.NewReplacer(nonBreaking, "-", "\n", "\n"+indent).Replace(lines) + "\n"
}

// Print writes the tables and notes. If verbose is set, it first lists every run. Colour is dropped if w is not a
// terminal.
func (d Drawing) Print(w io.Writer, verbose bool) {
	var parts []string
	if verbose && len(d.Sections) > 0 {
		parts = d.everyRun()
	}
	parts = append(parts, d.Table.text(), d.Grid.text(), d.Checks.text())
	for _, f := range d.findings(verbose) {
		parts = append(parts, wrap(f.Headline)+f.Story+"  Causes and repairs: "+f.Page+"\n")
	}
	parts = append(parts, d.notes(verbose), d.smallPrint(verbose))
	parts = slices.DeleteFunc(parts, func(part string) bool { return part == "" })
	_, _ = lipgloss.Fprint(w, "\n"+strings.Join(parts, "\n"))
}

func (d Drawing) notes(verbose bool) string {
	var out strings.Builder
	for _, headline := range d.Headlines {
		out.WriteString(wrap(headline))
	}
	for i, n := range d.Notes {
		if i == mostNotes && !verbose {
			fmt.Fprintf(&out, "And %s, which --verbose and the report show.\n", plural(len(d.Notes)-i, "more note"))
			break
		}
		if !n.Alarm {
			out.WriteString(wrap(n.Of+":") + "  " + wrap(n.Text))
			continue
		}
		// A cause is not wrapped, so that a log can be searched for its text. The lines after the first may be a
		// server's log.
		cause := n.Text
		if !verbose && !n.Whole {
			cause, _, _ = strings.Cut(cause, "\n")
		}
		fmt.Fprintf(&out, "%s\n  %s\n", bold.Foreground(lipgloss.Red).Render(n.Of+":"), cause)
	}
	return out.String()
}

func (d Drawing) smallPrint(verbose bool) string {
	var out strings.Builder
	for _, s := range d.Sources {
		if s.Tag != "" {
			out.WriteString(wrap(fmt.Sprintf("%s %s: %s", strings.TrimSpace(s.Tag), s.Path, s.Command)))
		} else if len(s.Scenarios) == 1 && s.Scenarios[0].Column == lab.LoadTestColumn && !verbose {
			out.WriteString(wrap(s.Scenarios[0].About))
		}
		if s.Tag == "" && len(s.RoundTrips) > 0 {
			out.WriteString(wrap("Round trips, as measured: " + s.DescribeRoundTrips() + "."))
		}
		for _, warning := range s.Warnings {
			out.WriteString(wrap("Warning" + s.Tag + ": " + warning))
		}
	}
	return out.String() + wrap(d.Learn())
}

// text renders the table and its legend. A table that is too wide gets narrower gaps, or loses its optional columns.
func (t Table) text() string {
	if len(t.Rows) == 0 {
		return ""
	}

	withOptional := []string{t.layOut("  ", " / ", true), t.layOut(" ", "/", true)}
	withoutOptional := []string{t.layOut("  ", " / ", false), t.layOut(" ", "/", false)}
	layouts := slices.Concat(withOptional, withoutOptional)
	text := layouts[0]
	for _, narrower := range layouts[1:] {
		if lipgloss.Width(text) > textWidth {
			text = narrower
		}
	}
	if len(t.Legend) > 0 {
		text += "\n"
	}
	for _, term := range t.Legend {
		text += wrap(bold.Render(term.Name+":") + " " + term.Value)
	}
	return text
}

// layOut renders the table with gap between columns, and slash between the figures of a cell.
func (t Table) layOut(gap, slash string, withOptional bool) string {
	height := 0
	for _, c := range t.Columns {
		height = max(height, len(c.Lines))
	}
	var blocks []string
	for i, c := range t.Columns {
		if c.Optional && !withOptional {
			continue
		}
		lines := make([]string, height-len(c.Lines))
		for _, line := range c.Lines {
			lines = append(lines, bold.Render(line))
		}
		for _, row := range t.Rows {
			var figures []string
			for _, f := range row[i] {
				figures = append(figures, f.style().Render(f.Text))
			}
			lines = append(lines, strings.Join(figures, slash))
		}
		align := lipgloss.Right
		if c.Words {
			align = lipgloss.Left
		}
		blocks = append(blocks, gap, lipgloss.JoinVertical(align, lines...))
	}
	whole := lipgloss.JoinHorizontal(lipgloss.Top, blocks[1:]...)
	rule := strings.Repeat("─", lipgloss.Width(whole))
	return strings.Join(slices.Insert(strings.Split(whole, "\n"), height, rule), "\n") + "\n"
}

func (f Figure) style() lipgloss.Style {
	style := lipgloss.NewStyle().Bold(f.Unexpected)
	switch {
	case f.Verdict == check.Failed:
		return style.Foreground(lipgloss.Red)
	case f.Unexpected:
		return style.Foreground(lipgloss.Yellow)
	case f.Verdict == check.Passed:
		return style.Foreground(lipgloss.Green)
	}
	return style
}
