package redislock

import (
	"context"
	_ "embed"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"shop/internal/lock"
	"shop/internal/lock/keylock"
	"shop/internal/lock/redisconn"
)

//go:embed preamble.lua
var preamble string

func newScript(body string) *redis.Script { return redis.NewScript(preamble + body) }

// A Node runs the lock's scripts on one Redis, and implements keylock.Server. Redlock uses several Nodes.
type Node struct {
	*redisconn.Conn
	config     lock.Config
	lockPrefix string // a lock's Redis key is this prefix followed by the lock key
	marksKey   string // the Redis key of the hash of marks
	channel    string // where releases are published
}

// OpenNode returns a Node for server, and passes the server's release notices to client.
func OpenNode(server redisconn.Server, config lock.Config, client *keylock.Client) (*Node, error) {
	conn, err := redisconn.Open(server, config)
	if err != nil {
		return nil, err
	}
	n := &Node{
		Conn:       conn,
		config:     config,
		lockPrefix: conn.Key("lock:"),
		marksKey:   conn.Key("marks"),
		channel:    conn.Key("released"),
	}
	conn.Listen(n.channel, client.HandleNotice, func() { client.SetListening(true) })
	return n, nil
}

// Acquire implements keylock.Server.
func (n *Node) Acquire(ctx context.Context, r keylock.Request) (keylock.Reply, error) {
	ctx, cancel := n.config.RequestContext(ctx)
	defer cancel()
	return n.AcquireNoTimeout(ctx, r)
}

// AcquireNoTimeout is like Acquire, but sets no timeout of its own.
func (n *Node) AcquireNoTimeout(ctx context.Context, r keylock.Request) (keylock.Reply, error) {
	return n.runScript(ctx, acquireScript, r, 0)
}

// Renew implements keylock.Server.
func (n *Node) Renew(ctx context.Context, r keylock.Request) error {
	kept, err := n.Extend(ctx, r, 0)
	if err == nil && len(kept.Acquired) < len(r.Keys) {
		return lock.ErrLost
	}
	return err
}

// Extend renews the keys that still belong to the owner, and returns them in Reply.Acquired.
// It also raises the server's token counter to minToken, if the counter is lower.
func (n *Node) Extend(ctx context.Context, r keylock.Request, minToken lock.Token) (keylock.Reply, error) {
	return n.runScript(ctx, renewScript, r, minToken)
}

// Release implements keylock.Server.
func (n *Node) Release(ctx context.Context, r keylock.Request) error {
	_, err := n.runScript(ctx, releaseScript, r, 0)
	return err
}

// runScript runs one of the scripts, with the arguments that preamble.lua reads.
func (n *Node) runScript(
	ctx context.Context, script *redis.Script, r keylock.Request, minToken lock.Token,
) (keylock.Reply, error) {
	redisKeys := make([]string, 0, len(r.Keys)+2)
	for _, key := range r.Keys {
		redisKeys = append(redisKeys, n.lockPrefix+key)
	}
	redisKeys = append(redisKeys, n.marksKey, n.CounterKey())

	ttl := n.config.TTL.Milliseconds()
	markTTL := keylock.MarkTTL(n.config.TTL).Milliseconds()
	owner := fmt.Sprintf("%s;ttl=%d", r.Owner, ttl) // expiryOfBlocker in preamble.lua reads the TTL.
	var since int64
	if !r.WaitingSince.IsZero() {
		since = r.WaitingSince.UnixMicro()
	}

	numbers, err := n.RunScript(ctx, script, redisKeys,
		owner, ttl, r.WaiterID, markTTL, r.WillRetry, since, int64(minToken), n.channel, r.Notice()).Int64Slice()
	if err != nil {
		return keylock.Reply{}, err
	}

	// The function reply in preamble.lua describes these numbers.
	reply := keylock.Reply{
		Token:            lock.Token(numbers[0]),
		WaitingSince:     time.UnixMicro(numbers[1]),
		BlockerExpiresIn: time.Duration(numbers[2]) * time.Millisecond,
	}
	if int(numbers[3]) == len(r.Keys) {
		reply.Acquired = r.Keys
	}
	for _, index := range numbers[4:] {
		reply.Acquired = append(reply.Acquired, r.Keys[index-1])
	}
	return reply, nil
}
