package guard

import (
	"context"

	"shop/internal/order"
	"shop/internal/store"
)

// Unguarded locks nothing, and its write checks nothing. The batcher still serializes an instance's batches for each
// product, so an oversell needs two instances, or engine.Config.NeverBatches.
func Unguarded() Guard { return unguarded{} }

type unguarded struct{}

func (unguarded) Enter(session *store.Session) Section { return &baseSection{session: session} }

// ReadOnly locks nothing, and fails every write with store.ErrConflict, so that the batch is retried.
// Under any strategy, the engine uses ReadOnly for a batch that is expected to change nothing.
func ReadOnly() Guard { return readOnly{} }

type readOnly struct{}

func (readOnly) Enter(session *store.Session) Section {
	return &readOnlySection{baseSection{session: session}}
}

type readOnlySection struct{ baseSection }

func (s *readOnlySection) Read(ctx context.Context, q store.Query) (order.Snapshot, error) {
	result, err := s.session.Read(ctx, q)
	return result.Snapshot, err
}

func (*readOnlySection) Write(context.Context, *order.Change) ([]store.WrittenProduct, error) {
	return nil, store.ErrConflict
}
