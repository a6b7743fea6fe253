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

// unpack returns the path of a fixture's plain text.
func unpack(t *testing.T, name string) string {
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
		"testdata/results-54d1638.json":      {"| redis | 109 / 0 | 98 | 653 | 667 ms |"},
		unpack(t, "first-release.json.gz"):   {"| redlock | 0 | 109 / 0 |", "| slow, no watchdog |"},
		unpack(t, "results-d8e03f2.json.gz"): {"| pg-row | 0 | 0 |", "| crash | 0 / 0 | 0 |"},
		unpack(t, "results-b616a42.json.gz"): {"| redis | SET NX PX | 0 | 100 / 0 |", "have sold 100 units", " lost |"},
	} {
		results := stacktest.Must(report.Read(path))(t)
		equal(t, "surprises", report.Draw(results).Surprises, 0)
		markdown, page := saved(t, results)
		says(t, markdown, cells...)
		says(t, page, "A frozen process renews nothing", "PostgreSQL refuses")
		// No release counted ended sessions.
		omits(t, page, "ledger add up", "books add up", "ended the frozen")
		equal(t, "runs on the page", strings.Count(page, "<article"), len(results.Runs))
		for _, run := range results.Runs {
			equal(t, run.Strategy+" has a kind", run.Kind != "", true)
			equal(t, "units promised", run.Acknowledged >= int64(run.Requests.Orders()), true)
			for _, v := range run.Violations {
				equal(t, "an invariant that is listed as broken", slices.Contains(run.Broken, v.Invariant.Number()),
					true)
			}
		}
	}
}

func TestAReleasedLoadTestGetsTodaysFacts(t *testing.T) {
	results := stacktest.Must(report.Read(write(t, `{"scenarios": [{"name": "loadtest"}], "runs": [{
		"scenario": "loadtest", "strategy": "redis", "shape": "hot", "verdict": "held", "expected": "held",
		"unchecked": [1], "batch_max": 512, "offered_per_s": 500, "orders_per_s": 37}]}`)))(t)
	says(t, printed(results), "redis (0) 37 behind", "could not have oversold")
}

func write(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "results.json")
	stacktest.Check(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestReadRefusesWhatIsNoResult(t *testing.T) {
	const listed = `{"scenarios": [{"name": "s"}], `
	for text, cause := range map[string]string{
		`<html>`: "invalid character",
		`{}`:     "no runs",
		`{"runs": [{"scenario": "sale", "verdict": "held"}]}`:                        "not listed",
		listed + `"runs": [{"scenario": "s", "verdict": "violated"}]}`:               "lists no violation",
		listed + `"runs": [{"scenario": "s", "verdict": "held", "unchecked": [9]}]}`: "does not exist",
	} {
		_, err := report.Read(write(t, text))
		if err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: got %v, want %q", text, err, cause)
		}
	}
}
