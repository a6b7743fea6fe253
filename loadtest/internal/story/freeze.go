package story

import (
	"fmt"
	"maps"
	"slices"

	"shop/loadtest/cluster"
	"shop/loadtest/internal/trace"
)

// A Freeze is one instance that was stopped between its read and its write, while another sold.
type Freeze struct {
	Strategy cluster.Strategy
	// Cause and ManyProducts are as in Facts.
	Cause        string
	ManyProducts bool
	// Reads has, by SKU, what the frozen instance had read.
	Reads map[string]trace.Step
	// Overtaking is the first write of one of those products by another instance.
	Overtaking trace.Step
}

// Tell says what came of the freeze, from steps in time order. complete is false if the steps do not yet show the
// outcome.
// Of several products, the story is about the one with most units put on sale again.
func (f Freeze) Tell(steps []trace.Step) (text string, complete bool) {
	facts := Facts{
		Kind:         f.Strategy.Kind,
		Unbatched:    f.Strategy.Unbatched,
		Cause:        f.Cause,
		Frozen:       true,
		ManyProducts: f.ManyProducts,
	}
	bySKU := f.sinceTheReads(steps)
	facts.Overlap = f.overlap(f.Overtaking.SKU, bySKU)
	if facts.Overlap == nil {
		return fmt.Sprintf("Instance %s was frozen between its read and its write, and instance %s sold meanwhile. "+
			"No write from that read was seen to erase a sale.",
			f.Reads[f.Overtaking.SKU].Instance, f.Overtaking.Instance), false
	}
	if facts.Overlap.End.Event != "write" || f.Strategy.Kind == cluster.Conditional {
		return Tell(facts).String(), true
	}

	facts.Account = facts.Overlap.Account()
	var most, inAll int64
	for _, sku := range slices.Sorted(maps.Keys(f.Reads)) {
		overlap := f.overlap(sku, bySKU)
		if overlap == nil {
			continue
		}
		account := f.account(overlap, bySKU[sku])
		inAll += account.PutBack
		if account.PutBack > most {
			most, facts.Overlap, facts.Account = account.PutBack, overlap, account
		}
	}
	text = Tell(facts).String()
	if inAll > most {
		text += " With the other products of that batch, " + Units(inAll, "is", "are") + " on sale again."
	}
	return text, true
}

// sinceTheReads groups the steps by product. It leaves out what came before the freeze, such as an earlier freeze.
func (f Freeze) sinceTheReads(steps []trace.Step) map[string][]trace.Step {
	bySKU := map[string][]trace.Step{}
	for _, s := range steps {
		read, wasRead := f.Reads[s.SKU]
		// Requests that are served side by side may have older reads open too.
		if wasRead && (s.Version >= read.Version || f.Strategy.Unbatched) {
			bySKU[s.SKU] = append(bySKU[s.SKU], s)
		}
	}
	return bySKU
}

// overlap is nil unless the steps show both another instance's write of the product and what the frozen instance did
// then.
func (f Freeze) overlap(sku string, bySKU map[string][]trace.Step) *trace.Overlap {
	if f.Strategy.Unbatched {
		return trace.WorstOverlap(bySKU[sku], f.Reads[sku])
	}
	return trace.OverlapOf(bySKU[sku], f.Reads[sku])
}

// account adds, under a lease, the stale writes that followed from the first.
// The unguarded strategies lose updates all the time, so there a wider count would not be this freeze's alone.
func (f Freeze) account(overlap *trace.Overlap, steps []trace.Step) *trace.Account {
	if !f.Strategy.IsLease() {
		return overlap.Account()
	}
	whole := trace.Explain(steps, trace.OneAtATime)
	if whole != nil {
		return whole
	}
	return overlap.Account()
}
