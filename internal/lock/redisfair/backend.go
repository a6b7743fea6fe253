package redisfair

import (
	"shop/internal/lock"
	"shop/internal/lock/redisconn"
)

// Lock is a lock.Backend.
type Lock struct {
	*redisconn.Conn
	config  lock.Config
	owners  *lock.Owners
	inboxes inboxes

	queues   string // the Redis key of the hash that has all the queues
	channels string // the prefix of the wake-up channels; a client's channel is this prefix and the client's id
}

// New returns a Lock for server. It fails only if a setting is invalid.
func New(server redisconn.Server, config lock.Config) (*Lock, error) {
	conn, err := redisconn.Open(server, config)
	if err != nil {
		return nil, err
	}
	l := &Lock{
		Conn:     conn,
		config:   config,
		owners:   lock.NewOwners(),
		queues:   conn.Key("queues"),
		channels: conn.Key("wake:"),
	}
	conn.Listen(l.channels+l.owners.Client, l.inboxes.deliver, l.inboxes.wakeAll)
	return l, nil
}

// Contender implements lock.Backend.
func (l *Lock) Contender(keys []string) lock.Contender {
	return &attempt{Lock: l, owner: l.owners.Next(), keys: keys}
}

type attempt struct {
	*Lock
	owner string
	keys  []string // the keys that were asked for, and after Acquire the keys that were won
	// queued says that the server may have the attempt in a queue.
	queued bool
}

// grant builds the result of Acquire. After grant, the attempt renews only the keys that it has won.
func (a *attempt) grant(r reply) lock.Grant {
	a.keys = r.won
	return lock.Grant{Tokens: lock.SameToken(r.won, r.token), Sent: r.sent, TTL: a.config.TTL}
}
