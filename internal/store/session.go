package store

import (
	"context"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"

	"shop/internal/postgres"
)

// A Session keeps one connection for a whole critical section. It never waits for another connection meanwhile.
type Session struct {
	*Store
	conn *postgres.Conn
	// next has the statements that go with the next round trip.
	next          pgx.Batch
	inTransaction bool
	// lockTimeout is the lock_timeout that is already set in the open transaction.
	lockTimeout time.Duration
	// timedOut says that a wait for a lock ran out, so its holder may have stalled.
	timedOut bool
}

// NewSession waits for a connection.
func (s *Store) NewSession(ctx context.Context) (*Session, error) {
	conn, err := s.Writes.Acquire(ctx)
	return &Session{Store: s, conn: conn}, Classify(err)
}

// Close rolls back an open transaction and releases the connection, even if ctx has ended.
func (s *Session) Close(ctx context.Context) {
	s.conn.Release()
	if s.timedOut {
		s.EndStalledSessions(ctx)
	}
}

// Begin puts all later statements into one transaction, which Write commits.
// Without Begin, each round trip is a transaction of its own.
func (s *Session) Begin() {
	if !s.inTransaction {
		s.inTransaction = true
		s.lockTimeout = 0
		s.next.Queue(`BEGIN`)
	}
}

// AwaitStandby ends a session that wrote nothing. It returns once all that it has read would survive a failover.
func (s *Session) AwaitStandby(ctx context.Context) error {
	if err := s.rollBack(ctx); err != nil {
		return err
	}
	return Classify(s.conn.AwaitStandby(ctx))
}

// rollBack gives up the transaction, and every lock that it has.
func (s *Session) rollBack(ctx context.Context) error {
	if !s.inTransaction {
		return nil
	}
	s.inTransaction = false
	s.next.Queue(`ROLLBACK`)
	return s.Flush(ctx)
}

// setLockTimeout bounds each wait for a lock in the next round trip. PostgreSQL must end the wait, since
// cancelling would destroy the connection. So the bound is short even if the caller's timeout is long.
func (s *Session) setLockTimeout(timeout time.Duration) {
	timeout = max(min(timeout, s.LockTTL/2, 2*time.Second), time.Millisecond)
	if !s.inTransaction || s.lockTimeout != timeout {
		s.lockTimeout = timeout
		s.next.Queue(`SELECT set_config('lock_timeout', $1, true)`, strconv.FormatInt(timeout.Milliseconds(), 10))
	}
}

// Flush makes the next round trip now, if anything is queued. After an error, the session is good only for Close.
func (s *Session) Flush(ctx context.Context) error { return Classify(s.send(ctx)) }

func (s *Session) send(ctx context.Context) error {
	if s.next.Len() == 0 {
		return nil
	}
	b := s.next
	s.next = pgx.Batch{}
	err := s.conn.Send(ctx, &b)
	s.timedOut = s.timedOut || postgres.IsLockTimeout(err)
	return err
}
