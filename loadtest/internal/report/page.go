package report

import (
	"bytes"
	"embed"
	"fmt"
	"html/template"

	"shop/loadtest/internal/check"
)

// pageFiles has the templates of the HTML report. The page needs no JavaScript, because a browser itself opens a
// <details> element when a link points into it. A printout of the page includes only the open <details> elements.
//
//go:embed page
var pageFiles embed.FS

var pageTemplate = template.Must(template.New("page.html").Funcs(template.FuncMap{
	"formatCount":   formatCount[int64],
	"formatInt":     formatCount[int],
	"plural":        plural[int],
	"formatRate":    formatRate,
	"formatMillis":  formatMillis,
	"formatSeconds": formatSeconds,
	"violations":    DescribeViolations,
	"remarks":       Remarks,
	"symbol":        func(v check.Verdict) string { return verdictSymbols[v] },
	"percent":       func(part, whole float64) string { return fmt.Sprintf("%.1f", 100*part/max(whole, 1)) },
	"invariants":    func() []check.Invariant { return check.Invariants },
}).ParseFS(pageFiles, "page/*"))

// verdictSymbols let a reader distinguish the verdicts without relying on colour.
var verdictSymbols = map[check.Verdict]string{
	check.Passed:       "✓",
	check.Failed:       "✗",
	check.Inconclusive: "?",
	check.Skipped:      "–",
}

// Warning returns the warning beside the page's title. It returns "" if every run went as expected.
func (d Drawing) Warning() string {
	if d.UnexpectedRuns == 0 {
		return ""
	}
	return plural(d.UnexpectedRuns, "run") + " did not go as expected"
}

// Outcome returns the run's verdict, and says how it compares with the expected verdict.
func (r *run) Outcome() string { return Outcome(r.Result) }

// FurtherReading returns a sentence that names the page of the documentation to read next.
func (d Drawing) FurtherReading() string {
	if len(d.Sections) == 0 {
		return "A pass is no proof. For what was not tried, read docs/2-reference/check.md#what-a-pass-does-not-prove"
	}
	return "To choose a strategy, read docs/1-learn/7-choosing.md"
}

func (d Drawing) html() ([]byte, error) {
	var out bytes.Buffer
	err := pageTemplate.Execute(&out, d)
	return out.Bytes(), err
}
