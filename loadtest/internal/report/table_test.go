package report_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"shop/loadtest/internal/check"
	"shop/loadtest/internal/lab"
	"shop/loadtest/internal/report"
	"shop/loadtest/stack/stacktest"
)

// currentResults returns a demo's results in the current format. It bypasses Read, which would upgrade an old format.
// So after a change of format, regenerate the fixture with:
//
//	shop demo --strategies none,local,redis,pg-row,atomic --stock 50 --buyers 500 --duration 300ms \
//	  --scenarios sale,throughput,pause,crash,db-failover-lagging
func currentResults(t *testing.T) (results report.Results) {
	t.Helper()
	file := stacktest.Must(os.Open(gunzipFixture(t, "current.json.gz")))(t)
	defer file.Close()
	decoder := json.NewDecoder(file)
	decoder.DisallowUnknownFields()
	stacktest.Check(t, decoder.Decode(&results))
	return results
}

// filterResults returns the part of r that a demo of one strategy and the given scenarios would have produced.
func filterResults(r report.Results, strategy string, scenarios ...string) report.Results {
	r.Runs = slices.DeleteFunc(r.Runs, func(run lab.Result) bool {
		return run.Strategy != strategy || !slices.Contains(scenarios, run.Scenario)
	})
	r.Scenarios = slices.DeleteFunc(r.Scenarios,
		func(s lab.Description) bool { return !slices.Contains(scenarios, s.Name) })
	r.Strategies = slices.DeleteFunc(r.Strategies, func(f report.Fact) bool { return f.Name != strategy })
	return r
}

// terminalText returns the report as a terminal shows it, with all white space collapsed to single spaces.
func terminalText(results ...report.Results) string {
	var out strings.Builder
	report.Draw(results...).Print(&out, false)
	return strings.Join(strings.Fields(out.String()), " ")
}

func savedFiles(t *testing.T, results ...report.Results) (markdown, page string) {
	t.Helper()
	dir := t.TempDir()
	stacktest.Check(t, report.Draw(results...).Save(filepath.Join(dir, "html"), filepath.Join(dir, "md")))
	read := func(name string) string { return string(stacktest.Must(os.ReadFile(filepath.Join(dir, name)))(t)) }
	return read("md"), read("html")
}

// passedLoadTest returns the results of a load test that passed.
func passedLoadTest(strategy string, perSecond float64) report.Results {
	return report.Results{
		Scenarios: []lab.Description{{Name: "loadtest", Column: lab.LoadTestColumn}},
		Runs: []lab.Result{{
			Case:    lab.Case{Scenario: "loadtest", Strategy: strategy, BatchMax: 512, Expected: check.Passed},
			Verdict: check.Passed, OrdersPerS: perSecond, P99: 20, Timeline: []lab.Point{{}},
		}},
	}
}

func TestTheUnbatchedColumnComesFirstAndAFailedRunIsMarked(t *testing.T) {
	results, rates := currentResults(t), []float64{90, 100, 104, 95, 400}
	for i := range results.Runs {
		run := &results.Runs[i]
		run.OrdersPerS, run.P99 = 5000, 70
		if run.Strategy == "redis" && run.BatchMax == 1 {
			run.OrdersPerS, run.P99, rates = rates[0], 9, rates[1:]
		}
		if run.Fault != nil {
			run.Fault.Outage = 2100
		}
	}
	markdown, _ := savedFiles(t, results)
	contains(t, markdown,
		"| Freeze stopped sales | Orders/s, a lock for each order | Orders/s, batched | p99 |",
		"| 100 / 0 | 2.1 s | 100 ±10% | 5,000 | 70 ms |",
		`| - | - | 5,000\* | - | 70 ms\* |`,
		"measured in a run that failed", "until the others have sold 100 units", "Median of 5 runs", "7-choosing.md")
}

func TestEachCellSaysWhetherItKeptUp(t *testing.T) {
	results := filterResults(currentResults(t), "redis", "throughput")
	for i := range results.Runs {
		run := &results.Runs[i]
		run.OrdersPerS, run.SustainedRate = 500, new(true)
		if run.BatchMax == 1 {
			run.OrdersPerS, run.SustainedRate = 37, new(false)
		}
	}
	contains(t, terminalText(results), "37 behind 500 kept up", "95% of the offered rate")
}

func TestTableHasOnlyTheColumnsThatRan(t *testing.T) {
	text := terminalText(filterResults(currentResults(t), "redis", "sale"))
	contains(t, text, "Strategy Lock sale", "redis SET NX PX 0 Oversold:")
	lacks(t, text, "rozen", "Orders/s", "pg-row") // "rozen" matches both "Frozen" and "frozen".
}

func TestARunThatCouldNotOversellSaysSo(t *testing.T) {
	demo, load := filterResults(currentResults(t), "redis", "sale"), passedLoadTest("redis", 50)
	for _, results := range []report.Results{demo, load} {
		for i := range results.Runs {
			results.Runs[i].CouldNotOversell = "it had one instance"
		}
		_, page := savedFiles(t, results)
		contains(t, terminalText(results), " (0) ", "(0): the run could not have oversold", "it had one instance")
		contains(t, page, `class="figure">(0)<`, "It had one instance.")
		lacks(t, page, "figure cell passed", "oversold <b>0")
	}
}

func TestWhatEndedAFrozenTransactionIsReportedOnlyIfKnown(t *testing.T) {
	const instance, timeout = "another instance ended", "PostgreSQL ended the frozen transaction"
	ended := func(sessions *int64) string {
		results := filterResults(currentResults(t), "pg-row", "pause")
		equal(t, "the lab counted ended sessions", results.Runs[0].Fault.EndedSessions != nil, true)
		results.Runs[0].Fault.EndedSessions = sessions
		return terminalText(results)
	}
	contains(t, ended(new(int64(0))), timeout)
	contains(t, ended(new(int64(1))), instance)
	lacks(t, ended(new(int64(1))), timeout)
	lacks(t, ended(nil), timeout, instance)
	lacks(t, terminalText(filterResults(currentResults(t), "atomic", "pause")), timeout, instance)
}

func TestLostOrdersAreNotShownAsASaleThatWentWell(t *testing.T) {
	results := filterResults(currentResults(t), "redis", "db-failover-lagging")
	run := &results.Runs[0]
	run.Stocked, run.Sold = 600, 600
	run.Acknowledged, run.LostOrders = 620, 20
	run.Requests = lab.Requests{Granted: 620}
	_, page := savedFiles(t, results)
	contains(t, terminalText(results), "20 lost", "620 orders were accepted for a stock of 600 units")
	contains(t, page, "<b>620 orders were accepted for a stock of 600 units")
	lacks(t, page, "oversold <b>0")
}

func TestAComparisonKeepsItsResultsApart(t *testing.T) {
	first := passedLoadTest("redis", 100)
	first.Path, first.Command = "a/results.json", "shop loadtest --buyers 7"
	contains(t, terminalText(first, passedLoadTest("etcd", 200), passedLoadTest("redis", 300)),
		"redis [1] 0 100 20 ms etcd [2] 0 200 20 ms redis [3] 0 300 20 ms",
		"[1] a/results.json: shop loadtest --buyers 7")
}

func TestUnexpectedRunsAreExplainedWithoutVerbose(t *testing.T) {
	results := currentResults(t)
	for i := range results.Runs {
		switch run := &results.Runs[i]; {
		case run.Scenario == "pause" && run.Strategy == "redis" && run.Fencing:
			run.Verdict, run.Oversold = check.Failed, 7
			run.Violations = []check.Violation{{Invariant: check.NoOversell, Detail: "7 too many"}}
		case run.Scenario == "throughput" && run.Strategy == "redis":
			run.Verdict, run.Note = check.Inconclusive, "a | <b>"
		case run.Scenario == "sale" && run.Strategy == "none": // a run that fails without overselling
			run.Oversold = 0
		case run.Scenario == "sale" && run.Strategy == "pg-row":
			*run = lab.Result{Case: run.Case, Verdict: check.Skipped, Note: "no server"}
		}
	}
	contains(t, terminalText(results), "7!", "?!", "no check 0, failed", "UPDATE skipped",
		"Skipped, sale (pg-row): no server",
		"pause (redis): failed, but was expected to pass: 7 too many", "throughput (redis): inconclusive")
	markdown, _ := savedFiles(t, results)
	contains(t, markdown, `A \| \<b>`)
}
