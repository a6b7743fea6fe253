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
	// modeWait joins every queue, and stays in them all.
	modeWait mode = "wait"
	// modeTake joins the empty queues, and leaves the queues in which the attempt is not first.
	modeTake mode = "take"
	// modeKeep is like modeTake but joins no queue, so an attempt that has been removed does not come back.
	modeKeep mode = "keep"
)

// A reply is what acquire.lua says of an attempt.
type reply struct {
	sent time.Time
	// token is zero if the attempt is in no queue.
	token lock.Token
	// expiry is the time until an attempt ahead can expire. The server sends no message when an attempt expires.
	expiry time.Duration
	// won has the keys in whose queues the attempt is first.
	won []string
}

// request calls run with the timeout of one request.
func (a *attempt) request(ctx context.Context, m mode) (reply, error) {
	ctx, cancel := a.config.Request(ctx)
	defer cancel()
	return a.run(ctx, m)
}

// run runs acquire.lua once.
func (a *attempt) run(ctx context.Context, m mode) (reply, error) {
	r := reply{sent: time.Now()}
	a.queued = true
	numbers, err := a.Run(ctx, acquireScript, []string{a.queues, a.Counter()},
		a.owner, a.channels, packKeys(a.keys), string(m), a.config.TTL.Milliseconds()).Int64Slice()
	if err != nil {
		return r, err
	}

	r.token = lock.Token(numbers[0])
	r.expiry = time.Duration(numbers[1]) * time.Millisecond
	for _, position := range numbers[2:] {
		r.won = append(r.won, a.keys[position-1])
	}
	a.queued = r.token != 0
	return r, nil
}

// packKeys joins the keys into one argument, separated by newlines.
// Each key is quoted, so that the key contains no newline.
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
