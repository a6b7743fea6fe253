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

//go:embed keys.lua
var preamble string

func newScript(body string) *redis.Script { return redis.NewScript(preamble + body) }

// A Node runs the lock's scripts on one Redis, and implements keylock.Server. Redlock uses several Nodes.
type Node struct {
	*redisconn.Conn
	config     lock.Config
	lockPrefix string // followed by a lock key, the Redis key of that lock
	marks      string // the Redis key of the hash of marks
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
		marks:      conn.Key("marks"),
		channel:    conn.Key("released"),
	}
	conn.Listen(n.channel, client.HandleNotice, func() { client.SetListening(true) })
	return n, nil
}

// Acquire implements keylock.Server.
func (n *Node) Acquire(ctx context.Context, r keylock.Request) (keylock.Reply, error) {
	ctx, cancel := n.config.Request(ctx)
	defer cancel()
	return n.Try(ctx, r)
}

// Try is like Acquire, but sets no timeout of its own.
func (n *Node) Try(ctx context.Context, r keylock.Request) (keylock.Reply, error) {
	return n.run(ctx, acquire, r, 0)
}

// Renew implements keylock.Server.
func (n *Node) Renew(ctx context.Context, r keylock.Request) error {
	kept, err := n.Extend(ctx, r, 0)
	if err == nil && len(kept.Won) < len(r.Keys) {
		return lock.ErrLost
	}
	return err
}

// Extend renews the keys that still belong to the owner, and returns them in Reply.Won.
// It also raises the server's counter to token, if the counter is lower.
func (n *Node) Extend(ctx context.Context, r keylock.Request, token lock.Token) (keylock.Reply, error) {
	return n.run(ctx, renew, r, token)
}

// Release implements keylock.Server.
func (n *Node) Release(ctx context.Context, r keylock.Request) error {
	_, err := n.run(ctx, release, r, 0)
	return err
}

// run runs one of the scripts, with the arguments that keys.lua reads.
func (n *Node) run(
	ctx context.Context, script *redis.Script, r keylock.Request, token lock.Token,
) (keylock.Reply, error) {
	redisKeys := make([]string, 0, len(r.Keys)+2)
	for _, key := range r.Keys {
		redisKeys = append(redisKeys, n.lockPrefix+key)
	}
	redisKeys = append(redisKeys, n.marks, n.Counter())

	ttl := n.config.TTL.Milliseconds()
	markTTL := keylock.MarkTTL(n.config.TTL).Milliseconds()
	owner := fmt.Sprintf("%s;ttl=%d", r.Owner, ttl)
	var since int64
	if !r.Since.IsZero() {
		since = r.Since.UnixMicro()
	}

	numbers, err := n.Run(ctx, script, redisKeys,
		owner, ttl, r.Waiter, markTTL, r.Waiting, since, int64(token), n.channel, r.Notice()).Int64Slice()
	if err != nil {
		return keylock.Reply{}, err
	}

	reply := keylock.Reply{
		Token:  lock.Token(numbers[0]),
		Since:  time.UnixMicro(numbers[1]),
		Expiry: time.Duration(numbers[2]) * time.Millisecond,
	}
	if int(numbers[3]) == len(r.Keys) {
		reply.Won = r.Keys
	}
	for _, position := range numbers[4:] {
		reply.Won = append(reply.Won, r.Keys[position-1])
	}
	return reply, nil
}
