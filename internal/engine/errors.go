package engine

import (
	"context"
	"errors"

	"shop/internal/order"
	"shop/internal/postgres"
	"shop/internal/store"
)

// These errors leave out the servers' own messages, which name hosts and users. Those messages are only logged.
var (
	errUnavailable = order.Errorf(order.Unavailable,
		"PostgreSQL or the lock server is failing (see /readyz and the log); nothing was changed")
	errOutcomeUnknown = order.Errorf(order.OutcomeUnknown,
		"the write was sent, but PostgreSQL did not confirm it; repeat the request with the same Idempotency-Key")
	errRejected = order.Errorf(order.Rejected,
		"PostgreSQL rejected the write, as a constraint or a trigger does (see the log); nothing was changed")
	errTooManyReads  = order.Errorf(order.Busy, "too many reads are waiting already")
	errTooManyWrites = order.Errorf(order.Busy, "too many writes are waiting already; nothing was changed")
	errWriteConflict = order.Errorf(order.Busy, "another request is being written; nothing was changed")
)

// TranslateError converts an error from the store into an error for the client, and logs the details that the client is
// not given. It returns nil for nil.
func (e *Engine) TranslateError(err error) error {
	if _, isForClient := errors.AsType[*order.Error](err); isForClient || err == nil {
		return err
	}
	if lookAlike, ok := errors.AsType[*store.LookAlikeGroup](err); ok {
		return order.Errorf(order.Invalid, "limit_group: %s", lookAlike)
	}

	deadlock := postgres.IsDeadlock(err)
	if deadlock {
		e.store.Log.Warn("PostgreSQL ended a query to break a deadlock", "error", err)
	}
	if deadlock || errors.Is(err, store.ErrConflict) || postgres.IsLockTimeout(err) {
		return errWriteConflict
	}
	if !errors.Is(err, context.Canceled) {
		e.store.Log.Warn("a query failed", "error", err)
	}
	return serverFailureError(err)
}

// serverFailureError returns the client's error for a query that failed for a reason other than contention.
func serverFailureError(err error) error {
	switch {
	case errors.Is(err, store.ErrOutcomeUnknown):
		return errOutcomeUnknown
	case errors.Is(err, store.ErrRejected) && !errors.Is(err, store.ErrSequenceBehind):
		return errRejected
	}
	return errUnavailable
}

// logError logs an error of background work, which has no client to return it to. It ignores nil.
func (e *Engine) logError(err error) { _ = e.TranslateError(err) }

// lookupError returns the client's error for a read that failed, or notFound if err is nil.
func (e *Engine) lookupError(err, notFound error) error {
	if err == nil {
		return notFound
	}
	return e.TranslateError(err)
}
