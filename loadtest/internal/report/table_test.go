package report_test

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"shop/loadtest/internal/check"
	"shop/loadtest/internal/report"
	"shop/loadtest/stack/stacktest"
)

// lastRelease reads what d8e03f2 wrote for:
//
//	shop demo --strategies none,redis,pg-row --stock 50 --duration 300ms --scenarios sale,throughput,pause,crash
func lastRelease(t *testing.T) report.Results {
	t.Helper()
	return stacktest.Must(report.Read(unpack(t, "results-d8e03f2.json.gz")))(t)
}

// printed has single spaces between words, whatever the layout.
func printed(results report.Results) string {
	var out strings.Builder
	results.Print(&out, false)
	return strings.Join(strings.Fields(out.String()), " ")
}

func says(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

func omits(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Errorf("%q should not be in:\n%s", part, text)
		}
	}
}

func TestReleasedResultsOpenWhole(t *testing.T) {
	for path, cells := range map[string][]string{
		"testdata/results-54d1638.json":      {"| redis | 109 / 0 | 653 | 667 ms | 98 |"},
		unpack(t, "first-release.json.gz"):   {"| redlock | 0 | 109 / 0 |", "| slow, no watchdog |"},
		unpack(t, "results-d8e03f2.json.gz"): {"| pg-row | 0 | 0 (no lease) |", "| crash | 0 / 0 | 0 |", "on the workload store", "up to 500 buyers want 50 units"},
	} {
		decoder := json.NewDecoder(bytes.NewReader(stacktest.Must(os.ReadFile(path))(t)))
		decoder.DisallowUnknownFields()
		stacktest.Check(t, decoder.Decode(new(report.Results)))
		results, dir := stacktest.Must(report.Read(path))(t), t.TempDir()
		equal(t, "surprises", results.Surprises(), 0)
		stacktest.Check(t, results.Write(dir))
		markdown := string(stacktest.Must(os.ReadFile(filepath.Join(dir, "results.md")))(t))
		says(t, markdown, cells...)
		// These runs recorded neither their locks' recipes nor what was sold in the freeze, and measured no noise.
		omits(t, markdown, "| Lock |", "exactly as many", "±")
	}
}

func TestTableHasOnlyTheColumnsThatRan(t *testing.T) {
	results := lastRelease(t)
	results.Advice, results.FenceCosts = nil, nil
	results.Runs = slices.DeleteFunc(results.Runs, func(run report.Run) bool { return run.Scenario != "sale" || run.Strategy != "redis" })
	says(t, printed(results), "flash Strategy sale", "redis 0 Oversold:", "nothing was oversold")
	omits(t, printed(results), "frozen", "Orders/s", "pg-row", "Choose")
}

func TestWhatWentWrongIsPlainWithoutVerbose(t *testing.T) {
	results := lastRelease(t)
	for i := range results.Runs {
		switch run := &results.Runs[i]; {
		case run.Scenario == "pause" && run.Strategy == "redis" && run.Fencing:
			run.Verdict, run.Oversold, run.Violations = check.Failed, 7, []check.Violation{{Invariant: check.NoOversell, Detail: "7 too many"}}
		case run.Scenario == "throughput" && run.Shape == "store" && run.Strategy == "redis": // a run that has no cell
			run.Verdict, run.Note = check.Inconclusive, "a | <b>"
		case run.Scenario == "sale" && run.Strategy == "none": // as with stock left over
			run.Oversold = 0
		case run.Scenario == "sale" && run.Strategy == "pg-row":
			*run = report.Run{Case: run.Case, Verdict: check.Skipped, Note: "no server"}
		}
	}
	says(t, printed(results), "/ 7!", "none 0, failed", "pg-row skipped", "2 of 19 runs did not go as expected", "redis oversold 7 units, which must not happen",
		"pause (redis): failed, but was expected to pass: 7 too many", "throughput (redis): inconclusive", "Skipped, sale (pg-row): no server")
	omits(t, printed(results), "no lease oversold")
	path := filepath.Join(t.TempDir(), "results.md")
	stacktest.Check(t, results.WriteMarkdown(path))
	says(t, string(stacktest.Must(os.ReadFile(path))(t)), `A \| \<b>`)
}

func TestNoiseComesFromTheRuns(t *testing.T) {
	unbatched := func(strategy string, rates ...float64) []report.Run {
		runs := timed(strategy, 5000, 1)
		for _, rate := range rates {
			run := timed(strategy, rate, 1)[0]
			run.BatchMax = 1
			runs = append(runs, run)
		}
		return runs
	}
	quiet := conclude(0, unbatched("pg-row", 792, 800, 808), unbatched("redis", 990, 1000, 1010), unbatched("etcd", 495, 500, 505))
	says(t, printed(quiet), "1,000 ±1%", "redis > pg-row > etcd. Every gap is beyond the noise", "Choose redis")

	// The medians are the same. The runs of etcd agree by chance, and it is given the noise of the others.
	busy := conclude(0, unbatched("pg-row", 680, 800, 810), unbatched("redis", 990, 1000, 1150), unbatched("etcd", 500, 500, 500))
	says(t, printed(busy), "1,000 ±15%", "500 ±15%", "redis ≈ pg-row > etcd", "Choose pg-row: it is the simplest of the 2")

	// Each is within the noise of its neighbour, but the last is not of the first.
	chain := conclude(0, unbatched("pg-row", 850, 1000, 1150), unbatched("redis", 680, 800, 920), unbatched("etcd", 544, 640, 736))
	says(t, printed(chain), "pg-row ≈ redis > etcd")
}
