// Package loadtest tests shop as a black box. It starts real processes, sends them HTTP requests and signals, follows
// their trace, and reads the ledger with its own SQL. The only code that it shares with the service is the helper
// package internal/clock. The trace is the JSON line that an instance prints, under TRACE_HOLDS, for each claim, read,
// write, refusal and conflict.
//
// This package implements the lab's commands: demo, loadtest, check, soak, report and up. Their runs are executed and
// judged by loadtest/internal/lab.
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

// Choices are the strategies, scenarios and other options that the user chose.
type Choices = scenario.Choices

// DemoScenarios lists the scenarios of `shop demo`.
func DemoScenarios() []string { return scenario.Names() }

// DemoOptions are the flags of `shop demo`.
type DemoOptions struct {
	Output
	Choices
	// Warnings come from the caller. Demo adds its own, such as those about ignored flags.
	Warnings []string
	// OwnServers has the settings of the user's own servers. Demo starts any other server that it needs.
	OwnServers stack.Settings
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
	results := o.initialResults(jobs)
	for _, warning := range results.Warnings {
		fmt.Fprintln(o.Progress, "Warning:", warning)
	}
	local, err := stack.NewTemp(o.Shop)
	if err != nil {
		return err
	}
	defer local.Close()
	fmt.Fprintln(o.Progress, "Starting the servers.")
	var wanted []cluster.Server
	for _, j := range jobs {
		wanted = append(wanted, j.Strategy.Server)
	}
	servers, err := cluster.StartServers(ctx, local, o.OwnServers, wanted...)
	if err != nil {
		return orInterrupted(ctx, err)
	}
	results.RoundTrips, err = o.measureRoundTrips(ctx, servers, jobs)
	if err != nil {
		return orInterrupted(ctx, err)
	}

	runner := scenario.Runner{Choices: o.Choices, Servers: servers, Dir: o.Dir}
	var cleanupErr error
	results.Runs, cleanupErr = o.runJobs(ctx, runner, jobs)
	if ctx.Err() != nil {
		return errors.Join(orInterrupted(ctx, nil), cleanupErr)
	}
	results.Setup = []report.Fact{
		{Name: "Machine", Value: cluster.DescribeMachine()},
		{Name: "Layout", Value: o.describeLayout(jobs, results.Runs)},
	}
	for server, about := range servers.Descriptions {
		results.Setup = append(results.Setup, report.Fact{Name: string(server), Value: about})
	}
	return errors.Join(o.publish(results, o.Strategies), cleanupErr)
}

func takesWorkload(j scenario.Job) bool { return j.Scenario.TakesWorkload }

// initialResults returns the part of the results that is known before the runs.
func (o DemoOptions) initialResults(jobs []scenario.Job) report.Results {
	results := report.Results{Started: time.Now()}
	results.Warnings = slices.Concat(
		o.Warnings,
		o.unusedChoiceWarnings(jobs),
		o.ignoredFlagWarnings(jobs),
		o.longWorkWarnings(jobs),
	)

	for _, s := range o.ChosenScenarios() {
		ofOtherScenario := func(j scenario.Job) bool { return j.Scenario.Name != s.Name }
		scenarioJobs := slices.DeleteFunc(slices.Clone(jobs), ofOtherScenario)
		for i := range scenarioJobs {
			applied := o.withoutIgnoredDelays(scenarioJobs[i].Workload, jobs)
			scenarioJobs[i].Workload = applied
			if s.Column == lab.ThroughputColumn && !slices.Contains(results.Workloads, applied) {
				results.Workloads = append(results.Workloads, applied)
			}
		}
		if len(scenarioJobs) > 0 {
			results.Scenarios = append(results.Scenarios, s.Describe(o.Choices, scenarioJobs))
		}
	}
	return results
}

// withoutIgnoredDelays returns w without the round-trip delays that would have no effect. Only a server that the demo
// starts can be delayed.
func (o DemoOptions) withoutIgnoredDelays(w Workload, jobs []scenario.Job) Workload {
	if o.OwnServers["DATABASE_URL"] != "" {
		w.DatabaseRTT = 0
	}
	usesLocalLockServer := func(j scenario.Job) bool {
		return j.Strategy.HasLockServer() && o.OwnServers[j.Strategy.Server.AddressVariable()] == ""
	}
	if !slices.ContainsFunc(jobs, usesLocalLockServer) {
		w.LockRTT = 0
	}
	return w
}

// describeLayout says how many instances the runs have, and which scenarios replicate a lock server.
func (o DemoOptions) describeLayout(jobs []scenario.Job, runs []lab.Result) string {
	sentences := []string{"The instances, the load generator and the local servers share this machine."}
	for i, j := range jobs {
		switch {
		case i == 0:
			sentences = append(sentences, fmt.Sprintf("A run has %s.", english.Plural(j.Instances, "instance", "")))
		case j.Instances != jobs[i-1].Instances:
			sentence := fmt.Sprintf("From the scenario %s onward, a run has %d.", j.Scenario.Name, j.Instances)
			sentences = append(sentences, sentence)
		}
	}
	for _, s := range o.ChosenScenarios() {
		var replicated []string
		for i, j := range jobs {
			deployment := s.Deployments[j.Strategy.Server]
			ran := j.Scenario.Name == s.Name && runs[i].Verdict != check.Skipped
			if ran && deployment != "" && !slices.Contains(replicated, deployment) {
				replicated = append(replicated, deployment)
			}
		}
		if replicated != nil {
			sentences = append(sentences, "In "+s.Name+", "+english.OxfordWordSeries(replicated, "and")+".")
		}
	}
	return strings.Join(sentences, " ")
}
