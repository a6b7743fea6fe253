package redisconn

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// A Mode is the way a Redis is deployed.
type Mode string

// The deployments that a Server can name.
const (
	Single   Mode = "single"
	Sentinel Mode = "sentinel"
	Cluster  Mode = "cluster"
)

// A Server says how to reach one Redis deployment.
type Server struct {
	// URL is read by go-redis, credentials included.
	URL  string
	Mode Mode
	// TLS, if set, gives the roots and client certificate for a rediss:// URL.
	TLS *tls.Config
}

const retryPause = 20 * time.Millisecond

// connect returns a client with go-redis's defaults overridden. Those defaults ignore deadlines, redial a dead node
// for 0.4 s, and keep a possibly silent connection for half an hour. Timeouts in the URL take precedence.
func (s Server) connect(ioTimeout time.Duration) (redis.UniversalClient, error) {
	s.URL = strings.TrimSpace(s.URL)
	switch s.Mode {
	case Sentinel:
		return s.connectSentinel(ioTimeout)
	case Cluster:
		return s.connectCluster(ioTimeout)
	default:
		return s.connectSingle(ioTimeout)
	}
}

// idleTimeout is how long a pooled connection may go unused.
// Dead connections are discovered one at a time, and this timeout limits the time that the discovery wastes.
func idleTimeout(ioTimeout time.Duration) time.Duration { return 5 * ioTimeout }

func (s Server) connectSingle(ioTimeout time.Duration) (redis.UniversalClient, error) {
	o, err := redis.ParseURL(s.URL)
	if err != nil {
		return nil, s.badURL(err)
	}
	d, err := s.dialer(o.TLSConfig, cmp.Or(o.DialTimeout, ioTimeout), o.Addr)
	if err != nil {
		return nil, err
	}

	o.Dialer = d.dial
	o.DialerRetries = 1
	o.ContextTimeoutEnabled = true
	o.ReadTimeout = cmp.Or(o.ReadTimeout, ioTimeout)
	o.ConnMaxIdleTime = cmp.Or(o.ConnMaxIdleTime, idleTimeout(ioTimeout))
	o.MaxRetryBackoff = cmp.Or(o.MaxRetryBackoff, retryPause)
	return redis.NewClient(o), nil
}

func (s Server) connectCluster(ioTimeout time.Duration) (redis.UniversalClient, error) {
	o, err := redis.ParseClusterURL(s.URL)
	if err != nil {
		return nil, s.badURL(err)
	}
	d, err := s.dialer(o.TLSConfig, cmp.Or(o.DialTimeout, ioTimeout), o.Addrs...)
	if err != nil {
		return nil, err
	}

	o.Dialer = d.dial
	o.DialerRetries = 1
	o.ContextTimeoutEnabled = true
	o.ReadTimeout = cmp.Or(o.ReadTimeout, ioTimeout)
	o.ConnMaxIdleTime = cmp.Or(o.ConnMaxIdleTime, idleTimeout(ioTimeout))
	o.MaxRetryBackoff = cmp.Or(o.MaxRetryBackoff, retryPause)
	return redis.NewClusterClient(o), nil
}

func (s Server) connectSentinel(ioTimeout time.Duration) (redis.UniversalClient, error) {
	o, err := redis.ParseFailoverURL(s.URL)
	switch {
	case err != nil:
		return nil, s.badURL(err)
	case o.MasterName == "":
		return nil, errors.New("needs ?master_name= in Sentinel mode")
	case o.RouteByLatency || o.RouteRandomly || o.ReplicaOnly:
		return nil, errors.New("must not route to replicas, which cannot take a lock")
	}
	d, err := s.dialer(o.TLSConfig, cmp.Or(o.DialTimeout, ioTimeout), o.SentinelAddrs...)
	if err != nil {
		return nil, err
	}

	o.Dialer = d.dial
	o.DialerRetries = 1
	o.ContextTimeoutEnabled = true
	o.ReadTimeout = cmp.Or(o.ReadTimeout, ioTimeout)
	o.ConnMaxIdleTime = cmp.Or(o.ConnMaxIdleTime, idleTimeout(ioTimeout))
	o.MaxRetryBackoff = cmp.Or(o.MaxRetryBackoff, retryPause)

	// In go-redis, a dial includes asking a Sentinel for the master. go-redis drops a silent Sentinel only after
	// asking it twice, each time with all its resends, and never if the dial times out first.
	// So resends are off, and the dial gets a long timeout.
	o.MaxRetries = cmp.Or(o.MaxRetries, -1)
	o.DialTimeout = 10 * ioTimeout

	if o.SentinelPassword != "" && o.Username == "" && o.Password == "" {
		offerCredentialsToAll(o)
	}
	return redis.NewFailoverClient(o), nil
}

// offerCredentialsToAll lets the URL's user:password@ be the master's, the Sentinels' or both.
// go-redis would give the credentials to the Sentinels alone, and fail on a Sentinel that needs none.
func offerCredentialsToAll(o *redis.FailoverOptions) {
	user, password := o.SentinelUsername, o.SentinelPassword
	o.SentinelUsername, o.SentinelPassword = "", ""

	// OnConnect also sends the client's name and the database, because go-redis would send them before the password.
	name := o.ClientName
	db := o.DB
	o.ClientName = ""
	o.DB = 0

	o.OnConnect = func(ctx context.Context, conn *redis.Conn) error {
		var refusal error
		if user == "" {
			refusal = conn.Auth(ctx, password).Err()
		} else {
			refusal = conn.AuthACL(ctx, user, password).Err()
		}
		if refusal != nil && conn.Ping(ctx).Err() != nil { // A server that needs no password still answers PING.
			return refusal
		}
		if name != "" {
			if err := conn.ClientSetName(ctx, name).Err(); err != nil {
				return err
			}
		}
		if db == 0 {
			return nil
		}
		err := conn.Select(ctx, db).Err()
		if redis.HasErrorPrefix(err, "unknown command") {
			return nil // A Sentinel has no databases.
		}
		return err
	}
}

// badURL explains a URL that could not be parsed. It drops the parser's message wherever that could quote a password.
// For example, the part of a password after an unencoded & would be quoted as an unknown option.
func (s Server) badURL(err error) error {
	options, unknown := strings.CutPrefix(err.Error(), "redis: unexpected option")
	switch {
	case unknown && strings.Contains(options, "master_name"):
		return errors.New("has ?master_name=, which needs REDIS_MODE=sentinel")
	case unknown && !strings.Contains(s.URL, "password="):
		return err
	case unknown:
		return errors.New("has an unknown option, or a password whose special characters are not percent-encoded")
	}
	return errors.New("must look like redis://[user:password@]host:6379 or rediss://..., " +
		"with special characters percent-encoded")
}
