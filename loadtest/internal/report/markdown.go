package report

import (
	"bytes"
	"fmt"
	"regexp"
	"strings"
)

// markup matches the characters that Markdown could interpret as formatting. A name or a server's error may have them.
var markup = regexp.MustCompile("[\\\\`*_\\[\\]<|&~#$]")

func escapeMarkdown(text string) string {
	return markup.ReplaceAllString(strings.Join(strings.Fields(text), " "), `\$0`)
}

// markdown renders the report as Markdown. The text has no heading, so that it can be pasted into any page.
func (d Drawing) markdown() []byte {
	var out bytes.Buffer
	d.StrategyTable.writeMarkdown(&out)
	d.FaultTable.writeMarkdown(&out)
	d.CheckTable.writeMarkdown(&out)
	for _, f := range d.findingsToShow(false) {
		// Indentation makes the steps a code block, whatever characters they contain.
		steps := strings.ReplaceAll("\n"+strings.TrimRight(f.Story, "\n"), "\n", "\n    ")
		fmt.Fprintf(&out, "**%s**\n%s\n\n[Causes and repairs](%s)\n\n", escapeMarkdown(f.Headline), steps, f.Link)
	}
	for _, headline := range d.Headlines {
		fmt.Fprintf(&out, "%s\n\n", escapeMarkdown(headline))
	}
	for _, n := range d.Notes {
		text := strings.Join(asSentences(n.Text), " ")
		fmt.Fprintf(&out, "**%s.** %s\n\n", escapeMarkdown(n.Heading), escapeMarkdown(text))
	}
	for _, s := range d.Sources {
		for _, warning := range s.Warnings {
			fmt.Fprintf(&out, "**Warning%s.** %s\n\n", escapeMarkdown(s.Tag), escapeMarkdown(warning))
		}
		measured := fmt.Sprintf("%s Measured by %s in %s", s.Tag, s.Command, formatSeconds(s.Seconds))
		if s.Machine() != "" {
			measured += ", on " + s.Machine()
		}
		fmt.Fprintf(&out, "%s.\n\n", escapeMarkdown(measured))
	}
	fmt.Fprintln(&out, d.FurtherReading())
	return out.Bytes()
}

func (t Table) writeMarkdown(out *bytes.Buffer) {
	if len(t.Rows) == 0 {
		return
	}
	var titles, rules []string
	for _, c := range t.Columns {
		rule := "--:"
		if c.IsText {
			rule = "---"
		}
		titles = append(titles, escapeMarkdown(c.Title()))
		rules = append(rules, rule)
	}
	fmt.Fprintf(out, "| %s |\n|%s|\n", strings.Join(titles, " | "), strings.Join(rules, "|"))
	for _, row := range t.Rows {
		for _, cell := range row {
			fmt.Fprintf(out, "| %s ", escapeMarkdown(cell.String()))
		}
		out.WriteString("|\n")
	}
	out.WriteString("\n")
	for _, term := range t.Legend {
		fmt.Fprintf(out, "- **%s**: %s\n", escapeMarkdown(term.Name), escapeMarkdown(term.Value))
	}
	if len(t.Legend) > 0 {
		out.WriteString("\n")
	}
}
