package loadtest

import (
	"context"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"shop/loadtest/internal/lab"
	"shop/loadtest/internal/scenario"
)

// runJobs makes each run once. It returns an error only if one could not clean up.
func (out Output) runJobs(ctx context.Context, runner scenario.Runner, jobs []scenario.Job) ([]lab.Result, error) {
	var running errgroup.Group
	runs, room, shown := make([]lab.Result, len(jobs)), semaphore.NewWeighted(scenario.ParallelFaultRuns), newProgress(out, jobs)
	defer shown.close()
	for i, j := range jobs {
		if room.Acquire(ctx, j.Weight()) != nil {
			break
		}
		running.Go(func() error {
			defer room.Release(j.Weight())
			result, err := runner.Run(ctx, j)
			runs[i] = result
			if ctx.Err() == nil {
				shown.finish(j, runs[i])
			}
			return err
		})
	}
	return runs, running.Wait()
}
