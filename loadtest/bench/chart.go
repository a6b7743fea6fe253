package main

import (
	"fmt"
	"math"
	"strings"

	"shop/loadtest/internal/workload"
)

// chart returns an SVG bar chart of each strategy's throughput on the shape "hot", batched and unbatched. It returns
// "" if no strategy was measured on that shape.
func (all results) chart() string {
	const (
		left      = 130
		top       = 44
		width     = 470 // of the longest bar
		rowHeight = 34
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
	var svg strings.Builder
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 670 %d" `, top+rowHeight*len(subjects))
	svg.WriteString(`font-family="sans-serif" font-size="12">` + "\n")
	svg.WriteString(`<rect width="100%" height="100%" fill="#fff"/>` + "\n")
	bar := func(x, y int, length float64, colour, label string) {
		fmt.Fprintf(&svg, `<rect x="%d" y="%d" width="%.0f" height="12" fill="%s"/>`, x, y, length, colour)
		fmt.Fprintf(&svg, `<text x="%.0f" y="%d">%s</text>`+"\n", float64(x)+length+5, y+10, label)
	}
	// The first two bars are the legend.
	bar(left, 14, 12, blue, "orders a second, batched")
	bar(left+220, 14, 12, grey, "unbatched")
	for i, s := range subjects {
		y := top + rowHeight*i
		fmt.Fprintf(&svg, `<text x="%d" y="%d" text-anchor="end">%s</text>`+"\n", left-8, y+17, s.name)
		batchedRate, unbatchedRate := batched(s), unbatched(s)
		if s.isBaseline() { // a baseline never batches
			batchedRate, unbatchedRate = math.NaN(), batchedRate
		}
		if !math.IsNaN(batchedRate) {
			bar(left, y, width*batchedRate/highestRate, blue, formatNumber(batchedRate))
		}
		if !math.IsNaN(unbatchedRate) {
			bar(left, y+13, width*unbatchedRate/highestRate, grey, formatNumber(unbatchedRate))
		}
	}
	return svg.String() + "</svg>\n"
}
