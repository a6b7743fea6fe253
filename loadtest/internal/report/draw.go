// Package report draws results: on a terminal, as Markdown and as one page of HTML.
//
// Draw arranges the results in tables, notes and charts, and all three formats are rendered from that arrangement.
// The package computes only medians and their margins. Verdicts and all other figures come from package lab.
package report

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"shop/loadtest/internal/check"
	"shop/loadtest/internal/lab"
)

// A Drawing is the content of a report, independent of its output format.
type Drawing struct {
	Sources []*source
	// StrategyTable has a row for each strategy. FaultTable has a row for each scenario that has no column in
	// StrategyTable. Either may be empty.
	StrategyTable, FaultTable Table
	// CheckTable has a row for each service or recipe that `shop check` tested. Findings lists their failures.
	CheckTable Table
	Findings   []Finding
	// Headlines has a summary of each load test. If the results have only one run, it has a summary of that run.
	Headlines []string
	Notes     []Note
	// UnexpectedRuns counts the runs whose outcome was not the expected outcome.
	UnexpectedRuns int
	// FeaturedRuns has the oversell that is shown step by step, and the same case with fencing on if that was run.
	FeaturedRuns runs
	SpeedCharts  []speedChart
	Sections     []section
	// HasLease is true if any run used a lease. Only then does the report explain leases and fencing.
	HasLease bool
}

// A source is one set of results. In a comparison, its Tag, such as " [2]", follows the name of each of its runs.
type source struct {
	Results
	Tag string
}

// A section has the runs of one scenario. A case is one configuration of the scenario, such as "redis, fencing off".
// Each element of Cases has the repeated runs of one case.
type section struct {
	lab.Description
	ID, Tag string
	Cases   []runs
}

// A run is a lab.Result, with its title and the ids that link it to the rest of the page.
type run struct {
	lab.Result
	description lab.Description
	source      *source
	// ID is the id of the run's HTML element.
	ID string
	// CaseID is the id of the element that groups the repeats of the run's case.
	CaseID string
	// BackLinkID is the id of the figure or chart that summarises the run.
	BackLinkID string
	Title      string
}

// Draw arranges one set of results, or several as a comparison. Runs of different sets never share a figure.
func Draw(results ...Results) Drawing {
	var d Drawing
	var all, checkRuns runs
	for i, r := range results {
		src := &source{Results: r}
		if len(results) > 1 {
			src.Tag = fmt.Sprintf(" [%d]", i+1)
		}
		d.Sources = append(d.Sources, src)
		for _, scenario := range r.Scenarios {
			s := sectionOf(src, scenario, i)
			if scenario.Column == lab.CheckColumn {
				checkRuns = append(checkRuns, slices.Concat(s.Cases...)...)
			} else {
				d.Sections = append(d.Sections, s)
				all = append(all, slices.Concat(s.Cases...)...)
			}
		}
	}

	d.StrategyTable = strategyTableOf(all)
	d.FaultTable = faultTableOf(all)
	d.SpeedCharts = speedCharts(all)
	d.CheckTable = checkTableOf(checkRuns)
	d.Findings = findingsOf(checkRuns)
	d.Notes = slices.Concat(notesOnChecks(checkRuns), notesOn(all))
	d.FeaturedRuns = featuredRuns(all)
	d.UnexpectedRuns = len(slices.Concat(checkRuns, all).where((*run).IsUnexpected))
	d.HasLease = all.any(isLease)
	for _, r := range all {
		isOnlyRun := len(all) == 1
		if r.description.Column == lab.LoadTestColumn || (isOnlyRun && isConclusive(r)) {
			d.Headlines = append(d.Headlines, r.headline())
		}
	}
	return d
}

func sectionOf(src *source, scenario lab.Description, sourceIndex int) section {
	s := section{Description: scenario, ID: scenario.Name, Tag: src.Tag}
	if sourceIndex > 0 {
		s.ID += fmt.Sprint("-in-", sourceIndex+1)
	}
	var ofScenario runs
	for _, result := range src.Runs {
		if result.Scenario == scenario.Name {
			id := fmt.Sprintf("run-%s-%d", s.ID, len(ofScenario)+1)
			ofScenario = append(ofScenario, &run{Result: result, description: scenario, source: src, ID: id})
		}
	}
	for _, r := range ofScenario {
		// Label mentions fencing only if fencing is off. The title also has "fencing on", right after the strategy.
		labelled := r.Case
		if r.Lease && r.Fencing {
			labelled.Strategy += ", fencing on"
		}
		r.Title = labelled.Label()
		if ofScenario.any(func(other *run) bool { return other.Shape != r.Shape }) {
			r.Title = r.Shape + ": " + r.Title
		}
	}
	s.Cases = ofScenario.groupBy(func(r *run) string { return r.Title })
	for _, repeats := range s.Cases {
		for _, r := range repeats {
			r.CaseID = "repeats-of-" + repeats[0].ID
		}
	}
	// The scenario's time limits are shown only if some run was checked against them.
	checkedBounds := func(r *run) bool { return r.hasChecked(check.Recovers) || r.hasChecked(check.KeepsSelling) }
	if !ofScenario.any(checkedBounds) {
		s.Bounds = ""
	}
	return s
}

// Save writes the report as HTML and as Markdown.
func (d Drawing) Save(htmlPath, markdownPath string) error {
	html, err := d.html()
	if err != nil {
		return err
	}
	return errors.Join(os.WriteFile(htmlPath, html, 0o644), os.WriteFile(markdownPath, d.markdown(), 0o644))
}
