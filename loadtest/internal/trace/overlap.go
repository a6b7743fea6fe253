package trace

import "slices"

// An Overlap is a critical section during which another instance wrote.
type Overlap struct {
	// Read and End are the stale holder's. End is its write, or PostgreSQL's refusal of it.
	Read Step `json:"read"`
	End  Step `json:"end"`
	// OtherRead is the read that the other instance's first write rested on, and OtherWrite its last write.
	OtherRead  Step `json:"rival_read"`
	OtherWrite Step `json:"rival_write"`
}

// StaleWrite returns the overlap's end as a stale write, even if PostgreSQL refused the write.
func (o *Overlap) StaleWrite() StaleWrite {
	return StaleWrite{Read: o.Read, Over: o.OtherWrite, Write: o.End}
}

// Account returns an account in which the overlap's write is the only stale write.
func (o *Overlap) Account() *Account {
	w := o.StaleWrite()
	return &Account{First: []StaleWrite{w}, Writes: 1, PutBack: w.PutBack()}
}

// OverlapOf finds what other instances wrote between a read and its instance's next step, among one product's steps
// in time order. It returns nil if there is no such write, or no next step.
func OverlapOf(steps []Step, read Step) *Overlap {
	next := slices.IndexFunc(steps, func(s Step) bool { return s.Instance == read.Instance && s.Time.After(read.Time) })
	if next < 0 {
		return nil
	}
	o := &Overlap{Read: read, End: steps[next]}
	for _, s := range steps {
		switch {
		case s.Instance == read.Instance:
		case s.Event == "read" && o.OtherWrite.Event == "":
			o.OtherRead = s
		case s.Event == "write" && s.Version > max(read.Version, o.OtherWrite.Version) && o.endsAfter(s):
			o.OtherWrite = s
		}
	}
	if o.OtherWrite.Event == "" {
		return nil
	}
	return o
}

// endsAfter reports whether the overlap ends after a write.
// It compares versions where it can, since a write is traced some time after its commit.
func (o *Overlap) endsAfter(write Step) bool {
	if o.End.Event == "write" {
		return write.Version < o.End.Version
	}
	return write.Time.Before(o.End.Time)
}

// WorstOverlap is OverlapOf for an instance whose requests overlap each other, and each sell one unit.
// It considers the instance's writes that rest on a read no later than lastRead.
// It returns the overlap of the write that put most units on sale again, or nil.
func WorstOverlap(steps []Step, lastRead Step) (worst *Overlap) {
	readsByStock, writesByVersion := map[int64]Step{}, map[int64]Step{}
	for _, s := range steps {
		switch {
		case s.Event == "read" && s.Instance == lastRead.Instance && !s.Time.After(lastRead.Time):
			readsByStock[s.Stock] = s
		case s.Event == "write":
			writesByVersion[s.Version] = s
		}
	}
	var most int64
	for _, s := range steps {
		if s.Event != "write" || s.Instance != lastRead.Instance || !s.Time.After(lastRead.Time) {
			continue
		}
		read, wasRead := readsByStock[s.Stock+1]
		over, wasTraced := writesByVersion[s.Version-1]
		if wasRead && wasTraced && over.Version > lastRead.Version && read.Stock-over.Stock > most {
			most, worst = read.Stock-over.Stock, &Overlap{Read: read, End: s, OtherWrite: over}
		}
	}
	return worst
}

// FirstOverlap finds the first overlap that ended in a stale write or its refusal, among steps in time order.
// An instance must have one batch on a product at a time. It returns nil if there is none.
func FirstOverlap(steps []Step) *Overlap {
	openOn := map[string]map[string]*Overlap{} // by product, then by instance
	for _, step := range steps {
		if openOn[step.SKU] == nil {
			openOn[step.SKU] = map[string]*Overlap{}
		}
		open := openOn[step.SKU]
		mine := open[step.Instance]
		if step.Event == "read" {
			open[step.Instance] = &Overlap{Read: step}
		}
		if !step.IsWrite() || mine == nil {
			continue
		}
		if mine.OtherWrite.Event != "" {
			mine.End = step
			return mine
		}
		delete(open, step.Instance)
		for _, other := range open {
			// A write is traced after its commit, so the other instance may have read the written stock already.
			if step.Event == "write" && step.Stock != other.Read.Stock {
				if other.OtherWrite.Event == "" {
					other.OtherRead = mine.Read
				}
				other.OtherWrite = step
			}
		}
	}
	return nil
}
