package main

import (
	"fmt"
	"math"
	"strings"

	"shop/loadtest/internal/workload"
)

// chart draws each strategy's throughput on the hot product, batched and unbatched.
// It is empty if no strategy was measured there.
func (all results) chart() string {
	const left, width, top, row = 130, 470, 44, 34
	const blue, grey = "#2b5fd9", "#9aa6bd"
	batched, unbatched := all.figure(workload.Hot.Name, perS), all.figure("unbatched", perS)
	var best float64
	for _, s := range strategies {
		if batched(s) > best {
			best = batched(s)
		}
	}
	if best == 0 {
		return ""
	}

	subjects := withReference(strategies)
	var svg strings.Builder
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 670 %d" `, top+row*len(subjects))
	svg.WriteString(`font-family="sans-serif" font-size="12">` + "\n")
	svg.WriteString(`<rect width="100%" height="100%" fill="#fff"/>` + "\n")
	bar := func(x, y int, length float64, colour, label string) {
		fmt.Fprintf(&svg, `<rect x="%d" y="%d" width="%.0f" height="12" fill="%s"/>`, x, y, length, colour)
		fmt.Fprintf(&svg, `<text x="%.0f" y="%d">%s</text>`+"\n", float64(x)+length+5, y+10, label)
	}
	bar(left, 14, 12, blue, "orders a second, batched")
	bar(left+220, 14, 12, grey, "unbatched")
	for i, s := range subjects {
		y := top + row*i
		fmt.Fprintf(&svg, `<text x="%d" y="%d" text-anchor="end">%s</text>`+"\n", left-8, y+17, s.name)
		many, one := batched(s), unbatched(s)
		if s.isBaseline() { // it has no batches
			many, one = math.NaN(), many
		}
		if !math.IsNaN(many) {
			bar(left, y, width*many/best, blue, number(many))
		}
		if !math.IsNaN(one) {
			bar(left, y+13, width*one/best, grey, number(one))
		}
	}
	return svg.String() + "</svg>\n"
}
