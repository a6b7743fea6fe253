package guard

import (
	"context"

	"shop/internal/order"
	"shop/internal/store"
)

// Unguarded locks nothing, and its write checks nothing.
// An instance still gives a product to one batch at a time, so an oversell needs two instances or unbatched requests.
func Unguarded() Guard { return unguarded{} }

type unguarded struct{}

func (unguarded) Enter(session *store.Session) Section { return &section{session: session} }

// ReadOnly locks nothing, and refuses to write.
// Under any strategy, the engine uses ReadOnly for a batch that is expected to change nothing.
func ReadOnly() Guard { return readOnly{} }

type readOnly struct{}

func (readOnly) Enter(session *store.Session) Section {
	return &readOnlySection{section{session: session}}
}

type readOnlySection struct{ section }

func (s *readOnlySection) Read(ctx context.Context, q store.Query) (order.Snapshot, error) {
	reading, err := s.session.Read(ctx, q)
	return reading.Snapshot, err
}

func (*readOnlySection) Write(context.Context, *order.Change) ([]store.WrittenProduct, error) {
	return nil, store.ErrConflict
}
