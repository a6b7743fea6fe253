package main

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"shop/loadtest/internal/workload"
)

// print writes every figure that was measured, as Markdown.
func (all results) print(w io.Writer) {
	for _, shape := range workload.Shapes {
		all.printShape(w, shape)
	}
	all.printCheckout(w, workload.Hot)
	all.printCheckout(w, workload.Store)
	all.printReads(w)
	printTable(w, "One buyer, unbatched, and sold out", allSubjects(),
		all.column("one buyer, p50 ms", "lone", p50),
		all.column("`BATCH_MAX=1`, orders/s", "unbatched", throughput),
		all.figure("unbatched", throughput).dividedBySameLockBaseline().column("÷ baseline with the same lock"),
		all.column("sold out, refusals/s", "sold-out", throughput))
	all.printOtherBuild(w)
	printTable(w, "Carts mixed with single-product orders", allSubjects(),
		all.column("single orders/s", "mixed", throughput),
		all.column("single orders, p99 ms", "mixed", p99),
		all.column("carts/s", "mixed", cartsPerSecond))
	all.printFencingAndFeed(w)
	hotRate := all.figure(workload.Hot.Name, throughput)
	printTable(w, "12 products in one limit group", strategies,
		all.column("orders/s", "group", throughput),
		all.figure("group", throughput).dividedBy(hotRate).column("÷ `hot`"))
	all.printDelays(w)
	all.printMemory(w)

	failed := 0
	for _, r := range all {
		failed += r.Failed
	}
	fmt.Fprintf(w, "\nRequests that got neither what they asked for nor \"sold out\", in all trials: %d.\n", failed)
}

func (all results) printShape(w io.Writer, shape workload.Shape) {
	name := shape.Name
	crowd := variantName("crowd", shape)
	eight := variantName("eight", shape)
	rate := all.figure(name, throughput)
	printTable(w, fmt.Sprintf("`%s`: %s", name, shape), allSubjects(),
		rate.column("orders/s"),
		all.rangeColumn(name),
		rate.dividedByReference().column("÷ `conditional-update`"),
		all.column("p50 ms", name, p50),
		all.column("p99 ms", name, p99),
		all.column("2,560 in flight, orders/s", crowd, throughput),
		all.column("p99 ms", crowd, p99),
		all.column("memory, MB", crowd, peakMB),
		all.column("8 instances, orders/s", eight, throughput),
		all.column("slowest instance ÷ mean", eight, slowestShare))
	all.printBestPool(w, name)
}

func (all results) printBestPool(w io.Writer, workload string) {
	size := all.median(workload, reference, poolSize)
	if !math.IsNaN(size) {
		fmt.Fprintf(w, "\nOf the pool sizes that were tried on `%s`, `%s` was fastest "+
			"with a pool of %.0f on each instance.\n",
			workload, reference.name, size)
	}
}

func (all results) printCheckout(w io.Writer, shape workload.Shape) {
	name := checkoutName(shape)
	rate := all.figure(name, throughput)
	printTable(w, fmt.Sprintf("`%s`: reserve, then confirm", name), allSubjects(),
		rate.column("checkouts/s"),
		all.rangeColumn(name),
		rate.dividedByReference().column("÷ `conditional-update`"),
		all.column("p50 ms", name, p50),
		all.column("p99 ms", name, p99))
	all.printBestPool(w, name)
}

func (all results) printReads(w io.Writer) {
	rate := all.figure("read", throughput)
	printTable(w, "`read`: every client reads the same product", allSubjects(),
		rate.column("reads/s"),
		all.rangeColumn("read"),
		rate.dividedByReference().column("÷ a `SELECT` for each read"),
		all.column("p99 ms", "read", p99),
		all.column("statements/s", "read", statementRate),
		all.column("2,560 in flight, reads/s", "read-x10", throughput),
		all.column("p99 ms", "read-x10", p99),
		all.column("statements/s", "read-x10", statementRate),
		all.column("failed", "read-x10", failedRequests))
	all.printBestPool(w, "read")
}

func (all results) printFencingAndFeed(w io.Writer) {
	var fencing, feed []column
	for _, shape := range workload.Shapes {
		usual := all.figure(shape.Name, throughput)
		unfenced := all.figure(variantName("unfenced", shape), throughput)
		followed := all.figure(variantName("feed", shape), throughput)
		fencing = append(fencing,
			unfenced.column("`"+shape.Name+"`, fencing off, orders/s"),
			usual.dividedBy(unfenced).column("on ÷ off"))
		feed = append(feed,
			followed.column("`"+shape.Name+"`, orders/s"),
			followed.dividedBy(usual).column("÷ without a reader"),
			all.column("lag ms", variantName("feed", shape), feedLag))
	}
	printTable(w, "What fencing costs", strategies, fencing...)
	printTable(w, "With a reader following the feed", strategies, feed...)
}

func (all results) printDelays(w io.Writer) {
	var columns []column
	for _, delay := range delays {
		for _, batch := range delayBatchSizes {
			title := fmt.Sprintf("+%s, batch %d", delay, batch)
			columns = append(columns, all.column(title, delayBenchmarkName(delay, batch), throughput))
		}
	}
	printTable(w, "Orders a second over a slower network", allSubjects(), columns...)
}

func (all results) printOtherBuild(w io.Writer) {
	var columns []column
	compare := func(title, workload string, m metric) {
		other := all.figure(otherBuildName(workload), m)
		columns = append(columns,
			other.column(title),
			all.figure(workload, m).dividedBy(other).column("this build ÷ the other"))
	}
	for _, shape := range workload.Shapes {
		compare("`"+shape.Name+"`, orders/s", shape.Name, throughput)
	}
	for _, shape := range []workload.Shape{workload.Hot, workload.Store} {
		compare("`"+shape.Name+"`, checkouts/s", checkoutName(shape), throughput)
	}
	compare("one buyer, p50 ms", "lone", p50)
	compare("`BATCH_MAX=1`, orders/s", "unbatched", throughput)
	printTable(w, "The other build", strategies, columns...)
}

func (all results) printMemory(w io.Writer) {
	for _, r := range all {
		if r.Workload != "memory" {
			continue
		}
		var peaks []string
		const minutes = 5
		samplesPerMinute := (len(r.MemoryMB) + minutes - 1) / minutes
		for minute := range slices.Chunk(r.MemoryMB, samplesPerMinute) {
			peaks = append(peaks, formatNumber(slices.Max(minute)))
		}
		fmt.Fprintf(w, "\n## Memory\n\n`%s` with 2,560 in flight for 5 minutes sold %s orders a second. "+
			"The highest memory use of an instance in each minute: %s MB.\n",
			r.Subject, formatNumber(r.PerSecond), strings.Join(peaks, ", "))
	}
}
