package trace

// An Overlap is a hold during which another instance wrote.
type Overlap struct {
	// Read and End are the stale holder's. End is its write, or the fence's refusal of it.
	Read Step `json:"read"`
	End  Step `json:"end"`
	// RivalRead is the read that the rival's first write rested on, and RivalWrite its last write.
	RivalRead  Step `json:"rival_read"`
	RivalWrite Step `json:"rival_write"`
}

// FirstOverlap finds the first overlap that ended in a stale write or its refusal,
// among steps in time order. An instance must have one hold on a product at a time. It returns nil if there is none.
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
		if !step.EndsHold() || mine == nil {
			continue
		}
		if mine.RivalWrite.Event != "" {
			mine.End = step
			return mine
		}
		delete(open, step.Instance)
		for _, other := range open {
			// A write is traced after its commit, so the other may have read it already.
			if step.Event == "write" && step.Stock != other.Read.Stock {
				if other.RivalWrite.Event == "" {
					other.RivalRead = mine.Read
				}
				other.RivalWrite = step
			}
		}
	}
	return nil
}
