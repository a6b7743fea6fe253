// Package lock turns a lock server's primitives into leases.
//
// A lock key, or key for short, is the string that identifies a lock, such as a SKU.
// A Backend provides mutual exclusion on one kind of server. This package adds what all backends share:
// timeouts, the watchdog that renews a lease, the signal that a lease is lost, reentrancy,
// and the clean-up after a failed attempt.
//
// There are two kinds of backend:
//
//   - A key lock stores one record for each key, and a caller that is refused tries again.
//     The key locks are redislock, redlock and pglock. Package keylock does their waiting.
//   - A queue lock keeps attempts in order of arrival. The queue locks are redisfair, etcdlock and zklock.
//     Package queuelock does the waiting for etcdlock and zklock.
//
// Each backend has its recipe and its safety argument in the file algorithm.go.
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
	// ErrHeld is what TryAcquire returns while another caller has the lock.
	ErrHeld = errors.New("the lock is held")
	// ErrLost says that the server no longer counts this owner as holder or waiter.
	ErrLost = errors.New("the lease is lost")
)

// A Backend is a client of one kind of lock server.
type Backend interface {
	// Contender prepares one attempt on keys, under an owner id of its own. It does no I/O.
	// The caller passes between one and a few hundred distinct keys, in any order. Contender only reads the slice.
	Contender(keys []string) Contender
	// Ping reports whether a lock can be taken and released now.
	Ping(ctx context.Context) error
	Close() error
}

// A Contender is one attempt to lock a set of keys. Each attempt has its own Contender, so a late release cannot free
// a later holder's lock. A Contender's methods are never called concurrently.
type Contender interface {
	// Acquire has the contract of Locker.Take. A Grant without keys is not an error.
	// The end of ctx stops the waiting, but a request under way is left to finish (see Config.Request).
	Acquire(ctx context.Context, timeout time.Duration) (Grant, error)
	// Renew makes every acquired key last the Grant's TTL from now, or returns ErrLost if any is gone.
	Renew(ctx context.Context) error
	// Leave removes whatever this attempt has on the server. It may be repeated.
	// Leave is also called after an Acquire that failed or got no key.
	// It may skip the request if it knows that the server has nothing of this attempt.
	Leave(ctx context.Context) error
}

// A Grant is the result of Contender.Acquire.
type Grant struct {
	// Tokens has the fencing token of each key that was acquired. It may be empty.
	Tokens map[string]Token
	// Sent is when the request that started the lease was sent.
	// The server began to count the TTL later, so the lease lasts at least until Sent plus TTL.
	Sent time.Time
	TTL  time.Duration
	// Broken is a context that ends when the backend learns between renewals that the lease is lost. It may be nil.
	Broken context.Context
}

// SameToken returns the Tokens of a Grant whose keys share one fencing token.
func SameToken(keys []string, token Token) map[string]Token {
	tokens := make(map[string]Token, len(keys))
	for _, key := range keys {
		tokens[key] = token
	}
	return tokens
}

// Config is what every backend needs.
type Config struct {
	// Prefix separates the deployments that share a server. It contains only letters, digits, '.', '_' and '-'.
	Prefix string
	TTL    time.Duration
}

// Request returns the context for one request to the server. The context has a timeout, and ignores the
// cancellation of ctx: an abandoned request could arrive after the clean-up, and leave a lock that nobody releases.
func (c Config) Request(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), c.RequestTimeout())
}

// RequestTimeout is how long one request to the server may take.
func (c Config) RequestTimeout() time.Duration { return min(c.TTL/2, 5*time.Second) }
