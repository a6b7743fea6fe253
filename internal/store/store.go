// Package store contains the SQL that reads and writes products and orders.
//
// A Session is the database's side of one critical section. It offers every operation that any strategy needs, and
// package guard chooses among them. The two statements that prevent overselling, the claim and the write, are in
// fencing.go.
//
// Two SQL idioms appear throughout. Both force a particular query plan, whatever the planner's statistics say:
//   - A join on "= ANY (ARRAY[x])" means the same as "= x", but rules out hash joins and merge joins. The rows are
//     looked up one by one, in the order given, and so are also locked in that order.
//   - "OFFSET 0" keeps the planner from merging a subquery into the outer query. A correlated subquery then runs as an
//     index lookup for each outer row.
package store

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"shop/internal/postgres"
	"shop/internal/telemetry"
)

// Config is what a Store needs besides its database.
type Config struct {
	// LockTTL is the timeout for each round trip of a critical section, and for an idle transaction. ListTimeout is the
	// timeout for reading a page of orders.
	LockTTL, ListTimeout time.Duration
	Metrics              *telemetry.Metrics
	Trace                *telemetry.Trace
	Log                  *slog.Logger
}

// A Store is one instance's access to the products and orders.
type Store struct {
	Config
	// Each kind of work has its own pool, so that one kind cannot starve another. WritePool is for critical sections.
	// BackgroundPool is for health checks, the search for overdue orders and other housekeeping.
	WritePool, BackgroundPool *postgres.Pool
	// listPool is for lists of orders, and lookupPool is for the API's other reads.
	lookupPool, listPool *postgres.Pool
	// directPool is for the writes that bypass the batch queue. See DirectWriter.
	directPool *postgres.Pool
	// retrySlots limits how many connections of directPool may wait for a lock.
	retrySlots *semaphore.Weighted

	isEndingStalledSessions atomic.Bool
}

// Open returns a store that must be closed. It connects when it first needs to.
func Open(db postgres.Database, config Config) (*Store, error) {
	writes, writesErr := db.WritePool(config.LockTTL)
	background, backgroundErr := db.BackgroundPool(config.LockTTL)
	lookups, lookupsErr := db.DedicatedPool(4, config.LockTTL)
	lists, listsErr := db.ListPool(config.ListTimeout)
	direct, directErr := db.DedicatedPool(3, config.LockTTL)
	err := errors.Join(writesErr, backgroundErr, lookupsErr, listsErr, directErr)
	if err != nil {
		closePools(writes, background, lookups, lists, direct)
		return nil, err
	}
	return &Store{
		Config:         config,
		WritePool:      writes,
		BackgroundPool: background,
		lookupPool:     lookups,
		listPool:       lists,
		directPool:     direct,
		retrySlots:     semaphore.NewWeighted(int64(max(1, direct.Size()-1))),
	}, nil
}

// Close waits until every connection is released, and closes them.
func (s *Store) Close() {
	closePools(s.WritePool, s.BackgroundPool, s.lookupPool, s.listPool, s.directPool)
}

// closePools closes every pool that is not nil.
func closePools(pools ...*postgres.Pool) {
	for _, pool := range pools {
		if pool != nil {
			pool.Close()
		}
	}
}

// EndStalledSessions ends the database sessions that hold locks for a stalled instance. Call it after a lock timeout.
// It does nothing while another call is running.
func (s *Store) EndStalledSessions(ctx context.Context) {
	if !s.isEndingStalledSessions.CompareAndSwap(false, true) {
		return
	}
	defer s.isEndingStalledSessions.Store(false)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), s.LockTTL)
	defer cancel()

	// The error is ignored because the next lock timeout causes another attempt.
	ended, _ := postgres.EndStalledSessions(ctx, s.BackgroundPool, s.LockTTL)
	if ended > 0 {
		s.Metrics.EndedSessions.Add(float64(ended))
		s.Log.Warn("ended stalled database sessions", "count", ended)
	}
}
