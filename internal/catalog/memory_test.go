package catalog

import (
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"
)

// These tests measure the whole heap, so no test of this package may be parallel.

func TestAFileOfNothingButPaddingAllocatesLittle(t *testing.T) {
	const size = 4 * maxRowBytes
	const header, row = "sku,stock\n", "\na,1\n"
	padding := func(piece string) string { return strings.Repeat(piece, size/len(piece)) }
	for name, c := range map[string]struct{ content, wantText string }{
		"a header of commas":          {padding(",") + row, "1 MiB"},
		"commas after the header":     {"sku,stock" + padding(",") + row, "1 MiB"},
		"the same, under a title":     {"Title\nsku,stock" + padding(",") + row, "1 MiB"},
		"a row of commas":             {header + "b" + padding(",") + row, "1 MiB"},
		"one cell":                    {header + padding("x") + row, "1 MiB"},
		"one cell of many lines":      {header + `b,"` + padding("x\n") + `"` + row, "1 MiB"},
		"one cell of inch marks":      {header + "b" + padding(`"`) + row, "1 MiB"},
		"cells with inch marks":       {header + padding(`b",`) + row, "1 MiB"},
		"empty lines":                 {header + padding("\n") + row, "a|1"},
		"lines of spaces":             {header + padding(" \n") + row, "a|1"},
		"lines of commas":             {header + padding(",\n") + row, "a|1"},
		"empty lines and then no row": {padding("\n"), "empty"},
	} {
		var f *parsedFile
		var err error
		allocated := allocatedBy(func() { f, err = parseFile(c.content, Options{}) })
		if err != nil || !strings.Contains(summarize(f), c.wantText) {
			t.Fatalf("%s: got %v and %s", name, err, summarize(f))
		}
		if allocated >= size {
			t.Errorf("%s: allocated %d KiB", name, allocated>>10)
		}
	}
}

func TestARowOfTooManyCellsIsRefusedBeforeItIsParsed(t *testing.T) {
	wide := "sku,stock" + strings.Repeat(",", maxRowBytes/2)
	allocated := allocatedBy(func() {
		for r := range records(wide, ',') {
			equal(t, "refused", errors.Is(r.err, errRowTooWide), true)
		}
	})
	if allocated > uint64(len(wide)) {
		t.Errorf("allocated %d KiB", allocated>>10)
	}
}

func allocatedBy(work func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func liveHeap() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestAPlannedRowKeepsNeitherItsLineNorItsProduct(t *testing.T) {
	const rowCount, maxBytesPerRow = 5000, 340
	before := liveHeap()
	content := []byte("sku,stock,name,limit_per_customer,limit_group,on_sale,opens_at,closes_at,remarks\n")
	for n := range rowCount {
		content = fmt.Appendf(content, "product-%06[1]d,1200,A name,2,group-%[1]d,true,"+
			"2030-01-01T09:00:00Z,2030-01-02T09:00:00Z,%[2]s\n", n, strings.Repeat("x", 400))
	}
	f := mustParse(t, string(content), "")
	f.header = nil // The header's size does not depend on the number of rows.
	rows := mapSlice(f.rows, func(row *Row) *plannedRow { return &plannedRow{Row: row} })
	perRow := (liveHeap() - before) / rowCount
	equal(t, "planned rows", len(rows), rowCount)
	runtime.KeepAlive(f)
	runtime.KeepAlive(rows)
	if perRow > maxBytesPerRow {
		t.Errorf("a row keeps %d bytes", perRow)
	}
}
