package e2e_test

import (
	"testing"

	"shop/loadtest/stack"
	"shop/loadtest/stack/stacktest"
)

const terminateShopSessions = `SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'shop'`

func TestSalesResumeWhenThePrimaryGoesSilent(t *testing.T) {
	t.Parallel()
	pair := stacktest.Must(stacktest.New(t).PostgresPair(t.Context(), stack.Synchronous))(t)
	// With this connect_timeout, the test times out if new connections keep trying the frozen primary first.
	shops := serveFamilies(t, pair.Primary.URL(), stack.WithParam(pair.URL(), "connect_timeout", "60"), nil)
	crowds := crowdsAt(shops)

	stacktest.Check(t, pair.Primary.FreezeAll(t.Context()))
	stacktest.Check(t, pair.Promote(t.Context()))
	awaitSales(crowds)
	for _, i := range shops {
		i.followFailover(pair.Standby)
		i.awaitReadiness("200")
	}

	// The old primary resumes, and still acts as a primary. New connections must not go back to it.
	pair.Primary.Thaw()
	stacktest.Check(t, pair.Standby.Exec(t.Context(), terminateShopSessions))
	awaitSales(crowds)
	// An instance that starts now must avoid the old primary too, though the URL names that server first.
	shops[0].serve(nil).buyRetrying("late", "a")
	for _, c := range crowds {
		c.stopAndAudit()
	}
}

func TestWriteStopsWaitingForAReplacedPrimary(t *testing.T) {
	t.Parallel()
	pair := stacktest.Must(stacktest.New(t).PostgresPair(t.Context(), stack.Synchronous))(t)
	i := deployOn(t, pair.Primary.URL(), pair.URL(), stack.Settings{"LOCK_TTL": "10m"}).serve(nil)
	i.ensureProduct("a", 1)
	stacktest.Check(t, pair.DetachStandby(t.Context()))
	first := later(func() answer { return i.order("key", "c", line{"a", 1}) })
	stacktest.Eventually(t, "the commit waits", func() bool {
		return i.count(`SELECT count(*) FROM pg_stat_activity JOIN pg_locks USING (pid)
			WHERE wait_event = 'SyncRep' AND relation = 'order_items'::regclass`) > 0
	})
	stacktest.Check(t, pair.Primary.FreezeAll(t.Context()))
	stacktest.Check(t, pair.Promote(t.Context()))
	i.expect("outcome_unknown", stacktest.Receive(t, "the answer", first))
	i.buyRetrying("other", "a")
}

func TestSalesResumeOnceThereIsAPrimary(t *testing.T) {
	t.Parallel()
	pair := stacktest.Must(stacktest.New(t).PostgresPair(t.Context(), stack.Synchronous))(t)
	proxy := stacktest.Proxy(t, pair.Primary.Addr)
	shops := serveFamilies(t, pair.Primary.URL(), pair.Primary.URLVia(proxy.Addr), stack.Settings{"LOCK_WAIT": "3s"})
	crowds := crowdsAt(shops)
	awaitRefusals := func() {
		for _, i := range shops {
			contains(t, i.awaitReadiness("unavailable").Detail, "postgres")
			i.awaitLog("read-only")
		}
	}

	// The proxy leads to the standby for a while.
	// When it leads to the primary again, the connections to the standby stay open.
	proxy.Redirect(pair.Standby.Addr)
	stacktest.Check(t, pair.Primary.Exec(t.Context(), terminateShopSessions))
	awaitRefusals()
	proxy.Redirect(pair.Primary.Addr)
	awaitSales(crowds)

	// The primary is demoted without closing any connection.
	stacktest.Check(t, pair.Primary.SetParameter(t.Context(), "default_transaction_read_only", "on"))
	awaitRefusals()
	for _, i := range shops {
		i.expect("unavailable", i.buy("a"))
	}
	stacktest.Check(t, pair.Promote(t.Context()))
	proxy.Redirect(pair.Standby.Addr)
	awaitSales(crowds)
	for _, c := range crowds {
		c.shop.followFailover(pair.Standby)
		c.stopAndAudit()
	}
}

func TestInstanceCutOffFromPostgresGivesUpLocksAndLeadership(t *testing.T) {
	t.Parallel()
	chosen := []string{"redis", "redis-fair", "etcd", "zookeeper", "pg-lease", "pg-row"}
	eachOf(t, chosen, func(t *testing.T, strategy string) {
		t.Helper()
		pg := stacktest.Postgres(t)
		link := stacktest.Proxy(t, pg.Addr)
		d := deployOn(t, pg.URL(), pg.URL(), stack.Settings{"LOCK_STRATEGY": strategy, "LOCK_TTL": "3s"})
		proxiedURL := stack.WithParam(pg.URLVia(link.Addr), "search_path", d.schema.Name)
		cut := d.serve(stack.Settings{"DATABASE_URL": proxiedURL})
		cut.awaitMetric("shop_leader", 1)
		healthy := d.serve(nil)
		crowds := crowdsAt([]*instance{cut})

		link.Set(stack.Stalled)
		healthy.awaitMetric("shop_leader", 1)
		cut.awaitMetric("shop_leader", 0)
		// The cut-off instance no longer asks for the lock, though its buyers keep coming.
		// So no order at the healthy instance waits for a lease to expire.
		healthy.buyRetrying("first", "a")
		answers := stacktest.Receive(t, "30 orders in less than ten leases' time", later(func() (answers []answer) {
			for range 30 {
				answers = append(answers, healthy.buy("a"))
			}
			return answers
		}))
		equal(t, "outcomes", tally(answers), "map[201:30]")

		link.Set(stack.Up)
		awaitSales(crowds)
		crowds[0].stopAndAudit()
	})
}

func TestLeaderCutOffFromTheLockServerLetsAnotherExpire(t *testing.T) {
	t.Parallel()
	settings, setLinks := behindProxies(t, "redis")
	d := deploy(t, stack.Settings{
		"LOCK_STRATEGY":   "redis",
		"LEADER_STRATEGY": "pg-lease",
		"LOCK_TTL":        "3s",
		"LOCK_WAIT":       "10s",
	})
	cut := d.serve(settings)
	cut.awaitMetric("shop_leader", 1)
	healthy := d.serve(nil)
	healthy.ensureProduct("a", 1)
	healthy.buyRetrying("key", "a")

	setLinks(stack.Stalled)
	d.exec(`UPDATE orders SET expires_at = now()`)
	stacktest.Eventually(t, "the unit is back", func() bool { return healthy.available("a") == 1 })
	cut.awaitMetric("shop_leader", 0)
	setLinks(stack.Up)
	healthy.Stop()
	cut.awaitMetric("shop_leader", 1)
}

func TestSIGTERMStopsAnInstanceWhosePostgresIsSilent(t *testing.T) {
	t.Parallel()
	eachOf(t, []string{"pg-lease", "pg-row"}, func(t *testing.T, strategy string) {
		t.Helper()
		pg := stacktest.Postgres(t)
		link := stacktest.Proxy(t, pg.Addr)
		settings := stack.Settings{"LOCK_STRATEGY": strategy, "LOCK_TTL": "2s", "LOCK_WAIT": "2s"}
		i := deployOn(t, pg.URL(), pg.URLVia(link.Addr), settings).serve(nil)
		crowdsAt([]*instance{i})
		link.Set(stack.Stalled)
		i.awaitReadiness("unavailable")
		i.Stop()
		equal(t, "the exit code", i.ExitCode(), 0)
	})
}

func TestBrokenSequenceIsNamedAndNotRetried(t *testing.T) {
	t.Parallel()
	eachOf(t, []string{"redis", "pg-row", "atomic"}, func(t *testing.T, strategy string) {
		t.Helper()
		d := deploy(t, stack.Settings{"LOCK_STRATEGY": strategy, "LOCK_WAIT": "3s"})
		i := d.serve(nil)
		i.ensureProduct("a", 10)
		// Every id is then a duplicate, as it is for a long time after a move by logical replication.
		d.exec(`INSERT INTO movements (id, sku, kind, change) OVERRIDING SYSTEM VALUE
			SELECT n, 'a', 'restock', 0 FROM generate_series(1, 20000) n ON CONFLICT DO NOTHING;
			ALTER TABLE movements ALTER id RESTART SET CACHE 1`)
		i.expect("unavailable", i.buy("a"))
		i.awaitLog("movements_pkey")
		i.awaitLog("setval")
		equal(t, "tries", d.count(`SELECT last_value FROM movements_id_seq`), 1)
		equal(t, "conflicts", i.metric("shop_write_conflicts_total"), 0)
		d.exec(`SELECT setval('movements_id_seq', max(id)) FROM movements`)
		i.buyRetrying("after", "a")
	})
}
