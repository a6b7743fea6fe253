package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

const (
	separators = ",;\t|"
	// headerWithin is how many rows are searched for the header, not counting empty ones.
	headerWithin = 10
)

// formUpload matches the start of multipart/form-data, whose first lines would pass for titles above the header.
var formUpload = regexp.MustCompile(`^--\S{1,70}\n(?i:content-)`)

// findHeader looks for the first row that has the column of SKUs. That row also determines the separator.
// Only titles, which are rows of one cell, may stand above the header.
// If there is no header, findHeader adds a fault and returns nil.
func findHeader(text string, columns Columns, faults *Faults) *header {
	if formUpload.MatchString(text) {
		faults.addFatal(1, "", "this is a form with a file in it; "+
			"send the CSV itself as the body, as curl --data-binary @products.csv does")
		return nil
	}

	skuHeader := cmp.Or(columns["sku"], "sku")
	search := headerSearch{fileStart: firstLines(text, maxRowBytes/2), skuHeader: normalizeHeader(skuHeader)}
	for _, separator := range separators {
		search.try(separator)
	}
	if found := search.found; found.number != 0 {
		return newHeader(found.record, found.separator, search.fileStart, faults)
	}

	why := search.whyTooLow
	if why == "" {
		why = whyNotCSV(text)
	}
	likeliest := search.likeliest
	switch {
	case why != "":
		faults.addFatal(max(likeliest.number, 1), "sku", why)
	case search.tooLarge.err != nil:
		faults.addFatal(search.tooLarge.number, "", search.tooLarge.err.Error())
	case likeliest.number == 0:
		faults.addFatal(1, "sku", "the file must begin with a header that has the column sku")
	default:
		h := newHeader(likeliest.record, likeliest.separator, search.fileStart, faults)
		if h != nil {
			faults.addFatal(h.number, "sku", h.describeMissing(skuHeader))
		}
	}
	return nil
}

// A headerSearch reads the start of a file with each separator in turn. Row number 0 means that no row was found.
type headerSearch struct {
	fileStart string
	// skuHeader is the normalized name of the column of SKUs.
	skuHeader string

	// found is the earliest row that has the column of SKUs, and only titles above it.
	found headerCandidate
	// likeliest is the row without that column which looks most like a header.
	likeliest headerCandidate
	// tooLarge is a row that was too long or too wide to be parsed.
	tooLarge record
	// whyTooLow is the fault of a header that stands below a row of several cells.
	whyTooLow string
}

// A headerCandidate is a row, as one separator splits it.
type headerCandidate struct {
	record
	separator rune
}

// try searches the first rows as the separator splits them.
func (s *headerSearch) try(separator rune) {
	isSKUHeader := func(cell string) bool { return cell != "" && normalizeHeader(cell) == s.skuHeader }

	var above record // The first row of several cells, or else the first title.
	searched := 0
	for r := range records(s.fileStart, separator) {
		if errors.Is(r.err, errRowTooLong) || errors.Is(r.err, errRowTooWide) {
			s.tooLarge = r
		}

		if slices.ContainsFunc(r.cells, isSKUHeader) {
			if above.filledCells() > 1 {
				s.whyTooLow = fmt.Sprintf("row %d has several cells, but the header is row %d; "+
					"delete the rows above the header", above.number, r.number)
			} else if s.found.number == 0 || r.number < s.found.number {
				// A header of one cell fits every separator. The comma is tried first, and so wins.
				s.found = headerCandidate{record: r, separator: separator}
			}
			break
		}

		if above.filledCells() <= 1 && r.filledCells() > above.filledCells() {
			above = r
		}
		searched++
		if searched == headerWithin {
			break
		}
	}

	if above.filledCells() > s.likeliest.filledCells() {
		s.likeliest = headerCandidate{record: above, separator: separator}
	}
}

// firstLines returns the lines that begin within the first size bytes.
// A truncated line could be mistaken for a whole line. The last line is therefore cut only if it exceeds maxRowBytes.
func firstLines(text string, size int) string {
	text = text[:min(len(text), size+maxRowBytes+1)]
	beyondSize := text[min(len(text), size):]
	_, laterLines, _ := strings.Cut(beyondSize, "\n")
	return text[:len(text)-len(laterLines)]
}

// These are the first bytes of an .xlsx or .zip file, of an .xls file, and of a .gz file.
const (
	zipMagic  = "PK\x03\x04"
	xlsMagic  = "\xd0\xcf\x11\xe0"
	gzipMagic = "\x1f\x8b"
)

// whyNotCSV says what the text is instead of CSV. It returns "" if the text may be CSV.
func whyNotCSV(text string) string {
	switch start := strings.TrimSpace(text); {
	case start == "":
		return "the file is empty; send CSV as the body, as curl --data-binary @products.csv does"
	case strings.HasPrefix(text, zipMagic), strings.HasPrefix(text, xlsMagic), strings.HasPrefix(text, gzipMagic):
		return "this is a workbook or an archive; save the sheet as CSV UTF-8"
	case strings.Contains(text, "\x00"):
		return "this is not text in UTF-8, or in UTF-16 with a byte order mark; save the sheet as CSV UTF-8"
	case start[0] == '{' || start[0] == '[':
		return "this looks like JSON; send CSV, with a header that has the column sku"
	}
	return ""
}
