// Package guard keeps the writers of a product apart. Strategies differ only here.
//
// Each family of strategies has a file, which says what it locks and what its write checks:
//
//	lease.go       a lock that can expire, and the fencing check
//	row.go         the rows' own locks
//	advisory.go    PostgreSQL's advisory locks
//	atomic.go      no lock: the write subtracts
//	optimistic.go  no lock: the write checks the version
//	control.go     nothing, to show that the load test can fail
//
// Under all but atomic, the write stores the stock that it computed, and does not
// subtract. A subtraction would be safe by itself, and so prove nothing about the lock.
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

// A Section is one critical section. Its keys are those of products and limit groups, and always sorted.
type Section interface {
	// Lock locks those of the keys that come within the timeout, and returns the others.
	// Only the first call may wait, or two sections could deadlock.
	// A wait in PostgreSQL names no key: it goes with the session's next round trip, and can fail that.
	Lock(ctx context.Context, keys []stock.LockKey, timeout time.Duration) (missed []stock.LockKey, err error)
	// Read reads keys that Lock has locked. It fails with store.ErrLockTimeout if it waits in vain.
	Read(ctx context.Context, q store.Query) (order.Snapshot, error)
	// Write commits a change to rows that Read returned.
	Write(ctx context.Context, change *order.Change) ([]store.WrittenProduct, error)
	// Release gives up the locks that outlive the session. It may be repeated, also at the same time.
	Release()
}

// section is what all families have in common. By itself it locks nothing and checks nothing.
type section struct {
	session *store.Session
	reading store.Reading
	timeout time.Duration
	// tokens are the fencing tokens of its leases, if it has any.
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
	written, _, err := s.commit(ctx, store.Write{Change: change}, func(*store.RowWrite, store.RowState) {}, "refusal")
	return written, err
}

// readWith reads, and remembers the rows for the write.
func (s *section) readWith(ctx context.Context, q store.Query, read func(context.Context, store.Query) (store.Reading, error)) (order.Snapshot, error) {
	var err error
	if s.reading, err = read(ctx, q); err == nil {
		s.timeout = q.Timeout
		for _, key := range q.LockKeys {
			s.trace(&s.reading, key, telemetry.Step{Event: "read"}, 0)
		}
	}
	return s.reading.Snapshot, err
}

// conditions sets what the write of a row checks, given the row as it was read.
type conditions func(row *store.RowWrite, read store.RowState)

// commit writes the change, with the conditions that check sets on each row. If those fail, it traces failureEvent,
// and also returns the keys that another critical section has changed.
// An import takes no lock, so the rows that one has revised are not among them.
func (s *section) commit(
	ctx context.Context, w store.Write, check conditions, failureEvent string,
) (written []store.WrittenProduct, changedByOthers []stock.LockKey, err error) {
	keys := stock.SortLockKeys(slices.Collect(maps.Keys(w.Rows)))
	for _, key := range keys {
		row := store.RowWrite{LockKey: key, Counts: w.Rows[key].Delta}
		check(&row, s.reading.RowStates[key])
		if key.Kind == stock.GroupKind {
			w.Groups = append(w.Groups, row)
			continue
		}
		if !w.Relative {
			row.Counts = row.Plus(s.reading.Products[key.Name].Counts)
		}
		w.Products = append(w.Products, row)
	}
	w.Timeout = s.timeout

	written, err = s.session.Write(ctx, w)
	for _, row := range written {
		token := s.tokens[stock.ProductLockKey(row.SKU)]
		s.session.Trace.Record(telemetry.Step{Event: "write", SKU: row.SKU, Token: int64(token), Version: row.Version, Stock: row.Available})
	}
	if !errors.Is(err, store.ErrStaleToken) {
		return written, nil, err
	}
	for _, key := range keys {
		s.trace(&s.reading, key, telemetry.Step{Event: failureEvent, Refused: "write"}, w.Rows[key].Delta.Available)
	}
	now, readErr := s.session.Read(ctx, store.Query{LockKeys: keys})
	if readErr != nil {
		return nil, nil, readErr
	}
	return nil, slices.DeleteFunc(keys, func(key stock.LockKey) bool {
		before, after := s.reading.RowStates[key], now.RowStates[key]
		return after.Version == before.Version || after.Revision != before.Revision
	}), err
}

// trace records a step on a product of the reading. change is what the step would do to its stock.
func (s *section) trace(r *store.Reading, key stock.LockKey, step telemetry.Step, change int64) {
	if s.session.Trace == nil || key.Kind != stock.ProductKind {
		return
	}
	if p, found := r.Products[key.Name]; found {
		step.SKU, step.Token, step.Version, step.Stock = p.SKU, int64(s.tokens[key]), r.RowStates[key].Version, p.Available+change
		s.session.Trace.Record(step)
	}
}
