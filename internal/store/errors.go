package store

import (
	"errors"
	"fmt"

	"github.com/google/uuid"

	"shop/internal/postgres"
)

// These are the errors of a write. After any error except ErrOutcomeUnknown, nothing was written.
var (
	// ErrOutcomeUnknown says that a write was sent, and may have been committed.
	ErrOutcomeUnknown = errors.New("the outcome of the write is unknown")
	// ErrConflict says that the write conflicted with another transaction. The caller should read and decide again. The
	// next four errors wrap it.
	ErrConflict = errors.New("another writer came first")
	// ErrRowsChanged says that a row no longer met the write's conditions. For example, a later holder has claimed the
	// row, an optimistic write has lost a race, or a product to be created already exists.
	ErrRowsChanged = fmt.Errorf("a row has changed since it was read: %w", ErrConflict)
	// ErrIdempotencyKeyInUse says that another write has just stored the same idempotency key.
	ErrIdempotencyKeyInUse = fmt.Errorf("an idempotency key is in use: %w", ErrConflict)
	// ErrDeadlock says that PostgreSQL aborted a statement to break a deadlock.
	ErrDeadlock = fmt.Errorf("a deadlock: %w", ErrConflict)
	// ErrLockTimeout says that a wait for a lock in PostgreSQL timed out.
	ErrLockTimeout = fmt.Errorf("timed out waiting for a lock: %w", ErrConflict)
	// ErrRejected says that the write failed permanently, for example because it violates a constraint.
	ErrRejected = errors.New("PostgreSQL rejected the write")
	// ErrSequenceBehind says that a sequence returned an id that its table already has. It wraps ErrRejected, but no
	// request is at fault.
	ErrSequenceBehind = fmt.Errorf("%w: a sequence is behind its table, which can happen after logical replication; "+
		"restart an instance, or correct the sequence with setval", ErrRejected)
)

// A BlockedWriteError says that a write timed out waiting for a row lock, and that the row is neither a product nor a
// limit group. Only a transaction from outside the service holds such a lock for long. The error wraps ErrConflict.
type BlockedWriteError struct {
	// Orders lists the locked orders. The list is empty if the wait was for another row, such as a holding.
	Orders []uuid.UUID
}

func (*BlockedWriteError) Error() string { return "another transaction has locked a row of the write" }

func (*BlockedWriteError) Unwrap() error { return ErrConflict }

// requireAllFailed is the SQLSTATE that the SQL function require_all raises. The migrations define that function.
// A statement calls require_all(written, wanted) to abort its transaction unless it has written every row.
const requireAllFailed = "SH001"

// Classify maps an error from PostgreSQL to the matching error of this package. If none matches, Classify adds the
// prefix "PostgreSQL:". It returns err unchanged if err is not from the server, or wraps ErrOutcomeUnknown.
func Classify(err error) error {
	switch {
	case postgres.SQLState(err) == "" || errors.Is(err, ErrOutcomeUnknown):
		return err
	case postgres.SQLState(err) == requireAllFailed:
		return ErrRowsChanged
	case postgres.IsLockTimeout(err):
		return ErrLockTimeout
	case postgres.IsDeadlock(err):
		return errors.Join(ErrDeadlock, err)
	case postgres.IsDuplicateIn(err, "idempotency_keys"):
		return ErrIdempotencyKeyInUse
	case postgres.IsDuplicateIn(err, "movements"), postgres.IsDuplicateIn(err, "event_writes"):
		return errors.Join(ErrSequenceBehind, err)
	case postgres.IsRejected(err):
		return errors.Join(ErrRejected, err)
	}
	return fmt.Errorf("PostgreSQL: %w", err)
}

// ClassifyCommit is like Classify, for a round trip that includes a commit. The error wraps ErrOutcomeUnknown unless
// the server has reported a rollback.
func ClassifyCommit(err error) error {
	if err != nil && !postgres.IsRolledBack(err) {
		return errors.Join(ErrOutcomeUnknown, err)
	}
	return Classify(err)
}
