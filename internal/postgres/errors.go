package postgres

import (
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"
)

// IsRolledBack reports whether the server itself said that the statement failed.
// After any other error a commit may have happened; pgconn.SafeToRetry does not rule that out.
func IsRolledBack(err error) bool {
	e, ok := errors.AsType[*pgconn.PgError](err)
	// Class 08 can come from a pooler that lost the server in mid-commit.
	return ok && !pgerrcode.IsConnectionException(e.Code) &&
		(e.SeverityUnlocalized == "ERROR" || e.Code == pgerrcode.IdleInTransactionSessionTimeout)
}

// IsLockTimeout reports whether a statement gave up waiting for a lock.
func IsLockTimeout(err error) bool { return Code(err) == pgerrcode.LockNotAvailable }

// IsDeadlock reports whether the server ended a statement to break a deadlock.
func IsDeadlock(err error) bool { return Code(err) == pgerrcode.DeadlockDetected }

// DuplicateIn reports whether a statement met an existing primary key of the table.
func DuplicateIn(err error, table string) bool {
	e, ok := errors.AsType[*pgconn.PgError](err)
	return ok && e.Code == pgerrcode.UniqueViolation && e.ConstraintName == table+"_pkey"
}

// transientClasses are the classes of SQLSTATE that concern the connection, the transaction or the server,
// and not a statement's values.
var transientClasses = []string{"08", "25", "40", "53", "55", "57", "58", "XX"}

// IsRejected reports whether the server refused a statement for its values, as a constraint or a trigger does.
// A retry would be refused too.
func IsRejected(err error) bool {
	code := Code(err)
	e, ok := errors.AsType[*pgconn.PgError](err)
	if ok && e.Routine == "exec_stmt_raise" { // a trigger may raise any code
		return !slices.Contains(transientClasses, code[:2])
	}
	return pgerrcode.IsIntegrityConstraintViolation(code) ||
		pgerrcode.IsDataException(code) ||
		pgerrcode.IsPLpgSQLError(code) ||
		pgerrcode.IsWithCheckOptionViolation(code) ||
		code == pgerrcode.ProgramLimitExceeded
}

// Code returns the SQLSTATE of an error of the server's, or "".
func Code(err error) string {
	if e, ok := errors.AsType[*pgconn.PgError](err); ok {
		return e.Code
	}
	return ""
}

// WithDetail adds the server's DETAIL and HINT, which pgx leaves out of an error's text.
// Often only they name the object or the row at fault.
func WithDetail(err error) error {
	e, ok := errors.AsType[*pgconn.PgError](err)
	if !ok {
		return err
	}
	if e.Detail != "" {
		err = fmt.Errorf("%w; DETAIL: %s", err, e.Detail)
	}
	if e.Hint != "" {
		err = fmt.Errorf("%w; HINT: %s", err, e.Hint)
	}
	return err
}
