// Package loadtest judges the shop from outside. It starts real processes, speaks HTTP, sends signals,
// follows the trace and reads the ledger with its own SQL. It imports none of the code that it judges.
//
// This package has the commands. Each is flags, and a few calls of the pipeline in internal/lab.
package loadtest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"shop/loadtest/cluster"
	"shop/loadtest/internal/check"
	"shop/loadtest/internal/lab"
	"shop/loadtest/internal/report"
	"shop/loadtest/internal/scenario"
	"shop/loadtest/stack"
)

// Choices are what to run.
type Choices = scenario.Choices

// Scenarios lists the names that Demo takes.
func Scenarios() []string { return scenario.Names() }

// DemoOptions are the flags of `shop demo`.
type DemoOptions struct {
	Output
	Choices
	// Warnings are the command's own. Those about flags that no run follows are added to them.
	Warnings []string
	// Own has the settings of the user's own servers. The others are started here.
	Own stack.Settings
	// TimeLockServer, if set, measures the round trip to a strategy's lock server, at the address in the settings.
	TimeLockServer func(ctx context.Context, strategy string, settings stack.Settings) (time.Duration, error)
}

// ErrNothingToRun says that no chosen scenario applies to a chosen strategy.
var ErrNothingToRun = errors.New("none of these scenarios applies to any of these strategies")

// Demo compares strategies on real servers. It fails if a verdict is not the expected one.
func Demo(ctx context.Context, o DemoOptions) error {
	jobs := o.Plan()
	if len(jobs) == 0 {
		return ErrNothingToRun
	}
	if err := os.MkdirAll(o.Dir, 0o755); err != nil {
		return err
	}
	results := o.outline(jobs)
	for _, warning := range results.Warnings {
		fmt.Fprintln(o.Progress, "Warning:", warning)
	}
	shared, err := stack.NewTemp(o.Shop)
	if err != nil {
		return err
	}
	defer shared.Close()
	fmt.Fprintln(o.Progress, "Starting the servers.")
	var wanted []cluster.Server
	for _, j := range jobs {
		wanted = append(wanted, j.Strategy.Server)
	}
	servers, err := cluster.StartServers(ctx, shared, o.Own, wanted...)
	if err != nil {
		return interrupted(ctx, err)
	}
	results.RoundTrips, err = o.roundTrips(ctx, servers, jobs)
	if err != nil {
		return interrupted(ctx, err)
	}

	var untidy error
	results.Runs, untidy = o.runJobs(ctx, scenario.Runner{Choices: o.Choices, Servers: servers, Dir: o.Dir}, jobs)
	if ctx.Err() != nil {
		return errors.Join(interrupted(ctx, nil), untidy)
	}
	results.Setup = []report.Fact{
		{Name: "Machine", Value: cluster.DescribeMachine()},
		{Name: "Layout", Value: o.layout(jobs, results.Runs)},
	}
	for server, about := range servers.Descriptions {
		results.Setup = append(results.Setup, report.Fact{Name: string(server), Value: about})
	}
	return errors.Join(o.publish(results, o.Strategies), untidy)
}

func takesWorkload(j scenario.Job) bool { return j.Scenario.TakesWorkload }

// outline is all of the results that is known before the runs.
func (o DemoOptions) outline(jobs []scenario.Job) report.Results {
	results := report.Results{Started: time.Now()}
	results.Warnings = slices.Concat(o.Warnings, o.leftOut(jobs), o.ignoredFlags(jobs), o.foreseen(jobs))
	for _, s := range o.Chosen() {
		own := slices.DeleteFunc(slices.Clone(jobs), func(j scenario.Job) bool { return j.Scenario.Name != s.Name })
		for i := range own {
			own[i].Workload = o.asApplied(own[i].Workload, jobs)
			if s.Column == lab.ThroughputColumn && !slices.Contains(results.Workloads, own[i].Workload) {
				results.Workloads = append(results.Workloads, own[i].Workload)
			}
		}
		if len(own) > 0 {
			results.Scenarios = append(results.Scenarios, s.Describe(o.Choices, own))
		}
	}
	return results
}

// asApplied leaves out the round trips that could be added to no server.
func (o DemoOptions) asApplied(w Workload, jobs []scenario.Job) Workload {
	if o.Own["DATABASE_URL"] != "" {
		w.DatabaseRTT = 0
	}
	if !slices.ContainsFunc(jobs, func(j scenario.Job) bool {
		return j.Strategy.HasLockServer() && o.Own[j.Strategy.Server.Variable()] == ""
	}) {
		w.LockRTT = 0
	}
	return w
}

// layout says how many instances the runs have, and where a scenario deploys its lock servers in another way.
func (o DemoOptions) layout(jobs []scenario.Job, runs []lab.Result) string {
	sentences := []string{"The instances, the load generator and the local servers share this machine."}
	for i, j := range jobs {
		switch {
		case i == 0:
			sentences = append(sentences, fmt.Sprintf("A run has %s.", english.Plural(j.Instances, "instance", "")))
		case j.Instances != jobs[i-1].Instances:
			sentences = append(sentences, fmt.Sprintf("From %s on it has %d.", j.Scenario.Name, j.Instances))
		}
	}
	for _, s := range o.Chosen() {
		var replicated []string
		for i, j := range jobs {
			how := s.Replicated[j.Strategy.Server]
			ran := j.Scenario.Name == s.Name && runs[i].Verdict != check.Skipped
			if ran && how != "" && !slices.Contains(replicated, how) {
				replicated = append(replicated, how)
			}
		}
		if replicated != nil {
			sentences = append(sentences, "In "+s.Name+", "+english.OxfordWordSeries(replicated, "and")+".")
		}
	}
	return strings.Join(sentences, " ")
}
