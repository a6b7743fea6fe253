package report

import (
	"fmt"
	"os"
	"regexp"
	"strings"
)

// markup is what Markdown could take for its own in a name, or in a server's error.
var markup = regexp.MustCompile("[\\\\`*_\\[\\]<|&~#$]")

func escape(text string) string {
	return markup.ReplaceAllString(strings.Join(strings.Fields(text), " "), `\$0`)
}

// WriteMarkdown saves the overview, and how it was measured. It has no heading, so that it can be pasted into any page.
func (r Results) WriteMarkdown(path string) error {
	var out strings.Builder
	v := r.overview(r.cards())
	v.Table.markdown(&out)
	for _, finding := range v.Findings {
		out.WriteString("- ")
		for _, f := range r.fragments(finding) {
			if f.IsStrategy {
				out.WriteString("`" + f.Text + "`")
			} else {
				out.WriteString(markup.ReplaceAllString(f.Text, `\$0`))
			}
		}
		out.WriteString("\n")
	}
	out.WriteString("\n")
	v.Grid.markdown(&out)
	for _, n := range v.Notes {
		fmt.Fprintf(&out, "**%s.** %s\n\n", escape(n.Of), escape(asSentence(n.Text)))
	}
	for _, warning := range r.Warnings {
		fmt.Fprintf(&out, "**Warning.** %s\n\n", escape(warning))
	}
	fmt.Fprintf(&out, "Measured by %s in %s", escape(r.Command), took(r.Seconds))
	if machine := valueOf(r.Setup, "Machine"); machine != "" {
		out.WriteString(", on " + escape(machine))
	}
	out.WriteString(".\n")
	return os.WriteFile(path, []byte(out.String()), 0o644)
}

func (t table) markdown(out *strings.Builder) {
	if len(t.Rows) == 0 {
		return
	}
	var titles, rules []string
	for _, c := range t.Columns {
		titles, rules = append(titles, escape(c.Title())), append(rules, map[bool]string{true: "---", false: "--:"}[c.Words])
	}
	fmt.Fprintf(out, "| %s |\n|%s|\n", strings.Join(titles, " | "), strings.Join(rules, "|"))
	for _, cells := range t.Rows {
		for _, c := range cells {
			out.WriteString("| " + escape(c.String()) + " ")
		}
		out.WriteString("|\n")
	}
	out.WriteString("\n")
	for _, term := range t.Key {
		fmt.Fprintf(out, "**%s**: %s\n", escape(term.Name), escape(term.Value))
	}
	if len(t.Key) > 0 {
		out.WriteString("\n")
	}
}
