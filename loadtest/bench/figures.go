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

// A measure picks one number from a trial's result.
type measure func(result) float64

func perS(r result) float64           { return r.PerS }
func p50(r result) float64            { return r.P50 }
func p99(r result) float64            { return r.P99 }
func leastShareOf(r result) float64   { return r.LeastShare }
func cartsPerS(r result) float64      { return r.CartsPerS }
func peakMB(r result) float64         { return slices.Max(append([]float64{0}, r.MemoryMB...)) }
func poolSize(r result) float64       { return float64(r.BaselinePool) }
func statements(r result) float64     { return r.StatementsPerS }
func failedRequests(r result) float64 { return float64(r.Failed) }
func feedLag(r result) float64        { return r.FeedLag }

// rounds are a subject's trials of one workload. For a baseline, they are those with the pool that
// sold fastest.
func (all results) rounds(workload string, s subject) (best results) {
	byPool := map[int]results{}
	for _, r := range all {
		if r.Workload == workload && r.Subject == s.name {
			byPool[r.BaselinePool] = append(byPool[r.BaselinePool], r)
		}
	}
	for _, size := range slices.Sorted(maps.Keys(byPool)) {
		rounds := byPool[size]
		if best == nil || medianOf(rounds.sorted(perS)) > medianOf(best.sorted(perS)) {
			best = rounds
		}
	}
	return best
}

// isPoorPool reports whether two other pool sizes were faster for the trial's baseline.
// Such a pool size is not worth another round.
func (all results) isPoorPool(t trial) bool {
	rates := map[int]float64{}
	for _, r := range all {
		if r.Workload == t.name && r.Subject == t.subject.name {
			rates[r.BaselinePool] = max(rates[r.BaselinePool], r.PerS)
		}
	}
	better := 0
	for _, rate := range rates {
		if rate > rates[t.baselinePool] {
			better++
		}
	}
	return better >= 2
}

// sorted returns one measure of each trial, in ascending order. With no trials it returns a single NaN.
func (all results) sorted(of measure) (values []float64) {
	for _, r := range all {
		values = append(values, of(r))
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

func (all results) median(workload string, s subject, of measure) float64 {
	return medianOf(all.rounds(workload, s).sorted(of))
}

// A figure is a number for each subject: NaN if its trials were not run.
type figure func(s subject) float64

func (all results) figure(workload string, of measure) figure {
	return func(s subject) float64 { return all.median(workload, s, of) }
}

// over divides by the same subject's figure, and overReference by the reference's.
func (f figure) over(base figure) figure {
	return func(s subject) float64 { return f(s) / base(s) }
}

func (f figure) overReference() figure {
	return func(s subject) float64 { return f(s) / f(reference) }
}

// overSameLock divides by the figure of the baseline that takes the same lock.
func (f figure) overSameLock() figure {
	return func(s subject) float64 {
		baseline, found := sameLock(s)
		if !found {
			return math.NaN()
		}
		return f(s) / f(baseline)
	}
}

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

func (all results) column(title, workload string, of measure) column {
	return all.figure(workload, of).column(title)
}

func (all results) spreadColumn(workload string) column {
	return column{"range (rounds)", func(s subject) string {
		values := all.rounds(workload, s).sorted(perS)
		if len(values) < 2 {
			return ""
		}
		return fmt.Sprintf("%s–%s (%d)", formatNumber(values[0]), formatNumber(values[len(values)-1]), len(values))
	}}
}

// printTable leaves out the subjects and columns that were not run. If nothing was run, it prints nothing.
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
