package report_test

import (
	"compress/gzip"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"shop/loadtest/internal/report"
	"shop/loadtest/stack/stacktest"
)

// gunzipFixture decompresses a file of testdata, and returns the path of the decompressed copy.
func gunzipFixture(t *testing.T, name string) string {
	t.Helper()
	packed := stacktest.Must(os.Open(filepath.Join("testdata", name)))(t)
	defer packed.Close()
	path := filepath.Join(t.TempDir(), "results.json")
	reader := stacktest.Must(gzip.NewReader(packed))(t)
	text := stacktest.Must(io.ReadAll(reader))(t)
	stacktest.Check(t, os.WriteFile(path, text, 0o600))
	return path
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

func lacks(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Errorf("%q should not be in:\n%s", part, text)
		}
	}
}

func TestResultsOfEarlierReleasesAreShownInFull(t *testing.T) {
	for path, cells := range map[string][]string{
		"testdata/results-54d1638.json":             {"| redis | 109 / 0 | 98 | 653 | 667 ms |"},
		gunzipFixture(t, "first-release.json.gz"):   {"| redlock | 0 | 109 / 0 |", "| slow, no watchdog |"},
		gunzipFixture(t, "results-d8e03f2.json.gz"): {"| pg-row | 0 | 0 |", "| crash | 0 / 0 | 0 |"},
		gunzipFixture(t, "results-b616a42.json.gz"): {
			"| redis | SET NX PX | 0 | 100 / 0 |", "have sold 100 units", " lost |",
		},
	} {
		results := stacktest.Must(report.Read(path))(t)
		equal(t, "unexpected runs", report.Draw(results).UnexpectedRuns, 0)
		markdown, page := savedFiles(t, results)
		contains(t, markdown, cells...)
		contains(t, page, "A frozen process renews nothing", "PostgreSQL refuses")
		// The page must not show either of the names under which the invariant LedgerAddsUp has been stored.
		lacks(t, page, "ledger add up", "books add up")
		// These releases did not count ended sessions, so the page cannot say what ended a frozen transaction.
		lacks(t, page, "ended the frozen")
		equal(t, "runs on the page", strings.Count(page, "<article"), len(results.Runs))
		for _, run := range results.Runs {
			equal(t, run.Strategy+" has a kind", run.Kind != "", true)
			equal(t, "each order has an acknowledged unit", run.Acknowledged >= int64(run.Requests.Orders()), true)
			for _, v := range run.Violations {
				isListed := slices.Contains(run.BrokenInvariants, v.Invariant.Number())
				equal(t, "the violation's invariant is listed as broken", isListed, true)
			}
		}
	}
}

// In results.json, the verdict "passed" is stored as "held", and "failed" as "violated".
func TestReadUpgradesALoadTestOfAnEarlierRelease(t *testing.T) {
	results := stacktest.Must(report.Read(writeResults(t, `{"scenarios": [{"name": "loadtest"}], "runs": [{
		"scenario": "loadtest", "strategy": "redis", "shape": "hot", "verdict": "held", "expected": "held",
		"unchecked": [1], "batch_max": 512, "offered_per_s": 500, "orders_per_s": 37}]}`)))(t)
	contains(t, terminalText(results), "redis (0) 37 behind", "could not have oversold")
}

func writeResults(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "results.json")
	stacktest.Check(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestReadRejectsInvalidResults(t *testing.T) {
	const listed = `{"scenarios": [{"name": "s"}], `
	for text, cause := range map[string]string{
		`<html>`: "invalid character",
		`{}`:     "no runs",
		`{"runs": [{"scenario": "sale", "verdict": "held"}]}`:                        "not listed",
		listed + `"runs": [{"scenario": "s", "verdict": "violated"}]}`:               "lists no violation",
		listed + `"runs": [{"scenario": "s", "verdict": "held", "unchecked": [9]}]}`: "does not exist",
	} {
		_, err := report.Read(writeResults(t, text))
		if err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: got %v, want %q", text, err, cause)
		}
	}
}
