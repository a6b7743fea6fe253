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
		all.column("`BATCH_MAX=1`, orders/s", "unbatched", perS),
		all.figure("unbatched", perS).overSameLock().column("÷ the same lock's baseline"),
		all.column("sold out, refusals/s", "sold-out", perS))
	all.printOtherBuild(w)
	printTable(w, "Carts beside single orders", allSubjects(),
		all.column("singles/s", "mixed", perS),
		all.column("their p99 ms", "mixed", p99),
		all.column("carts/s", "mixed", cartsPerS))
	all.printFencingAndFeed(w)
	printTable(w, "12 sizes in one limit group", strategies,
		all.column("orders/s", "group", perS),
		all.figure("group", perS).over(all.figure(workload.Hot.Name, perS)).column("÷ `hot`"))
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
	crowd := nameOnShape("crowd", shape)
	eight := nameOnShape("eight", shape)
	rate := all.figure(name, perS)
	printTable(w, fmt.Sprintf("`%s`: %s", name, shape), allSubjects(),
		rate.column("orders/s"),
		all.spreadColumn(name),
		rate.overReference().column("÷ UPDATE"),
		all.column("p50 ms", name, p50),
		all.column("p99 ms", name, p99),
		all.column("2,560 in flight, orders/s", crowd, perS),
		all.column("p99 ms", crowd, p99),
		all.column("MB", crowd, peakMB),
		all.column("8 instances, orders/s", eight, perS),
		all.column("slowest one's share", eight, leastShareOf))
	all.printBestPool(w, name)
}

func (all results) printBestPool(w io.Writer, workload string) {
	size := all.median(workload, reference, poolSize)
	if !math.IsNaN(size) {
		fmt.Fprintf(w, "\nOf the pools that were tried on `%s`, `%s` was fastest "+
			"with %.0f connections on each instance.\n",
			workload, reference.name, size)
	}
}

func (all results) printCheckout(w io.Writer, shape workload.Shape) {
	name := checkoutOn(shape)
	rate := all.figure(name, perS)
	printTable(w, fmt.Sprintf("`%s`: reserve, then confirm", name), allSubjects(),
		rate.column("checkouts/s"),
		all.spreadColumn(name),
		rate.overReference().column("÷ UPDATE"),
		all.column("p50 ms", name, p50),
		all.column("p99 ms", name, p99))
	all.printBestPool(w, name)
}

func (all results) printReads(w io.Writer) {
	rate := all.figure("read", perS)
	printTable(w, "`read`: one product, the same for all", allSubjects(),
		rate.column("reads/s"),
		all.spreadColumn("read"),
		rate.overReference().column("÷ SELECT"),
		all.column("p99 ms", "read", p99),
		all.column("statements/s", "read", statements),
		all.column("2,560 in flight, reads/s", "read-x10", perS),
		all.column("p99 ms", "read-x10", p99),
		all.column("statements/s", "read-x10", statements),
		all.column("failed", "read-x10", failedRequests))
	all.printBestPool(w, "read")
}

func (all results) printFencingAndFeed(w io.Writer) {
	var fencing, feed []column
	for _, shape := range workload.Shapes {
		plain := all.figure(shape.Name, perS)
		unfenced := all.figure(nameOnShape("unfenced", shape), perS)
		followed := all.figure(nameOnShape("feed", shape), perS)
		fencing = append(fencing,
			unfenced.column("`"+shape.Name+"`, fencing off, orders/s"),
			plain.over(unfenced).column("on ÷ off"))
		feed = append(feed,
			followed.column("`"+shape.Name+"`, orders/s"),
			followed.over(plain).column("÷ without"),
			all.column("lag ms", nameOnShape("feed", shape), feedLag))
	}
	printTable(w, "What fencing costs", strategies, fencing...)
	printTable(w, "With a reader following the feed", strategies, feed...)
}

func (all results) printDelays(w io.Writer) {
	var columns []column
	for _, delay := range delays {
		for _, batch := range delayBatches {
			title := fmt.Sprintf("+%s, batch %d", delay, batch)
			columns = append(columns, all.column(title, delayed(delay, batch), perS))
		}
	}
	printTable(w, "Orders a second over a slower network", allSubjects(), columns...)
}

func (all results) printOtherBuild(w io.Writer) {
	var columns []column
	compare := func(title, workload string, of measure) {
		other := all.figure(otherBuildOf(workload), of)
		columns = append(columns,
			other.column(title), all.figure(workload, of).over(other).column("this build ÷ that"))
	}
	for _, shape := range workload.Shapes {
		compare("`"+shape.Name+"`, orders/s", shape.Name, perS)
	}
	for _, shape := range []workload.Shape{workload.Hot, workload.Store} {
		compare("`"+shape.Name+"`, checkouts/s", checkoutOn(shape), perS)
	}
	compare("one buyer, p50 ms", "lone", p50)
	compare("`BATCH_MAX=1`, orders/s", "unbatched", perS)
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
			"The larger instance's peak in each minute: %s MB.\n",
			r.Subject, formatNumber(r.PerS), strings.Join(peaks, ", "))
	}
}
