// Package loadtest judges the shop from outside. It starts real processes, speaks HTTP, sends signals,
// follows the trace and reads the ledger with its own SQL. It imports none of the code that it judges.
//
// This package has the commands. Each command takes its flags and calls the pipeline in internal/lab.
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
	// Warnings come from the caller. Demo adds its own, such as those about ignored flags.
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

	runner := scenario.Runner{Choices: o.Choices, Servers: servers, Dir: o.Dir}
	var cleanupErr error
	results.Runs, cleanupErr = o.runJobs(ctx, runner, jobs)
	if ctx.Err() != nil {
		return errors.Join(interrupted(ctx, nil), cleanupErr)
	}
	results.Setup = []report.Fact{
		{Name: "Machine", Value: cluster.DescribeMachine()},
		{Name: "Layout", Value: o.layout(jobs, results.Runs)},
	}
	for server, about := range servers.Descriptions {
		results.Setup = append(results.Setup, report.Fact{Name: string(server), Value: about})
	}
	return errors.Join(o.publish(results, o.Strategies), cleanupErr)
}

func takesWorkload(j scenario.Job) bool { return j.Scenario.TakesWorkload }

// outline returns the part of the results that is known before the runs.
func (o DemoOptions) outline(jobs []scenario.Job) report.Results {
	results := report.Results{Started: time.Now()}
	results.Warnings = slices.Concat(
		o.Warnings,
		o.unusedChoiceWarnings(jobs),
		o.ignoredFlagWarnings(jobs),
		o.longWorkWarnings(jobs),
	)

	for _, s := range o.Chosen() {
		ofOtherScenario := func(j scenario.Job) bool { return j.Scenario.Name != s.Name }
		scenarioJobs := slices.DeleteFunc(slices.Clone(jobs), ofOtherScenario)
		for i := range scenarioJobs {
			scenarioJobs[i].Workload = o.asApplied(scenarioJobs[i].Workload, jobs)
			if s.Column == lab.ThroughputColumn && !slices.Contains(results.Workloads, scenarioJobs[i].Workload) {
				results.Workloads = append(results.Workloads, scenarioJobs[i].Workload)
			}
		}
		if len(scenarioJobs) > 0 {
			results.Scenarios = append(results.Scenarios, s.Describe(o.Choices, scenarioJobs))
		}
	}
	return results
}

// asApplied returns the workload without the delays that took no effect. Only a server started here can be delayed.
func (o DemoOptions) asApplied(w Workload, jobs []scenario.Job) Workload {
	if o.Own["DATABASE_URL"] != "" {
		w.DatabaseRTT = 0
	}
	usesLocalLockServer := func(j scenario.Job) bool {
		return j.Strategy.HasLockServer() && o.Own[j.Strategy.Server.Variable()] == ""
	}
	if !slices.ContainsFunc(jobs, usesLocalLockServer) {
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
