package scenario

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"shop/loadtest/cluster"
	"shop/loadtest/internal/lab"
	"shop/loadtest/stack"
)

// A Runner executes jobs. It holds the options and the servers that all jobs of one command share.
type Runner struct {
	Choices
	Servers *cluster.Servers
	// Dir receives the history of each chaos run that does not pass. With KeepAll, it receives every run's.
	Dir     string
	KeepAll bool
}

// A preparedRun holds the arguments of lab.Run, for instances that have been started.
type preparedRun struct {
	system   lab.System
	workload lab.Workload
	faults   []lab.Action
	// save, if set, writes the files that are needed to investigate the run, and returns their folder.
	save func(lab.Result) (string, error)
}

// A trial is one execution of a Job. It has its own instances, database schema and lock prefix.
type trial struct {
	Job
	runner Runner
	fleet  *cluster.Scratch
	// beforeStopping, if set, ends a fault that would keep the instances from stopping.
	beforeStopping func()
	steadyLoad     steadyLoad
}

// A liveTrial is a trial inside lab.Run, with access to the recording. Its methods send buyers and inject faults.
type liveTrial struct {
	*trial
	*lab.Recording
}

// action turns a method of liveTrial into a lab.Action.
func (t *trial) action(method func(liveTrial, context.Context) error) lab.Action {
	return func(ctx context.Context, r *lab.Recording) error { return method(liveTrial{t, r}, ctx) }
}

// Run executes and judges one job. If the job cannot be run, the result says why. The error comes only from saving the
// history or from cleaning up.
func (r Runner) Run(ctx context.Context, j Job) (lab.Result, error) {
	t, err := r.newTrial(j)
	if err != nil {
		return lab.Judge(lab.History{Err: err}, j.Expectation), nil
	}
	runCtx, cancel := context.WithTimeout(ctx, 4*time.Minute+r.Duration+4*j.Bounds.Resume)
	defer cancel()

	prepared, err := j.Scenario.prepare(t, runCtx)
	history := lab.History{Err: err}
	if err == nil {
		history = lab.Run(runCtx, prepared.system, prepared.workload, prepared.faults...)
	}
	result := lab.Judge(history, j.Expectation)

	var saveErr error
	if prepared.save != nil && ctx.Err() == nil {
		result.HistoryDir, saveErr = prepared.save(result)
	}
	return result, errors.Join(saveErr, t.close(ctx))
}

func (r Runner) newTrial(j Job) (*trial, error) {
	if why, missing := r.Servers.Missing[j.Strategy.Server]; missing {
		return nil, &lab.SkipError{Why: why.Error()}
	}
	usesExternalServer := r.Servers.IsExternal(j.Strategy.Server) || r.Servers.IsExternal(cluster.Postgres)
	if j.Scenario.disruptsServers && usesExternalServer {
		return nil, &lab.SkipError{Why: "this fault disrupts a server, so it is not run on your own servers"}
	}
	settings := mergeSettings(r.Servers.Settings, stack.Settings{
		"LOCK_STRATEGY":            j.Strategy.Name,
		"FENCING":                  fmt.Sprint(j.Fencing),
		"ALLOW_OVERSELL":           fmt.Sprint(!j.Fencing),
		"LOCK_RENEW":               fmt.Sprint(j.Renew),
		"BATCH_MAX":                fmt.Sprint(j.BatchMax),
		"SIMULATED_WORK":           j.Workload.Work.String(),
		"SIMULATED_WORK_PER_ORDER": j.Workload.WorkPerOrder.String(),
	})
	if j.LockTTL > 0 {
		settings["LOCK_TTL"] = j.LockTTL.String()
	}
	if !j.Scenario.TakesWorkload { // A request must not time out before a dead holder's lease expires.
		settings["LOCK_WAIT"] = (j.LockTTL + 8*time.Second).String()
	}
	fleet, err := cluster.NewScratch(r.Shop, settings)
	return &trial{Job: j, runner: r, fleet: fleet}, err
}

// mergeSettings returns a copy of settings with the overrides applied.
func mergeSettings(settings, overrides stack.Settings) stack.Settings {
	all := stack.Settings{}
	maps.Copy(all, settings)
	maps.Copy(all, overrides)
	return all
}

// startInstances starts the instances concurrently, and returns a run that has no buyers or faults yet. firstSettings
// are extra settings for the first instance.
func (t *trial) startInstances(ctx context.Context, stock int64, firstSettings stack.Settings) (preparedRun, error) {
	servers := t.runner.Servers
	err := errors.Join(
		t.fleet.UseScratchSchema(ctx),
		t.fleet.AddLatency(ctx, servers, cluster.Postgres, t.Workload.DatabaseRTT),
		t.fleet.AddLatency(ctx, servers, t.Strategy.Server, t.Workload.LockRTT))
	if err == nil {
		err = t.fleet.StartAll(ctx, t.Instances, firstSettings)
	}
	return preparedRun{
		system:   t.fleet,
		workload: lab.Workload{Shape: t.Workload.Shape, Seed: t.Workload.Seed, Stock: stock},
	}, err
}

// close stops the instances, and removes what they left on the user's servers.
func (t *trial) close(ctx context.Context) error {
	if t.beforeStopping != nil {
		t.beforeStopping()
	}
	servers := t.runner.Servers
	err := t.fleet.Close(ctx)
	if t.fleet.Schema == nil {
		return nil
	}
	if !servers.IsExternal(cluster.Postgres) { // The lab deletes its local server anyway, with any schema that is left.
		err = nil
	}
	if servers.IsExternal(t.Strategy.Server) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
		defer cancel()
		err = errors.Join(err, t.runner.RemoveLockData(ctx, t.Strategy.Name, t.fleet.Schema.Name))
	}
	if err != nil {
		return fmt.Errorf("removing the schema and lock prefix %s: %w", t.fleet.Schema.Name, err)
	}
	return nil
}

// markFaultEnded records the end of the fault. The resume bound counts from this moment.
func (l liveTrial) markFaultEnded() { l.Fault.Ended = time.Now() }
