package postgres

import (
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"
)

// IsRolledBack reports whether the server itself said that the statement failed. After any other error, a commit may
// have happened. Even pgconn.SafeToRetry does not rule that out.
func IsRolledBack(err error) bool {
	e, ok := errors.AsType[*pgconn.PgError](err)
	// A connection exception can come from a pooler that lost the server during the commit.
	if !ok || pgerrcode.IsConnectionException(e.Code) {
		return false
	}
	return e.SeverityUnlocalized == "ERROR" || e.Code == pgerrcode.IdleInTransactionSessionTimeout
}

// IsLockTimeout reports whether a statement gave up waiting for a lock.
func IsLockTimeout(err error) bool { return SQLState(err) == pgerrcode.LockNotAvailable }

// IsDeadlock reports whether the server ended a statement to break a deadlock.
func IsDeadlock(err error) bool { return SQLState(err) == pgerrcode.DeadlockDetected }

// IsDuplicateIn reports whether a statement violated the primary key of the table.
func IsDuplicateIn(err error, table string) bool {
	e, ok := errors.AsType[*pgconn.PgError](err)
	return ok && e.Code == pgerrcode.UniqueViolation && e.ConstraintName == table+"_pkey"
}

// transientClasses are the classes of SQLSTATE that concern the connection, the transaction or the server,
// and not a statement's values.
var transientClasses = []string{"08", "25", "40", "53", "55", "57", "58", "XX"}

// IsRejected reports whether the server refused a statement because of its values, as a constraint or a trigger does.
// A retry would be refused too.
func IsRejected(err error) bool {
	code := SQLState(err)
	e, ok := errors.AsType[*pgconn.PgError](err)
	if ok && e.Routine == "exec_stmt_raise" {
		// The error is from a RAISE in PL/pgSQL, such as a trigger's, which may use any code.
		return !slices.Contains(transientClasses, code[:2])
	}
	return pgerrcode.IsIntegrityConstraintViolation(code) ||
		pgerrcode.IsDataException(code) ||
		pgerrcode.IsPLpgSQLError(code) ||
		pgerrcode.IsWithCheckOptionViolation(code) ||
		code == pgerrcode.ProgramLimitExceeded
}

// SQLState returns the SQLSTATE of a PostgreSQL error, or "" for any other error.
func SQLState(err error) string {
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
