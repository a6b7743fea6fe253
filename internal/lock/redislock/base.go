package redislock

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"shop/internal/lock"
)

const counters = 64

// base is what the three locks share: naming, and the wake-up of this process's waiters.
type base struct {
	config  lock.Config
	owners  *lock.Owners
	waiters lock.Waiters
	nodes   []redis.UniversalClient

	stop      context.CancelFunc
	listeners sync.WaitGroup
	requests  sync.WaitGroup // Redlock's, to servers that it did not wait for
}

func newBase(config lock.Config, servers ...Server) (*base, error) {
	ctx, stop := context.WithCancel(context.Background())
	b := &base{config: config, owners: lock.NewOwners(), stop: stop}
	for _, server := range servers {
		node, err := server.connect()
		if err != nil {
			return nil, errors.Join(err, b.Close())
		}
		b.nodes = append(b.nodes, node)
		b.listeners.Go(func() { b.listen(ctx, node) })
	}
	return b, nil
}

// keys returns a script's KEYS: the lock, the counter, then the named extras.
// The hash tag comes before the name, so braces in a name mean nothing.
func (b *base) keys(name string, extras ...string) []string {
	tag := b.tag(crc32.ChecksumIEEE([]byte(name)) % counters)
	keys := []string{tag + "lock:" + name, tag + "token"}
	for _, extra := range extras {
		keys = append(keys, tag+extra+":"+name)
	}
	return keys
}

func (b *base) tag(n uint32) string { return fmt.Sprintf("%s:{%d}:", b.config.Prefix, n) }

// Forget deletes the prefix's counters, which are all that does not expire.
func (b *base) Forget(ctx context.Context) (err error) {
	for _, node := range b.nodes {
		_, failed := node.Pipelined(ctx, func(pipe redis.Pipeliner) error {
			for n := range uint32(counters) {
				pipe.Del(ctx, b.tag(n)+"token")
			}
			return nil
		})
		err = errors.Join(err, failed)
	}
	return err
}

// channels is what a client's id is appended to, to name its pub/sub channel.
func (b *base) channels() string { return b.config.Prefix + ":wake:" }

// ping publishes to nobody. PING would pass for an ACL user without channels, whose releases then fail.
func (b *base) ping(ctx context.Context, node redis.Cmdable) error {
	return node.Publish(ctx, b.channels(), "").Err()
}

// listen delivers wake-ups. go-redis resubscribes silently, so anything but a
// message or a pong means that some may have been missed.
func (b *base) listen(ctx context.Context, node redis.UniversalClient) {
	sub := node.Subscribe(ctx, b.channels()+b.owners.Client)
	defer context.AfterFunc(ctx, func() { _ = sub.Close() })()
	for ctx.Err() == nil {
		event, err := sub.ReceiveTimeout(ctx, b.config.TTL)
		switch event := event.(type) {
		case *redis.Message:
			b.waiters.Wake(event.Payload)
		case *redis.Subscription:
			b.waiters.WakeAll()
		}
		if errors.Is(err, os.ErrDeadlineExceeded) {
			err = sub.Ping(ctx)
		}
		if err != nil {
			_ = lock.Sleep(ctx, 100*time.Millisecond, nil)
		}
	}
}

// Close implements lock.Backend.
func (b *base) Close() error {
	b.requests.Wait()
	b.stop()
	var err error
	for _, node := range b.nodes {
		err = errors.Join(err, node.Close())
	}
	b.listeners.Wait()
	return err
}

// An attempt is one node's answer to one try.
type attempt struct {
	token lock.Token    // zero if refused
	retry time.Duration // when the obstacle runs out by itself, which publishes nothing
}

// try runs an acquire script. ARGV: owner, TTL in ms, whether to wait, channel prefix, µs waited so far.
func (b *base) try(ctx context.Context, node redis.Scripter, script *redis.Script, keys []string, owner string, wait bool, since time.Time) (attempt, error) {
	reply, err := script.Run(ctx, node, keys, owner, b.config.TTL.Milliseconds(), wait, b.channels(), time.Since(since).Microseconds()).Int64Slice()
	if err != nil {
		return attempt{}, err
	}
	retry := time.Duration(max(reply[1], 1)) * time.Millisecond
	return attempt{lock.Token(reply[0]), min(retry, b.config.TTL/3)}, nil
}

// renew reports whether owner still had the lock on node.
func (b *base) renew(ctx context.Context, node redis.Scripter, keys []string, owner string) (bool, error) {
	return renewScript.Run(ctx, node, keys[:1], owner, b.config.TTL.Milliseconds()).Bool()
}

var renewScript = redis.NewScript(`
if redis.call('GET', KEYS[1]) ~= ARGV[1] then return 0 end
return redis.call('PEXPIRE', KEYS[1], ARGV[2])`)

// luaHelpers opens every acquire and leave script.
const luaHelpers = `
local lock, counter, owner = KEYS[1], KEYS[2], ARGV[1]
local function client(id) return string.match(id, '^[^.]*') end
local function wake(channels, id) redis.call('PUBLISH', channels .. client(id), id) end
local function keep(key, ms) if redis.call('PTTL', key) < ms then redis.call('PEXPIRE', key, ms) end end
`
