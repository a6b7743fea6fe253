package story

import (
	"fmt"
	"maps"
	"slices"

	"shop/loadtest/cluster"
	"shop/loadtest/internal/trace"
)

// A Freeze describes an instance that was stopped between its read and its write, while another instance sold.
type Freeze struct {
	Strategy cluster.Strategy
	// Cause and ManyProducts are as in Facts.
	Cause        string
	ManyProducts bool
	// Reads has the trace's entry for each read by the frozen instance, indexed by SKU.
	Reads map[string]trace.Entry
	// FirstOtherWrite is the first write of one of those products by another instance.
	FirstOtherWrite trace.Entry
}

// Tell describes the outcome of the freeze, from the trace's entries in time order. complete is false if the entries
// do not show the outcome yet. If the frozen instance had read several products, the story is about the product with
// the most units put back on sale.
func (f Freeze) Tell(entries []trace.Entry) (text string, complete bool) {
	facts := Facts{
		Kind:         f.Strategy.Kind,
		NeverBatches: f.Strategy.NeverBatches,
		Cause:        f.Cause,
		Frozen:       true,
		ManyProducts: f.ManyProducts,
	}
	bySKU := f.entriesSinceReads(entries)
	facts.Overlap = f.overlap(f.FirstOtherWrite.SKU, bySKU)
	if facts.Overlap == nil {
		return fmt.Sprintf("Instance %s was frozen between its read and its write, and instance %s sold meanwhile. "+
			"The trace shows no stale write by the frozen instance.",
			f.Reads[f.FirstOtherWrite.SKU].Instance, f.FirstOtherWrite.Instance), false
	}
	if facts.Overlap.End.Event != "write" || f.Strategy.Kind == cluster.Conditional {
		return Tell(facts).String(), true
	}

	facts.Explanation = facts.Overlap.Explanation()
	var mostPutBack, totalPutBack int64
	for _, sku := range slices.Sorted(maps.Keys(f.Reads)) {
		overlap := f.overlap(sku, bySKU)
		if overlap == nil {
			continue
		}
		explanation := f.explain(overlap, bySKU[sku])
		totalPutBack += explanation.PutBack
		if explanation.PutBack > mostPutBack {
			mostPutBack = explanation.PutBack
			facts.Overlap = overlap
			facts.Explanation = explanation
		}
	}
	text = Tell(facts).String()
	if totalPutBack > mostPutBack {
		text += " Including the other products of that batch, " + unitsAre(totalPutBack) + " on sale again."
	}
	return text, true
}

// entriesSinceReads groups the entries by SKU. It leaves out the entries from before the freeze, such as those of an
// earlier freeze.
func (f Freeze) entriesSinceReads(entries []trace.Entry) map[string][]trace.Entry {
	bySKU := map[string][]trace.Entry{}
	for _, e := range entries {
		read, wasRead := f.Reads[e.SKU]
		// A strategy that never batches serves requests concurrently, so it may still write from older reads.
		if wasRead && (e.Version >= read.Version || f.Strategy.NeverBatches) {
			bySKU[e.SKU] = append(bySKU[e.SKU], e)
		}
	}
	return bySKU
}

// overlap returns the frozen instance's critical section on a product, with the other instance's write that happened
// during it. It returns nil unless the entries include both that write and the frozen instance's next entry.
func (f Freeze) overlap(sku string, bySKU map[string][]trace.Entry) *trace.Overlap {
	if f.Strategy.NeverBatches {
		return trace.WorstOverlap(bySKU[sku], f.Reads[sku])
	}
	return trace.OverlapOf(bySKU[sku], f.Reads[sku])
}

// explain returns the stale writes that the freeze caused. Under a lease, that includes the later stale writes that the
// first one led to. A strategy with no shared lock loses updates even without a freeze, so under such a strategy only
// the frozen instance's write is counted.
func (f Freeze) explain(overlap *trace.Overlap, entries []trace.Entry) *trace.Explanation {
	if !f.Strategy.IsLease() {
		return overlap.Explanation()
	}
	full := trace.Explain(entries, trace.Sequential)
	if full != nil {
		return full
	}
	return overlap.Explanation()
}
