package guard

import (
	"context"
	"maps"
	"slices"

	"shop/internal/order"
	"shop/internal/store"
)

// Optimistic takes no lock. The write stores the computed stock only if the version is unchanged since the read.
// If another writer came first, the engine reads and decides again.
// After two lost races in a row, the next attempt is a fallback.
func Optimistic() Guard { return &optimistic{} }

type optimistic struct{ losses refusals }

func (o *optimistic) Enter(session *store.Session) Section {
	return &optimisticSection{enterRace(session, &o.losses)}
}

type optimisticSection struct{ racingSection }

func (s *optimisticSection) Write(ctx context.Context, change *order.Change) ([]store.WrittenProduct, error) {
	written, lost, err := s.race(ctx, store.Write{Change: change}, ifUnchanged)
	switch {
	case err == nil:
		s.losses.forget(change)
	case len(lost) > 0:
		// The loss counts against every lock key, since a large cart could lose on a different product each time.
		s.losses.add(slices.Collect(maps.Keys(change.Rows)), refusedWrite)
	}
	return written, err
}
