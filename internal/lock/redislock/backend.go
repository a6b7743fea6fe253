package redislock

import (
	"shop/internal/lock"
	"shop/internal/lock/keylock"
	"shop/internal/lock/redisconn"
)

// Lock implements lock.Backend.
type Lock struct {
	*redisconn.Conn
	node   *Node
	client *keylock.Client
}

// New returns a Lock for server. It fails only if a setting is invalid.
func New(server redisconn.Server, config lock.Config) (*Lock, error) {
	client := keylock.NewClient(config.TTL, 0)
	node, err := OpenNode(server, config, client)
	if err != nil {
		return nil, err
	}
	return &Lock{Conn: node.Conn, node: node, client: client}, nil
}

// NewAttempt implements lock.Backend.
func (l *Lock) NewAttempt(keys []string) lock.Attempt { return l.client.NewAttempt(l.node, keys) }
