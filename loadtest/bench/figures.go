package main

import (
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
)

type results []result

// A metric picks one number from a trial's result.
type metric func(result) float64

func throughput(r result) float64     { return r.PerSecond }
func p50(r result) float64            { return r.P50 }
func p99(r result) float64            { return r.P99 }
func slowestShare(r result) float64   { return r.SlowestShare }
func cartsPerSecond(r result) float64 { return r.CartsPerSecond }
func peakMB(r result) float64         { return slices.Max(append([]float64{0}, r.MemoryMB...)) }
func poolSize(r result) float64       { return float64(r.BaselinePool) }
func statementRate(r result) float64  { return r.StatementsPerSecond }
func failedRequests(r result) float64 { return float64(r.Failed) }
func feedLag(r result) float64        { return r.FeedLag }

// rounds returns a subject's results on one workload, one for each round. If a baseline was run with several pool
// sizes, it returns the results of the size with the highest median throughput.
func (all results) rounds(workload string, s subject) (best results) {
	byPool := map[int]results{}
	for _, r := range all {
		if r.Workload == workload && r.Subject == s.name {
			byPool[r.BaselinePool] = append(byPool[r.BaselinePool], r)
		}
	}
	for _, size := range slices.Sorted(maps.Keys(byPool)) {
		rounds := byPool[size]
		if best == nil || medianOf(rounds.sortedValues(throughput)) > medianOf(best.sortedValues(throughput)) {
			best = rounds
		}
	}
	return best
}

// hasSlowPoolSize reports whether at least two pool sizes have been faster than the trial's pool size so far, for the
// same baseline and workload. Such a trial is not worth another round.
func (all results) hasSlowPoolSize(t trial) bool {
	bestRateByPoolSize := map[int]float64{}
	for _, r := range all {
		if r.Workload == t.name && r.Subject == t.subject.name {
			bestRateByPoolSize[r.BaselinePool] = max(bestRateByPoolSize[r.BaselinePool], r.PerSecond)
		}
	}
	fasterSizes := 0
	for _, rate := range bestRateByPoolSize {
		if rate > bestRateByPoolSize[t.baselinePool] {
			fasterSizes++
		}
	}
	return fasterSizes >= 2
}

// sortedValues returns one metric of each result, in ascending order. With no results it returns a single NaN.
func (all results) sortedValues(m metric) (values []float64) {
	for _, r := range all {
		values = append(values, m(r))
	}
	slices.Sort(values)
	if values == nil {
		return []float64{math.NaN()}
	}
	return values
}

func medianOf(sorted []float64) float64 {
	return (sorted[len(sorted)/2] + sorted[(len(sorted)-1)/2]) / 2
}

func (all results) median(workload string, s subject, m metric) float64 {
	return medianOf(all.rounds(workload, s).sortedValues(m))
}

// A figure returns a subject's value in one column of a table, or NaN if the subject's trials were not run.
type figure func(s subject) float64

func (all results) figure(workload string, m metric) figure {
	return func(s subject) float64 { return all.median(workload, s, m) }
}

// dividedBy returns the ratio of f to base, for each subject.
func (f figure) dividedBy(base figure) figure {
	return func(s subject) float64 { return f(s) / base(s) }
}

// dividedByReference returns the ratio of each subject's figure to that of the reference baseline.
func (f figure) dividedByReference() figure {
	return func(s subject) float64 { return f(s) / f(reference) }
}

// dividedBySameLockBaseline returns the ratio of each strategy's figure to that of the baseline that takes the same
// lock.
func (f figure) dividedBySameLockBaseline() figure {
	return func(s subject) float64 {
		baseline, found := sameLockBaseline(s)
		if !found {
			return math.NaN()
		}
		return f(s) / f(baseline)
	}
}

// formatNumber formats x for a table or the chart. NaN, which stands for a missing figure, becomes "".
func formatNumber(x float64) string {
	switch {
	case math.IsNaN(x):
		return ""
	case x < 10:
		return fmt.Sprintf("%.2f", x)
	}
	return humanize.Comma(int64(math.Round(x)))
}

type column struct {
	title string
	cell  func(s subject) string
}

func (f figure) column(title string) column {
	return column{title, func(s subject) string { return formatNumber(f(s)) }}
}

func (all results) column(title, workload string, m metric) column {
	return all.figure(workload, m).column(title)
}

// rangeColumn returns a column with each subject's lowest and highest throughput, and its number of rounds.
func (all results) rangeColumn(workload string) column {
	return column{"range (rounds)", func(s subject) string {
		values := all.rounds(workload, s).sortedValues(throughput)
		if len(values) < 2 {
			return ""
		}
		return fmt.Sprintf("%s–%s (%d)", formatNumber(values[0]), formatNumber(values[len(values)-1]), len(values))
	}}
}

// printTable prints a Markdown table with a row for each subject. It omits empty rows and columns, and prints nothing
// if all are empty.
func printTable(w io.Writer, title string, subjects []subject, columns ...column) {
	columns = slices.DeleteFunc(columns, func(c column) bool {
		return !slices.ContainsFunc(subjects, func(s subject) bool { return c.cell(s) != "" })
	})
	head, rows := "| |", ""
	for _, c := range columns {
		head += " " + c.title + " |"
	}
	for _, s := range subjects {
		var cells []string
		for _, c := range columns {
			cells = append(cells, c.cell(s))
		}
		if strings.Join(cells, "") != "" {
			rows += "| `" + s.name + "` | " + strings.Join(cells, " | ") + " |\n"
		}
	}
	if rows != "" {
		fmt.Fprintf(w, "\n## %s\n\n%s\n|---|%s\n%s", title, head, strings.Repeat("--:|", len(columns)), rows)
	}
}
