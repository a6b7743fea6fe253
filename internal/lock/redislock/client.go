package redislock

import (
	"cmp"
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

// connect overrides go-redis's defaults, which ignore deadlines and redial a dead node for 0.4 s.
func (s Server) connect() (redis.UniversalClient, error) {
	const retryPause = 20 * time.Millisecond
	switch s.Mode {
	case Sentinel:
		o, err := redis.ParseFailoverURL(s.URL)
		if err != nil {
			return nil, badURL(err)
		}
		if o.MasterName == "" {
			return nil, errors.New("needs ?master_name= in Sentinel mode")
		}
		o.ContextTimeoutEnabled, o.DialerRetries, o.MaxRetryBackoff = true, 1, cmp.Or(o.MaxRetryBackoff, retryPause)
		return open(s, o.TLSConfig, func() redis.UniversalClient { return redis.NewFailoverClient(o) })
	case Cluster:
		o, err := redis.ParseClusterURL(s.URL)
		if err != nil {
			return nil, badURL(err)
		}
		o.ContextTimeoutEnabled, o.DialerRetries, o.MaxRetryBackoff = true, 1, cmp.Or(o.MaxRetryBackoff, retryPause)
		return open(s, o.TLSConfig, func() redis.UniversalClient { return redis.NewClusterClient(o) })
	default:
		o, err := redis.ParseURL(s.URL)
		if err != nil {
			return nil, badURL(err)
		}
		o.ContextTimeoutEnabled, o.DialerRetries, o.MaxRetryBackoff = true, 1, cmp.Or(o.MaxRetryBackoff, retryPause)
		return open(s, o.TLSConfig, func() redis.UniversalClient { return redis.NewClient(o) })
	}
}

func open(s Server, fromURL *tls.Config, newClient func() redis.UniversalClient) (redis.UniversalClient, error) {
	if fromURL == nil {
		if s.TLS != nil {
			return nil, errors.New("must start with rediss:// when TLS files are given")
		}
		return newClient(), nil
	}
	// The URL names one host; each node must be checked against the name that it was dialled by.
	fromURL.ServerName = ""
	if s.TLS != nil {
		fromURL.RootCAs, fromURL.Certificates = s.TLS.RootCAs, s.TLS.Certificates
	}
	return newClient(), nil
}

// badURL drops the parser's message where it could quote a password.
func badURL(err error) error {
	if strings.HasPrefix(err.Error(), "redis: unexpected option") {
		return err
	}
	return errors.New("must look like redis://[user:password@]host:6379 or rediss://..., with special characters percent-encoded")
}
