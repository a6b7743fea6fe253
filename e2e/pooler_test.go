package e2e_test

import (
	"crypto/rand"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"shop/loadtest/stack"
	"shop/loadtest/stack/stacktest"
)

// deployPooled gives a shop a database of its own behind the pooler. The database's defaults
// choose the schema, as a pooler needs, and an isolation level that shop must override.
func deployPooled(t *testing.T, pg *stack.Postgres, pooler *stack.Process, settings stack.Settings) *deployment {
	t.Helper()
	name := "pooled_" + strings.ToLower(rand.Text())
	stacktest.Check(t, pg.Exec(t.Context(), "CREATE DATABASE "+name))
	url := func(addr string) string { return strings.Replace(pg.URLVia(addr), "/postgres?", "/"+name+"?", 1) }
	d := deployOn(t, url(pg.Addr), "", settings)
	d.exec(fmt.Sprintf(`ALTER DATABASE %[1]s SET search_path = %[2]s;
		ALTER DATABASE %[1]s SET default_transaction_isolation = 'serializable'`, name, d.schema.Name))
	d.settings["DATABASE_URL"] = url(pooler.Addr)
	return d
}

func TestEveryQueryExecModeWorksBehindAPooler(t *testing.T) {
	t.Parallel()
	pg := stacktest.Postgres(t)
	pooler := stacktest.Must(stacktest.PgBouncer(t.Context(), stacktest.New(t), pg))(t)
	eachOf(t, []string{"cache_statement", "exec", "simple_protocol"}, func(t *testing.T, mode string) {
		t.Helper()
		d := deployPooled(t, pg, pooler, stack.Settings{"LOCK_TTL": "2m", "LOCK_WAIT": "30s"})
		d.settings["DATABASE_URL"] = stack.WithParam(d.settings["DATABASE_URL"], "default_query_exec_mode", mode)
		var shops []*instance
		for _, strategy := range families {
			i := d.serve(stack.Settings{"LOCK_STRATEGY": strategy, "RESERVATION_TTL": "1h"})
			sendCommonStatements(i, strategy)
			shops = append(shops, i)
		}

		shops[0].create("hot", 30)
		answers := atOnce(50, func(n int) answer {
			return shops[n%len(shops)].order(fmt.Sprint(n), "c", line{"hot", 1})
		})
		equal(t, "outcomes", tally(answers), "map[201:30 sold_out:20]")
		d.exec(`UPDATE orders SET expires_at = now() WHERE customer_id = 'c'`)
		stacktest.Eventually(t, "the orders expire", func() bool { return shops[0].available("hot") == 30 })

		out, code := runShop(t, stack.Settings{"DATABASE_URL": d.settings["DATABASE_URL"]}, "audit")
		contains(t, fmt.Sprint("exit ", code, " ", out), "exit 0", "The ledger adds up")
		for _, i := range shops {
			if log := i.Instance.Log(); strings.Contains(log, "SQLSTATE") {
				t.Errorf("a statement failed:\n%s", log)
			}
		}
	})
}

// sendCommonStatements makes the instance send its common SQL statements, with text that client-side quoting could
// get wrong. name keeps the SKUs and idempotency keys of two calls apart.
func sendCommonStatements(i *instance, name string) {
	i.Helper()
	a, b := name+` 'a' \ $1`, name+` {"b",NULL}`
	customer := `o'"\ ` + name
	i.createLimited(a, 10, 3)
	i.create(b, 10)

	first := i.expect("201", i.order(name+"'1", customer, line{a, 2}, line{b, 1}))
	equal(i.TB, "the repeat", i.expect("201", i.order(name+"'1", customer, line{a, 2}, line{b, 1})).body, first.body)
	equal(i.TB, "the order", i.expect("200", i.call("GET", "/v1/orders/"+first.ID, "")).body, first.body)
	i.expect("limit_exceeded", i.order("", customer, line{a, 2}))
	i.expect("200", i.advance("confirm", first.ID))
	i.expect("200", i.advance("cancel", i.expect("201", i.buy(b)).ID))
	i.expect("200", i.change("restock", name+"2", line{b, 5}))
	i.expect("200", i.change("decrement", name+"3", line{b, 2}))
	equal(i.TB, "available", i.available(b), 12)

	i.expect("200", i.call("PATCH", productPath(a), `{"limit_group":`+toJSON(b)+`,"opens_at":"2020-01-01T00:00:00Z"}`))
	grouped := i.expect("201", i.order("", customer, line{a, 1}))
	i.expect("200", i.call("POST", "/v1/orders/"+grouped.ID+"/extend", `{"ttl_seconds":7200}`))
	i.expect("200", i.call("POST", "/v1/orders/"+grouped.ID+"/returns", `{"items":`+toJSON([]line{{a, 1}})+`}`))
	i.expect("200", i.call("POST", productPath(b)+"/adjust", `{"change":1,"reason":"it's \\ found"}`))
	i.expect("200", i.call("GET", productPath(a)+"/books", ""))
	i.expect("200", i.closeIdempotencyKey(name+"4"))

	lists := []string{
		"products",
		"products?prefix=" + name,
		"orders",
		"orders?status=confirmed",
		"orders?customer_id=buyer",
		"orders?sku=" + strings.TrimPrefix(productPath(a), "/v1/products/"),
	}
	for _, list := range lists {
		page := i.expect("200", i.call("GET", "/v1/"+list, ""))
		equal(i.TB, list+" has entries", len(page.Orders)+len(page.Products) > 0, true)
	}
}

func TestSearchPathThatAPoolerLosesIsRefused(t *testing.T) {
	t.Parallel()
	pg := stacktest.Postgres(t)
	servers := stacktest.New(t)
	strict := stacktest.Must(stacktest.PgBouncer(t.Context(), servers, pg))(t)
	lax := stacktest.Must(stacktest.PgBouncer(t.Context(), servers, pg,
		"ignore_startup_parameters = search_path, options"))(t)
	d := deployPooled(t, pg, lax, nil)
	d.exec(`CREATE SCHEMA other`)
	run := func(command, url string) string {
		out, code := runShop(t, stack.Settings{"DATABASE_URL": url, "LISTEN_ADDR": stack.FreeAddr()}, command)
		return fmt.Sprint("exit ", code, " ", out)
	}
	url := d.settings["DATABASE_URL"]
	for _, url := range []string{
		stack.WithParam(url, "search_path", "other"),
		stack.WithParam(url, "options", "-c search_path=other"),
		stack.WithParam(strings.Replace(url, lax.Addr, strict.Addr, 1), "search_path", "other"),
	} {
		contains(t, run("serve", url), "exit 1", "ALTER ROLE", "search_path")
		contains(t, run("audit", url), "exit 1", "search_path")
	}
	equal(t, "tables", d.count(`SELECT count(*) FROM pg_tables WHERE tablename = 'products'`), 0)
	// A search_path is accepted if the pooler's sessions already have the same one.
	contains(t, run("migrate", stack.WithParam(url, "search_path", d.schema.Name)), "exit 0")
}

func TestFrozenHolderBehindAPoolerIsEnded(t *testing.T) {
	t.Parallel()
	pg := stacktest.Postgres(t)
	pooler := stacktest.Must(stacktest.PgBouncer(t.Context(), stacktest.New(t), pg))(t)
	d := deployPooled(t, pg, pooler, stack.Settings{"LOCK_STRATEGY": "pg-row", "LOCK_TTL": "3s"})
	frozen := d.serve(stack.Settings{"SIMULATED_WORK": "2s"})
	frozen.ensureProduct("a", 1)
	first := later(func() answer { return frozen.order("first", "c", line{"a", 1}) })
	frozen.awaitRead("a")
	frozen.Freeze()
	// No other instance runs, so only the server's own timeout can free the row.
	d.exec(`SET lock_timeout = '30s'; SELECT FROM products FOR UPDATE`)
	d.serve(nil).buyRetrying("second", "a")
	frozen.Thaw()
	if a := stacktest.Receive(t, "the first answer", first); a.status == 201 {
		t.Errorf("the unit was sold twice: %s", a.body)
	}
	d.audit()
}

// A pooler keeps the holder's connection open through a crash of PostgreSQL. If the crash lost the holder's claim,
// another holder's claim could get the same version, and both could write.
func TestClaimBehindAPoolerSurvivesACrash(t *testing.T) {
	t.Parallel()
	servers := stacktest.New(t)
	pg := stacktest.Must(servers.Postgres(t.Context()))(t)
	stacktest.Check(t, pg.SetParameter(t.Context(), "wal_writer_delay", "10s"))
	pooler := stacktest.Must(stacktest.PgBouncer(t.Context(), servers, pg))(t)
	d := deployPooled(t, pg, pooler, stack.Settings{"LOCK_STRATEGY": "redis", "LOCK_TTL": "3s", "LOCK_WAIT": "30s"})
	holder := d.serve(stack.Settings{"SIMULATED_WORK": "2s"})
	holder.ensureProduct("a", 1)
	first := later(func() answer { return holder.order("first", "c", line{"a", 1}) })
	holder.awaitRead("a")
	holder.Freeze()
	claimed := d.count(`SELECT version FROM products`)
	stacktest.Check(t, pg.Crash(t.Context()))
	stacktest.Check(t, pg.Recover(t.Context()))
	equal(t, "the version after the crash", d.count(`SELECT version FROM products`), claimed)

	stacktest.Check(t, stack.Await(t.Context(), "the pooler", (&stack.Schema{URL: d.settings["DATABASE_URL"]}).Ping))
	d.serve(nil).buyRetrying("second", "a")
	holder.Thaw()
	if a := stacktest.Receive(t, "the first answer", first); a.status == 201 {
		t.Errorf("the unit was sold twice: %s", a.body)
	}
	equal(t, "orders", d.count(`SELECT count(*) FROM orders`), 1)
	d.audit()
}

func TestPoolerInStatementModeIsRefused(t *testing.T) {
	t.Parallel()
	pg := stacktest.Postgres(t)
	pooler := stacktest.Must(stacktest.PgBouncer(t.Context(), stacktest.New(t), pg, "pool_mode = statement"))(t)
	settings := stack.Settings{"DATABASE_URL": pg.URLVia(pooler.Addr), "LISTEN_ADDR": stack.FreeAddr()}
	out, code := runShop(t, settings, "serve")
	contains(t, fmt.Sprint("exit ", code, " ", out), "exit 1", "transaction or session mode")
}

// The sizes are the manual's, for one instance.
func TestThePoolSizesOfTheManualSuffice(t *testing.T) {
	t.Parallel()
	pg := stacktest.Postgres(t)
	page := readFile(t, "docs/3-operate/3-postgresql.md")
	eachOf(t, []string{"transaction", "session"}, func(t *testing.T, mode string) {
		t.Helper()
		size := regexp.MustCompile("(?m)^\\| `" + mode + "` \\| (\\d+)").FindStringSubmatch(page)
		if size == nil {
			t.Fatal("the manual gives no size")
		}
		config := []string{"pool_mode = " + mode, "default_pool_size = " + size[1]}
		pooler := stacktest.Must(stacktest.PgBouncer(t.Context(), stacktest.New(t), pg, config...))(t)
		i := deployPooled(t, pg, pooler, stack.Settings{
			"LOCK_STRATEGY": "pg-lease", "LOCK_TTL": "2m", "LOCK_WAIT": "30s", "RESERVATION_TTL": "1h",
		}).serve(nil)
		sendCommonStatements(i, mode)
		atOnce(20, func(n int) answer {
			i.create(fmt.Sprint(n), 1)
			return i.expect("201", i.buy(fmt.Sprint(n)))
		})
	})
}
