package e2e_test

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"shop/loadtest/cluster"
	"shop/loadtest/stack"
	"shop/loadtest/stack/stacktest"
)

// behindProxies returns settings with which a strategy reaches its shared lock servers through proxies.
// setLinks changes the state of all the proxies.
func behindProxies(t *testing.T, strategy string) (settings stack.Settings, setLinks func(stack.LinkState)) {
	t.Helper()
	server := strategies.Named(strategy).Server
	var proxies []*stack.Proxy
	var addrs []string
	for n, addr := range sharedServer(t, server) {
		proxies = append(proxies, stacktest.Proxy(t, addr))
		addrs = append(addrs, proxies[n].Addr)
	}
	settings = server.Settings(addrs...)
	settings["LOCK_STRATEGY"] = strategy
	return settings, func(link stack.LinkState) {
		for _, proxy := range proxies {
			proxy.Set(link)
		}
	}
}

func TestUnreachableLockServerIsNamedAndSalesResume(t *testing.T) {
	t.Parallel()
	eachOf(t, strategies.Where(cluster.Strategy.HasLockServer).Names(), func(t *testing.T, strategy string) {
		t.Helper()
		settings, setLinks := behindProxies(t, strategy)
		settings["LOCK_WAIT"], settings["LOCK_TTL"] = "4s", "3s"
		i := deploy(t, settings).serve(nil)
		i.create("a", 10)
		for _, link := range []stack.LinkState{stack.Down, stack.Stalled} {
			setLinks(link)
			i.expect("unavailable", stacktest.Receive(t, "the refusal", later(func() answer { return i.buy("a") })))
			server := strings.ToLower(string(strategies.Named(strategy).Server))
			contains(t, i.awaitReadiness("unavailable").Detail, server)

			setLinks(stack.Up)
			i.expect("201", retryUntilAnswered(func() answer { return i.order(fmt.Sprint(link), "c", line{"a", 1}) }))
			i.expect("200", retryUntilAnswered(func() answer { return i.call("GET", "/readyz", "") }))
		}
		equal(t, "available", i.available("a"), 8)
	})
}

func TestLostReplyToACommitIsNeverARefusal(t *testing.T) {
	t.Parallel()
	eachOf(t, []string{"redis", "pg-row", "atomic"}, func(t *testing.T, strategy string) {
		t.Helper()
		d := deploy(t, stack.Settings{"LOCK_STRATEGY": strategy, "SIMULATED_WORK": "2s"})
		pg := stacktest.Postgres(t)
		proxy := stacktest.Proxy(t, pg.Addr)
		proxiedURL := pg.URLVia(proxy.Addr) + "&pool_max_conns=1&search_path=" + d.schema.Name
		i := d.serve(stack.Settings{"DATABASE_URL": proxiedURL})

		// The first order prepares the write's statements, so that the next write takes one round trip.
		i.create("warm", 1)
		i.expect("201", i.order("warm", "c", line{"warm", 1}))

		i.create("a", 1)
		first := later(func() answer { return i.order("key", "c", line{"a", 1}) })
		i.awaitRead("a")
		proxy.Set(stack.DropReplies)
		stacktest.Eventually(t, "the commit", func() bool { return d.count(`SELECT count(*) FROM orders`) == 2 })
		// A commit is visible before its reply is sent. If the proxy went straight to Up, the reply could still arrive.
		proxy.Set(stack.Down)
		i.expect("outcome_unknown", <-first)
		proxy.Set(stack.Up)
		repeat := retryUntilAnswered(func() answer { return i.order("key", "c", line{"a", 1}) })
		equal(t, "replayed", i.expect("201", repeat).replayed(), true)
		equal(t, "orders", d.count(`SELECT count(*) FROM order_items WHERE sku = 'a'`), 1)
	})
}

// Each strategy finds a stored fencing token that is higher than any of its own, as it may after a switch.
func TestSwitchingStrategyNeedsNoManualStep(t *testing.T) {
	t.Parallel()
	d := deploy(t, nil)
	for n, strategy := range safeStrategies {
		i := d.serve(stack.Settings{"LOCK_STRATEGY": strategy})
		if n == 0 {
			i.create("a", 100)
		}
		d.exec(`UPDATE products SET fencing_token = 1e15`)
		i.expect("201", i.buy("a"))
		i.expect("201", i.buy("a"))
		if strategies.Named(strategy).IsLease() {
			equal(t, strategy+": token resets", i.metric("shop_token_resets_total"), 1)
		}
		i.Stop()
	}
	d.audit()
}

// sellOut creates a product, and has two buyers at each instance order it until it is sold out.
// Every instance must sell some units, and together they must sell exactly the stock.
func sellOut(t *testing.T, sku string, instances ...*instance) {
	t.Helper()
	const stock, buyers = 60, 2
	instances[0].create(sku, stock)
	sold := make([]int, len(instances))
	soldByBuyer := atOnce(buyers*len(instances), func(n int) (count int) {
		for {
			a := instances[n/buyers].buy(sku)
			if a.status != 201 {
				equal(t, "the last answer", a.outcome(), "sold_out")
				return count
			}
			count++
		}
	})
	for n, count := range soldByBuyer {
		sold[n/buyers] += count
	}
	total := 0
	for _, count := range sold {
		total += count
		if count == 0 {
			t.Errorf("%s: an instance was starved: %v", sku, sold)
		}
	}
	equal(t, sku+" sold", total, stock)
}

func TestEveryPairOfStrategiesSellsExactlyTheStock(t *testing.T) {
	t.Parallel()
	d := deploy(t, stack.Settings{"SIMULATED_WORK": "5ms"})
	var instances []*instance
	for n, strategy := range safeStrategies {
		instances = append(instances, d.serve(stack.Settings{"LOCK_STRATEGY": strategy}))
		for m := range n {
			sellOut(t, safeStrategies[m]+" and "+strategy, instances[m], instances[n])
		}
	}
	d.audit()
}

func TestZooKeeperElectsWhileARedisClusterLocks(t *testing.T) {
	t.Parallel()
	nodes := stacktest.Must(stacktest.RedisCluster(t.Context(), stacktest.New(t), nil))(t)
	p := newPair(t, stack.Settings{
		"LOCK_STRATEGY":   "redis",
		"REDIS_MODE":      "cluster",
		"REDIS_URL":       "redis://" + nodes[0].Addr,
		"LEADER_STRATEGY": "zookeeper",
	})
	sellOut(t, "hot", p.on(0), p.on(1))
	for n := range 20 {
		p.on(n).create(fmt.Sprint(n), 1)
		p.on(n).expect("201", p.on(n).buy(fmt.Sprint(n)))
	}
	used := 0
	for _, node := range nodes {
		if stacktest.Must(stack.RedisDo(t.Context(), node.Addr, "DBSIZE"))(t) != "0" {
			used++
		}
	}
	// All lock keys share one hash slot, so that one script can take many locks.
	equal(t, "Redis nodes that store locks", used, 1)
	p.exec(`UPDATE orders SET expires_at = clock_timestamp()`)
	stacktest.Eventually(t, "every unit is back", func() bool {
		return p.count(`SELECT sum(stocked - available) FROM products`) == 0
	})
	equal(t, "leaders", p.on(0).metric("shop_leader")+p.on(1).metric("shop_leader"), 1)
	p.audit()
}

func TestLeaderStepsDownWhenItsLeaseIsLost(t *testing.T) {
	t.Parallel()
	settings, setLinks := behindProxies(t, "redis")
	d := deploy(t, stack.Settings{"LEADER_STRATEGY": "redis", "REDIS_URL": settings["REDIS_URL"], "LOCK_TTL": "3s"})
	i := d.serve(nil)
	i.awaitMetric("shop_leader", 1)
	setLinks(stack.Down)
	i.awaitMetric("shop_leader", 0)
	contains(t, retryUntilAnswered(func() answer { return i.call("GET", "/readyz", "") }).body, "degraded")
	setLinks(stack.Up)
	i.awaitMetric("shop_leader", 1)
}

func TestTwoLeadersAreHarmless(t *testing.T) {
	t.Parallel()
	d := deploy(t, stack.Settings{"SIMULATED_WORK": "300ms"})
	a, b := d.serve(nil), d.serve(stack.Settings{"LEADER_STRATEGY": "redis"})
	a.awaitMetric("shop_leader", 1)
	b.awaitMetric("shop_leader", 1)
	a.create("a", 50)
	equal(t, "answers", tally(atOnce(50, func(int) answer { return a.buy("a") })), "map[201:50]")
	d.exec(`UPDATE orders SET expires_at = clock_timestamp()`)
	stacktest.Eventually(t, "both have finished", func() bool {
		return a.available("a") >= 50 && a.metric("shop_waiting_requests")+b.metric("shop_waiting_requests") == 0
	})
	equal(t, "available", a.available("a"), 50)
	d.audit()
}

// checkPasswords checks that an instance sells with the right password.
// With a wrong password the instance must be unready, and must say why without showing the password.
func checkPasswords(t *testing.T, settings func(password string) stack.Settings) {
	t.Helper()
	d := deploy(t, settings("right-secret"))
	i := d.serve(nil)
	i.create("a", 1)
	i.expect("201", i.buy("a"))

	wrong := settings("wrong-secret")
	wrong["DATABASE_URL"], wrong["LISTEN_ADDR"] = d.schema.URL, stack.FreeAddr()
	var log output
	cmd := shopCommand(t, wrong, "serve")
	cmd.Stderr = &log
	stacktest.Check(t, cmd.Start())
	defer func() { _ = cmd.Process.Kill(); _ = cmd.Wait() }()
	log.await(t, "a server does not answer")
	unready := &instance{deployment: d, Instance: &stack.Instance{Process: &stack.Process{Addr: wrong["LISTEN_ADDR"]}}}
	said := unready.expect("unavailable", unready.call("GET", "/readyz", "")).body
	if all := said + log.String() + i.Instance.Log(); strings.Contains(all, "-secret") {
		t.Errorf("a password was shown:\n%s", all)
	}
}

func TestRedisWithTLSAndAPassword(t *testing.T) {
	t.Parallel()
	certs := stacktest.Certs(t)
	addr := stack.FreeAddr()
	_, port, _ := net.SplitHostPort(addr)
	stacktest.Must(stacktest.New(t).Redis(t.Context(), "--requirepass", "right-secret",
		"--tls-port", port,
		"--tls-cert-file", certs.Cert,
		"--tls-key-file", certs.Key,
		"--tls-ca-cert-file", certs.CA))(t)
	checkPasswords(t, func(password string) stack.Settings {
		return stack.Settings{
			"LOCK_STRATEGY": "redis", "REDIS_URL": "rediss://default:" + password + "@" + addr,
			"REDIS_CA_FILE": certs.CA, "REDIS_CERT_FILE": certs.Cert, "REDIS_KEY_FILE": certs.Key,
		}
	})
}

func TestEtcdWithTLSAndAPassword(t *testing.T) {
	t.Parallel()
	certs := stacktest.Certs(t)
	endpoint := "https://" + stacktest.Must(stacktest.New(t).Etcd(t.Context(), 1, certs))(t).Addrs()[0]
	pair := stacktest.Must(tls.LoadX509KeyPair(certs.Cert, certs.Key))(t)
	roots := x509.NewCertPool()
	roots.AddCert(pair.Leaf)
	admin := stacktest.Must(clientv3.New(clientv3.Config{
		Endpoints: []string{endpoint},
		Logger:    zap.NewNop(),
		TLS:       &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{pair}},
	}))(t)
	defer admin.Close()
	stacktest.Must(admin.UserAdd(t.Context(), "root", "right-secret"))(t)
	stacktest.Must(admin.UserGrantRole(t.Context(), "root", "root"))(t)
	stacktest.Must(admin.AuthEnable(t.Context()))(t)
	checkPasswords(t, func(password string) stack.Settings {
		return stack.Settings{
			"LOCK_STRATEGY": "etcd", "ETCD_ENDPOINTS": endpoint, "ETCD_USERNAME": "root", "ETCD_PASSWORD": password,
			"ETCD_CA_FILE": certs.CA, "ETCD_CERT_FILE": certs.Cert, "ETCD_KEY_FILE": certs.Key,
		}
	})
}
