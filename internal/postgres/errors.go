package postgres

import (
	"errors"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"
)

// RolledBack reports whether the server itself said that the statement failed.
// After any other error a commit may have happened; pgconn.SafeToRetry does not rule that out.
func RolledBack(err error) bool {
	e, ok := errors.AsType[*pgconn.PgError](err)
	// Class 08 can come from a pooler that lost the server in mid-commit.
	return ok && !pgerrcode.IsConnectionException(e.Code) &&
		(e.SeverityUnlocalized == "ERROR" || e.Code == pgerrcode.IdleInTransactionSessionTimeout)
}

// LockTimeout reports whether a statement gave up waiting for a lock.
func LockTimeout(err error) bool { return code(err) == pgerrcode.LockNotAvailable }

// KeyClash reports whether a statement met another's idempotency key, or deadlocked over one.
func KeyClash(err error) bool {
	e, ok := errors.AsType[*pgconn.PgError](err)
	return ok && (e.Code == pgerrcode.DeadlockDetected || e.Code == pgerrcode.UniqueViolation && e.TableName == "idempotency_keys")
}

// DuplicateID reports whether a statement met any other duplicate. A sequence is then behind its table, and a retry would fare no better.
func DuplicateID(err error) bool { return code(err) == pgerrcode.UniqueViolation && !KeyClash(err) }

func code(err error) string {
	if e, ok := errors.AsType[*pgconn.PgError](err); ok {
		return e.Code
	}
	return ""
}
