package trace

import (
	"cmp"
	"slices"
)

// A StaleWrite stored a stock that was worked out from a read which another write had outdated.
type StaleWrite struct {
	Read  Step `json:"read"`
	Write Step `json:"write"`
	// Over is the write that this one replaced.
	Over Step `json:"over"`
}

// PutBack is how many sold units the write put on sale again. It is negative if the
// write replaced another stale write, and so took back some of the units that the other write had added.
func (w StaleWrite) PutBack() int64 { return w.Read.Stock - w.Over.Stock }

// An Account explains an oversell: the units oversold are PutBack less Unsold.
type Account struct {
	// First has the earliest of the stale writes, and Writes counts them all.
	First  []StaleWrite `json:"first"`
	Writes int          `json:"writes"`
	// PutBack is the sum over all stale writes.
	PutBack int64 `json:"put_back"`
	// Unsold is how many of those units were still on sale at the end.
	Unsold int64 `json:"unsold"`
}

// Concurrency says how many reads of a product an instance has open, which decides the read that a write rested on.
type Concurrency int

// The kinds of concurrency.
const (
	// OneAtATime is every strategy with a queue: a write rests on the instance's latest read of the product.
	OneAtATime Concurrency = iota
	// SideBySide is an unbatched strategy: many reads are open at once, and each write sells one unit.
	SideBySide
)

// ConcurrencyOf returns the Concurrency of a strategy.
func ConcurrencyOf(unbatched bool) Concurrency {
	if unbatched {
		return SideBySide
	}
	return OneAtATime
}

const maxListedWrites = 4

// Explain accounts for the stale writes among steps in time order, or returns nil if there are none.
// Each write must have stored the stock that it worked out, as under a lease or an unguarded strategy.
func Explain(steps []Step, concurrency Concurrency) *Account {
	var account Account
	var stale []StaleWrite
	for _, writes := range pairWrites(steps, concurrency) {
		slices.SortStableFunc(writes, func(a, b StaleWrite) int {
			return cmp.Compare(a.Write.Version, b.Write.Version)
		})
		var putBack int64
		for i := 1; i < len(writes); i++ {
			w := writes[i]
			w.Over = writes[i-1].Write
			// A killed instance may have written without a trace. A read of an untraced write is not stale.
			outdated := w.Over.Version > w.Read.Version || concurrency == SideBySide
			if w.Read.Event != "" && outdated && w.PutBack() != 0 {
				stale = append(stale, w)
				putBack += w.PutBack()
			}
		}
		account.PutBack += putBack
		account.Unsold += min(putBack, writes[len(writes)-1].Write.Stock)
	}
	if stale == nil {
		return nil
	}
	sortByEffect(stale)
	account.First, account.Writes = stale[:min(len(stale), maxListedWrites)], len(stale)
	return &account
}

// sortByEffect puts first the product that had the earliest stale write.
// Each product's writes stay in the order of their commits.
func sortByEffect(stale []StaleWrite) {
	first := map[string]Step{}
	for _, w := range slices.Backward(stale) {
		first[w.Write.SKU] = w.Write
	}
	slices.SortStableFunc(stale, func(a, b StaleWrite) int {
		return cmp.Or(first[a.Write.SKU].Time.Compare(first[b.Write.SKU].Time), cmp.Compare(a.Write.SKU, b.Write.SKU))
	})
}

// pairWrites lists each product's writes, each with its read if that was traced.
func pairWrites(steps []Step, concurrency Concurrency) map[string][]StaleWrite {
	type reader struct {
		instance, sku string
		// stock tells apart the reads that are open side by side.
		stock int64
	}
	open, writes := map[reader][]Step{}, map[string][]StaleWrite{}
	for _, step := range steps {
		source := reader{instance: step.Instance, sku: step.SKU}
		switch {
		case step.Event == "read" && concurrency == OneAtATime:
			open[source] = []Step{step}
		case step.Event == "read":
			source.stock = step.Stock
			open[source] = append(open[source], step)
		case step.Event == "write":
			if concurrency == SideBySide {
				source.stock = step.Stock + 1
			}
			w := StaleWrite{Write: step}
			if reads := open[source]; len(reads) > 0 {
				w.Read, open[source] = reads[0], reads[1:]
			}
			writes[step.SKU] = append(writes[step.SKU], w)
		}
	}
	return writes
}
