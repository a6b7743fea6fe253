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
	// maxNotes limits the notes that are printed without --verbose, so that the table stays on the screen.
	maxNotes = 5
)

var bold = lipgloss.NewStyle().Bold(true)

// wrap breaks text into lines of at most textWidth columns, and indents all lines but the first. It temporarily
// replaces each hyphen with a non-breaking one, so that lipgloss does not split a flag or a name such as pg-row.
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
		parts = d.verboseParts()
	}
	parts = append(parts, d.StrategyTable.text(), d.FaultTable.text(), d.CheckTable.text())
	for _, f := range d.findingsToShow(verbose) {
		parts = append(parts, wrap(f.Headline)+f.Story+"  Causes and repairs: "+f.Page+"\n")
	}
	parts = append(parts, d.notesText(verbose), d.footerText(verbose))
	parts = slices.DeleteFunc(parts, func(part string) bool { return part == "" })
	_, _ = lipgloss.Fprint(w, "\n"+strings.Join(parts, "\n"))
}

func (d Drawing) notesText(verbose bool) string {
	var out strings.Builder
	for _, headline := range d.Headlines {
		out.WriteString(wrap(headline))
	}
	for i, n := range d.Notes {
		if i == maxNotes && !verbose {
			fmt.Fprintf(&out, "To see %s, use --verbose or open the report.\n", plural(len(d.Notes)-i, "more note"))
			break
		}
		if !n.IsWarning {
			out.WriteString(wrap(n.Heading+":") + "  " + wrap(n.Text))
			continue
		}
		// A warning is not wrapped, so that its text can be found by searching the output. Its lines after the first
		// may be a server's log, so they are normally left out.
		cause := n.Text
		if !verbose && !n.ShowsAllLines {
			cause, _, _ = strings.Cut(cause, "\n")
		}
		fmt.Fprintf(&out, "%s\n  %s\n", bold.Foreground(lipgloss.Red).Render(n.Heading+":"), cause)
	}
	return out.String()
}

func (d Drawing) footerText(verbose bool) string {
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
	return out.String() + wrap(d.FurtherReading())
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
		height = max(height, len(c.TitleLines))
	}
	var blocks []string
	for i, c := range t.Columns {
		if c.IsOptional && !withOptional {
			continue
		}
		lines := make([]string, height-len(c.TitleLines))
		for _, line := range c.TitleLines {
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
		if c.IsText {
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
