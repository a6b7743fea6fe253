package store

import (
	"context"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"

	"shop/internal/postgres"
)

// A Session keeps one connection for a whole critical section. It never waits for a second connection from the write
// pool, so sessions cannot deadlock by exhausting that pool.
type Session struct {
	*Store
	conn *postgres.Conn
	// pending holds the statements that the next round trip will send.
	pending       pgx.Batch
	inTransaction bool
	// lockTimeout is the lock_timeout that is already set in the open transaction.
	lockTimeout time.Duration
	// sawLockTimeout says that a wait for a lock timed out, so the lock's holder may have stalled.
	sawLockTimeout bool
}

// NewSession acquires a connection from the write pool. If it succeeds, the caller must close the session.
func (s *Store) NewSession(ctx context.Context) (*Session, error) {
	conn, err := s.WritePool.Acquire(ctx)
	return &Session{Store: s, conn: conn}, Classify(err)
}

// Close rolls back an open transaction and releases the connection, even if ctx has ended. If a wait for a lock has
// timed out, Close also calls EndStalledSessions.
func (s *Session) Close(ctx context.Context) {
	s.conn.Release()
	if s.sawLockTimeout {
		s.EndStalledSessions(ctx)
	}
}

// Begin puts all later statements into one transaction, which Write commits.
// Without Begin, each round trip is a transaction of its own.
func (s *Session) Begin() {
	if !s.inTransaction {
		s.inTransaction = true
		s.lockTimeout = 0
		s.pending.Queue(`BEGIN`)
	}
}

// AwaitStandby rolls back any open transaction, and then waits until everything that the session has read would survive
// a failover. Call it before answering from a read that no write has followed.
func (s *Session) AwaitStandby(ctx context.Context) error {
	if err := s.rollBack(ctx); err != nil {
		return err
	}
	return Classify(s.conn.AwaitStandby(ctx))
}

// rollBack rolls back the open transaction, if there is one, which releases its locks.
func (s *Session) rollBack(ctx context.Context) error {
	if !s.inTransaction {
		return nil
	}
	s.inTransaction = false
	s.pending.Queue(`ROLLBACK`)
	return s.Flush(ctx)
}

// setLockTimeout limits each wait for a lock until the end of the transaction.
//
// The wait has to end through PostgreSQL's lock_timeout, because cancelling a query would close the connection. A
// caller therefore cannot interrupt the wait, so the timeout is capped. It is at least 1 ms, because PostgreSQL treats
// 0 as no timeout.
func (s *Session) setLockTimeout(timeout time.Duration) {
	timeout = min(timeout, s.LockTTL/2, 2*time.Second)
	timeout = max(timeout, time.Millisecond)
	if !s.inTransaction || s.lockTimeout != timeout {
		s.lockTimeout = timeout
		s.pending.Queue(`SELECT set_config('lock_timeout', $1, true)`, strconv.FormatInt(timeout.Milliseconds(), 10))
	}
}

// Flush sends the pending statements, if there are any, in one round trip. After an error, the caller may only close
// the session.
func (s *Session) Flush(ctx context.Context) error { return Classify(s.send(ctx)) }

// send is like Flush, but does not classify the error.
func (s *Session) send(ctx context.Context) error {
	if s.pending.Len() == 0 {
		return nil
	}
	b := s.pending
	s.pending = pgx.Batch{}
	err := s.conn.Send(ctx, &b)
	s.sawLockTimeout = s.sawLockTimeout || postgres.IsLockTimeout(err)
	return err
}
