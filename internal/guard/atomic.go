package guard

import (
	"context"

	"shop/internal/order"
	"shop/internal/store"
)

// Atomic takes no lock. Its write subtracts the units, on condition that enough are available and that the product's
// terms are unchanged. If the decision depended on anything else, such as a limit, the write also checks the version.
func Atomic() Guard { return &atomic{} }

type atomic struct{ lostRaces refusalHistory }

func (a *atomic) Enter(session *store.Session) Section {
	return &atomicSection{newRacingSection(session, &a.lostRaces)}
}

type atomicSection struct{ racingSection }

func (s *atomicSection) Write(ctx context.Context, change *order.Change) ([]store.WrittenProduct, error) {
	setConditions := func(row *store.RowWrite, asRead store.RowState) {
		row.IfRevision = store.MustEqual(asRead.Revision)
		if change.Rows[row.LockKey].NeedsVersionCheck {
			row.IfVersion = store.MustEqual(asRead.Version)
		}
	}
	written, lost, err := s.commitUnlessConflict(ctx, store.Write{Change: change, Relative: true}, setConditions)
	if len(lost) > 0 {
		// Under contention, a write that checks the version would probably lose the next few races too.
		// So the next few critical sections on these rows read under row locks. Each such read subtracts
		// fallbackThreshold from the weight that is added here.
		const lockedReadsAfterLoss = 8
		s.lostRaces.add(lost, lockedReadsAfterLoss*fallbackThreshold)
	}
	return written, err
}
