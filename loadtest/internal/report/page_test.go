package report_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"shop/loadtest/internal/check"
	"shop/loadtest/internal/lab"
	"shop/loadtest/internal/report"
	"shop/loadtest/internal/trace"
	"shop/loadtest/stack/browsertest"
	"shop/loadtest/stack/stacktest"
)

func TestPage(t *testing.T) {
	browser := browsertest.Start(t)
	open := func(t *testing.T, results ...report.Results) *browsertest.Tab {
		t.Helper()
		path := filepath.Join(t.TempDir(), "report.html")
		stacktest.Check(t, report.Draw(results...).Save(path, path+".md"))
		return browser.Open(t, "file://"+path)
	}
	openExpanded := func(t *testing.T, results ...report.Results) *browsertest.Tab {
		t.Helper()
		page := open(t, results...)
		page.EvalEach("details", "e.open = true")
		return page
	}

	t.Run("ACellLinksToItsRunAndBack", func(t *testing.T) {
		page := open(t, currentResults(t))
		const deadLinks = `[...document.links].filter((a) => !document.querySelector(a.hash)).map((a) => a.hash)`
		equal(t, "links that lead nowhere", page.Eval(deadLinks), "")
		const wrongCells = `[...document.querySelectorAll('.figure')].filter((cell) => {
			const run = document.querySelector(cell.hash);
			const scenario = run.closest('.scenario').id.replace('scenario-', '');
			return !cell.title.startsWith(scenario + ', ' + run.querySelector('h4').firstChild.data.trim() + ':');
		}).map((cell) => cell.title)`
		equal(t, "cells that link to a run of another scenario or case", page.Eval(wrongCells), "")

		const cell = `.cell[title^="pause, redis, fencing off"]`
		page.EvalEach(cell, "e.focus()")
		page.Do(chromedp.KeyEvent(kb.Enter))
		page.AwaitText(".run:target", "redis, fencing off")
		equal(t, "the run is in sight", page.IsInViewport(".run:target"), true)
		page.ExpectText(".run:target .story", "Instance A gets the lock", "is frozen", "its lease runs out",
			"That accounts for the 100 oversold")
		page.Do(chromedp.KeyEvent(kb.Tab), chromedp.KeyEvent(kb.Enter))
		page.AwaitText(cell+":target", "100")
		equal(t, "the cell is in sight", page.IsInViewport(cell), true)

		page.Click("#glossary summary")
		page.Click(`#scenarios a[href="#scenario-crash"]`)
		page.AwaitText(":target", "kill -9")
		equal(t, "the scenario's first run is in sight", page.IsInViewport(":target .run:first-child"), true)
	})

	t.Run("EveryTracedOversellHasAStory", func(t *testing.T) {
		results := currentResults(t)
		traced := slices.DeleteFunc(slices.Clone(results.Runs),
			func(run lab.Result) bool { return run.Oversold == 0 || run.Explanation == nil })
		stories := open(t, results).Eval(`document.querySelectorAll('.run:has(li.failed) .sum').length`)
		equal(t, "stories", stories, fmt.Sprint(len(traced)))
	})

	t.Run("AMedianLinksToItsRuns", func(t *testing.T) {
		page := open(t, currentResults(t))
		page.CheckLayout("report-demo")
		page.PrintToPDF("report-demo")
		page = open(t, currentResults(t))
		page.Click(`.figure[title^="throughput, pg-row, unbatched"][title$="median of 5 runs"]`)
		page.AwaitText(":target", "pg-row, unbatched: 5 runs")
		equal(t, "runs", page.Eval(`document.querySelectorAll(':target .run').length`), "5")
	})

	t.Run("SaysNothingOfLeasesWithoutOne", func(t *testing.T) {
		for _, strategy := range []string{"atomic", "pg-row"} {
			results := filterResults(currentResults(t), strategy, "sale", "throughput", "pause", "crash")
			results.Setup, results.Command = nil, ""
			var verbose strings.Builder
			report.Draw(results).Print(&verbose, true)
			text := strings.ToLower(openExpanded(t, results).Text("body") + verbose.String())
			lacks(t, text, "lease", "fenc", "renew", "watchdog", "redis")
		}
	})

	t.Run("AReportOfOnlyFaultsStartsWithTheFaultTableAndPrintsItsSetup", func(t *testing.T) {
		results := filterResults(currentResults(t), "redis", "pause", "crash")
		// This moves "pause" to the fault table. Its story must not push that table off the first screen.
		results.Scenarios[0].Column = ""
		page := open(t, results)
		page.CheckLayout("faults")
		page.Do(chromedp.EmulateViewport(1366, 657))
		equal(t, "the fault table is in sight", page.IsInViewport("#grid table"), true)
		page.PrintToPDF("faults")
		equal(t, "the setup is printed", page.EvalEach("#setup pre, #setup dl", "e.checkVisibility()"), "true|true")
		page.ExpectText("#setup", results.Command, "cores")
	})

	t.Run("AComparisonHasNoDuplicateIDs", func(t *testing.T) {
		page := open(t, currentResults(t), currentResults(t), passedLoadTest("redis", 100))
		page.CheckLayout("comparison")
		const duplicateIDs = `[...document.querySelectorAll('[id]')]
			.filter((e) => document.getElementById(e.id) !== e).map((e) => e.id)`
		equal(t, "duplicate ids", page.Eval(duplicateIDs), "")
	})

	t.Run("ALargeReportFitsOnPaper", func(t *testing.T) {
		results := currentResults(t)
		// Each scenario is duplicated, so that the report is about as large as that of a demo with every scenario.
		for _, scenario := range slices.Clone(results.Scenarios) {
			for _, run := range results.Runs {
				if run.Scenario == scenario.Name && scenario.Name != "throughput" {
					run.Scenario = "second-" + run.Scenario
					results.Runs = append(results.Runs, run)
				}
			}
			if scenario.Name != "throughput" {
				results.Scenarios = append(results.Scenarios, lab.Description{Name: "second-" + scenario.Name})
			}
		}
		page := openExpanded(t, results)
		page.CheckLayout("report-wide")
		fits := page.EvalEach("#grid .scroll", "e.scrollWidth <= e.clientWidth")
		equal(t, "the fault table fits a desktop", fits, "true")
		page.PrintToPDF("report-wide")
		equal(t, "runs", page.Eval(`document.querySelectorAll('.run').length`), fmt.Sprint(len(results.Runs)))
		const parts = `.results th, .figure, .cell, .bar, .figures, .run, .story, svg`
		equal(t, "hidden or off the paper", page.Eval(`[...document.querySelectorAll('`+parts+`')].filter((e) => {
			const box = e.getBoundingClientRect();
			return !e.checkVisibility() || box.width === 0 || box.right > innerWidth;
		}).map((e) => e.className + ' ' + e.textContent)`), "")
		colorAdjust := page.Eval(`getComputedStyle(document.querySelector('.bar')).printColorAdjust`)
		equal(t, "bars are printed in colour", colorAdjust, "exact")
	})

	t.Run("TimesInAStoryNeverDecrease", func(t *testing.T) {
		entry := func(instance string, ms time.Duration, stock int64) trace.Entry {
			return trace.Entry{Instance: instance, Time: time.Time{}.Add(ms * time.Millisecond), Stock: stock}
		}
		results := currentResults(t)
		// B's write was committed first, and traced last.
		stale := trace.StaleWrite{Read: entry("A", 0, 9), Overwritten: entry("B", 129, 8), Write: entry("A", 98, 8)}
		results.Runs[0].Explanation = &trace.Explanation{WriteCount: 1, FirstWrites: []trace.StaleWrite{stale}}
		equal(t, "the times", openExpanded(t, results).Text("#run-sale-1 time"), "+0.000 s|then|+0.098 s|+0.098 s")
	})

	t.Run("ChaosCountsForEachStrategyOfAMix", func(t *testing.T) {
		results := report.Results{Scenarios: []lab.Description{{Name: "chaos"}}}
		mixes := []string{"pg-row + atomic + pg-row", "atomic + pg-advisory + pg-row", "pg-row + pg-row + pg-row"}
		for seed, mix := range mixes {
			results.Runs = append(results.Runs, lab.Result{
				Case: lab.Case{
					Scenario: "chaos", Strategy: mix, Shape: "custom", Seed: new(uint64(seed)),
					Fencing: true, Expected: check.Passed,
				},
				Verdict: check.Passed, Timeline: []lab.Point{{}}, Fault: &lab.FaultSummary{Evidence: "A was frozen."},
			})
		}
		page := openExpanded(t, results)
		equal(t, "the fault table", page.Text("#grid th, #grid td"),
			"Oversold in|pg-row|atomic|pg-advisory|chaos|0|0|0")
		page.ExpectText("#run-chaos-2", "atomic + pg-advisory + pg-row, seed 1", "A was frozen.")
		equal(t, "the page names the shape", strings.Contains(page.Text("#runs"), "custom"), false)
	})

	t.Run("UnusualResultsAreExplainedAndFitTheirCharts", func(t *testing.T) {
		results := currentResults(t)
		results.Seconds = 0.4
		results.Runs[0].Requests = lab.Requests{Total: 601, Granted: 601, Repeated: 1}
		results.Runs[2].Verdict, results.Runs[2].Note = check.Inconclusive, `<img src=x onerror="throw 1">`
		last := &results.Runs[len(results.Runs)-1]
		last.Fault = &lab.FaultSummary{Start: 0.99, End: 1}
		last.Stocked, last.Timeline = 100_000, []lab.Point{{}, {Seconds: 1, Sold: 100_000}}
		page := openExpanded(t, results)
		page.ExpectText("#run-sale-1", "600 granted, 1 retried and given the same order")
		page.ExpectText("#table .legend", "?: the run was inconclusive", "!: the result was not the expected one")
		page.ExpectText("#grid .legend", "fencing off / on")
		page.ExpectText("#notes", results.Runs[2].Note)
		page.ExpectText("#run-sale-3", results.Runs[2].Note)
		page.ExpectText("#setup", "400 ms")
		equal(t, "labels that are clipped", page.Eval(`[...document.querySelectorAll('svg text')].filter((e) => {
			const label = e.getBoundingClientRect(), frame = e.closest('svg').getBoundingClientRect();
			return label.left < frame.left || label.right > frame.right;
		}).map((e) => e.textContent)`), "")
	})
}
