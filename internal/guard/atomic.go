package guard

import (
	"context"

	"shop/internal/order"
	"shop/internal/store"
)

// Atomic takes no lock. Its write subtracts where enough is available and the product's terms are unchanged.
// If the decision relied on anything else, the write also checks the version.
func Atomic() Guard { return &atomic{} }

type atomic struct{ losses refusals }

func (a *atomic) Enter(session *store.Session) Section {
	return &atomicSection{enterRace(session, &a.losses)}
}

type atomicSection struct{ racingSection }

func (s *atomicSection) Write(ctx context.Context, change *order.Change) ([]store.WrittenProduct, error) {
	check := func(row *store.RowWrite, read store.RowState) {
		row.IfRevision = store.Equals(read.Revision)
		if change.Rows[row.LockKey].Exact {
			row.IfVersion = store.Equals(read.Version)
		}
	}
	written, lost, err := s.race(ctx, store.Write{Change: change, Relative: true}, check)
	if len(lost) > 0 {
		// A decision that checks the version would probably lose the next few races too.
		const fallbacksAfterLoss = 8
		s.losses.add(lost, fallbacksAfterLoss*fallbackAt)
	}
	return written, err
}
