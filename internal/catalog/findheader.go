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
	// separators are the characters that may separate cells, in the order in which they are tried.
	separators = ",;\t|"
	// maxHeaderSearchRows is how many rows are searched for the header, not counting empty ones.
	maxHeaderSearchRows = 10
)

// multipartStart matches the start of multipart/form-data, whose first lines would be mistaken for titles above the
// header.
var multipartStart = regexp.MustCompile(`^--\S{1,70}\n(?i:content-)`)

// findHeader looks for the first row that has the column of SKUs. That row also determines the separator.
// Only titles, which are rows with one filled cell, may stand above the header.
// If there is no header, findHeader adds an error and returns nil.
func findHeader(text string, columns Columns, errs *FileErrors) *header {
	if multipartStart.MatchString(text) {
		errs.addFatal(1, "", "this is a multipart form upload; "+
			"send the CSV itself as the body, as curl --data-binary @products.csv does")
		return nil
	}

	skuHeader := cmp.Or(columns["sku"], "sku")
	search := headerSearch{fileStart: firstLines(text, maxRowBytes/2), skuHeader: normalizeHeader(skuHeader)}
	for _, separator := range separators {
		search.trySeparator(separator)
	}
	if found := search.found; found.number != 0 {
		return newHeader(found.record, found.separator, search.fileStart, errs)
	}

	search.reportFailure(text, skuHeader, errs)
	return nil
}

// A headerSearch reads the start of a file with each separator in turn.
// Each of found, bestGuess and oversizedRow is the zero value until such a row is found.
type headerSearch struct {
	fileStart string
	// skuHeader is the normalized name of the column of SKUs.
	skuHeader string

	// found is the earliest row that has the column of SKUs, and only titles above it.
	found headerCandidate
	// bestGuess is the row without that column that looks most like a header. It is used only to report an error.
	bestGuess headerCandidate
	// oversizedRow is a row that was too long or too wide to be parsed.
	oversizedRow record
	// whyMisplaced is the error message for a header that is below a row of several cells.
	whyMisplaced string
}

// A headerCandidate is a row, as one separator splits it.
type headerCandidate struct {
	record
	separator rune
}

// trySeparator searches the first rows for the header, assuming the given separator.
func (s *headerSearch) trySeparator(separator rune) {
	isSKUHeader := func(cell string) bool { return cell != "" && normalizeHeader(cell) == s.skuHeader }

	// above is the first row with several cells. Until one is found, it is the first title.
	var above record
	searched := 0
	for r := range records(s.fileStart, separator) {
		if errors.Is(r.err, errRowTooLong) || errors.Is(r.err, errRowTooWide) {
			s.oversizedRow = r
		}

		if slices.ContainsFunc(r.cells, isSKUHeader) {
			if above.countFilledCells() > 1 {
				s.whyMisplaced = fmt.Sprintf("row %d has several cells, but the header is row %d; "+
					"delete the rows above the header", above.number, r.number)
			} else if s.found.number == 0 || r.number < s.found.number {
				// A header of one cell fits every separator. The comma is tried first, and so wins.
				s.found = headerCandidate{record: r, separator: separator}
			}
			break
		}

		if above.countFilledCells() <= 1 && r.countFilledCells() > above.countFilledCells() {
			above = r
		}
		searched++
		if searched == maxHeaderSearchRows {
			break
		}
	}

	if above.countFilledCells() > s.bestGuess.countFilledCells() {
		s.bestGuess = headerCandidate{record: above, separator: separator}
	}
}

// reportFailure adds the error that best explains why no header was found.
// skuHeader is the name of the column of SKUs, as the request spelt it.
func (s *headerSearch) reportFailure(text, skuHeader string, errs *FileErrors) {
	why := s.whyMisplaced
	if why == "" {
		why = whyNotCSV(text)
	}
	bestGuess := s.bestGuess
	switch {
	case why != "":
		errs.addFatal(max(bestGuess.number, 1), "sku", why)
	case s.oversizedRow.err != nil:
		errs.addFatal(s.oversizedRow.number, "", s.oversizedRow.err.Error())
	case bestGuess.number == 0:
		errs.addFatal(1, "sku", "the file must begin with a header that has the column sku")
	default:
		h := newHeader(bestGuess.record, bestGuess.separator, s.fileStart, errs)
		if h != nil {
			errs.addFatal(h.number, "sku", h.describeMissingColumn(skuHeader))
		}
	}
}

// firstLines returns the lines that begin within the first size bytes.
// The last of them is included whole, since a truncated line could be mistaken for a complete one. It is truncated only
// if it exceeds maxRowBytes.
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
