package loadtest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"shop/loadtest/cluster"
	"shop/loadtest/internal/check"
	"shop/loadtest/internal/lab"
	"shop/loadtest/internal/report"
	"shop/loadtest/internal/scenario"
)

// SoakOptions are the flags of `shop soak`.
type SoakOptions struct {
	// Shop is the path of the binary to test.
	Shop       string
	Strategies cluster.Strategies
	// Seed is the seed of the first run, and each later run has the next seed. The first run always starts. No further
	// run starts once the duration For has elapsed.
	Seed uint64
	For  time.Duration
	// Length is the time for which faults are injected in each run.
	Length time.Duration
	// Dir gets the history of each run that did not pass, or with KeepAll of each run.
	Dir     string
	KeepAll bool
	Out     io.Writer
}

// Soak runs the chaos scenario with one seed after another. It fails if a run failed or was inconclusive, or if no run
// passed. If ctx ends, the run in progress is discarded, and the earlier runs are summarized.
func Soak(ctx context.Context, o SoakOptions) error {
	if err := os.MkdirAll(o.Dir, 0o755); err != nil {
		return err
	}
	runner := scenario.Runner{
		Choices: Choices{Shop: o.Shop, Strategies: o.Strategies, Repeat: 1, ChaosLength: o.Length},
		Servers: new(cluster.Servers),
		Dir:     o.Dir,
		KeepAll: o.KeepAll,
	}

	began := time.Now()
	var runs []lab.Result
	for seed := o.Seed; len(runs) == 0 || time.Since(began) < o.For; seed++ {
		runner.Workload.Seed = seed
		jobs := scenario.Chaos.Jobs(runner.Choices)
		if len(jobs) == 0 {
			return ErrNothingToRun
		}
		fmt.Fprintf(o.Out, "%-56s ", jobs[0].Label())
		run, err := runner.Run(ctx, jobs[0])
		if ctx.Err() != nil {
			fmt.Fprintln(o.Out, "interrupted")
			break
		}
		if err != nil {
			return err
		}
		runs = append(runs, run)
		printSeed(o.Out, run)
	}
	return summarizeSeeds(o.Out, runs, time.Since(began))
}

func printSeed(w io.Writer, run lab.Result) {
	r := run.Requests
	fmt.Fprintf(w, "%s: %d orders, %d answers of unknown outcome, %d refusals by the fencing check\n",
		run.Verdict, r.Orders(), r.Unknown, run.Fenced)
	for _, sentence := range append(report.DescribeViolations(run), report.Remarks(run)...) {
		fmt.Fprintln(w, "   ", sentence)
	}
}

func summarizeSeeds(w io.Writer, runs []lab.Result, took time.Duration) error {
	verdicts := map[check.Verdict]int{}
	unchecked := map[int]int{} // For each invariant's number, it counts the passed runs that did not test it.
	var failed []string
	for _, run := range runs {
		verdicts[run.Verdict]++
		if run.IsUnexpected() {
			failed = append(failed, fmt.Sprint(*run.Seed))
		} else if run.Verdict == check.Passed {
			for _, invariant := range run.UncheckedInvariants {
				unchecked[invariant]++
			}
		}
	}
	fmt.Fprintf(w, "\nSeeds: %d in %s. Passed: %d. Failed: %d. Inconclusive: %d. Skipped: %d.\n",
		len(runs), took.Round(time.Second),
		verdicts[check.Passed], verdicts[check.Failed], verdicts[check.Inconclusive], verdicts[check.Skipped])
	for _, invariant := range check.Invariants {
		if n := unchecked[invariant.Number()]; n > 0 {
			fmt.Fprintf(w, "%d of the seeds that passed did not test the invariant “%s”.\n", n, invariant)
		}
	}
	switch {
	case failed != nil:
		return fmt.Errorf("these seeds did not pass: %s; to run one again, add --seed N --for 0",
			strings.Join(failed, ", "))
	case verdicts[check.Passed] == 0:
		return errors.New("no seed was run to its end, so nothing was checked")
	}
	return nil
}
