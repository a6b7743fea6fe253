package report

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"shop/loadtest/cluster"
	"shop/loadtest/internal/check"
	"shop/loadtest/internal/lab"
	"shop/loadtest/internal/scenario"
	"shop/loadtest/internal/workload"
)

// Read loads a results.json, given the file or its folder. Results from earlier releases are converted to the current
// format.
func Read(path string) (Results, error) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		path = filepath.Join(path, "results.json")
	}
	r := Results{Path: path}
	text, err := os.ReadFile(path)
	if err != nil {
		return r, err
	}
	err = cmp.Or(json.Unmarshal(text, &r), r.validate())
	if err != nil {
		return r, fmt.Errorf("%s is not a results.json of shop demo, check or loadtest: %w", path, err)
	}
	for i := range r.Scenarios {
		upgradeScenario(&r.Scenarios[i])
	}
	for i := range r.Runs {
		upgradeRun(&r.Runs[i])
	}
	return r, nil
}

// validate rejects results that could not be drawn, or that have a run which the report would silently omit.
func (r *Results) validate() error {
	if len(r.Runs) == 0 {
		return errors.New("it has no runs")
	}
	isUnknownInvariant := func(n int) bool { return n < 1 || n > len(check.Invariants) }
	for i, run := range r.Runs {
		switch {
		case !slices.ContainsFunc(r.Scenarios, func(s lab.Description) bool { return s.Name == run.Scenario }):
			return fmt.Errorf("the scenario of run %d is not listed", i+1)
		case verdictSymbols[run.Verdict] == "":
			return fmt.Errorf("run %d has the unknown verdict %q", i+1, run.Verdict)
		case run.Verdict == check.Failed && len(run.Violations) == 0:
			return fmt.Errorf("run %d failed, but lists no violation", i+1)
		case slices.ContainsFunc(run.UncheckedInvariants, isUnknownInvariant):
			return fmt.Errorf("run %d names an invariant that does not exist", i+1)
		}
	}
	return nil
}

// The rest of this file fills in what earlier releases did not store.
// It has to recognise scenarios and strategies by name. No other code in this package may depend on those names.

func upgradeScenario(s *lab.Description) {
	if s.Name == "loadtest" {
		s.Column = lab.LoadTestColumn
	}
	for _, current := range scenario.Table {
		if current.Name == s.Name && s.Column != lab.CheckColumn {
			s.Column = cmp.Or(s.Column, current.Column)
			s.Cause = cmp.Or(s.Cause, current.Cause)
		}
	}
}

// kindsOfOldStrategies has the kind of each strategy of the releases that did not store kinds.
var kindsOfOldStrategies = map[string]cluster.Kind{
	"none": cluster.Control, "local": cluster.Control, "atomic": cluster.Conditional,
	"pg-row": cluster.Transaction, "pg-advisory": cluster.Transaction,
	"redis": cluster.Lease, "redis-fair": cluster.Lease, "redlock": cluster.Lease,
	"etcd": cluster.Lease, "zookeeper": cluster.Lease, "pg-lease": cluster.Lease,
}

func upgradeRun(r *lab.Result) {
	r.Kind = cmp.Or(r.Kind, string(kindsOfOldStrategies[r.Strategy]))
	r.NeverBatches = r.NeverBatches || r.Strategy == "none"
	for i, v := range r.Violations {
		if v.Invariant == "the ledger add up" { // an earlier release stored this misspelling
			r.Violations[i].Invariant = check.LedgerAddsUp
		}
	}
	isChaosRun := r.Seed != nil
	if !passedOrFailed(*r) || isChaosRun {
		return
	}
	if r.Acknowledged == 0 && len(r.Timeline) > 0 {
		r.Acknowledged = r.Timeline[len(r.Timeline)-1].Sold
	}
	if r.SustainedRate == nil && r.OfferedPerS > 0 {
		r.SustainedRate = new(r.OrdersPerS >= lab.SustainedShare*r.OfferedPerS)
	}
	if r.Shape == "" { // only the first release stored no shape
		upgradeFirstRelease(r)
	}
	switch {
	case r.CouldNotOversell != "" || r.Oversold > 0:
		// CouldNotOversell is already set, or the run did oversell.
	case slices.Contains(r.UncheckedInvariants, check.NoOversell.Number()):
		r.CouldNotOversell = "it could not have oversold: no product had more buyers than units"
	case r.Strategy == "local" && r.Scenario == "sale" && r.Expected == check.Passed:
		r.CouldNotOversell = "it could not have oversold: there was only one instance, so its mutex was enough"
	}
}

// upgradeFirstRelease fills in a result from the first release. In that release each order was for one unit of one
// product, and only one stale write was stored.
func upgradeFirstRelease(r *lab.Result) {
	r.Shape = workload.Hot.Name
	r.Requests.Repeated = r.Requests.Granted - int(r.Acknowledged)
	for _, v := range r.Violations {
		r.BrokenInvariants = append(r.BrokenInvariants, v.Invariant.Number())
	}
	if int64(r.Requests.Total) <= r.Stocked {
		r.UncheckedInvariants = []int{check.NoOversell.Number()}
	}
	if r.Overlap != nil && r.Overlap.End.Event == "write" && r.Verdict == check.Failed && !r.Fencing {
		r.Explanation = r.Overlap.Explanation()
	}
}
