// Package store has the SQL of products and orders.
//
// A Session is the database's side of one critical section. It offers every step that any strategy
// needs, and package guard chooses among them. fencing.go has the two statements on which safety rests.
//
// Statements that take many rows join with "= ANY (ARRAY[x])" and not "= x". The planner then has only one plan,
// whatever its statistics say. That plan looks the rows up one by one, in the order given.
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
	// LockTTL bounds every statement of a critical section, and ListTimeout every slow read.
	LockTTL, ListTimeout time.Duration
	Metrics              *telemetry.Metrics
	Trace                *telemetry.Trace
	Log                  *slog.Logger
}

// A Store is one instance's access to the products and orders.
type Store struct {
	Config
	// Each kind of work has its own connections, so that one kind cannot starve another.
	// Background is for probes, the sweeper and other housekeeping.
	Writes, Background *postgres.Pool
	lookups, lists     *postgres.Pool
	// direct is for the writes that join no batch.
	direct *postgres.Pool
	// retries limits how many connections of direct may wait for a lock.
	retries *semaphore.Weighted

	endingStalled atomic.Bool
}

// Open returns a store that must be closed. It connects when it first needs to.
func Open(db postgres.Database, config Config) (*Store, error) {
	writes, writesErr := db.WritePool(config.LockTTL)
	background, backgroundErr := db.ReadPool(config.LockTTL)
	lookups, lookupsErr := db.SidePool(4, config.LockTTL)
	lists, listsErr := db.ListPool(config.ListTimeout)
	direct, directErr := db.SidePool(3, config.LockTTL)
	err := errors.Join(writesErr, backgroundErr, lookupsErr, listsErr, directErr)
	if err != nil {
		return nil, err
	}
	return &Store{
		Config:     config,
		Writes:     writes,
		Background: background,
		lookups:    lookups,
		lists:      lists,
		direct:     direct,
		retries:    semaphore.NewWeighted(int64(max(1, direct.Size()-1))),
	}, nil
}

// Close waits until every connection is released, and closes them.
func (s *Store) Close() {
	for _, pool := range []*postgres.Pool{s.Writes, s.Background, s.lookups, s.lists, s.direct} {
		pool.Close()
	}
}

// EndStalledSessions ends the database sessions that hold locks for a stalled instance. Call it after a lock timeout.
// It does nothing while another call is running.
func (s *Store) EndStalledSessions(ctx context.Context) {
	if !s.endingStalled.CompareAndSwap(false, true) {
		return
	}
	defer s.endingStalled.Store(false)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), s.LockTTL)
	defer cancel()

	ended, _ := postgres.EndStalledSessions(ctx, s.Background, s.LockTTL)
	if ended > 0 {
		s.Metrics.EndedSessions.Add(float64(ended))
		s.Log.Warn("ended stalled database sessions", "count", ended)
	}
}
