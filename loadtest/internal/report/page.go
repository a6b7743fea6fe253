package report

import (
	"bytes"
	"embed"
	"fmt"
	"html/template"
	"slices"

	"shop/loadtest/internal/audit"
)

//go:embed page.html page.css
var pageFiles embed.FS

var pageTemplate = template.Must(template.New("page.html").Funcs(template.FuncMap{
	"count": count, "rate": rate, "millis": millis, "chart": chartOf, "plural": plural,
	"int":     func(n int) string { return count(int64(n)) },
	"percent": func(part, whole float64) string { return fmt.Sprintf("%.1f", 100*part/max(whole, 1)) },
}).ParseFS(pageFiles, "page.*"))

// A page is the results, arranged for the template.
type page struct {
	Results
	Grid     grid
	Speeds   []speedRow
	TopRate  float64
	Story    *story
	Sections []section
}

type section struct {
	Scenario
	Runs []Run
	Open bool
}

func (r Results) html() ([]byte, error) {
	p := page{Results: r, Grid: r.grid(), Speeds: speedRows(r.runsOf("throughput")), Story: r.story()}
	for _, run := range r.runsOf("throughput") {
		p.TopRate = max(p.TopRate, run.OrdersPerS)
	}
	for _, scenario := range r.Scenarios {
		runs := r.runsOf(scenario.Name)
		open := len(r.Scenarios) == 1 || scenario.Name == "pause" || slices.ContainsFunc(runs, Run.Surprise)
		p.Sections = append(p.Sections, section{scenario, runs, open})
	}
	var out bytes.Buffer
	err := pageTemplate.Execute(&out, p)
	return out.Bytes(), err
}

// A grid is strategies by scenarios.
type grid struct {
	Columns []gridColumn
	Rows    []gridRow
}

type gridColumn struct {
	Scenario string
	// Fixed marks the column of runs without the watchdog.
	Fixed bool
}

type gridRow struct {
	Strategy string
	// Cells has, for each column, the worst run with the fence off and then on, or the only one.
	Cells [][]Run
}

func (r Results) grid() (g grid) {
	column := func(run Run) gridColumn { return gridColumn{run.Scenario, run.Lease && !run.Renew} }
	runs := slices.DeleteFunc(slices.Clone(r.Runs), func(run Run) bool { return run.Scenario == "throughput" })
	for _, group := range groupBy(runs, column) {
		g.Columns = append(g.Columns, column(group[0]))
	}
	for _, ofStrategy := range groupBy(runs, func(run Run) string { return run.Strategy }) {
		row := gridRow{ofStrategy[0].Strategy, make([][]Run, len(g.Columns))}
		for _, repeats := range groupBy(ofStrategy, func(run Run) Case { return run.Case }) {
			if i := slices.Index(g.Columns, column(repeats[0])); repeats[0].Verdict != audit.Skipped || row.Cells[i] == nil {
				row.Cells[i] = append(row.Cells[i], worst(repeats))
			}
		}
		g.Rows = append(g.Rows, row)
	}
	return g
}
