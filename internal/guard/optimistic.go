package guard

import (
	"context"
	"maps"
	"slices"

	"shop/internal/order"
	"shop/internal/store"
)

// Optimistic takes no lock. The write stores the computed stock count only if the version is unchanged since the read.
// If another writer came first, the engine reads and decides again.
// After two lost races in a row, the next attempt reads under row locks.
func Optimistic() Guard { return &optimistic{} }

type optimistic struct{ lostRaces refusalHistory }

func (o *optimistic) Enter(session *store.Session) Section {
	return &optimisticSection{newRacingSection(session, &o.lostRaces)}
}

type optimisticSection struct{ racingSection }

func (s *optimisticSection) Write(ctx context.Context, change *order.Change) ([]store.WrittenProduct, error) {
	written, lost, err := s.commitUnlessConflict(ctx, store.Write{Change: change}, ifUnchanged)
	switch {
	case err == nil:
		s.lostRaces.forget(change)
	case len(lost) > 0:
		// The loss counts against every lock key of the change, since a large cart could lose on a different product
		// each time.
		s.lostRaces.add(slices.Collect(maps.Keys(change.Rows)), refusedWriteWeight)
	}
	return written, err
}
