package main

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
)

type results []result

type measure func(result) float64

func perS(r result) float64   { return r.PerS }
func p50(r result) float64    { return r.P50 }
func p99(r result) float64    { return r.P99 }
func share(r result) float64  { return r.LeastShare }
func second(r result) float64 { return r.SecondPerS }
func peakMB(r result) float64 { return slices.Max(append([]float64{0}, r.MemoryMB...)) }

// sorted is one measure over the rounds. It is a lone NaN for a trial that was not run.
func (all results) sorted(workload, entrant string, of measure) (values []float64) {
	for _, r := range all {
		if r.Workload == workload && r.Entrant == entrant {
			values = append(values, of(r))
		}
	}
	if slices.Sort(values); values == nil {
		return []float64{math.NaN()}
	}
	return values
}

func (all results) median(workload, entrant string, of measure) float64 {
	values := all.sorted(workload, entrant, of)
	return (values[len(values)/2] + values[(len(values)-1)/2]) / 2
}

func number(x float64) string {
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
	cell  func(entrant string) string
}

func (all results) column(title, workload string, of measure) column {
	return column{title, func(entrant string) string { return number(all.median(workload, entrant, of)) }}
}

// table leaves out the entrants that were not run, and itself if none was.
func table(w io.Writer, title string, entrants []string, columns ...column) {
	head, rows := "| |", ""
	for _, c := range columns {
		head += " " + c.title + " |"
	}
	for _, entrant := range entrants {
		var cells []string
		for _, c := range columns {
			cells = append(cells, c.cell(entrant))
		}
		if strings.Join(cells, "") != "" {
			rows += "| `" + entrant + "` | " + strings.Join(cells, " | ") + " |\n"
		}
	}
	if rows != "" {
		fmt.Fprintf(w, "\n## %s\n\n%s\n|---|%s\n%s", title, head, strings.Repeat("--:|", len(columns)), rows)
	}
}

func (all results) print(w io.Writer) {
	c := all.column
	table(w, "One hot product", slices.Concat(strategies, peers), c("orders/s", "hot", perS),
		column{"range", func(entrant string) string {
			values := all.sorted("hot", entrant, perS)
			return strings.Trim(number(values[0])+"–"+number(values[len(values)-1]), "–")
		}},
		c("p50 ms", "hot", p50), c("p99 ms", "hot", p99), c("`BATCH_MAX=1`, orders/s", "unbatched", perS), c("one buyer, p50 ms", "lone", p50))
	table(w, "Under pressure", strategies, c("sold out, refusals/s", "sold-out", perS),
		c("8 instances, orders/s", "eight", perS), c("slowest one's share", "eight", share),
		c("2,560 in flight, orders/s", "crowd", perS), c("p99 ms", "crowd", p99), c("MB", "crowd", peakMB))
	table(w, "Carts and many products", besideUpdate, c("carts/s", "carts", perS), c("p99 ms", "carts", p99),
		c("mixed: singles/s", "mixed", perS), c("their p99 ms", "mixed", p99), c("mixed: carts/s", "mixed", second), c("1,000 products, orders/s", "spread", perS))
	var slow []column
	for _, delay := range delays {
		for _, batch := range delayBatches {
			slow = append(slow, c(fmt.Sprintf("+%s, batch %d", delay, batch), delayed(delay, batch), perS))
		}
	}
	table(w, "Orders a second over a slower network", besideUpdate, slow...)
	all.printMemory(w)
	all.printTargets(w)
	failed := 0
	for _, r := range all {
		failed += r.Failed
	}
	fmt.Fprintf(w, "\nRequests that got neither an order nor \"sold out\", in all trials: %d.\n", failed)
}

func (all results) printMemory(w io.Writer) {
	for _, r := range all {
		if r.Workload != "memory" {
			continue
		}
		var peaks []string
		for minute := range slices.Chunk(r.MemoryMB, (len(r.MemoryMB)+4)/5) {
			peaks = append(peaks, number(slices.Max(minute)))
		}
		fmt.Fprintf(w, "\n## Memory\n\n`%s` with 2,560 in flight for 5 minutes sold %s orders a second. The larger instance's peak in each minute: %s MB.\n",
			r.Entrant, number(r.PerS), strings.Join(peaks, ", "))
	}
}
