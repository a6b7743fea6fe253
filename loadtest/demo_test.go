package loadtest

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/chromedp/chromedp"

	"shop/loadtest/cluster"
	"shop/loadtest/internal/check"
	"shop/loadtest/internal/lab"
	"shop/loadtest/internal/scenario"
	"shop/loadtest/internal/workload"
	"shop/loadtest/stack/browsertest"
	"shop/loadtest/stack/stacktest"
)

// These tests check the demo's plan and its output, without executing any run. They use the real plan and text, with
// invented results. The invented figures have many digits, so that the tables are wide.

var defaultScenarios = []string{"sale", "throughput", "pause"}

var strategies cluster.Strategies

func TestMain(m *testing.M) {
	stacktest.Main(m, func(shop string) (err error) {
		strategies, err = cluster.ReadStrategies(context.Background(), shop)
		return err
	})
}

func demoOf(t *testing.T, scenarios []string) DemoOptions {
	t.Helper()
	stacktest.SkipIfShort(t, "the shop binary's list of strategies")
	return DemoOptions{Choices: Choices{
		Strategies: strategies,
		Scenarios:  scenarios,
		Stock:      200,
		Buyers:     2000,
		Instances:  2,
		Repeat:     1,
	}}
}

// asExpected invents the result of the nth job, with the verdict that the job expects.
func asExpected(j scenario.Job, n int) lab.Result {
	run := lab.Result{
		Case: j.Case, Verdict: j.Expected, Stocked: 200, OrdersPerS: float64(10_000 + 100*n), P99: 987,
		LockWasExclusive: new(true), Requests: lab.Requests{Total: 2000, Granted: 2000},
	}
	if j.BatchMax == 1 {
		run.OrdersPerS /= 10
	}
	if j.Workload.Rate > 0 {
		run.SustainedRate = new(true)
	}
	faultless := j.Scenario.TakesWorkload || j.Scenario.Name == "overload"
	if !faultless {
		run.Fault = &lab.FaultSummary{SoldWhileFrozen: scenario.BuyersWhileFrozen, Outage: 2000, LockTTL: 2000}
		run.Fenced = 1
	}
	if j.Expected == check.Failed {
		run.Violations = []check.Violation{{Invariant: check.NoOversell}}
		switch {
		case j.Fencing:
			run.LostOrders = 25
		case faultless:
			run.Oversold = 1800
		default:
			run.Oversold = scenario.BuyersWhileFrozen
		}
	}
	return run
}

// dryRun returns all that the demo would print after starting its servers, and the folder of its results.
func dryRun(t *testing.T, o DemoOptions) (lines []string, dir string) {
	t.Helper()
	t.Chdir(t.TempDir())
	var printed strings.Builder
	o.Dir = "."
	o.Progress, o.Table = &printed, &printed
	jobs := o.Plan()
	results := o.initialResults(jobs)
	display := newProgress(o.Output, jobs)
	for n, j := range jobs {
		results.Runs = append(results.Runs, asExpected(j, n))
		display.recordFinished(j, results.Runs[n])
	}
	display.close()
	stacktest.Check(t, o.publish(results, o.Strategies))
	return slices.Collect(strings.Lines(printed.String())), stacktest.Must(os.Getwd())(t)
}

// rowsIn returns the rows of the table of results, with "|" between their cells. separator is a regular expression that
// matches the gap between cells in the lines.
func rowsIn(lines []string, separator string) (rows []string) {
	for _, line := range lines {
		cells := regexp.MustCompile(separator).Split(strings.Trim(line, "| \n"), -1)
		if len(cells) > 1 && strategies.Named(cells[0]).Lock != "" {
			rows = append(rows, strings.Join(cells, "|"))
		}
	}
	return rows
}

func TestDemoFitsATerminal(t *testing.T) {
	const maxColumns = 110
	for _, c := range []struct {
		scenarios []string
		maxLines  int
	}{
		{defaultScenarios, 59},
		{DemoScenarios(), 69},
	} {
		lines, _ := dryRun(t, demoOf(t, c.scenarios))
		columns := 0
		for _, line := range lines {
			columns = max(columns, utf8.RuneCountInString(line)-len("\n"))
		}
		hasEveryStrategy := len(rowsIn(lines, `  +`)) == len(strategies)
		if len(lines) > c.maxLines || columns > maxColumns || !hasEveryStrategy {
			t.Errorf("%d lines, the widest of %d columns:\n%s", len(lines), columns, strings.Join(lines, ""))
		}
	}
}

func TestDemoAtARateFitsATerminal(t *testing.T) {
	o := demoOf(t, defaultScenarios)
	o.Workload.Rate = 10_000
	lines, _ := dryRun(t, o)
	text := strings.Join(lines, "")
	if regexp.MustCompile(`.{111}`).MatchString(text) || !strings.Contains(text, "0 kept up") {
		t.Errorf("too wide, or no cell says that it kept up:\n%s", text)
	}
}

func TestComparisonDoesNotModifyItsInputs(t *testing.T) {
	_, first := dryRun(t, demoOf(t, []string{"sale"}))
	_, second := dryRun(t, demoOf(t, []string{"pause"}))
	read := func(name string) string { return string(stacktest.Must(os.ReadFile(filepath.Join(first, name)))(t)) }
	firstFiles := func() string { return read("results.json") + read("results.md") + read("report.html") }
	before := firstFiles()
	o := ReportOptions{Paths: []string{first, filepath.Join(second, "results.json")}, Dir: first, Out: io.Discard}
	stacktest.Check(t, Report(o))
	if firstFiles() != before || !strings.Contains(read("comparison.html"), "redis [2]") {
		t.Error("an input's files changed, or the comparison lacks the second")
	}

	o.Paths[0] = filepath.Join(first, "comparison.json")
	stacktest.Check(t, os.Rename(filepath.Join(first, "results.json"), o.Paths[0]))
	err := Report(o)
	if err == nil || !strings.Contains(err.Error(), "--out") {
		t.Errorf("overwriting an input's report: got %v, want an error that suggests --out", err)
	}
}

func TestVerboseShowsEveryRun(t *testing.T) {
	o := demoOf(t, defaultScenarios)
	o.Verbose = true
	lines, _ := dryRun(t, o)
	verdicts := regexp.MustCompile(`(?m) (passed|failed, as expected) *$`).FindAllString(strings.Join(lines, ""), -1)
	if want := 2 * len(o.Plan()); len(verdicts) != want { // in the progress, and in the table of runs
		t.Errorf("%d verdicts, want %d:\n%s", len(verdicts), want, strings.Join(lines, ""))
	}
}

func TestTerminalMarkdownAndPageShowTheSameTable(t *testing.T) {
	lines, dir := dryRun(t, demoOf(t, defaultScenarios))
	printed := rowsIn(lines, `  +`)
	markdown := string(stacktest.Must(os.ReadFile(filepath.Join(dir, "results.md")))(t))
	const titles = "| Strategy | Lock | Oversold in a flash sale | Oversold, frozen holder: fencing off/on | " +
		"Freeze stopped sales | Orders/s, a lock for each order | Orders/s, batched | p99 |\n"
	written := rowsIn(strings.Split(strings.ReplaceAll(markdown, `\*`, "*"), "\n"), ` \| `)
	if !strings.HasPrefix(markdown, titles) || !slices.Equal(written, printed) {
		t.Errorf("results.md is not the table that was printed:\n%s\n%s", markdown, strings.Join(printed, "\n"))
	}

	page := browsertest.Start(t).Open(t, "file://"+filepath.Join(dir, "report.html"))
	page.Do(chromedp.EmulateViewport(1366, 657))
	if got := page.Text("#table tbody tr > *"); got != strings.Join(printed, "|") {
		t.Errorf("the page's table is not the one that was printed:\n%s", got)
	}
	const isWhollyVisible = `((box) => box.top >= 0 && box.bottom <= innerHeight && box.right <= innerWidth)` +
		`(e.getBoundingClientRect())`
	got := page.EvalEach("#table table, #table .legend", isWhollyVisible)
	if got != "true|true" {
		t.Errorf("the table and its legend must fit on the first screen; got %s", got)
	}
	page.CheckLayout("table")
	page.Do(chromedp.EmulateViewport(browsertest.Phone, 800))
	if !page.IsInViewport("#table table") {
		t.Error("a phone does not show every column of figures")
	}
}

// Each run is written as its shape and its BATCH_MAX, followed by "/off" if fencing is off.
func TestThroughputRunsWhatWasAskedFor(t *testing.T) {
	for want, change := range map[string]func(*DemoOptions){
		"hot/1 hot/512 hot/1 hot/1 hot/1 hot/1":         func(*DemoOptions) {},
		"hot/1 hot/512 hot/1 hot/512 hot/1 hot/1 hot/1": func(o *DemoOptions) { o.Repeat = 2 },
		"hot/1 hot/512/off hot/512 hot/1 hot/1 hot/1 hot/1 store/512": func(o *DemoOptions) {
			o.Scenarios = DemoScenarios()
		},
		"store/1 store/512/off store/512":     func(o *DemoOptions) { o.Workload.Shape = workload.Store },
		"hot/1 hot/512":                       func(o *DemoOptions) { o.Workload.Rate = 500 },
		"hot/1 hot/8 hot/1 hot/1 hot/1 hot/1": func(o *DemoOptions) { o.BatchMax = 8 },
	} {
		o := demoOf(t, defaultScenarios)
		o.Strategies = cluster.Strategies{strategies.Named("redis")}
		change(&o)
		var cases []string
		for _, j := range o.Plan() {
			if j.Scenario.Name == "throughput" {
				label := fmt.Sprint(j.Shape, "/", j.BatchMax)
				if !j.Fencing {
					label += "/off"
				}
				cases = append(cases, label)
			}
		}
		if got := strings.Join(cases, " "); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
