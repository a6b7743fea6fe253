// Package report draws results: on a terminal, as results.json, as Markdown and as one page of HTML.
package report

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"shop/loadtest/internal/check"
	"shop/loadtest/internal/lab"
	"shop/loadtest/internal/workload"
)

// Results are the contents of results.json.
type Results struct {
	Command string    `json:"command"`
	Started time.Time `json:"started"`
	Seconds float64   `json:"seconds"`
	// Setup is hardware, versions and durability.
	Setup []Fact `json:"setup"`
	// Workloads are those of the timed runs, one for each shape.
	Workloads []workload.Workload `json:"workloads,omitempty"`
	// RoundTrips were measured to the user's own servers, and to those that were slowed down. Setup says them in words.
	RoundTrips []RoundTrip `json:"round_trips,omitempty"`
	// Warnings name the settings that were given and not used.
	Warnings []string `json:"warnings,omitempty"`
	// Strategies says in a line what each one that was run is.
	Strategies []Fact `json:"strategies,omitempty"`
	// Locks names each one's recipe in a few words. It is stored with the runs, since a strategy's recipe can differ between releases.
	Locks     []Fact     `json:"locks,omitempty"`
	Scenarios []Scenario `json:"scenarios"`
	Runs      []Run      `json:"runs"`
	// Advice has an entry for each workload whose throughput was measured.
	Advice []Advice `json:"advice,omitempty"`
	// FenceCosts has an entry for each lease whose throughput was measured with fencing on and off.
	FenceCosts []FenceCost `json:"fence_costs,omitempty"`
}

// A FenceCost sets a lease's medians with fencing on against those with it off.
type FenceCost struct {
	Shape    string  `json:"shape"`
	Strategy string  `json:"strategy"`
	OnPerS   float64 `json:"on_per_s"`
	OffPerS  float64 `json:"off_per_s"`
	OnP50    float64 `json:"on_p50_ms"`
	OffP50   float64 `json:"off_p50_ms"`
	// BeyondNoise says that there were repeats, and that their ranges are more than 5% apart.
	BeyondNoise bool `json:"beyond_noise"`
}

// A RoundTrip is the median time of a trivial request to a server.
type RoundTrip struct {
	Server string  `json:"server"`
	Millis float64 `json:"ms"`
}

// RoundTripTo rounds to a microsecond, since a server may be on this machine.
func RoundTripTo(server string, took time.Duration) RoundTrip {
	return RoundTrip{Server: server, Millis: float64(took.Microseconds()) / 1000}
}

// Advice is what the runs of one workload say about the choice of a strategy. Lists have the simplest first.
type Advice struct {
	Shape string `json:"shape"`
	// Safe strategies went as expected in every run with fencing on.
	Safe []string `json:"safe"`
	// MetRate are those of them that sold at the offered rate in every repeat: all of them, flat out.
	MetRate []string `json:"met_rate"`
	// Tied are the best of those and all within its noise, and Simplest is the one to choose. Both are empty if nothing was measured twice.
	Tied     []string `json:"tied"`
	Simplest string   `json:"simplest"`
	// Text says it in sentences.
	Text string `json:"text"`
}

// A Fact is one line of the setup.
type Fact struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// These are the lab's own types, which the pages draw.
type (
	Scenario = lab.Description
	Case     = lab.Case
	Requests = lab.Requests
	Fault    = lab.Fault
	Point    = lab.Point
	Run      = lab.Result
)

// Outcome is the verdict with what a reader needs beside it.
func Outcome(r Run) string {
	switch {
	case r.Verdict == check.Passed && r.LockFailed():
		return "passed, but the lock did not exclude"
	case r.Surprise():
		return fmt.Sprintf("%s, but was expected to %s", r.Verdict, map[check.Verdict]string{check.Passed: "pass", check.Failed: "fail"}[r.Expected])
	case r.Verdict == check.Failed:
		return "failed, as expected"
	}
	return r.Verdict.String()
}

// Why is the first violation, what the lock left to the fencing check, or the note.
func Why(r Run) string {
	if r.Verdict == check.Failed {
		return r.Violations[0].Detail
	}
	if r.LockFailed() {
		return "the lock did not exclude, and the fencing check had to refuse an instance " + plural(int(r.Fenced), "time")
	}
	return r.Note
}

// Write saves results.json, results.md and report.html in dir.
func (r Results) Write(dir string) error {
	text, err := json.MarshalIndent(r, "", " ")
	if err != nil {
		return err
	}
	return errors.Join(
		os.WriteFile(filepath.Join(dir, "results.json"), append(text, '\n'), 0o644),
		r.WriteMarkdown(filepath.Join(dir, "results.md")),
		r.WritePage(filepath.Join(dir, "report.html")))
}

// Ran reports whether a run had the strategy, if only as part of a mix.
func (r Results) Ran(strategy string) bool {
	return slices.ContainsFunc(r.Runs, func(run Run) bool { return uses(run, strategy) })
}

func (r Results) runsOf(scenario string) runs {
	return runs(r.Runs).where(func(run Run) bool { return run.Scenario == scenario })
}
