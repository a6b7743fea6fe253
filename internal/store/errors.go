package store

import (
	"errors"
	"fmt"

	"github.com/google/uuid"

	"shop/internal/postgres"
)

// After any error but ErrUnknown, nothing was written.
var (
	// ErrUnknown says that a write was sent, and may have been committed.
	ErrUnknown = errors.New("the outcome of the write is unknown")
	// ErrConflict says that another writer came first. Read and decide again.
	ErrConflict = errors.New("another writer came first")
	// ErrStaleToken is the ErrConflict of a write whose rows were no longer as it expected.
	ErrStaleToken = fmt.Errorf("the fencing check refused the write: %w", ErrConflict)
	// ErrIdempotencyClash is the ErrConflict of a write whose idempotency key another write has just used.
	ErrIdempotencyClash = fmt.Errorf("an idempotency key is in use: %w", ErrConflict)
	// ErrDeadlock is the ErrConflict of a statement that PostgreSQL ended to break a deadlock.
	ErrDeadlock = fmt.Errorf("a deadlock: %w", ErrConflict)
	// ErrLockTimeout is the ErrConflict of a wait for a lock that ran out.
	ErrLockTimeout = fmt.Errorf("a lock did not come in time: %w", ErrConflict)
	// ErrRejected says that the database would refuse the same write again, as for a constraint.
	ErrRejected = errors.New("PostgreSQL rejected the write")
	// ErrSequence is the ErrRejected that is caused by a sequence that is behind its table, and not by any request.
	ErrSequence = fmt.Errorf("%w: a sequence is behind its table, as after a move by logical replication; "+
		"restart an instance, or correct it with setval", ErrRejected)
)

// BlockedWrite is the ErrConflict of a write that timed out on a row other than a product's or a limit group's.
// Only a transaction from outside the service keeps such a row for long.
type BlockedWrite struct {
	// Orders lists the locked orders. The list is empty if the wait was for another row, such as a holding.
	Orders []uuid.UUID
}

func (*BlockedWrite) Error() string { return "another transaction has locked a row of the write" }

func (*BlockedWrite) Unwrap() error { return ErrConflict }

// Classify maps an error from PostgreSQL to the matching error of this package. It returns other errors unchanged.
func Classify(err error) error {
	switch {
	case postgres.Code(err) == "" || errors.Is(err, ErrUnknown):
		return err
	case postgres.Code(err) == "SH001": // raised by require_all
		return ErrStaleToken
	case postgres.IsLockTimeout(err):
		return ErrLockTimeout
	case postgres.IsDeadlock(err):
		return errors.Join(ErrDeadlock, err)
	case postgres.DuplicateIn(err, "idempotency_keys"):
		return ErrIdempotencyClash
	case postgres.DuplicateIn(err, "movements"), postgres.DuplicateIn(err, "event_writes"):
		return errors.Join(ErrSequence, err)
	case postgres.IsRejected(err):
		return errors.Join(ErrRejected, err)
	}
	return fmt.Errorf("PostgreSQL: %w", err)
}

// ClassifyCommit is Classify for a round trip that would have committed.
func ClassifyCommit(err error) error {
	if err != nil && !postgres.IsRolledBack(err) {
		return errors.Join(ErrUnknown, err)
	}
	return Classify(err)
}
