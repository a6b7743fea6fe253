package loadtest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"shop/internal/stack"
	"shop/loadtest/internal/audit"
	"shop/loadtest/internal/report"
)

// DemoOptions are the flags of `shop demo`.
type DemoOptions struct {
	Output
	// Shop is the path of the binary to test.
	Shop                  string
	Strategies, Scenarios []string
	Stock                 int64
	Buyers                int
	Instances, Repeat     int

	// Own has the settings of the user's own servers. The others are started here.
	Own stack.Settings
	// Forget removes what a strategy has left under a prefix on one of those servers.
	Forget func(ctx context.Context, strategy, prefix string) error
}

// ErrNothingToRun says that no chosen scenario applies to a chosen strategy.
var ErrNothingToRun = errors.New("none of these scenarios applies to any of these strategies")

// lanes is how many fault runs go on at once. They mostly wait for leases to run out.
const lanes = 4

// Demo compares strategies on real servers. It fails if a verdict is not the expected one.
func Demo(ctx context.Context, o DemoOptions) error {
	jobs := plan(o)
	if len(jobs) == 0 {
		return ErrNothingToRun
	}
	if err := os.MkdirAll(o.Dir, 0o755); err != nil {
		return err
	}
	results := report.Results{Started: time.Now(), Runs: make([]report.Run, len(jobs))}
	shared, err := stack.NewTemp(o.Shop)
	if err != nil {
		return err
	}
	defer shared.Close()
	fmt.Fprintln(o.Progress, "Starting the servers.")
	all, err := startServers(ctx, shared, o.Own, func(kind serverKind) bool {
		return slices.ContainsFunc(jobs, func(j job) bool { return j.strategy.server == kind })
	})
	if err != nil {
		return interrupted(ctx, err)
	}

	var running errgroup.Group
	var printing sync.Mutex
	room, finished := semaphore.NewWeighted(lanes), 0
	for i, j := range jobs {
		if !slices.ContainsFunc(results.Scenarios, func(s report.Scenario) bool { return s.Name == j.Scenario }) {
			results.Scenarios = append(results.Scenarios, report.Scenario{Name: j.Scenario, About: j.scenario.about})
		}
		if room.Acquire(ctx, j.weight()) != nil {
			break
		}
		running.Go(func() error {
			defer room.Release(j.weight())
			run, err := runJob(ctx, o, all, j)
			results.Runs[i] = run
			printing.Lock()
			defer printing.Unlock()
			if finished++; ctx.Err() == nil {
				fmt.Fprintf(o.Progress, "[%*d/%d] %-10s %-38s %s\n", len(fmt.Sprint(len(jobs))), finished, len(jobs), j.Scenario, j.Label(), run.Outcome())
			}
			return err
		})
	}
	untidy := running.Wait()
	if ctx.Err() != nil {
		return errors.Join(interrupted(ctx, nil), untidy)
	}
	results.Setup = append([]report.Fact{
		{Name: "Machine", Value: machine()},
		{Name: "Layout", Value: fmt.Sprintf("%d instances (at least 2 in a fault), the load generator and the local servers share this machine.", o.Instances)},
	}, all.facts...)
	return errors.Join(o.publish(results), untidy)
}

// weight keeps the machine to a run that is timed, or whose servers must restart within a hold.
func (j job) weight() int64 {
	restarts := j.Scenario == "failover" || j.Scenario == "wipe"
	switch {
	case j.scenario.breaks == nil || restarts && j.strategy.server == zooServer:
		return lanes
	case restarts:
		return lanes / 2
	}
	return 1
}

// runJob returns an error only if it could not clean up. A run that fails is inconclusive.
func runJob(ctx context.Context, o DemoOptions, all *servers, j job) (report.Run, error) {
	skipped := report.Run{Case: j.Case, Verdict: audit.Skipped}
	if why, missing := all.missing[j.strategy.server]; missing {
		skipped.Note = why.Error()
		return skipped, nil
	}
	if j.scenario.harms && (all.isOwn(j.strategy.server) || all.own["DATABASE_URL"] != "") {
		skipped.Note = "this fault would touch a server, and yours are left alone"
		return skipped, nil
	}
	t := newTrial(o, all, j)
	run, err := t.run(ctx)
	if err != nil {
		run = report.Run{Case: j.Case, Verdict: audit.Inconclusive, Note: err.Error()}
	}
	return run, t.close(ctx)
}
