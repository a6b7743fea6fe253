package redisfair

import (
	"shop/internal/lock"
	"shop/internal/lock/redisconn"
)

// Lock implements lock.Backend.
type Lock struct {
	*redisconn.Conn
	config   lock.Config
	ownerIDs *lock.OwnerIDs
	inboxes  inboxes

	queuesKey     string // the Redis key of the hash that has all the queues
	channelPrefix string // the prefix of the wake-up channels; a client's channel is this prefix and the client's id
}

// New returns a Lock for server. It fails only if a setting is invalid.
func New(server redisconn.Server, config lock.Config) (*Lock, error) {
	conn, err := redisconn.Open(server, config)
	if err != nil {
		return nil, err
	}
	l := &Lock{
		Conn:          conn,
		config:        config,
		ownerIDs:      lock.NewOwnerIDs(),
		queuesKey:     conn.Key("queues"),
		channelPrefix: conn.Key("wake:"),
	}
	conn.Listen(l.channelPrefix+l.ownerIDs.ClientID, l.inboxes.deliver, l.inboxes.wakeAll)
	return l, nil
}

// NewAttempt implements lock.Backend.
func (l *Lock) NewAttempt(keys []string) lock.Attempt {
	return &attempt{Lock: l, owner: l.ownerIDs.Next(), keys: keys}
}

// An attempt implements lock.Attempt.
type attempt struct {
	*Lock
	owner string
	keys  []string // the keys that were asked for, and after Acquire the keys that were acquired
	// mayBeQueued is false only if the attempt is known to be in no queue on the server.
	mayBeQueued bool
}

// grant builds the result of Acquire. After grant, the attempt renews only the keys that it has acquired.
func (a *attempt) grant(r reply) lock.Grant {
	a.keys = r.acquired
	return lock.Grant{Tokens: lock.SameToken(r.acquired, r.token), SentAt: r.sentAt, TTL: a.config.TTL}
}
