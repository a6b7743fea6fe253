package catalog

import (
	"fmt"
	"maps"
	"slices"
	"sort"
)

// MaxFaults bounds the faults that are listed.
const MaxFaults = 100

// A Fault is something wrong in a file.
type Fault struct {
	Row int `json:"row"`
	// Column is the name of a field, or a misspelt header. Column is empty if the fault concerns no single column.
	Column string `json:"column"`
	Detail string `json:"detail"`
}

// Faults are the reasons why a file is refused, or some of its rows are skipped. The zero value has none.
type Faults struct {
	// First has the first MaxFaults faults at most, in row order. Count is the number of all faults, listed or not.
	First []Fault
	Count int
	// rows has every row with a fault.
	rows map[int]bool
	// fatal says that a fault concerns the whole file, so that skipping rows does not help.
	fatal bool
}

// Add notes a fault of one row. Rows may come in any order.
func (f *Faults) Add(row int, column, detail string) {
	if f.rows == nil {
		f.rows = map[int]bool{}
	}
	f.rows[row] = true
	f.Count++

	index := sort.Search(len(f.First), func(i int) bool { return f.First[i].Row > row })
	f.First = slices.Insert(f.First, index, Fault{Row: row, Column: column, Detail: detail})
	f.First = f.First[:min(len(f.First), MaxFaults)]
}

// addFatal notes a fault that refuses the file even if bad rows are skipped.
func (f *Faults) addFatal(row int, column, detail string) {
	f.Add(row, column, detail)
	f.fatal = true
}

func (f *Faults) clone() Faults {
	return Faults{First: slices.Clone(f.First), Count: f.Count, rows: maps.Clone(f.rows), fatal: f.fatal}
}

// hasRow reports whether the row with this number has a fault.
func (f *Faults) hasRow(number int) bool { return f.rows[number] }

// refusesFile reports whether the faults keep the whole file from being imported.
func (f *Faults) refusesFile(options Options) bool {
	return f.fatal || (f.Count > 0 && !options.SkipBadRows)
}

func (f *Faults) Error() string {
	first := f.First[0]
	place := fmt.Sprint("row ", first.Row)
	if first.Column != "" {
		place += ", " + first.Column
	}

	text := place + ": " + first.Detail
	if f.Count > 1 {
		text += fmt.Sprintf(" (and %d more)", f.Count-1)
	}
	if !f.fatal {
		text += " (with ?bad_rows=skip, the rows that have no fault are imported)"
	}
	return text
}
