package trace

import "slices"

// An Overlap is a critical section during which another instance wrote.
type Overlap struct {
	// Read and End are the stale holder's entries. End is usually its write, or PostgreSQL's refusal of that
	// write. OverlapOf takes the holder's next entry of any kind, so End can also be a conflict, a claim or a new read.
	Read Entry `json:"read"`
	End  Entry `json:"end"`
	// OtherRead is the read that preceded the first write by another instance, and OtherWrite is the last write by
	// another instance. With more than two instances, the two entries may come from different instances. WorstOverlap
	// leaves OtherRead unset.
	OtherRead  Entry `json:"rival_read"`
	OtherWrite Entry `json:"rival_write"`
}

// StaleWrite returns the overlap's end as a stale write, even if PostgreSQL refused the write.
func (o *Overlap) StaleWrite() StaleWrite {
	return StaleWrite{Read: o.Read, Overwritten: o.OtherWrite, Write: o.End}
}

// Explanation returns an explanation in which the overlap's write is the only stale write.
func (o *Overlap) Explanation() *Explanation {
	w := o.StaleWrite()
	return &Explanation{FirstWrites: []StaleWrite{w}, WriteCount: 1, PutBack: w.PutBack()}
}

// OverlapOf finds what other instances wrote between a read and the reading instance's next entry. The entries must be
// those of one product, sorted by time. It returns nil if there is no such write, or no next entry.
func OverlapOf(entries []Entry, read Entry) *Overlap {
	next := slices.IndexFunc(entries, func(e Entry) bool {
		return e.Instance == read.Instance && e.Time.After(read.Time)
	})
	if next < 0 {
		return nil
	}
	o := &Overlap{Read: read, End: entries[next]}
	for _, e := range entries {
		switch {
		case e.Instance == read.Instance:
		case e.Event == "read" && o.OtherWrite.Event == "":
			o.OtherRead = e
		case e.Event == "write" && e.Version > max(read.Version, o.OtherWrite.Version) && o.endsAfter(e):
			o.OtherWrite = e
		}
	}
	if o.OtherWrite.Event == "" {
		return nil
	}
	return o
}

// endsAfter reports whether the overlap ends after a write.
// It compares versions where it can, since a write is traced some time after its commit.
func (o *Overlap) endsAfter(write Entry) bool {
	if o.End.Event == "write" {
		return write.Version < o.End.Version
	}
	return write.Time.Before(o.End.Time)
}

// WorstOverlap is the counterpart of OverlapOf for a Concurrent instance. It considers the instance's writes after
// lastRead that are based on lastRead or on an earlier read. It returns the overlap of the write that put back the most
// units, or nil.
func WorstOverlap(entries []Entry, lastRead Entry) (worst *Overlap) {
	readsByStock, writesByVersion := map[int64]Entry{}, map[int64]Entry{}
	for _, e := range entries {
		switch {
		case e.Event == "read" && e.Instance == lastRead.Instance && !e.Time.After(lastRead.Time):
			readsByStock[e.Stock] = e
		case e.Event == "write":
			writesByVersion[e.Version] = e
		}
	}
	var mostPutBack int64
	for _, e := range entries {
		if e.Event != "write" || e.Instance != lastRead.Instance || !e.Time.After(lastRead.Time) {
			continue
		}
		read, wasRead := readsByStock[e.Stock+1]
		overwritten, wasTraced := writesByVersion[e.Version-1]
		putBack := read.Stock - overwritten.Stock
		if wasRead && wasTraced && overwritten.Version > lastRead.Version && putBack > mostPutBack {
			mostPutBack, worst = putBack, &Overlap{Read: read, End: e, OtherWrite: overwritten}
		}
	}
	return worst
}

// FirstOverlap returns the first overlap that ended in a stale write or in its refusal, or nil. The entries must be
// sorted by time, and the instances must be Sequential.
func FirstOverlap(entries []Entry) *Overlap {
	// Each critical section that has read but not yet written is a possible overlap.
	openBySKU := map[string]map[string]*Overlap{} // by SKU, then by instance
	for _, entry := range entries {
		if openBySKU[entry.SKU] == nil {
			openBySKU[entry.SKU] = map[string]*Overlap{}
		}
		open := openBySKU[entry.SKU]
		own := open[entry.Instance]
		if entry.Event == "read" {
			open[entry.Instance] = &Overlap{Read: entry}
		}
		if !entry.IsWrite() || own == nil {
			continue
		}
		if own.OtherWrite.Event != "" {
			own.End = entry
			return own
		}
		delete(open, entry.Instance)
		for _, other := range open {
			// A write is traced after its commit, so the other instance may have read the written stock already.
			if entry.Event == "write" && entry.Stock != other.Read.Stock {
				if other.OtherWrite.Event == "" {
					other.OtherRead = own.Read
				}
				other.OtherWrite = entry
			}
		}
	}
	return nil
}
