// Package report draws results: on a terminal, as Markdown and as one page of HTML.
//
// Draw arranges the results as plain values, which the three writers share. It computes only medians and margins.
// Every other fact comes from the lab, and every caption is fixed text.
package report

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"

	"shop/loadtest/internal/check"
	"shop/loadtest/internal/lab"
)

// A Drawing is results, arranged for a reader.
type Drawing struct {
	Sources []*source
	// Table has a row for each strategy. Grid has a row for each scenario that has no column in Table.
	// Either may be empty.
	Table, Grid Table
	// Checks has a row for each service or recipe that `shop check` tested. Findings lists the failures of those tests.
	Checks   Table
	Findings []Finding
	// Headlines sum up each load test, or a lone run.
	Headlines []string
	Notes     []Note
	// Surprises counts the runs whose outcome was not the expected outcome.
	Surprises int
	// Featured is one oversell with its story, and the same case with fencing on if that was run.
	Featured runs
	Speeds   []speedChart
	Sections []section
	// HasLease says that the words lease and fencing are used, and need explaining.
	HasLease bool
}

// A source is one set of results. In a comparison, its Tag, such as " [2]", follows the name of each of its runs.
type source struct {
	Results
	Tag string
}

// A section is a scenario's runs, with the repeats of each case together.
type section struct {
	lab.Description
	ID, Tag string
	Cases   []runs
}

// A run is a result, with its place in the drawing.
type run struct {
	lab.Result
	description lab.Description
	source      *source
	// ID is the run's element id on the page. CaseID is the id of the group of its case's repeats,
	// and Back is the id of the figure that sums the run up.
	ID, CaseID, Back string
	Title            string
}

// Draw arranges one set of results, or several as a comparison. Runs of different sets never share a figure.
func Draw(results ...Results) Drawing {
	var d Drawing
	var all, checked runs
	for i, r := range results {
		from := &source{Results: r}
		if len(results) > 1 {
			from.Tag = fmt.Sprintf(" [%d]", i+1)
		}
		d.Sources = append(d.Sources, from)
		for _, scenario := range r.Scenarios {
			s := sectionOf(from, scenario, i)
			if scenario.Column == lab.OwnColumn {
				checked = append(checked, slices.Concat(s.Cases...)...)
			} else {
				d.Sections = append(d.Sections, s)
				all = append(all, slices.Concat(s.Cases...)...)
			}
		}
	}

	d.Table = tableOf(all)
	d.Grid = gridOf(all)
	d.Speeds = speedCharts(all)
	d.Checks = checksOf(checked)
	d.Findings = findingsOf(checked)
	d.Notes = slices.Concat(notesOnChecks(checked), notesOn(all))
	d.Featured = featuredRuns(all)
	d.Surprises = len(slices.Concat(checked, all).where((*run).IsUnexpected))
	d.HasLease = all.any(isLease)
	for _, r := range all {
		if r.description.Column == lab.LoadTestColumn || len(all) == 1 && judged(r.Result) {
			d.Headlines = append(d.Headlines, r.headline())
		}
	}
	return d
}

func sectionOf(from *source, scenario lab.Description, nthSource int) section {
	s := section{Description: scenario, ID: scenario.Name, Tag: from.Tag}
	if nthSource > 0 {
		s.ID += fmt.Sprint("-in-", nthSource+1)
	}
	var own runs
	for _, result := range from.Runs {
		if result.Scenario == scenario.Name {
			id := fmt.Sprintf("run-%s-%d", s.ID, len(own)+1)
			own = append(own, &run{Result: result, description: scenario, source: from, ID: id})
		}
	}
	for _, r := range own {
		named := r.Case
		if r.Lease && r.Fencing {
			named.Strategy += ", fencing on"
		}
		r.Title = named.Label()
		if own.any(func(other *run) bool { return other.Shape != r.Shape }) {
			r.Title = r.Shape + ": " + r.Title
		}
	}
	s.Cases = own.groupBy(func(r *run) string { return r.Title })
	for _, repeats := range s.Cases {
		for _, r := range repeats {
			r.CaseID = "repeats-of-" + repeats[0].ID
		}
	}
	if !own.any(func(r *run) bool { return r.checked(check.Recovers) || r.checked(check.KeepsSelling) }) {
		s.Bounds = ""
	}
	return s
}

// Save writes the page and the Markdown.
func (d Drawing) Save(page, markdown string) error {
	html, err := d.html()
	if err != nil {
		return err
	}
	return errors.Join(os.WriteFile(page, html, 0o644), os.WriteFile(markdown, d.markdown(), 0o644))
}

// judged reports whether the run came to a verdict, so that its figures mean something.
func judged(r lab.Result) bool { return r.Verdict == check.Passed || r.Verdict == check.Failed }

func (r *run) checked(i check.Invariant) bool { return !slices.Contains(r.Unchecked, i.Number()) }

// Name is the run's row of the table.
func (r *run) Name() string { return r.Strategy + r.source.Tag }

func isLease(r *run) bool     { return r.Lease }
func isUnfenced(r *run) bool  { return r.Lease && !r.Fencing }
func isUnbatched(r *run) bool { return r.BatchMax == 1 || r.Unbatched }
func isJudged(r *run) bool    { return judged(r.Result) }

// inColumn returns a test of whether a run's scenario has one of the columns. The column "" means none.
func inColumn(columns ...lab.Column) func(*run) bool {
	return func(r *run) bool { return slices.Contains(columns, r.description.Column) }
}

type runs []*run

func (all runs) any(test func(*run) bool) bool { return slices.ContainsFunc(all, test) }

func (all runs) without(test func(*run) bool) runs { return slices.DeleteFunc(slices.Clone(all), test) }

func (all runs) where(test func(*run) bool) runs {
	return all.without(func(r *run) bool { return !test(r) })
}

// groupBy groups the runs that have the same value, in the order in which the values first appear.
func (all runs) groupBy(value func(*run) string) (groups []runs) {
	index := map[string]int{}
	for _, r := range all {
		i, seen := index[value(r)]
		if !seen {
			i = len(groups)
			groups = append(groups, nil)
			index[value(r)] = i
		}
		groups[i] = append(groups[i], r)
	}
	return groups
}

func (all runs) distinct(value func(*run) string) (values []string) {
	for _, group := range all.groupBy(value) {
		values = append(values, value(group[0]))
	}
	return values
}

// Worst returns the run that a reader most needs to see. Unexpected runs rank first, then failed runs, then passed
// runs. The larger oversell breaks a tie.
func (all runs) Worst() *run {
	rank := func(r *run) int {
		switch {
		case r.IsUnexpected():
			return 0
		case r.Verdict == check.Failed:
			return 1
		case isJudged(r):
			return 2
		}
		return 3
	}
	return slices.MinFunc(all, func(a, b *run) int {
		return cmp.Or(rank(a)-rank(b), cmp.Compare(b.Oversold, a.Oversold))
	})
}
