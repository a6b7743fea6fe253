package main

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"net/url"
	"os"
	"slices"
	"strings"

	"shop/internal/lock"
	"shop/internal/lock/etcdlock"
	"shop/internal/lock/pglock"
	"shop/internal/lock/redisconn"
	"shop/internal/lock/redlock"
	"shop/internal/lock/zklock"
	"shop/internal/postgres"
)

// lockServerSettings are the addresses and credentials of the lock servers.
// An error about a setting may name a file or a server, but never quotes a whole URL or a password.
type lockServerSettings struct {
	RedisURL    string   `env:"REDIS_URL" help:"Redis URL, such as redis://user:password@host:6379/0."`
	RedisMode   string   `env:"REDIS_MODE" default:"single" help:"single, sentinel or cluster."`
	RedlockURLs string   `env:"REDLOCK_URLS" name:"redlock-urls" help:"${redlock_urls_help}"`
	RedisTLS    tlsFiles `embed:"" prefix:"redis-" envprefix:"REDIS_"`

	EtcdEndpoints string   `env:"ETCD_ENDPOINTS" help:"Comma-separated host:port, or https://host:port."`
	EtcdUsername  string   `env:"ETCD_USERNAME" help:"User name for etcd. It requires ETCD_PASSWORD."`
	EtcdPassword  string   `env:"ETCD_PASSWORD" help:"The password of ETCD_USERNAME."`
	EtcdTLS       tlsFiles `embed:"" prefix:"etcd-" envprefix:"ETCD_"`

	ZookeeperServers string   `env:"ZOOKEEPER_SERVERS" help:"Comma-separated host:port."`
	ZookeeperDigest  string   `env:"ZOOKEEPER_DIGEST" help:"user:password, for digest authentication."`
	ZookeeperTLS     tlsFiles `embed:"" prefix:"zookeeper-" envprefix:"ZOOKEEPER_"`
}

var lockServersHelp = helpTexts{
	"redlock_urls_help": "Comma-separated URLs of independent Redis servers.",
}

// tlsFiles are the paths of the PEM files for TLS connections to one kind of lock server.
type tlsFiles struct {
	CAFile   string `env:"CA_FILE" name:"ca-file" placeholder:"PEM" help:"${ca_file_help}"`
	CertFile string `env:"CERT_FILE" placeholder:"PEM" help:"Client certificate."`
	KeyFile  string `env:"KEY_FILE" placeholder:"PEM" help:"Private key of the client certificate."`
}

var tlsFilesHelp = helpTexts{
	"ca_file_help": "CA certificates for verifying the server.",
}

// load reads the files, and returns a nil config if no file is named.
// The prefix, such as REDIS, is used only to name a setting in an error.
func (f tlsFiles) load(prefix string) (config *tls.Config, err error) {
	if f == (tlsFiles{}) {
		return nil, nil
	}

	config = &tls.Config{MinVersion: tls.VersionTLS12}
	if f.CAFile != "" {
		pem, err := os.ReadFile(f.CAFile)
		if err != nil {
			return nil, settingError(prefix+"_CA_FILE", "cannot be read: "+err.Error())
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, settingError(prefix+"_CA_FILE", "must hold a PEM certificate")
		}
	}

	if f.CertFile != "" || f.KeyFile != "" {
		pair, err := tls.LoadX509KeyPair(f.CertFile, f.KeyFile)
		if err != nil {
			names := prefix + "_CERT_FILE and " + prefix + "_KEY_FILE"
			return nil, settingError(names, "must be a PEM certificate and its key: "+err.Error())
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

// redisOpener turns the constructor of a backend that uses one Redis deployment into a backendOpener.
func redisOpener[B lock.Backend](newBackend func(redisconn.Server, lock.Config) (B, error)) backendOpener {
	return func(s *lockServerSettings, _ postgres.Database, config lock.Config) (lock.Backend, error) {
		server, err := s.redisServer()
		if err != nil {
			return nil, err
		}
		backend, err := newBackend(server, config)
		if err != nil {
			return nil, settingError("REDIS_URL", err.Error())
		}
		return backend, nil
	}
}

var redisModes = []redisconn.Mode{redisconn.Single, redisconn.Sentinel, redisconn.Cluster}

func (s *lockServerSettings) redisServer() (redisconn.Server, error) {
	tlsConfig, err := s.RedisTLS.load("REDIS")
	if err != nil {
		return redisconn.Server{}, err
	}

	mode := redisconn.Mode(strings.ToLower(strings.TrimSpace(s.RedisMode)))
	err = cmp.Or(
		require(s.RedisURL != "", "REDIS_URL", "is required for this strategy, such as redis://127.0.0.1:6379"),
		require(slices.Contains(redisModes, mode), "REDIS_MODE", "must be single, sentinel or cluster"),
	)
	return redisconn.Server{URL: s.RedisURL, Mode: mode, TLS: tlsConfig}, err
}

func (s *lockServerSettings) openRedlock(_ postgres.Database, config lock.Config) (lock.Backend, error) {
	tlsConfig, err := s.RedisTLS.load("REDIS")
	if err != nil {
		return nil, err
	}

	var servers []redisconn.Server
	for _, u := range splitList(s.RedlockURLs) {
		servers = append(servers, redisconn.Server{URL: u, TLS: tlsConfig})
	}
	backend, err := redlock.New(servers, config)
	if err != nil {
		return nil, settingError("REDLOCK_URLS", err.Error())
	}
	return backend, nil
}

func (s *lockServerSettings) openEtcd(_ postgres.Database, config lock.Config) (lock.Backend, error) {
	tlsConfig, err := s.EtcdTLS.load("ETCD")
	if err != nil {
		return nil, err
	}

	endpoints := splitList(s.EtcdEndpoints)
	isPlainHTTP := func(endpoint string) bool { return strings.HasPrefix(endpoint, "http://") }
	err = cmp.Or(
		require(areAddresses(endpoints, "http", "https"),
			"ETCD_ENDPOINTS", "must be comma-separated host:port or https://host:port, such as 127.0.0.1:2379"),
		require(tlsConfig == nil || !slices.ContainsFunc(endpoints, isPlainHTTP),
			"ETCD_ENDPOINTS", "must not start with http:// when TLS files are given"),
		require((s.EtcdUsername == "") == (s.EtcdPassword == ""),
			"ETCD_USERNAME and ETCD_PASSWORD", "must both be set, or neither"),
	)
	if err != nil {
		return nil, err
	}

	cluster := etcdlock.Cluster{
		Endpoints: endpoints,
		Username:  s.EtcdUsername,
		Password:  s.EtcdPassword,
		TLS:       tlsConfig,
	}
	return etcdlock.New(cluster, config), nil
}

func (s *lockServerSettings) openZooKeeper(_ postgres.Database, config lock.Config) (lock.Backend, error) {
	tlsConfig, err := s.ZookeeperTLS.load("ZOOKEEPER")
	if err != nil {
		return nil, err
	}

	servers := splitList(s.ZookeeperServers)
	if !areAddresses(servers) {
		return nil, settingError("ZOOKEEPER_SERVERS",
			"must be comma-separated host:port, such as 127.0.0.1:2181; use LOCK_PREFIX instead of a chroot")
	}
	if s.ZookeeperDigest != "" && !strings.Contains(s.ZookeeperDigest, ":") {
		return nil, settingError("ZOOKEEPER_DIGEST", "must be user:password")
	}

	ensemble := zklock.Ensemble{Servers: servers, Digest: s.ZookeeperDigest, TLS: tlsConfig}
	return zklock.New(ensemble, config), nil
}

func (*lockServerSettings) openPGLease(db postgres.Database, config lock.Config) (lock.Backend, error) {
	pool, err := db.LeasePool(config.TTL)
	if err != nil {
		return nil, err
	}
	return pglock.New(pool, config), nil
}

// areAddresses reports whether the list is not empty, and every item is host:port.
// An item may begin with one of the schemes.
func areAddresses(addresses []string, schemes ...string) bool {
	for _, address := range addresses {
		for _, scheme := range schemes {
			address = strings.TrimSuffix(strings.TrimPrefix(address, scheme+"://"), "/")
		}
		u, err := url.Parse("//" + address)
		if err != nil || u.Host != address || u.Hostname() == "" || u.Port() == "" {
			return false
		}
	}
	return len(addresses) > 0
}
