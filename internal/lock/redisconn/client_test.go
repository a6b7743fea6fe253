package redisconn_test

import (
	"crypto/tls"
	"crypto/x509"
	"strings"
	"testing"
	"time"

	"shop/internal/lock"
	"shop/internal/lock/redisconn"
	"shop/internal/lock/redisconn/redistest"
	"shop/loadtest/stack"
	"shop/loadtest/stack/stacktest"
)

func tlsConfigFor(t *testing.T, certs *stack.Certs) *tls.Config {
	t.Helper()
	keyPair := stacktest.Must(tls.LoadX509KeyPair(certs.Cert, certs.Key))(t)
	roots := x509.NewCertPool()
	roots.AddCert(keyPair.Leaf)
	return &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{keyPair}}
}

func pingMustFail(t *testing.T, server redisconn.Server, cause string) {
	t.Helper()
	err := newLockers(t, server, time.Minute)[0].Ping(testContext(t))
	if err == nil || !strings.Contains(err.Error(), cause) {
		t.Errorf("%s: Ping returned %v, want %s", server.URL, err, cause)
	}
}

func TestClusterOverTLSWhoseNodesAnnounceAddresses(t *testing.T) {
	t.Parallel()
	certs := stacktest.Certs(t, "localhost")
	nodes := stacktest.Must(stacktest.RedisCluster(t.Context(), stacktest.New(t), certs))(t)
	port := stacktest.Must(stacktest.RedisSetting(t.Context(), nodes[0].Addr, "tls-port"))(t)
	server := func(host string, trusted *stack.Certs) redisconn.Server {
		url := "rediss://" + host + ":" + port
		return redisconn.Server{URL: url, Mode: redisconn.Cluster, TLS: tlsConfigFor(t, trusted)}
	}
	valid := server("localhost", certs)
	checkHandOver(t, newLockers(t, valid, time.Minute), newLockers(t, valid, time.Minute))
	pingMustFail(t, server("127.0.0.1", certs), "cannot validate certificate for 127.0.0.1")
	pingMustFail(t, server("localhost", stacktest.Certs(t, "localhost")), "unknown authority")
}

func TestSentinelAcceptsCredentialsForEitherServer(t *testing.T) {
	t.Parallel()
	const noAuth, acl = "", "user shop on >pw ~* &* +@all"
	const pw, otherPW = "requirepass pw", "requirepass other"
	for name, c := range map[string]struct{ master, sentinel, url, wantErr string }{
		"the master's password": {pw, noAuth, "redis://:pw@HOST?master_name=shop", ""},
		"the master's user":     {acl, noAuth, "redis://shop:pw@HOST/2?master_name=shop&client_name=n", ""},
		"the Sentinel's user":   {noAuth, acl, "redis://shop:pw@HOST?master_name=shop", ""},
		"same for both":         {pw, pw, " redis://default:pw@HOST/2?master_name=shop\n", ""},
		"different for each":    {"requirepass a&b", pw, "redis://:pw@HOST?master_name=shop&password=a%26b", ""},
		"only in the query":     {acl, noAuth, "redis://HOST?master_name=shop&username=shop&password=pw", ""},
		"wrong for the master":  {otherPW, pw, "redis://:pw@HOST?master_name=shop", "WRONGPASS"},
		"wrong for a Sentinel":  {pw, otherPW, "redis://:pw@HOST?master_name=shop", "sentinels"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			config := func(line string) string {
				if line == acl {
					return acl + "\nuser default on >unknown ~* &* +@all"
				}
				return line
			}
			var args []string
			for line := range strings.Lines(config(c.master)) {
				args = append(args, strings.Fields("--"+line)...)
			}
			testStack := stacktest.New(t)
			master := stacktest.Must(testStack.Redis(t.Context(), args...))(t)
			sentinel := stacktest.Must(testStack.SentinelFor(t.Context(), master, config(c.sentinel)))(t)
			server := redisconn.Server{URL: strings.Replace(c.url, "HOST", sentinel.Addr, 1), Mode: redisconn.Sentinel}
			if c.wantErr != "" {
				pingMustFail(t, server, c.wantErr)
				return
			}
			checkHandOver(t, newLockers(t, server, time.Hour), newLockers(t, server, time.Hour))
		})
	}
}

func TestSentinelWithAPasswordKeepsTheDatabase(t *testing.T) {
	t.Parallel()
	testStack := stacktest.New(t)
	master := stacktest.Must(testStack.Redis(t.Context()))(t)
	sentinel := stacktest.Must(testStack.SentinelFor(t.Context(), master, "requirepass pw"))(t)
	server := redisconn.Server{URL: "redis://:pw@" + sentinel.Addr + "/2?master_name=shop", Mode: redisconn.Sentinel}
	lockers := newLockers(t, server, time.Hour)
	checkHandOver(t, lockers, lockers)
	used := redistest.Do(t, master, "INFO", "keyspace")
	if !strings.Contains(used, "db2:") || strings.Contains(used, "db0:") {
		t.Fatal(used)
	}
}

func TestABadURLIsExplainedWithoutItsPassword(t *testing.T) {
	t.Parallel()
	base := "redis://" + stack.FreeAddr() + "?master_name=shop"
	for server, wantErr := range map[redisconn.Server]string{
		{URL: base, Mode: redisconn.Single}:                            "REDIS_MODE=sentinel",
		{URL: base + "&password=a&secret", Mode: redisconn.Sentinel}:   "percent-encoded",
		{URL: base + "&route_randomly=true", Mode: redisconn.Sentinel}: "replicas",
		{URL: base + "&colour=red", Mode: redisconn.Sentinel}:          "colour",
	} {
		_, err := redisconn.Open(server, lock.Config{Prefix: "shop", TTL: time.Minute})
		if err == nil || !strings.Contains(err.Error(), wantErr) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: got %v, want %s", server.URL, err, wantErr)
		}
	}
}
