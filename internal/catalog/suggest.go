package catalog

import (
	"fmt"
	"net/url"
	"slices"
	"strings"

	"shop/internal/stock"
)

// sampleRows is how many rows a suggested column is tried on.
const sampleRows = 1000

// suggestion ends a fault with the parameter that would read the file, ready for a URL.
// A column is tried on the first rows before it is suggested, since a header alone can mislead.
func (h *header) suggestion() string {
	if h.suggested != "" {
		return h.suggested
	}
	sample := h.sample()
	isCount := len(h.candidates(fieldNamed("shelf_version"))) > 0 && len(h.candidates(fieldNamed("on_hand"))) > 0
	var items, leftOut []string
	place := slices.IndexFunc(h.keys, isKeyOfCount)
	if place >= 0 && !isCount {
		leftOut = append(leftOut, quote(h.cells[place])+", since a count needs the column shelf_version")
	}
	taken := map[int]bool{}
	for i := range fields {
		f := &fields[i]
		if !isCount && (f.guardsCount || f.name == "on_hand") {
			continue
		}
		places := h.candidates(f)
		if !isCount && f.name == "stock" {
			places = slices.DeleteFunc(h.stockCandidates(), func(place int) bool { return isKeyOfCount(h.keys[place]) })
		}
		places = slices.DeleteFunc(places, func(place int) bool { return taken[place] || !h.canBeChosen(place) })
		if len(places) == 0 {
			if f.name == "sku" {
				items = append(items, "sku:HEADER")
			}
			continue
		}
		place, fits := h.likeliest(f, places, sample)
		if !fits && f.isTerm {
			leftOut = append(leftOut, fmt.Sprintf("%s, which has no valid %s", quote(h.cells[place]), f.name))
			continue
		}
		taken[place] = true
		items = append(items, f.name+":"+strings.ReplaceAll(url.QueryEscape(h.listedAs(place)), "+", "%20"))
	}
	if len(items) == 1 { // sku alone would be refused
		items = append(items, "stock:HEADER")
	}
	h.suggested = "say which to read"
	if len(leftOut) > 0 {
		h.suggested += " (leaving out " + strings.Join(leftOut, ", and ") + ")"
	}
	h.suggested += ", as in ?columns=" + strings.Join(items, ",")
	return h.suggested
}

// sample returns the first rows that have a cell for each named column.
func (h *header) sample() (rows [][]string) {
	for r := range records(h.start, h.separator) {
		if r.number > h.number && r.err == nil && len(r.cells) >= h.named {
			rows = append(rows, r.cells)
		}
		if len(rows) == sampleRows {
			break
		}
	}
	return rows
}

// candidates returns the columns that may be a field's by their headers, the likeliest first.
func (h *header) candidates(f *field) (places []int) {
	for _, key := range append([]string{headerKey(f.name)}, f.synonyms...) {
		if place, found := h.places[key]; found {
			places = append(places, place)
		}
	}
	for place, key := range h.keys {
		if key != "" && f.misspeltAs(key) {
			places = append(places, place)
		}
	}
	return places
}

// stockCandidates includes those for on_hand. Without a shelf version, that can only be the stock of a new product.
func (h *header) stockCandidates() []int {
	return append(h.candidates(fieldNamed("stock")), h.candidates(fieldNamed("on_hand"))...)
}

// isKeyOfCount reports whether a header says that its units were counted. Those are of products that exist,
// so the column would fail as their stock.
func isKeyOfCount(key string) bool { return slices.Contains(fieldNamed("on_hand").synonyms, key) }

// listedAs is a column's header as it is written in a list of columns.
func (h *header) listedAs(place int) string { return strings.ReplaceAll(h.cells[place], ",", "") }

// canBeChosen reports whether a list of columns can name this one and no other, and stay short.
func (h *header) canBeChosen(place int) bool {
	return len(h.cells[place]) <= stock.MaxName && slices.Equal(h.find(h.listedAs(place), true), []int{place})
}

// likeliest returns the first of the columns that has a valid cell. Headers that differ only in a remark in brackets
// are equally likely, so of those it takes the one with the most. fits is false if every column has only faulty cells.
func (h *header) likeliest(f *field, places []int, sample [][]string) (best int, fits bool) {
	best, most := places[0], 0
	for _, place := range places {
		filled, valid := 0, 0
		for _, cells := range sample {
			if cells[place] == "" {
				continue
			}
			filled++
			if f.readCell(&Row{}, cells[place]) == "" {
				valid++
			}
		}
		if valid > most || filled == 0 && !fits {
			best, most, fits = place, valid, true
		}
		if most > 0 && !strings.Contains(h.keys[best], "(") {
			break
		}
	}
	return best, fits
}
