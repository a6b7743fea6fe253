package e2e_test

import (
	"strings"
	"testing"

	"shop/loadtest/stack/stacktest"
)

// BenchmarkPaddedImport sends files of 16 MiB that have next to nothing in them, each to a new instance.
// Run it with -benchtime 1x. It needs Linux for the instance's peak memory.
func BenchmarkPaddedImport(b *testing.B) {
	const header = "sku,stock\n"
	wide := strings.Repeat(",", 19_000)
	for _, c := range []struct{ name, start, padding string }{
		{"HeaderOfCommas", "sku,stock", ","},
		{"RowOfCommas", header + "b", ","},
		{"RowsOfCommas", header, "b" + strings.Repeat(",", 1_000_000) + "\n"},
		{"ValuesWithoutAHeader", "sku,stock" + wide + "\n", "b,1" + strings.ReplaceAll(wide, ",", ",x") + "\n"},
		{"OneCell", header, "x"},
		{"OneCellOfInchMarks", header + "b", `"`},
		{"CellsWithInchMarks", header, `b",`},
		{"EmptyLines", header, "\r\n"},
		{"LinesOfSpaces", header, " \n"},
		{"LinesOfEmptyQuotes", header, "\"\"\n"},
	} {
		b.Run(c.name, func(b *testing.B) {
			file := c.start + strings.Repeat(c.padding, (16<<20-len(c.start)-10)/len(c.padding)) + "\na,1\n"
			i := deploy(b, nil).serve(nil)
			for b.Loop() {
				_, a := i.send(b.Context(), "POST", "/v1/imports", file)
				b.ReportMetric(float64(a.status), "status")
			}
			b.ReportMetric(stacktest.Must(peakMegabytes(i.PID()))(b), "peak-MB")
		})
	}
}
