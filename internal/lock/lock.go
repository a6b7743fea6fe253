// Package lock turns a lock server's primitives into leases.
//
// A lock key, or key for short, is the string that identifies a lock, such as the name of a product.
// An attempt covers one call that locks a set of keys, from its first request until the keys are released.
// An owner id is the unique string by which the server identifies an attempt. An attempt that is refused and tries
// again may use a new owner id each time.
//
// A Backend provides mutual exclusion on one kind of server. This package adds what all backends share:
// timeouts, the watchdog that renews a lease, the signal that a lease is lost, reentrancy,
// and the clean-up after a failed attempt.
//
// There are two kinds of backend:
//
//   - The first kind stores one record for each key, and a caller that is refused tries again.
//     These are redislock, redlock and pglock. Package keylock implements their retry loop.
//   - The second kind queues attempts in order of arrival. These are redisfair, etcdlock and zklock.
//     Package queuelock implements the wait loop of etcdlock and zklock. redisfair has its own.
//
// Each backend has its algorithm and its safety argument in the file algorithm.go.
//
// A lease can expire while its holder is paused, and a paused process cannot react to the loss.
// A lease alone therefore does not guarantee mutual exclusion. The resource must also check the fencing token.
package lock

import (
	"context"
	"errors"
	"math"
	"time"
)

// A Token is a fencing token. It rises with every new holder of a key, for as long as the lock server keeps its data.
type Token int64

// Forever is the timeout of a caller that waits until its context ends. Adding a duration to Forever overflows.
const Forever time.Duration = math.MaxInt64

var (
	// ErrHeld is returned by TryAcquire if another caller holds the lock or is waiting for it.
	ErrHeld = errors.New("the lock is held")
	// ErrLost means that the server no longer has the attempt as a holder or a waiter, for example because its lease
	// has expired.
	ErrLost = errors.New("the lease is lost")
)

// A Backend is a client of one kind of lock server.
type Backend interface {
	// NewAttempt prepares one attempt to lock keys, with a new owner id. It does no I/O, and does not modify keys.
	// There is at least one key, and a large batch has over 2,000. The keys are distinct, and may be in any order.
	NewAttempt(keys []string) Attempt
	// Ping checks that the server is able to grant and release a lock now.
	Ping(ctx context.Context) error
	// Close disconnects from the server.
	Close() error
}

// An Attempt acquires, renews and releases one set of keys for one caller. Each Attempt has its own owner id, so a late
// release cannot free a later holder's lock. Its methods are never called concurrently.
type Attempt interface {
	// Acquire waits until the attempt holds all its keys or the timeout has passed, and returns the keys that it then
	// holds, as Locker.AcquireMany describes. A Grant without keys is not an error.
	//
	// If ctx ends, Acquire stops waiting, but lets a request in flight finish. Config.RequestContext explains why.
	Acquire(ctx context.Context, timeout time.Duration) (Grant, error)
	// Renew extends every acquired key by resetting its TTL. It returns ErrLost if any of the keys is no longer held.
	Renew(ctx context.Context) error
	// Release frees the attempt's locks, and removes anything else that the attempt has stored on the server, such as
	// its place in a queue. It is also called after an Acquire that failed or acquired no key, and is called again if
	// it fails. It need not send a request if it knows that the attempt has stored nothing.
	Release(ctx context.Context) error
}

// A Grant is the result of Attempt.Acquire.
type Grant struct {
	// Tokens has the fencing token of each key that was acquired. It may be empty.
	Tokens map[string]Token
	// SentAt is when the client sent the request that started or last extended the lease. The server started the TTL
	// after that, so the lease lasts at least until SentAt plus TTL.
	SentAt time.Time
	// TTL is the length of the lease, which can differ from Config.TTL.
	TTL time.Duration
	// Lost is optional. The backend cancels this context on learning between two renewals that the lease is lost, as
	// zklock does when its connection closes.
	Lost context.Context
}

// SameToken returns the Tokens of a Grant whose keys share one fencing token.
func SameToken(keys []string, token Token) map[string]Token {
	tokens := make(map[string]Token, len(keys))
	for _, key := range keys {
		tokens[key] = token
	}
	return tokens
}

// Config has the settings that all backends share.
type Config struct {
	// Prefix separates the deployments that share a server. It contains only letters, digits, '.', '_' and '-'.
	Prefix string
	// TTL is how long a lease lasts without renewal.
	TTL time.Duration
}

// RequestContext returns the context for one request to the server. It ends after RequestTimeout, and is not cancelled
// with ctx. If a caller abandoned a request in flight, the request could reach the server after the attempt's release,
// and acquire a lock that nobody would release.
func (c Config) RequestContext(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), c.RequestTimeout())
}

// RequestTimeout is how long one request to the server may take.
func (c Config) RequestTimeout() time.Duration { return min(c.TTL/2, 5*time.Second) }
