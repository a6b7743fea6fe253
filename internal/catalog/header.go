package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"shop/internal/stock"
)

const (
	separators = ",;\t|"
	// headerWithin is how many rows are searched for the header, not counting empty ones.
	headerWithin = 10
	maxColumns   = 1000
)

// A header says what each column of a file is.
type header struct {
	record
	separator rune
	// start is a copy of the beginning of the file, in which the header was found.
	start string
	// spaced says that a space follows one of its separators.
	spaced bool
	// keys has the headerKey of each cell, and places the first column of each key.
	keys   []string
	places map[string]int
	// named counts the columns up to the last that has a name.
	named int
	// suggested keeps what suggestion has returned.
	suggested string

	// fields has nil for a column that is not read, and placeOf the column of each field that is.
	fields  []*field
	placeOf map[string]int
	// chosen says that the request listed the columns to read.
	chosen  bool
	ignored []string
	// unreadStock has the columns that look like the stock under another name, unless the request left them out.
	unreadStock []int
}

// newHeader returns nil after a fault.
func newHeader(r record, separator rune, start string, faults *Faults) *header {
	if r.filled() > maxColumns {
		faults.addFatal(r.number, "", "the header has more than 1,000 columns; delete those that are not needed")
		return nil
	}
	h := &header{record: r, separator: separator, start: strings.Clone(start), places: map[string]int{}}
	h.spaced = r.hasSpacedCell()
	for i, cell := range r.cells {
		if cell != "" {
			h.named = i + 1
		}
	}
	h.keys = column(r.cells[:h.named], headerKey)
	for i, key := range slices.Backward(h.keys) {
		h.places[key] = i
	}
	return h
}

// formUpload matches the start of multipart/form-data, whose first lines would pass for titles above the header.
var formUpload = regexp.MustCompile(`^--\S{1,70}\n(?i:content-)`)

// findHeader looks for the first row that has the column of SKUs, which also tells the separator.
// Only titles may stand above it, which are rows of one cell. It returns nil after a fault.
func findHeader(text string, columns Columns, faults *Faults) *header {
	if formUpload.MatchString(text) {
		faults.addFatal(1, "", "this is a form with a file in it; "+
			"send the CSV itself as the body, as curl --data-binary @products.csv does")
		return nil
	}
	start, skuHeader := firstLines(text, maxRowBytes/2), cmp.Or(columns["sku"], "sku")
	skuKey := headerKey(skuHeader)
	var found, likeliest, tooLarge record // likeliest is of the rows without that column
	var foundWith, likeliestWith rune
	var buried string
	for _, separator := range separators {
		var above record
		count := 0
		for r := range records(start, separator) {
			if errors.Is(r.err, errRowTooLong) || errors.Is(r.err, errRowTooWide) {
				tooLarge = r
			}
			if slices.ContainsFunc(r.cells, func(cell string) bool { return cell != "" && headerKey(cell) == skuKey }) {
				if above.filled() > 1 {
					buried = fmt.Sprintf("row %d has several cells, but the header is row %d; "+
						"delete the rows above the header", above.number, r.number)
				} else if found.number == 0 || r.number < found.number {
					// A header of one cell fits every separator, and the comma comes first.
					found, foundWith = r, separator
				}
				break
			}
			if above.filled() <= 1 && r.filled() > above.filled() {
				above = r
			}
			count++
			if count == headerWithin {
				break
			}
		}
		if above.filled() > likeliest.filled() {
			likeliest, likeliestWith = above, separator
		}
	}
	switch why := cmp.Or(buried, whyNoHeader(text)); {
	case found.number != 0:
		return newHeader(found, foundWith, start, faults)
	case why != "":
		faults.addFatal(max(likeliest.number, 1), "sku", why)
	case tooLarge.err != nil:
		faults.addFatal(tooLarge.number, "", tooLarge.err.Error())
	case likeliest.number == 0:
		faults.addFatal(1, "sku", "the file must begin with a header that has the column sku")
	default:
		h := newHeader(likeliest, likeliestWith, start, faults)
		if h != nil {
			faults.addFatal(h.number, "sku", h.lacks(skuHeader))
		}
	}
	return nil
}

// firstLines returns the lines that begin within so many bytes. A line that was cut could pass for a shorter one,
// so the last is cut only where it is too long already.
func firstLines(text string, bytes int) string {
	text = text[:min(len(text), bytes+maxRowBytes+1)]
	_, rest, _ := strings.Cut(text[min(len(text), bytes):], "\n")
	return text[:len(text)-len(rest)]
}

// whyNoHeader returns "" if the text may be CSV.
func whyNoHeader(text string) string {
	switch start := strings.TrimSpace(text); {
	case start == "":
		return "the file is empty; send CSV as the body, as curl --data-binary @products.csv does"
	case strings.HasPrefix(text, "PK\x03\x04"), strings.HasPrefix(text, "\xd0\xcf\x11\xe0"),
		strings.HasPrefix(text, "\x1f\x8b"):
		return "this is a workbook or an archive; save the sheet as CSV UTF-8"
	case strings.Contains(text, "\x00"):
		return "this is not text in UTF-8, or in UTF-16 with a byte order mark; save the sheet as CSV UTF-8"
	case start[0] == '{' || start[0] == '[':
		return "this looks like JSON; send CSV, with a header that has the column sku"
	}
	return ""
}

// lacks is the fault of a header without a column that is needed.
func (h *header) lacks(wanted string) string {
	const shown = 24
	list := strings.Join(column(h.cells[:min(h.named, shown)], quote), ", ")
	if h.named > shown {
		list += fmt.Sprintf(" and %d more", h.named-shown)
	}
	return fmt.Sprintf("the header has no column %s, only %s; %s", quote(wanted), list, h.suggestion())
}

// assign decides which column is read into which field.
func (h *header) assign(columns Columns, faults *Faults) {
	if h.err != nil {
		faults.addFatal(h.number, "", h.err.Error())
		return
	}
	h.fields, h.placeOf, h.chosen = make([]*field, len(h.cells)), map[string]int{}, columns != nil
	for i, f := range fields {
		wanted := columns[f.name]
		if !h.chosen {
			wanted = f.name
		}
		if wanted == "" {
			continue
		}
		switch places := h.find(wanted, h.chosen); {
		case len(places) == 0 && !h.chosen:
		case len(places) == 0:
			faults.addFatal(h.number, f.name, h.lacks(wanted))
		case len(places) > 1:
			faults.addFatal(h.number, f.name, "the header has this column twice")
		case h.fields[places[0]] != nil:
			faults.addFatal(h.number, f.name, quote(wanted)+" is read as "+h.fields[places[0]].name+" already")
		default:
			h.fields[places[0]], h.placeOf[f.name] = &fields[i], places[0]
		}
	}
	h.leaveOutTheRest(faults)
	guard := slices.IndexFunc(h.fields, func(f *field) bool { return f != nil && f.guardsCount })
	if guard >= 0 && !h.reads("on_hand") && faults.Count == 0 {
		faults.addFatal(h.number, "on_hand", "the header has "+h.fields[guard].name+", but no column on_hand, "+
			"so nothing would be counted; put the units that you found in a column of that name")
	}
	if !h.reads("stock") && !h.chosen {
		h.unreadStock = slices.DeleteFunc(h.stockCandidates(), func(place int) bool { return h.fields[place] != nil })
	}
}

// find returns the columns with a header. A request can tell "Ref." from "Ref" by spelling it exactly.
func (h *header) find(wanted string, requested bool) (places []int) {
	exact, wantedKey := requested && slices.Contains(h.cells, wanted), headerKey(wanted)
	for i, key := range h.keys {
		if key == wantedKey && (!exact || h.cells[i] == wanted) {
			places = append(places, i)
		}
	}
	return places
}

// leaveOutTheRest refuses a column that was probably meant to be read:
// without its limit, a product would sell to anyone.
func (h *header) leaveOutTheRest(faults *Faults) {
	for i, cell := range h.cells {
		if cell == "" || h.fields[i] != nil {
			continue
		}
		meant := slices.IndexFunc(fields, func(f field) bool { return f.misspeltAs(h.keys[i]) && !h.reads(f.name) })
		if meant < 0 || h.chosen {
			h.ignored = append(h.ignored, cut(cell, stock.MaxID))
			continue
		}
		faults.addFatal(h.number, shorten(cell),
			fmt.Sprintf("looks like a misspelling of %s; correct it, or %s", fields[meant].name, h.suggestion()))
	}
}

// forNewProducts ends a fault with a way to read the stock, if a column may have it.
func (h *header) forNewProducts() string {
	if h.reads("stock") || !strings.Contains(h.suggestion(), ",stock:") || strings.Contains(h.suggestion(), ":HEADER") {
		return ""
	}
	return "; to create products from the file as it is, " + h.suggestion()
}

// forOtherHeaders ends the fault of a file in which only sku is read. A stock is suggested for new products alone,
// since that of an existing one cannot be imported.
func (h *header) forOtherHeaders() string {
	if strings.Contains(h.suggestion(), ":HEADER") {
		return "; for anything else, correct the headers, or name them with the parameter columns"
	}
	return cmp.Or(h.forNewProducts(), "; otherwise "+h.suggestion())
}

func (h *header) reads(name string) bool {
	_, found := h.placeOf[name]
	return found
}

// readsOnlySKU reports whether no row could change anything.
func (h *header) readsOnlySKU() bool { return len(h.placeOf) == 1 }

// cellOf returns the cell that is read into a field, or "" if there is none.
func (h *header) cellOf(r record, name string) string {
	if i, found := h.placeOf[name]; found && i < len(r.cells) {
		return h.plainCell(r, i)
	}
	return ""
}
