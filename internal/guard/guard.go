// Package guard prevents conflicting writes to a product. The engine and the store are the same under every strategy.
// The strategies that use a lease differ from each other only in their lock.Locker.
//
// Each family of strategies has a file, which says what it locks and what its write checks:
//
//	lease.go       a lock that can expire, and the fencing check
//	row.go         PostgreSQL's row locks
//	advisory.go    PostgreSQL's advisory locks
//	atomic.go      no lock: the write subtracts
//	optimistic.go  no lock: the write checks the version
//	unguarded.go   no lock and no check, to show that the load test can fail
//
// Under every strategy but atomic, the write stores the stock count that was computed, and does not subtract.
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

// A Section is one critical section. The lock keys that are passed to its methods must be sorted.
type Section interface {
	// Lock acquires each lock that becomes free within the timeout, and returns the lock keys that it missed. Only the
	// first call may have a timeout above 0, or two sections could deadlock.
	//
	// For row locks and advisory locks with a timeout above 0, Lock only queues the statements and returns at once.
	// The wait happens in the session's next round trip. If the wait times out, that round trip fails without saying
	// which lock key was missed.
	Lock(ctx context.Context, lockKeys []stock.LockKey, timeout time.Duration) (missed []stock.LockKey, err error)
	// Read reads the rows of lock keys that Lock has locked. Read fails with store.ErrLockTimeout if a wait times out.
	Read(ctx context.Context, q store.Query) (order.Snapshot, error)
	// Write commits a change to rows that Read returned.
	Write(ctx context.Context, change *order.Change) ([]store.WrittenProduct, error)
	// Release releases the section's leases, if it has any. PostgreSQL's locks end with their transaction instead.
	// Release may be called repeatedly and concurrently.
	Release()
}

// baseSection is embedded in every strategy's Section. By itself, it locks nothing and checks nothing.
type baseSection struct {
	session  *store.Session
	lastRead store.ReadResult
	// timeout is the read's limit on each wait for a row lock. The write uses the same limit.
	timeout time.Duration
	// tokens has the fencing tokens of the section's leases, if there are any.
	tokens map[stock.LockKey]lock.Token
}

func (*baseSection) Lock(context.Context, []stock.LockKey, time.Duration) ([]stock.LockKey, error) {
	return nil, nil
}

func (*baseSection) Release() {}

func (s *baseSection) Read(ctx context.Context, q store.Query) (order.Snapshot, error) {
	return s.readWith(ctx, q, s.session.Read)
}

func (s *baseSection) Write(ctx context.Context, change *order.Change) ([]store.WrittenProduct, error) {
	written, _, err := s.commit(ctx, store.Write{Change: change}, unconditionally, "refusal")
	return written, err
}

// A readFunc is one of the session's ways to read, such as with or without row locks.
type readFunc func(context.Context, store.Query) (store.ReadResult, error)

// readWith reads, and remembers the rows for the write.
func (s *baseSection) readWith(ctx context.Context, q store.Query, read readFunc) (order.Snapshot, error) {
	result, err := read(ctx, q)
	s.lastRead = result
	if err != nil {
		return result.Snapshot, err
	}

	s.timeout = q.Timeout
	for _, lockKey := range q.LockKeys {
		s.trace(&s.lastRead, lockKey, telemetry.TraceEntry{Event: "read"}, 0)
	}
	return result.Snapshot, nil
}

// A conditionSetter sets the preconditions of a row's write, given the row's state when it was read.
type conditionSetter func(row *store.RowWrite, asRead store.RowState)

func unconditionally(*store.RowWrite, store.RowState) {}

// ifUnchanged requires the version and the revision that were read.
func ifUnchanged(row *store.RowWrite, asRead store.RowState) {
	row.IfVersion = store.MustEqual(asRead.Version)
	row.IfRevision = store.MustEqual(asRead.Revision)
}

// commit writes the change, with the preconditions that setConditions puts on each row. If a precondition fails, commit
// records failureEvent in the trace, and returns the lock keys that changedSinceRead finds, along with the error.
func (s *baseSection) commit(
	ctx context.Context, w store.Write, setConditions conditionSetter, failureEvent string,
) (written []store.WrittenProduct, changedByOthers []stock.LockKey, err error) {
	lockKeys := stock.SortLockKeys(slices.Collect(maps.Keys(w.Rows)))
	s.addRowWrites(&w, lockKeys, setConditions)
	w.Timeout = s.timeout

	written, err = s.session.Write(ctx, w)
	s.traceWrites(written)
	if !errors.Is(err, store.ErrRowsChanged) {
		return written, nil, err
	}

	failure := telemetry.TraceEntry{Event: failureEvent, Refused: "write"}
	for _, lockKey := range lockKeys {
		s.trace(&s.lastRead, lockKey, failure, w.Rows[lockKey].Delta.Available)
	}
	changedByOthers, readErr := s.changedSinceRead(ctx, lockKeys)
	if readErr != nil {
		return nil, nil, readErr
	}
	return nil, changedByOthers, err
}

// addRowWrites adds to w the counts and the conditions of each lock key's row.
func (s *baseSection) addRowWrites(w *store.Write, lockKeys []stock.LockKey, setConditions conditionSetter) {
	for _, lockKey := range lockKeys {
		row := store.RowWrite{LockKey: lockKey, Counts: w.Rows[lockKey].Delta}
		setConditions(&row, s.lastRead.RowStates[lockKey])
		if lockKey.Kind == stock.GroupKind {
			w.Groups = append(w.Groups, row)
			continue
		}
		if !w.Relative {
			row.Counts = row.Plus(s.lastRead.Products[lockKey.Name].Counts)
		}
		w.Products = append(w.Products, row)
	}
}

// changedSinceRead filters lockKeys, in place, down to the rows that another critical section has changed. A row with a
// new revision is left out, because an import may have changed it. An import does not take the strategy's lock, so its
// change does not show that the lock failed.
func (s *baseSection) changedSinceRead(ctx context.Context, lockKeys []stock.LockKey) ([]stock.LockKey, error) {
	current, err := s.session.Read(ctx, store.Query{LockKeys: lockKeys})
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(lockKeys, func(lockKey stock.LockKey) bool {
		before, after := s.lastRead.RowStates[lockKey], current.RowStates[lockKey]
		return after.Version == before.Version || after.Revision != before.Revision
	}), nil
}

func (s *baseSection) traceWrites(written []store.WrittenProduct) {
	for _, row := range written {
		s.session.Trace.Record(telemetry.TraceEntry{
			Event:   "write",
			SKU:     row.SKU,
			Token:   int64(s.tokens[stock.ProductLockKey(row.SKU)]),
			Version: row.Version,
			Stock:   row.Available,
		})
	}
}

// trace records an entry in the trace, with the product's state in r. delta is what the traced event would add to the
// available units. Limit groups are not traced.
func (s *baseSection) trace(r *store.ReadResult, lockKey stock.LockKey, entry telemetry.TraceEntry, delta int64) {
	if s.session.Trace == nil || lockKey.Kind != stock.ProductKind {
		return
	}
	if p, found := r.Products[lockKey.Name]; found {
		entry.SKU = p.SKU
		entry.Token = int64(s.tokens[lockKey])
		entry.Version = r.RowStates[lockKey].Version
		entry.Stock = p.Available + delta
		s.session.Trace.Record(entry)
	}
}
