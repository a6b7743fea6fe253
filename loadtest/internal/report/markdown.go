package report

import (
	"bytes"
	"fmt"
	"regexp"
	"strings"
)

// markup matches the characters in a name or a server's error that Markdown could interpret as formatting.
var markup = regexp.MustCompile("[\\\\`*_\\[\\]<|&~#$]")

func escape(text string) string {
	return markup.ReplaceAllString(strings.Join(strings.Fields(text), " "), `\$0`)
}

// markdown has no heading, so that it can be pasted into any page.
func (d Drawing) markdown() []byte {
	var out bytes.Buffer
	d.Table.markdown(&out)
	d.Grid.markdown(&out)
	d.Checks.markdown(&out)
	for _, f := range d.findings(false) {
		// Indentation makes the steps a code block, whatever characters they contain.
		steps := strings.ReplaceAll("\n"+strings.TrimRight(f.Story, "\n"), "\n", "\n    ")
		fmt.Fprintf(&out, "**%s**\n%s\n\n[Causes and repairs](%s)\n\n", escape(f.Headline), steps, f.Link)
	}
	for _, headline := range d.Headlines {
		fmt.Fprintf(&out, "%s\n\n", escape(headline))
	}
	for _, n := range d.Notes {
		fmt.Fprintf(&out, "**%s.** %s\n\n", escape(n.Of), escape(strings.Join(sentences(n.Text), " ")))
	}
	for _, s := range d.Sources {
		for _, warning := range s.Warnings {
			fmt.Fprintf(&out, "**Warning%s.** %s\n\n", escape(s.Tag), escape(warning))
		}
		measured := fmt.Sprintf("%s Measured by %s in %s", s.Tag, s.Command, formatSeconds(s.Seconds))
		if s.Machine() != "" {
			measured += ", on " + s.Machine()
		}
		fmt.Fprintf(&out, "%s.\n\n", escape(measured))
	}
	fmt.Fprintln(&out, d.Learn())
	return out.Bytes()
}

func (t Table) markdown(out *bytes.Buffer) {
	if len(t.Rows) == 0 {
		return
	}
	var titles, rules []string
	for _, c := range t.Columns {
		rule := "--:"
		if c.Words {
			rule = "---"
		}
		titles = append(titles, escape(c.Title()))
		rules = append(rules, rule)
	}
	fmt.Fprintf(out, "| %s |\n|%s|\n", strings.Join(titles, " | "), strings.Join(rules, "|"))
	for _, row := range t.Rows {
		for _, cell := range row {
			fmt.Fprintf(out, "| %s ", escape(cell.String()))
		}
		out.WriteString("|\n")
	}
	out.WriteString("\n")
	for _, term := range t.Legend {
		fmt.Fprintf(out, "- **%s**: %s\n", escape(term.Name), escape(term.Value))
	}
	if len(t.Legend) > 0 {
		out.WriteString("\n")
	}
}
