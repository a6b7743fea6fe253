package loadtest

import (
	"context"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"shop/loadtest/internal/lab"
	"shop/loadtest/internal/scenario"
)

// runJobs runs each job once. It returns an error only if a run could not save its history or clean up.
func (o Output) runJobs(ctx context.Context, runner scenario.Runner, jobs []scenario.Job) ([]lab.Result, error) {
	display := newProgress(o, jobs)
	defer display.close()

	runs := make([]lab.Result, len(jobs))
	slots := semaphore.NewWeighted(scenario.ParallelFaultRuns)
	var running errgroup.Group
	for i, job := range jobs {
		err := slots.Acquire(ctx, job.Weight())
		if err != nil {
			break
		}
		running.Go(func() error {
			defer slots.Release(job.Weight())
			result, err := runner.Run(ctx, job)
			runs[i] = result
			if ctx.Err() == nil {
				display.recordFinished(job, result)
			}
			return err
		})
	}
	return runs, running.Wait()
}
