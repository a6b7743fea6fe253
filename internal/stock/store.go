// Package stock keeps products, and has the SQL by which holds lock, read and write them.
//
// A hold is one turn at some products. Its Session offers every step that any
// strategy needs, the fence (fence.go) among them. Package guard chooses which to take.
package stock

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"shop/internal/postgres"
	"shop/internal/telemetry"
)

// A Store is the products of one database.
type Store struct {
	// Writes is for holds, Reads for quick look-ups, and Lists for reads that can be slow.
	Writes, Reads, Lists *postgres.Pool
	// TTL bounds every statement of a hold.
	TTL     time.Duration
	Metrics *telemetry.Metrics
	Trace   *telemetry.Trace
	Log     *slog.Logger

	unblocking atomic.Bool
}

// Unblock ends stalled sessions after a wait for a lock has timed out, one search at a time.
func (s *Store) Unblock(ctx context.Context) {
	if !s.unblocking.CompareAndSwap(false, true) {
		return
	}
	defer s.unblocking.Store(false)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), s.TTL)
	defer cancel()
	if ended, _ := postgres.EndStalledSessions(ctx, s.Reads, s.TTL); ended > 0 {
		s.Metrics.EndedSessions.Add(float64(ended))
		s.Log.Warn("ended stalled database sessions", "count", ended)
	}
}
