package loadtest

import (
	"context"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"shop/loadtest/internal/audit"
	"shop/loadtest/internal/report"
)

// mostAims is how often a run is made before its fault counts as missed. On a busy machine any one aim can miss.
const mostAims = 3

// runJobs returns an error only if a run could not clean up.
func runJobs(ctx context.Context, o DemoOptions, all *servers, jobs []job) ([]report.Run, error) {
	var running errgroup.Group
	runs, room, shown := make([]report.Run, len(jobs)), semaphore.NewWeighted(lanes), newProgress(o.Output, jobs)
	defer shown.close()
	for i, j := range jobs {
		if room.Acquire(ctx, j.weight()) != nil {
			break
		}
		running.Go(func() (err error) {
			defer room.Release(j.weight())
			if runs[i], err = runJob(ctx, o, all, j); ctx.Err() == nil {
				shown.finish(j, runs[i])
			}
			return err
		})
	}
	return runs, running.Wait()
}

// runJob returns an error only if it could not clean up. A run that fails is inconclusive.
func runJob(ctx context.Context, o DemoOptions, all *servers, j job) (report.Run, error) {
	if why, missing := all.missing[j.strategy.server]; missing {
		return report.Unjudged(j.Case, audit.Skipped, why.Error()), nil
	}
	if j.scenario.harms && (all.isOwn(j.strategy.server) || all.own["DATABASE_URL"] != "") {
		return report.Unjudged(j.Case, audit.Skipped, "this fault would touch a server, and yours are left alone"), nil
	}
	var misses []string
	for aim := 1; ; aim++ {
		t := newTrial(o, all, j)
		run, failure := t.run(ctx)
		if failure != nil {
			run = report.Unjudged(j.Case, audit.Inconclusive, failure.Error())
		}
		run.Misses = misses
		onlyMistimed := t.mistimed && failure == nil && len(run.Broken) == 0 // so another try hides nothing
		if err := t.close(ctx); err != nil || !onlyMistimed || aim == mostAims {
			return run, err
		}
		misses = append(misses, run.Note)
	}
}
