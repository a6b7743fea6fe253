package redisfair

import (
	"context"
	_ "embed"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"shop/internal/lock"
)

var (
	//go:embed queues.lua
	queuesSource string
	//go:embed acquire.lua
	acquireSource string
	//go:embed release.lua
	releaseSource string

	acquireScript = redis.NewScript(queuesSource + acquireSource)
	releaseScript = redis.NewScript(queuesSource + releaseSource)
)

// A mode says what acquire.lua does besides extending the attempt's deadline.
type mode string

const (
	// modeWaitForAll joins the queue of every key, and stays in all of them. An attempt uses it while it waits.
	modeWaitForAll mode = "wait"
	// modeTakeFree joins only the empty queues, and leaves the queues in which the attempt is not first. An attempt
	// uses it when its timeout has passed.
	modeTakeFree mode = "take"
	// modeKeepHeld is like modeTakeFree, but joins no queue. A renewal uses it, so that an attempt that has expired and
	// been removed does not acquire its locks again.
	modeKeepHeld mode = "keep"
)

// A reply is the result of acquire.lua.
type reply struct {
	sentAt time.Time
	// token is zero if the attempt is in no queue.
	token lock.Token
	// blockerExpiresIn is the time until an attempt ahead can expire. The server sends no message at an expiry.
	blockerExpiresIn time.Duration
	// acquired has the keys in whose queues the attempt is first.
	acquired []string
}

// runAcquireWithTimeout runs acquire.lua once, with the timeout of one request.
func (a *attempt) runAcquireWithTimeout(ctx context.Context, m mode) (reply, error) {
	ctx, cancel := a.config.RequestContext(ctx)
	defer cancel()
	return a.runAcquire(ctx, m)
}

// runAcquire runs acquire.lua once, with no timeout of its own.
func (a *attempt) runAcquire(ctx context.Context, m mode) (reply, error) {
	r := reply{sentAt: time.Now()}
	a.mayBeQueued = true // The script may run even if the request fails.
	numbers, err := a.RunScript(ctx, acquireScript, []string{a.queuesKey, a.CounterKey()},
		a.owner, a.channelPrefix, packKeys(a.keys), string(m), a.config.TTL.Milliseconds()).Int64Slice()
	if err != nil {
		return r, err
	}

	r.token = lock.Token(numbers[0])
	r.blockerExpiresIn = time.Duration(numbers[1]) * time.Millisecond
	for _, index := range numbers[2:] {
		r.acquired = append(r.acquired, a.keys[index-1])
	}
	a.mayBeQueued = r.token != 0
	return r, nil
}

// packKeys joins the keys into one argument, separated by newlines.
// Each key is quoted, which escapes any newline in it.
// The quotes also distinguish a key's field in the Redis hash from an owner's field.
func packKeys(keys []string) []byte {
	var list []byte
	for i, key := range keys {
		if i > 0 {
			list = append(list, '\n')
		}
		list = strconv.AppendQuote(list, key)
	}
	return list
}
