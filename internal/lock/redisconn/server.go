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
	// URL has the format that go-redis parses, and may include credentials.
	URL string
	// Mode defaults to Single.
	Mode Mode
	// TLS, if set, gives the roots and client certificate for a rediss:// URL.
	TLS *tls.Config
}

// maxRetryBackoff is the longest pause before go-redis resends a failed command, unless the URL sets another.
const maxRetryBackoff = 20 * time.Millisecond

// newClient returns a client that fails faster than go-redis's defaults allow. By default, go-redis ignores a context's
// deadline, redials a dead node for 0.4 s, and keeps an idle connection for half an hour. A timeout in the URL takes
// precedence over ioTimeout, with the exception that newSentinelClient describes.
func (s Server) newClient(ioTimeout time.Duration) (redis.UniversalClient, error) {
	s.URL = strings.TrimSpace(s.URL)
	switch s.Mode {
	case Sentinel:
		return s.newSentinelClient(ioTimeout)
	case Cluster:
		return s.newClusterClient(ioTimeout)
	default:
		return s.newSingleClient(ioTimeout)
	}
}

// maxIdleTime is how long a pooled connection may stay unused. After a network failure, each dead connection in the
// pool makes one request time out. Closing idle connections limits how long that can go on.
func maxIdleTime(ioTimeout time.Duration) time.Duration { return 5 * ioTimeout }

func (s Server) newSingleClient(ioTimeout time.Duration) (redis.UniversalClient, error) {
	o, err := redis.ParseURL(s.URL)
	if err != nil {
		return nil, s.explainURLError(err)
	}
	d, err := s.newDialer(o.TLSConfig, cmp.Or(o.DialTimeout, ioTimeout), o.Addr)
	if err != nil {
		return nil, err
	}

	o.Dialer = d.dial
	o.DialerRetries = 1
	o.ContextTimeoutEnabled = true
	o.ReadTimeout = cmp.Or(o.ReadTimeout, ioTimeout)
	o.ConnMaxIdleTime = cmp.Or(o.ConnMaxIdleTime, maxIdleTime(ioTimeout))
	o.MaxRetryBackoff = cmp.Or(o.MaxRetryBackoff, maxRetryBackoff)
	return redis.NewClient(o), nil
}

func (s Server) newClusterClient(ioTimeout time.Duration) (redis.UniversalClient, error) {
	o, err := redis.ParseClusterURL(s.URL)
	if err != nil {
		return nil, s.explainURLError(err)
	}
	d, err := s.newDialer(o.TLSConfig, cmp.Or(o.DialTimeout, ioTimeout), o.Addrs...)
	if err != nil {
		return nil, err
	}

	o.Dialer = d.dial
	o.DialerRetries = 1
	o.ContextTimeoutEnabled = true
	o.ReadTimeout = cmp.Or(o.ReadTimeout, ioTimeout)
	o.ConnMaxIdleTime = cmp.Or(o.ConnMaxIdleTime, maxIdleTime(ioTimeout))
	o.MaxRetryBackoff = cmp.Or(o.MaxRetryBackoff, maxRetryBackoff)
	return redis.NewClusterClient(o), nil
}

func (s Server) newSentinelClient(ioTimeout time.Duration) (redis.UniversalClient, error) {
	o, err := redis.ParseFailoverURL(s.URL)
	switch {
	case err != nil:
		return nil, s.explainURLError(err)
	case o.MasterName == "":
		return nil, errors.New("needs ?master_name= in Sentinel mode")
	case o.RouteByLatency || o.RouteRandomly || o.ReplicaOnly:
		return nil, errors.New("must not route to replicas, which cannot take a lock")
	}
	d, err := s.newDialer(o.TLSConfig, cmp.Or(o.DialTimeout, ioTimeout), o.SentinelAddrs...)
	if err != nil {
		return nil, err
	}

	o.Dialer = d.dial
	o.DialerRetries = 1
	o.ContextTimeoutEnabled = true
	o.ReadTimeout = cmp.Or(o.ReadTimeout, ioTimeout)
	o.ConnMaxIdleTime = cmp.Or(o.ConnMaxIdleTime, maxIdleTime(ioTimeout))
	o.MaxRetryBackoff = cmp.Or(o.MaxRetryBackoff, maxRetryBackoff)

	// In go-redis, a dial includes asking a Sentinel for the master's address. go-redis moves on from an unresponsive
	// Sentinel only after two such requests have failed, each with all its retries, and never if the dial times out
	// first. So retries are turned off, and the dial as a whole gets a long timeout. A dial_timeout in the URL is
	// applied only by the dialer above, to each connection.
	o.MaxRetries = cmp.Or(o.MaxRetries, -1)
	o.DialTimeout = 10 * ioTimeout

	if o.SentinelPassword != "" && o.Username == "" && o.Password == "" {
		authenticateEveryConnection(o)
	}
	return redis.NewFailoverClient(o), nil
}

// authenticateEveryConnection sends the URL's user and password to both the Sentinels and the master, and ignores a
// refusal by a server that needs no password. By default, go-redis would send them to the Sentinels alone, and would
// fail on a Sentinel that needs none.
func authenticateEveryConnection(o *redis.FailoverOptions) {
	user, password := o.SentinelUsername, o.SentinelPassword
	o.SentinelUsername, o.SentinelPassword = "", ""

	// go-redis would send the client's name and select the database before OnConnect has authenticated. So OnConnect
	// does both instead.
	name := o.ClientName
	db := o.DB
	o.ClientName = ""
	o.DB = 0

	o.OnConnect = func(ctx context.Context, conn *redis.Conn) error {
		var authErr error
		if user == "" {
			authErr = conn.Auth(ctx, password).Err()
		} else {
			authErr = conn.AuthACL(ctx, user, password).Err()
		}
		if authErr != nil && conn.Ping(ctx).Err() != nil { // A server that needs no password still answers PING.
			return authErr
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

// explainURLError explains why the URL could not be parsed. It drops the parser's message wherever that could quote a
// password. For example, the part of a password after an unencoded & would be quoted as an unknown option.
func (s Server) explainURLError(err error) error {
	options, isUnknownOption := strings.CutPrefix(err.Error(), "redis: unexpected option")
	switch {
	case isUnknownOption && strings.Contains(options, "master_name"):
		return errors.New("has ?master_name=, which needs REDIS_MODE=sentinel")
	case isUnknownOption && !strings.Contains(s.URL, "password="):
		return err
	case isUnknownOption:
		return errors.New("has an unknown option, or a password whose special characters are not percent-encoded")
	}
	return errors.New("must look like redis://[user:password@]host:6379 or rediss://..., " +
		"with special characters percent-encoded")
}
