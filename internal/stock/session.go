package stock

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"

	"shop/internal/postgres"
)

var (
	// ErrUnknown says that a write was sent and may have been committed.
	ErrUnknown = errors.New("the outcome of the write is unknown")
	// ErrAgain says that nothing was written because of another writer. Read and decide again.
	ErrAgain = errors.New("another writer came first")
)

// Blocked is an ErrAgain after a wait for a lock ran out.
type Blocked struct {
	// Names are those that someone else still had afterwards. There may be none.
	Names []string
}

func (b *Blocked) Error() string { return "a lock did not come in time" }

func (b *Blocked) Unwrap() error { return ErrAgain }

// A Session is the database's side of one hold. It keeps one connection
// throughout, so a hold never waits for a second while it has one.
type Session struct {
	Store *Store

	conn *postgres.Conn
	// next has the statements that go with the next round trip.
	next          pgx.Batch
	inTransaction bool
	// lockTimeout is the bound that the open transaction has already.
	lockTimeout time.Duration
	// waitedInVain says that a lock's holder may have stalled.
	waitedInVain bool
}

// Open waits for a connection. It comes before any lock, so an instance that has lost its database contends for none.
func (s *Store) Open(ctx context.Context) (*Session, error) {
	conn, err := s.Writes.Acquire(ctx)
	if err != nil {
		return nil, fmt.Errorf("PostgreSQL: %w", err)
	}
	return &Session{Store: s, conn: conn}, nil
}

// Close ends an open transaction and gives the connection back, whatever has become of ctx.
func (s *Session) Close(ctx context.Context) {
	s.conn.Release()
	if s.waitedInVain {
		s.Store.Unblock(ctx)
	}
}

// Begin puts all that follows into one transaction, which Write commits. Without it, each round trip is its own.
func (s *Session) Begin() {
	if !s.inTransaction {
		s.inTransaction, s.lockTimeout = true, 0
		s.next.Queue(`BEGIN`)
	}
}

// rollBack gives up the transaction, and every lock that it has.
func (s *Session) rollBack(ctx context.Context) error {
	if !s.inTransaction {
		return nil
	}
	s.inTransaction = false
	s.next.Queue(`ROLLBACK`)
	return s.flush(ctx)
}

// waitAtMost bounds each wait for a lock in the next round trip. PostgreSQL ends
// the wait, since cancelling would destroy the connection. So the bound is short even if the caller is patient.
func (s *Session) waitAtMost(patience time.Duration) {
	limit := max(min(patience, s.Store.TTL/2, 2*time.Second), time.Millisecond)
	if !s.inTransaction || s.lockTimeout != limit {
		s.lockTimeout = limit
		s.next.Queue(`SELECT set_config('lock_timeout', $1, true)`, strconv.FormatInt(limit.Milliseconds(), 10))
	}
}

func (s *Session) flush(ctx context.Context) error {
	b := s.next
	s.next = pgx.Batch{}
	if err := s.conn.Send(ctx, &b); err != nil {
		return fmt.Errorf("PostgreSQL: %w", err)
	}
	return nil
}

// explain turns the errors that another writer causes into ErrAgain. names are those whose rows the round trip locked.
func (s *Session) explain(ctx context.Context, err error, names []string) error {
	switch {
	case postgres.KeyClash(err):
		s.Store.Metrics.Conflicts.Inc()
		return ErrAgain
	case postgres.DuplicateID(err):
		return fmt.Errorf("%w; a sequence is behind its table, as after a move by logical replication: correct it with setval", err)
	case !postgres.LockTimeout(err):
		return err
	}
	s.waitedInVain = true
	if err := s.rollBack(ctx); err != nil {
		return err
	}
	if len(names) <= 1 {
		return &Blocked{Names: names}
	}
	stuck, err := s.CheckRows(ctx, names, 0)
	if err != nil {
		return err
	}
	return &Blocked{Names: stuck}
}

// Query runs further reads, queued by queue.
func (s *Session) Query(ctx context.Context, queue func(*pgx.Batch)) error {
	if queue(&s.next); s.next.Len() == 0 {
		return nil
	}
	return s.explain(ctx, s.flush(ctx), nil)
}

// AwaitStandby ends a hold that wrote nothing. It returns once all that the hold has read would survive a failover.
func (s *Session) AwaitStandby(ctx context.Context) error {
	if err := s.rollBack(ctx); err != nil {
		return err
	}
	if err := s.conn.AwaitStandby(ctx); err != nil {
		return fmt.Errorf("PostgreSQL: %w", err)
	}
	return nil
}
