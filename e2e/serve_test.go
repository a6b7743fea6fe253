package e2e_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"shop/loadtest/stack"
	"shop/loadtest/stack/stacktest"
)

func TestBadSettingsNameTheirVariable(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ env, says string }{
		{"LOCK_STRATEGY=consul", "LOCK_STRATEGY must be one of none, local, redis, "},
		{"LOCK_STRATEGY=none", "ALLOW_OVERSELL"},
		{"LOCK_STRATEGY=local", "ALLOW_OVERSELL"},
		{"FENCING=false", "ALLOW_OVERSELL"},
		{"FENCING=maybe", "FENCING"},
		{"LOCK_STRATEGY=\tReDiS", "REDIS_URL is required"},
		{"LOCK_STRATEGY=redis REDIS_URL=redis://:hunter2@127.0.0.1:port", "REDIS_URL"},
		{"LOCK_STRATEGY=redis REDIS_URL=redis://127.0.0.1:1 REDIS_MODE=ring", "REDIS_MODE must be single, "},
		{"LOCK_STRATEGY=redlock REDLOCK_URLS=", "REDLOCK_URLS"},
		{"LOCK_STRATEGY=etcd", "ETCD_ENDPOINTS"},
		{"LOCK_STRATEGY=zookeeper LOCK_RENEW=false", "LOCK_RENEW"},
		{"LEADER_STRATEGY=pg-row", "LEADER_STRATEGY"},
		{"LOCK_TTL=5", "LOCK_TTL"},
		{"LOCK_TTL=0s", "LOCK_TTL"},
		{"BATCH_MAX=many", "BATCH_MAX"},
		{"DATABASE_URL=", "DATABASE_URL is required"},
		{"DATABASE_URL=postgres://shop:hunter2@127.0.0.1:port", "DATABASE_URL"},
		{"API_TOKEN=hunter2", "ADMIN_TOKEN"},
		{"LISTEN_ADDR=:8080", "API_TOKEN"},
	} {
		env := stack.Settings{"DATABASE_URL": stacktest.Postgres(t).URL()}
		for pair := range strings.SplitSeq(c.env, " ") {
			name, value, _ := strings.Cut(pair, "=")
			env[name] = value
		}
		out, code := runShop(t, env, "serve")
		if code != 2 || !strings.Contains(out, c.says) || strings.Contains(out, "hunter2") {
			t.Errorf("%s: exit %d, %s", c.env, code, out)
		}
	}
}

func TestFullQueueSaysBusyWhileProbesAnswer(t *testing.T) {
	i := serveOne(t, stack.Settings{"QUEUE_MAX": "5"})
	i.create("a", 100)
	unlock := i.lockRow("a")
	queued := later(func() []answer { return atOnce(5, func(int) answer { return i.buy("a") }) })
	i.awaitMetric("shop_waiting_requests", 5)
	equal(t, "Retry-After", i.expect("busy", i.buy("a")).header.Get("Retry-After"), "1")
	for _, path := range []string{"/livez", "/readyz", "/v1/products/a"} {
		i.expect("200", i.call("GET", path, ""))
	}
	_, a := i.send(t.Context(), "HEAD", "/readyz", "")
	if a.status != 200 {
		t.Errorf("HEAD /readyz answered %d", a.status)
	}
	unlock()
	equal(t, "the queued requests", tally(<-queued), "map[201:5]")
	equal(t, "available", i.available("a"), 95)
}

func TestBuyerWhoDisconnectsFailsNoOtherOrder(t *testing.T) {
	i := serveOne(t, nil)
	i.create("a", 100)
	unlock := i.lockRow("a")
	ctx, hangUp := context.WithCancel(t.Context())
	gone := later(func() answer { return i.callUntil(ctx, "POST", "/v1/orders", orderBody("c", line{"a", 50})) })
	i.awaitMetric("shop_waiting_requests", 1)
	staying := later(func() answer { return i.buy("a") })
	i.awaitMetric("shop_waiting_requests", 2)
	hangUp()
	<-gone
	i.awaitMetric(`shop_requests_total{outcome="abandoned"`, 1)
	i.awaitMetric("shop_waiting_requests", 1)
	unlock()
	i.expect("201", <-staying)
	equal(t, "available", i.available("a"), 99)
}

func TestSlowClientsAreCutOff(t *testing.T) {
	i := serveOne(t, nil)
	const head = "POST /v1/orders HTTP/1.1\r\nHost: localhost\r\n"
	unfinished := []string{head, head + "Content-Length: 100\r\n\r\n{"} // in the headers, and in the body
	for _, err := range atOnce(len(unfinished), func(n int) error {
		conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", i.Addr)
		if err != nil {
			return err
		}
		defer conn.Close()
		_ = conn.SetDeadline(time.Now().Add(stacktest.WaitTimeout))
		fmt.Fprint(conn, unfinished[n])
		_, err = io.ReadAll(conn)
		return err
	}) {
		stacktest.Check(t, err)
	}
}

// Leases last two minutes here, so only a release lets the successor sell and lead in time.
func TestSIGTERMAnswersQueuedRequestsAndReleasesLocks(t *testing.T) {
	t.Parallel()
	eachOf(t, []string{"redis", "etcd", "zookeeper", "pg-lease"}, func(t *testing.T, strategy string) {
		t.Helper()
		d := deploy(t, stack.Settings{"LOCK_STRATEGY": strategy, "LEADER_STRATEGY": strategy})
		leaving := d.serve(stack.Settings{"BATCH_MAX": "2", "SIMULATED_WORK": "200ms"})
		leaving.awaitMetric("shop_leader", 1)
		leaving.create("a", 100)
		unlock := d.lockRow("a")
		accepted := later(func() []answer { return atOnce(6, func(int) answer { return leaving.buy("a") }) })
		leaving.awaitMetric("shop_waiting_requests", 6)
		stopped := later(func() int {
			leaving.Stop()
			return leaving.ExitCode()
		})
		stacktest.Eventually(t, "it is stopping", func() bool {
			return strings.Contains(leaving.Instance.Log(), "stopping")
		})
		unlock()
		equal(t, "answers", tally(<-accepted), "map[201:6]")
		equal(t, "exit status", <-stopped, 0)

		successor := d.serve(nil)
		successor.awaitMetric("shop_leader", 1)
		successor.expect("201", stacktest.Receive(t, "a sale", later(func() answer { return successor.buy("a") })))
	})
}

func TestPoolOfTwoServesFiftyBuyers(t *testing.T) {
	t.Parallel()
	eachOf(t, []string{"pg-lease", "pg-row", "pg-advisory"}, func(t *testing.T, strategy string) {
		t.Helper()
		d := deploy(t, stack.Settings{"LOCK_STRATEGY": strategy})
		i := d.serve(stack.Settings{"DATABASE_URL": stack.WithParam(d.schema.URL, "pool_max_conns", "2")})
		for n := range 10 {
			i.create(fmt.Sprint(n), 10)
		}
		answers := atOnce(50, func(n int) answer {
			return i.order("", "buyer", line{fmt.Sprint(n % 10), 1}, line{fmt.Sprint((n + 1) % 10), 1})
		})
		equal(t, "answers", tally(answers), "map[201:50]")
	})
}

func TestRenewalsGoOnWhileThePoolIsFull(t *testing.T) {
	t.Parallel()
	d := deploy(t, stack.Settings{"LOCK_STRATEGY": "pg-lease", "LOCK_TTL": "4s", "SIMULATED_WORK": "6s"})
	i := d.serve(stack.Settings{"DATABASE_URL": stack.WithParam(d.schema.URL, "pool_max_conns", "2")})
	i.create("0", 1)
	i.create("1", 1)
	equal(t, "answers", tally(atOnce(2, func(n int) answer { return i.buy(fmt.Sprint(n)) })), "map[201:2]")
	equal(t, "lost leases", i.metric("shop_lost_leases_total"), 0)
}

func TestMetricsCountAndLogsStayQuiet(t *testing.T) {
	i := serveOne(t, stack.Settings{"LOCK_STRATEGY": "redis"})
	i.create("secret-sku", 30)
	i.awaitMetric("shop_leader", 1)
	before := i.Instance.Log()
	atOnce(100, func(int) answer { return i.buy("secret-sku") })
	i.awaitMetric(`shop_requests_total{outcome="ok",route="POST /v1/orders"}`, 30)
	i.awaitMetric(`shop_requests_total{outcome="sold_out",route="POST /v1/orders"}`, 70)
	equal(t, "requests in batches", i.metric("shop_batch_size_sum"), 100)
	if i.metric("shop_lock_wait_seconds_count") == 0 || i.metric("shop_lock_hold_seconds_sum") == 0 {
		t.Error("the wait for a lock, or the time it was held, was not recorded")
	}
	equal(t, "a SKU is in the metrics", strings.Contains(i.call("GET", "/metrics", "").body, "secret-sku"), false)
	equal(t, "the log", i.Instance.Log(), before)
}
