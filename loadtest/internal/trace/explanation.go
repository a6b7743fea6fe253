package trace

import (
	"cmp"
	"slices"
)

// A StaleWrite is a write whose stock count was computed from a read that another write had since outdated.
type StaleWrite struct {
	Read  Entry `json:"read"`
	Write Entry `json:"write"`
	// Overwritten is the write that this one replaced.
	Overwritten Entry `json:"over"`
}

// PutBack returns the number of sold units that the write made available again. For example, if A reads 10, B writes 7,
// and A then sells one unit and writes 9, the three units that B sold are put back. The result is negative if the write
// replaced another stale write, and so removed some of the units that the other had put back.
func (w StaleWrite) PutBack() int64 { return w.Read.Stock - w.Overwritten.Stock }

// An Explanation attributes an oversell to stale writes. The number of oversold units is PutBack minus Unsold.
type Explanation struct {
	// FirstWrites has the earliest few stale writes, and WriteCount counts all of them.
	FirstWrites []StaleWrite `json:"first"`
	WriteCount  int          `json:"writes"`
	// PutBack is the number of units that all the stale writes together made available again.
	PutBack int64 `json:"put_back"`
	// Unsold is how many of those units were still on sale at the end.
	Unsold int64 `json:"unsold"`
}

// Concurrency says whether an instance can have several critical sections on one product in flight. That determines
// which read each write was computed from.
type Concurrency int

// The kinds of concurrency.
const (
	// Sequential applies to a strategy that can batch, whatever the value of BATCH_MAX. A write is based on its
	// instance's latest read of the product.
	Sequential Concurrency = iota
	// Concurrent applies to a strategy that never batches, such as the strategy "none". Many reads are in flight, and
	// each write sells one unit, so a write is based on a read whose stock was higher by one.
	Concurrent
)

// ConcurrencyOf returns the Concurrency of a strategy.
func ConcurrencyOf(neverBatches bool) Concurrency {
	if neverBatches {
		return Concurrent
	}
	return Sequential
}

// maxListedWrites limits the length of Explanation.FirstWrites.
const maxListedWrites = 4

// Explain finds the stale writes in a trace that is sorted by time. It returns nil if there are none. Each write must
// have stored a stock count that its instance computed, as under a lease or with no lock at all.
func Explain(entries []Entry, concurrency Concurrency) *Explanation {
	var explanation Explanation
	var stale []StaleWrite
	for _, writes := range pairWritesWithReads(entries, concurrency) {
		slices.SortStableFunc(writes, func(a, b StaleWrite) int {
			return cmp.Compare(a.Write.Version, b.Write.Version)
		})
		var putBack int64
		for i := 1; i < len(writes); i++ {
			w := writes[i]
			w.Overwritten = writes[i-1].Write
			// A killed instance may have committed a write without tracing it. The stock in a later read then differs
			// from that of the last traced write, although the read is not stale, so the versions are compared too.
			isOutdated := w.Overwritten.Version > w.Read.Version || concurrency == Concurrent
			if w.Read.Event != "" && isOutdated && w.PutBack() != 0 {
				stale = append(stale, w)
				putBack += w.PutBack()
			}
		}
		explanation.PutBack += putBack
		explanation.Unsold += min(putBack, writes[len(writes)-1].Write.Stock)
	}
	if stale == nil {
		return nil
	}
	groupByProduct(stale)
	explanation.FirstWrites, explanation.WriteCount = stale[:min(len(stale), maxListedWrites)], len(stale)
	return &explanation
}

// groupByProduct sorts the writes by product, in the order of each product's first stale write. Each product's writes
// stay in the order of their commits.
func groupByProduct(stale []StaleWrite) {
	first := map[string]Entry{}
	for _, w := range slices.Backward(stale) {
		first[w.Write.SKU] = w.Write
	}
	slices.SortStableFunc(stale, func(a, b StaleWrite) int {
		return cmp.Or(first[a.Write.SKU].Time.Compare(first[b.Write.SKU].Time), cmp.Compare(a.Write.SKU, b.Write.SKU))
	})
}

// pairWritesWithReads lists the writes by SKU, each with the read that it was based on, if that read was traced. It
// lists every write, stale or not, and leaves Overwritten unset.
func pairWritesWithReads(entries []Entry, concurrency Concurrency) map[string][]StaleWrite {
	type reader struct {
		instance, sku string
		// stock distinguishes concurrent reads. It is 0 under Sequential.
		stock int64
	}
	pendingReads, writes := map[reader][]Entry{}, map[string][]StaleWrite{}
	for _, entry := range entries {
		source := reader{instance: entry.Instance, sku: entry.SKU}
		switch {
		case entry.Event == "read" && concurrency == Sequential:
			pendingReads[source] = []Entry{entry}
		case entry.Event == "read":
			source.stock = entry.Stock
			pendingReads[source] = append(pendingReads[source], entry)
		case entry.Event == "write":
			if concurrency == Concurrent {
				source.stock = entry.Stock + 1
			}
			w := StaleWrite{Write: entry}
			if reads := pendingReads[source]; len(reads) > 0 {
				w.Read, pendingReads[source] = reads[0], reads[1:]
			}
			writes[entry.SKU] = append(writes[entry.SKU], w)
		}
	}
	return writes
}
