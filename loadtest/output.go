package loadtest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"time"

	"shop/loadtest/cluster"
	"shop/loadtest/internal/check"
	"shop/loadtest/internal/lab"
	"shop/loadtest/internal/report"
)

// Output says where a command writes its progress and its results.
type Output struct {
	// Dir gets results.json, results.md and report.html.
	Dir string
	// Command is the command line that repeats the test, without its secrets.
	Command string
	Version string
	// Progress receives progress messages, and Table receives the table of results.
	Progress, Table io.Writer
	// Verbose adds a line for every run to Progress and to Table.
	Verbose bool
}

// orInterrupted returns the error "interrupted" if ctx has ended, since err is then only a consequence. Otherwise it
// returns err.
func orInterrupted(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return errors.New("interrupted")
	}
	return err
}

// An unexpectedRunsError says that the results were written, and that some runs did not go as expected.
type unexpectedRunsError struct{ unexpected, runs int }

func (e *unexpectedRunsError) Error() string {
	return fmt.Sprintf("%d of %d runs did not go as expected", e.unexpected, e.runs)
}

// publish prints the results and writes their files. It fails if a run was unexpected, or if every run was skipped.
func (o Output) publish(results report.Results, strategies cluster.Strategies) error {
	results.Command = o.Command
	results.Seconds = lab.Seconds(time.Since(results.Started))
	if len(results.RoundTrips) > 0 {
		results.Setup = append(results.Setup, report.Fact{Name: "Round trips", Value: results.DescribeRoundTrips()})
	}
	results.Setup = append(results.Setup, report.Fact{Name: "shop", Value: o.Version})
	for _, s := range strategies {
		if results.UsedStrategy(s.Name) {
			results.Strategies = append(results.Strategies, report.Fact{Name: s.Name, Value: s.About})
			results.Locks = append(results.Locks, report.Fact{Name: s.Name, Value: s.Lock})
		}
	}

	drawing := report.Draw(results)
	drawing.Print(o.Table, o.Verbose)
	if err := results.Write(o.Dir); err != nil {
		return err
	}
	fmt.Fprintf(o.Table, "\nThe report, with results.md and results.json beside it: %s\n",
		filepath.Join(o.Dir, "report.html"))
	if drawing.UnexpectedRuns > 0 {
		return &unexpectedRunsError{unexpected: drawing.UnexpectedRuns, runs: len(results.Runs)}
	}
	if !slices.ContainsFunc(results.Runs, func(run lab.Result) bool { return run.Verdict != check.Skipped }) {
		return errors.New("every run was skipped, so nothing was checked")
	}
	return nil
}
