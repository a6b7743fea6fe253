package engine

import (
	"context"
	"errors"

	"shop/internal/order"
	"shop/internal/postgres"
	"shop/internal/store"
)

// Clients are not told the servers' own messages, which name hosts and users. The log has those messages.
var (
	errUnavailable = order.Errorf(order.Unavailable,
		"PostgreSQL or the lock server is failing (see /readyz and the log); nothing was changed")
	errOutcomeUnknown = order.Errorf(order.OutcomeUnknown,
		"the write was sent, but PostgreSQL did not answer; repeat the request with the same Idempotency-Key")
	errRejected = order.Errorf(order.Rejected,
		"PostgreSQL rejected the write, as a constraint or a trigger does (see the log); nothing was changed")
	errTooManyReads  = order.Errorf(order.Busy, "too many reads are waiting already")
	errTooManyWrites = order.Errorf(order.Busy, "too many writes are waiting already; nothing was changed")
	errBeingWritten  = order.Errorf(order.Busy, "another request is being written; nothing was changed")
)

// ClientError turns an error of the store into an error for the client, and logs the details that it leaves out.
func (e *Engine) ClientError(err error) error {
	if _, told := errors.AsType[*order.Error](err); told || err == nil {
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
		return errBeingWritten
	}
	if !errors.Is(err, context.Canceled) {
		e.store.Log.Warn("a query failed", "error", err)
	}
	return clientError(err)
}

func clientError(err error) error {
	switch {
	case errors.Is(err, store.ErrUnknown):
		return errOutcomeUnknown
	case errors.Is(err, store.ErrRejected) && !errors.Is(err, store.ErrSequence):
		return errRejected
	}
	return errUnavailable
}

// readError returns the client's error for a read that failed, or notFound if err is nil.
func (e *Engine) readError(err, notFound error) error {
	if err == nil {
		return notFound
	}
	return e.ClientError(err)
}
