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

// Output says where a load test reports.
type Output struct {
	// Dir gets results.json, results.md and report.html.
	Dir string
	// Command is the call that repeats the test, without its secrets.
	Command string
	Version string
	// Progress gets a line now and then, and Table the result.
	Progress, Table io.Writer
	// Verbose adds every run to both.
	Verbose bool
}

func interrupted(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return errors.New("interrupted")
	}
	return err
}

// A surpriseError says that the results were written, and that some are not those expected.
type surpriseError struct{ surprises, runs int }

func (e *surpriseError) Error() string {
	return fmt.Sprintf("%d of %d runs did not go as expected", e.surprises, e.runs)
}

func (o Output) publish(results report.Results, strategies cluster.Strategies) error {
	results.Command, results.Seconds = o.Command, lab.Seconds(time.Since(results.Started))
	if len(results.RoundTrips) > 0 {
		results.Setup = append(results.Setup, report.Fact{Name: "Round trips", Value: results.DescribeRoundTrips()})
	}
	results.Setup = append(results.Setup, report.Fact{Name: "shop", Value: o.Version})
	for _, s := range strategies {
		if results.Ran(s.Name) {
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
	if drawing.Surprises > 0 {
		return &surpriseError{surprises: drawing.Surprises, runs: len(results.Runs)}
	}
	if !slices.ContainsFunc(results.Runs, func(run lab.Result) bool { return run.Verdict != check.Skipped }) {
		return errors.New("every run was skipped, so nothing was checked")
	}
	return nil
}
