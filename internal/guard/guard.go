// Package guard prevents conflicting writes to a product. Strategies differ only in this package.
//
// Each family of strategies has a file, which says what it locks and what its write checks:
//
//	lease.go       a lock that can expire, and the fencing check
//	row.go         the rows' own locks
//	advisory.go    PostgreSQL's advisory locks
//	atomic.go      no lock: the write subtracts
//	optimistic.go  no lock: the write checks the version
//	unguarded.go   nothing, to show that the load test can fail
//
// Under every strategy but atomic, the write stores the stock that was computed, and does not subtract.
// A subtraction would be safe by itself, and so would prove nothing about the lock.
package guard

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"shop/internal/lock"
	"shop/internal/order"
	"shop/internal/stock"
	"shop/internal/store"
	"shop/internal/telemetry"
)

// A Guard is one strategy. It is safe for concurrent use.
type Guard interface {
	// Enter begins a critical section, with nothing locked yet.
	Enter(*store.Session) Section
}

// A Section is one critical section. Its methods take the lock keys of products and limit groups, always sorted.
type Section interface {
	// Lock locks the lock keys that become free within the timeout, and returns the other lock keys.
	// Only the first call may wait, or two sections could deadlock.
	// A wait in PostgreSQL is sent with the session's next round trip. If that wait times out, the round trip
	// fails, and does not say which lock key was missed.
	Lock(ctx context.Context, lockKeys []stock.LockKey, timeout time.Duration) (missed []stock.LockKey, err error)
	// Read reads the rows of lock keys that Lock has locked. Read fails with store.ErrLockTimeout if a wait times out.
	Read(ctx context.Context, q store.Query) (order.Snapshot, error)
	// Write commits a change to rows that Read returned.
	Write(ctx context.Context, change *order.Change) ([]store.WrittenProduct, error)
	// Release gives up the locks that outlive the session. Release may be called repeatedly and concurrently.
	Release()
}

// section is what all families have in common. By itself, a section locks nothing and checks nothing.
type section struct {
	session *store.Session
	reading store.Reading
	timeout time.Duration
	// tokens has the fencing tokens of the section's leases, if there are any.
	tokens map[stock.LockKey]lock.Token
}

func (*section) Lock(context.Context, []stock.LockKey, time.Duration) ([]stock.LockKey, error) {
	return nil, nil
}

func (*section) Release() {}

func (s *section) Read(ctx context.Context, q store.Query) (order.Snapshot, error) {
	return s.readWith(ctx, q, s.session.Read)
}

func (s *section) Write(ctx context.Context, change *order.Change) ([]store.WrittenProduct, error) {
	written, _, err := s.commit(ctx, store.Write{Change: change}, unconditionally, "refusal")
	return written, err
}

// A readFunc is one of the session's ways to read, such as with or without row locks.
type readFunc func(context.Context, store.Query) (store.Reading, error)

// readWith reads, and remembers the rows for the write.
func (s *section) readWith(ctx context.Context, q store.Query, read readFunc) (order.Snapshot, error) {
	reading, err := read(ctx, q)
	s.reading = reading
	if err != nil {
		return reading.Snapshot, err
	}

	s.timeout = q.Timeout
	for _, lockKey := range q.LockKeys {
		s.trace(&s.reading, lockKey, telemetry.Step{Event: "read"}, 0)
	}
	return reading.Snapshot, nil
}

// conditions sets what the write of a row checks, given the row as it was read.
type conditions func(row *store.RowWrite, read store.RowState)

func unconditionally(*store.RowWrite, store.RowState) {}

// ifUnchanged requires the version and the revision that were read.
func ifUnchanged(row *store.RowWrite, read store.RowState) {
	row.IfVersion = store.Equals(read.Version)
	row.IfRevision = store.Equals(read.Revision)
}

// commit writes the change, with the conditions that check sets on each row.
// If a condition fails, commit traces failureEvent and returns the lock keys that another writer changed.
func (s *section) commit(
	ctx context.Context, w store.Write, check conditions, failureEvent string,
) (written []store.WrittenProduct, changedByOthers []stock.LockKey, err error) {
	lockKeys := stock.SortLockKeys(slices.Collect(maps.Keys(w.Rows)))
	s.addRowWrites(&w, lockKeys, check)
	w.Timeout = s.timeout

	written, err = s.session.Write(ctx, w)
	s.traceWrites(written)
	if !errors.Is(err, store.ErrStaleToken) {
		return written, nil, err
	}

	failure := telemetry.Step{Event: failureEvent, Refused: "write"}
	for _, lockKey := range lockKeys {
		s.trace(&s.reading, lockKey, failure, w.Rows[lockKey].Delta.Available)
	}
	changedByOthers, readErr := s.changedSinceRead(ctx, lockKeys)
	if readErr != nil {
		return nil, nil, readErr
	}
	return nil, changedByOthers, err
}

// addRowWrites adds to w the counts and the conditions of each lock key's row.
func (s *section) addRowWrites(w *store.Write, lockKeys []stock.LockKey, check conditions) {
	for _, lockKey := range lockKeys {
		row := store.RowWrite{LockKey: lockKey, Counts: w.Rows[lockKey].Delta}
		check(&row, s.reading.RowStates[lockKey])
		if lockKey.Kind == stock.GroupKind {
			w.Groups = append(w.Groups, row)
			continue
		}
		if !w.Relative {
			row.Counts = row.Plus(s.reading.Products[lockKey.Name].Counts)
		}
		w.Products = append(w.Products, row)
	}
}

// changedSinceRead filters lockKeys, in place, down to the rows that another critical section has changed.
// An import takes no lock, so a row that an import has revised is left out.
func (s *section) changedSinceRead(ctx context.Context, lockKeys []stock.LockKey) ([]stock.LockKey, error) {
	current, err := s.session.Read(ctx, store.Query{LockKeys: lockKeys})
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(lockKeys, func(lockKey stock.LockKey) bool {
		before, after := s.reading.RowStates[lockKey], current.RowStates[lockKey]
		return after.Version == before.Version || after.Revision != before.Revision
	}), nil
}

func (s *section) traceWrites(written []store.WrittenProduct) {
	for _, row := range written {
		s.session.Trace.Record(telemetry.Step{
			Event:   "write",
			SKU:     row.SKU,
			Token:   int64(s.tokens[stock.ProductLockKey(row.SKU)]),
			Version: row.Version,
			Stock:   row.Available,
		})
	}
}

// trace records a step on a product of the reading. change is what the step would add to the available stock.
func (s *section) trace(r *store.Reading, lockKey stock.LockKey, step telemetry.Step, change int64) {
	if s.session.Trace == nil || lockKey.Kind != stock.ProductKind {
		return
	}
	if p, found := r.Products[lockKey.Name]; found {
		step.SKU = p.SKU
		step.Token = int64(s.tokens[lockKey])
		step.Version = r.RowStates[lockKey].Version
		step.Stock = p.Available + change
		s.session.Trace.Record(step)
	}
}
