package main

import (
	"fmt"
	"math"
	"strings"

	"shop/loadtest/internal/workload"
)

// chart returns an SVG bar chart of each strategy's throughput on the workloads "hot" and "unbatched", with the
// reference baseline for comparison. It returns "" if no strategy was measured on "hot".
func (all results) chart() string {
	const (
		leftMargin = 130
		topMargin  = 44
		width      = 470 // of the longest bar
		rowHeight  = 34
	)
	const blue, grey = "#2b5fd9", "#9aa6bd"
	batched := all.figure(workload.Hot.Name, throughput)
	unbatched := all.figure("unbatched", throughput)
	var highestRate float64
	for _, s := range strategies {
		if batched(s) > highestRate {
			highestRate = batched(s)
		}
	}
	if highestRate == 0 {
		return ""
	}

	subjects := withReference(strategies)
	height := topMargin + rowHeight*len(subjects)
	var svg strings.Builder
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 670 %d" `, height)
	svg.WriteString(`font-family="sans-serif" font-size="12">` + "\n")
	svg.WriteString(`<rect width="100%" height="100%" fill="#fff"/>` + "\n")
	bar := func(x, y int, length float64, colour, label string) {
		fmt.Fprintf(&svg, `<rect x="%d" y="%d" width="%.0f" height="12" fill="%s"/>`, x, y, length, colour)
		fmt.Fprintf(&svg, `<text x="%.0f" y="%d">%s</text>`+"\n", float64(x)+length+5, y+10, label)
	}
	// The first two bars are the legend.
	bar(leftMargin, 14, 12, blue, "orders a second, batched")
	bar(leftMargin+220, 14, 12, grey, "unbatched")
	for i, s := range subjects {
		y := topMargin + rowHeight*i
		fmt.Fprintf(&svg, `<text x="%d" y="%d" text-anchor="end">%s</text>`+"\n", leftMargin-8, y+17, s.name)
		batchedRate, unbatchedRate := batched(s), unbatched(s)
		if s.isBaseline() { // a baseline never batches
			batchedRate, unbatchedRate = math.NaN(), batchedRate
		}
		if !math.IsNaN(batchedRate) {
			bar(leftMargin, y, width*batchedRate/highestRate, blue, formatNumber(batchedRate))
		}
		if !math.IsNaN(unbatchedRate) {
			bar(leftMargin, y+13, width*unbatchedRate/highestRate, grey, formatNumber(unbatchedRate))
		}
	}
	return svg.String() + "</svg>\n"
}
