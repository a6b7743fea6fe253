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

func trusting(t *testing.T, certs *stack.Certs) *tls.Config {
	t.Helper()
	pair := stacktest.Must(tls.LoadX509KeyPair(certs.Cert, certs.Key))(t)
	roots := x509.NewCertPool()
	roots.AddCert(pair.Leaf)
	return &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{pair}}
}

func mustRefuse(t *testing.T, server redisconn.Server, cause string) {
	t.Helper()
	err := newLockers(t, server, time.Minute)[0].Ping(patient(t))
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
		return redisconn.Server{URL: url, Mode: redisconn.Cluster, TLS: trusting(t, trusted)}
	}
	valid := server("localhost", certs)
	handOver(t, newLockers(t, valid, time.Minute), newLockers(t, valid, time.Minute))
	mustRefuse(t, server("127.0.0.1", certs), "cannot validate certificate for 127.0.0.1")
	mustRefuse(t, server("localhost", stacktest.Certs(t, "localhost")), "unknown authority")
}

func TestSentinelTakesPasswordsAsTheyAreTyped(t *testing.T) {
	t.Parallel()
	const open, acl = "", "user shop on >pw ~* &* +@all"
	const pw, other = "requirepass pw", "requirepass other"
	for name, c := range map[string]struct{ master, sentinel, url, refusal string }{
		"the master's":         {pw, open, "redis://:pw@HOST?master_name=shop", ""},
		"the master's user":    {acl, open, "redis://shop:pw@HOST/2?master_name=shop&client_name=n", ""},
		"the Sentinel's user":  {open, acl, "redis://shop:pw@HOST?master_name=shop", ""},
		"one for both":         {pw, pw, " redis://default:pw@HOST/2?master_name=shop\n", ""},
		"one for each":         {"requirepass a&b", pw, "redis://:pw@HOST?master_name=shop&password=a%26b", ""},
		"only as an option":    {acl, open, "redis://HOST?master_name=shop&username=shop&password=pw", ""},
		"wrong for the master": {other, pw, "redis://:pw@HOST?master_name=shop", "WRONGPASS"},
		"wrong for a Sentinel": {pw, other, "redis://:pw@HOST?master_name=shop", "sentinels"},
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
			own := stacktest.New(t)
			master := stacktest.Must(own.Redis(t.Context(), args...))(t)
			monitor := stacktest.Must(own.RedisMonitor(t.Context(), master, config(c.sentinel)))(t)
			server := redisconn.Server{URL: strings.Replace(c.url, "HOST", monitor.Addr, 1), Mode: redisconn.Sentinel}
			if c.refusal != "" {
				mustRefuse(t, server, c.refusal)
				return
			}
			handOver(t, newLockers(t, server, time.Hour), newLockers(t, server, time.Hour))
		})
	}
}

func TestSentinelWithAPasswordKeepsTheDatabase(t *testing.T) {
	t.Parallel()
	own := stacktest.New(t)
	master := stacktest.Must(own.Redis(t.Context()))(t)
	monitor := stacktest.Must(own.RedisMonitor(t.Context(), master, "requirepass pw"))(t)
	server := redisconn.Server{URL: "redis://:pw@" + monitor.Addr + "/2?master_name=shop", Mode: redisconn.Sentinel}
	lockers := newLockers(t, server, time.Hour)
	handOver(t, lockers, lockers)
	used := redistest.Do(t, master, "INFO", "keyspace")
	if !strings.Contains(used, "db2:") || strings.Contains(used, "db0:") {
		t.Fatal(used)
	}
}

func TestABadURLIsNamedAndNotQuoted(t *testing.T) {
	t.Parallel()
	base := "redis://" + stack.FreeAddr() + "?master_name=shop"
	for server, says := range map[redisconn.Server]string{
		{URL: base, Mode: redisconn.Single}:                            "REDIS_MODE=sentinel",
		{URL: base + "&password=a&secret", Mode: redisconn.Sentinel}:   "percent-encoded",
		{URL: base + "&route_randomly=true", Mode: redisconn.Sentinel}: "replicas",
		{URL: base + "&colour=red", Mode: redisconn.Sentinel}:          "colour",
	} {
		_, err := redisconn.Open(server, lock.Config{Prefix: "shop", TTL: time.Minute})
		if err == nil || !strings.Contains(err.Error(), says) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: got %v, want %s", server.URL, err, says)
		}
	}
}
