package report

import (
	"bytes"
	"embed"
	"fmt"
	"html/template"

	"shop/loadtest/internal/check"
)

// The page has no script. A browser unfolds a section when a link leads into it, and prints only what is unfolded.
//
//go:embed page
var pageFiles embed.FS

var pageTemplate = template.Must(template.New("page.html").Funcs(template.FuncMap{
	"count":      count[int64],
	"int":        count[int],
	"plural":     plural[int],
	"rate":       rate,
	"millis":     millis,
	"took":       formatSeconds,
	"breaches":   Breaches,
	"remarks":    Remarks,
	"sign":       func(v check.Verdict) string { return signs[v] },
	"percent":    func(part, whole float64) string { return fmt.Sprintf("%.1f", 100*part/max(whole, 1)) },
	"invariants": func() []check.Invariant { return check.Invariants },
}).ParseFS(pageFiles, "page/*"))

// signs tell the verdicts apart without their colours.
var signs = map[check.Verdict]string{check.Passed: "✓", check.Failed: "✗", check.Inconclusive: "?", check.Skipped: "–"}

// Outcome returns the run's verdict, and says how it compares with the expected verdict.
func (r *run) Outcome() string { return Outcome(r.Result) }

// Learn returns a sentence that names the page of the documentation to read next.
func (d Drawing) Learn() string {
	if len(d.Sections) == 0 {
		return "A pass is no proof. For what was not tried, read docs/2-reference/check.md#what-a-pass-does-not-prove"
	}
	return "To choose a strategy, read Learn 7: docs/1-learn/7-choosing.md"
}

func (d Drawing) html() ([]byte, error) {
	var out bytes.Buffer
	err := pageTemplate.Execute(&out, d)
	return out.Bytes(), err
}
