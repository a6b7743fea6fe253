package redisconn

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"time"
)

// A dialer connects to the servers that a URL names, and to the other servers that Sentinel or Cluster announces.
type dialer struct {
	timeout   time.Duration
	tlsConfig *tls.Config // nil without TLS
	hosts     []string    // the hosts that the URL names
}

// newDialer returns a dialer for the TLS settings and the addresses that go-redis has read from the URL.
func (s Server) newDialer(tlsConfig *tls.Config, timeout time.Duration, addrs ...string) (*dialer, error) {
	if s.TLS != nil {
		if tlsConfig == nil {
			return nil, errors.New("must start with rediss:// when TLS files are given")
		}
		tlsConfig.RootCAs, tlsConfig.Certificates = s.TLS.RootCAs, s.TLS.Certificates
	}
	d := &dialer{timeout: max(timeout, 0), tlsConfig: tlsConfig}
	for _, addr := range addrs {
		if host, _, err := net.SplitHostPort(addr); err == nil { // The address of a Unix socket has no host.
			d.hosts = append(d.hosts, host)
		}
	}
	return d, nil
}

// dial connects to addr. It accepts a certificate for the host in addr, or for any host in the URL.
// Sentinels and Cluster nodes usually announce IP addresses, but their certificates have the deployment's host name.
func (d *dialer) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	plain := &net.Dialer{Timeout: d.timeout}
	if d.tlsConfig == nil {
		return plain.DialContext(ctx, network, addr)
	}
	dialTLS := func(name string) (net.Conn, error) {
		config := d.tlsConfig.Clone()
		config.ServerName = name
		return (&tls.Dialer{NetDialer: plain, Config: config}).DialContext(ctx, network, addr)
	}
	conn, err := dialTLS("") // An empty name means the host in addr.
	if mismatch, ok := errors.AsType[x509.HostnameError](err); ok {
		for _, host := range d.hosts {
			if mismatch.Certificate.VerifyHostname(host) == nil {
				return dialTLS(host)
			}
		}
	}
	return conn, err
}
