// Package report draws results: as a table, as results.json and as one page of HTML.
package report

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"shop/loadtest/internal/audit"
	"shop/loadtest/internal/trace"
)

// Results are the contents of results.json.
type Results struct {
	Command string    `json:"command"`
	Started time.Time `json:"started"`
	Seconds float64   `json:"seconds"`
	// Setup is hardware, versions and durability.
	Setup     []Fact     `json:"setup"`
	Scenarios []Scenario `json:"scenarios"`
	Runs      []Run      `json:"runs"`
}

// A Fact is one line of the setup.
type Fact struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// A Scenario is a group of runs, explained in a sentence.
type Scenario struct {
	Name  string `json:"name"`
	About string `json:"about"`
}

// A Case is what was run. Repeats of one case are equal.
type Case struct {
	Scenario string `json:"scenario"`
	Strategy string `json:"strategy"`
	// Lease says that Fencing and Renew apply to the strategy.
	Lease    bool `json:"lease"`
	Fencing  bool `json:"fencing"`
	Renew    bool `json:"renew"`
	BatchMax int  `json:"batch_max"`
	// Expected is written down before the run.
	Expected audit.Verdict `json:"expected"`
}

// A Run is one case, measured and judged.
type Run struct {
	Case
	Verdict    audit.Verdict     `json:"verdict"`
	Violations []audit.Violation `json:"violations,omitempty"`
	// Note says why the run is inconclusive or skipped.
	Note string `json:"note,omitempty"`

	Stocked  int64 `json:"stocked"`
	Sold     int64 `json:"sold"`
	Oversold int64 `json:"oversold"`
	Counters

	OrdersPerS float64 `json:"orders_per_s"`
	P50        float64 `json:"p50_ms"`
	P99        float64 `json:"p99_ms"`
	// OfferedPerS is 0 for a load sent flat out. AchievedPerS counts all requests.
	OfferedPerS  float64 `json:"offered_per_s"`
	AchievedPerS float64 `json:"achieved_per_s"`

	Requests Requests       `json:"requests"`
	Fault    *Fault         `json:"fault,omitempty"`
	Timeline []Point        `json:"timeline,omitempty"`
	Overlap  *trace.Overlap `json:"overlap,omitempty"`
}

// Counters are summed from the instances' metrics.
type Counters struct {
	Fenced      int64 `json:"fenced"`
	TokenResets int64 `json:"token_resets"`
	Fallbacks   int64 `json:"fallbacks"`
	LostLeases  int64 `json:"lost_leases"`
}

// Requests are counted by answer, retries included. The last four add up to the first.
type Requests struct {
	Total        int `json:"total"`
	Granted      int `json:"granted"`
	SoldOut      int `json:"sold_out"`
	OtherRefused int `json:"other_refused"`
	Unknown      int `json:"unknown"`
}

// A Fault is what was done to a run, in seconds from its first request.
type Fault struct {
	Start float64 `json:"start_s"`
	End   float64 `json:"end_s"`
	// Evidence is how the run knows that the fault landed.
	Evidence string `json:"evidence"`
	// Recovery is the time from End to the next sale.
	Recovery float64 `json:"recovery_ms"`
	LockTTL  float64 `json:"lock_ttl_ms"`
}

// A Point is the units sold by a time, in seconds.
type Point struct {
	Seconds float64 `json:"t"`
	Sold    int64   `json:"sold"`
}

// Surprise reports whether the verdict is not the expected one.
func (r Run) Surprise() bool { return r.Verdict != r.Expected && r.Verdict != audit.Skipped }

// Label names the case within its scenario.
func (c Case) Label() string {
	parts := []string{c.Strategy}
	if c.Lease && !c.Fencing {
		parts = append(parts, "fence off")
	}
	if c.Lease && !c.Renew {
		parts = append(parts, "watchdog off")
	}
	if c.BatchMax == 1 && c.Strategy != "none" { // none has no holds
		parts = append(parts, "one order a hold")
	}
	return strings.Join(parts, ", ")
}

// Outcome is the verdict with what a reader needs beside it.
func (r Run) Outcome() string {
	switch {
	case r.Surprise():
		return fmt.Sprintf("%s, but expected %s", r.Verdict, r.Expected)
	case r.Verdict == audit.Violated:
		return "violated, as expected"
	}
	return string(r.Verdict)
}

// Why is the note or the first violation.
func (r Run) Why() string {
	if r.Verdict == audit.Violated {
		return r.Violations[0].Detail
	}
	return r.Note
}

// Write saves results.json and report.html in dir.
func (r Results) Write(dir string) error {
	text, err := json.MarshalIndent(r, "", " ")
	if err != nil {
		return err
	}
	page, err := r.html()
	if err != nil {
		return err
	}
	return errors.Join(
		os.WriteFile(filepath.Join(dir, "results.json"), append(text, '\n'), 0o644),
		os.WriteFile(filepath.Join(dir, "report.html"), page, 0o644))
}

func (r Results) runsOf(scenario string) (runs []Run) {
	for _, run := range r.Runs {
		if run.Scenario == scenario {
			runs = append(runs, run)
		}
	}
	return runs
}
