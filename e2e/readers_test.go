package e2e_test

import (
	"context"
	"fmt"
	"net/http/httptrace"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"shop/internal/clock"
	"shop/loadtest/stack"
	"shop/loadtest/stack/stacktest"
)

// blockReads blocks some queries of a table until release. It evaluates the SQL expression for each row that a query
// reads, and blocks the query if the result is the string 'slow'.
// The sequence "reads" counts those queries. The table is renamed to "stored", and a view takes its place.
// A batch's own statements are not blocked. They are recognised by FOR UPDATE or by fencing_token.
func (d *deployment) blockReads(table, expression string) (release func()) {
	d.Helper()
	d.exec(fmt.Sprintf(`
		CREATE SEQUENCE reads;
		CREATE FUNCTION gate(value text) RETURNS boolean LANGUAGE plpgsql COST 10000 SET lock_timeout = 0 AS $$ BEGIN
			IF value = 'slow' AND current_query() !~ 'fencing_token|FOR UPDATE'
			   AND current_setting('gate.passed', true) IS DISTINCT FROM statement_timestamp()::text THEN
				PERFORM set_config('gate.passed', statement_timestamp()::text, true), nextval('reads');
				PERFORM pg_advisory_xact_lock_shared('reads'::regclass::oid::bigint);
			END IF;
			RETURN true;
		END $$;
		ALTER TABLE %[1]s RENAME TO stored;
		CREATE VIEW %[1]s AS SELECT * FROM stored WHERE gate(%[2]s)`, table, expression))
	conn := stacktest.Must(stack.Connect(d.Context(), d.schema.URL))(d)
	release = func() { _ = conn.Close(context.Background()) }
	d.Cleanup(release)
	stacktest.Must(conn.Exec(d.Context(), `SELECT pg_advisory_lock('reads'::regclass::oid::bigint)`))(d)
	return release
}

// readsShareQueries sends one read of path, and waits until blockReads has blocked that read. It then calls write,
// sends 200 more reads, and calls meanwhile and release. The 200 reads must share their queries, and each of their
// answers must contain the text written.
func readsShareQueries(i *instance, path string, release, write func(), written string, meanwhile func()) {
	const readers = 200
	const queries = `SELECT CASE WHEN is_called THEN last_value ELSE 0 END FROM reads`
	first := later(func() answer { return i.call("GET", path, "") })
	stacktest.Eventually(i.TB, "the first read is held up", func() bool { return i.count(queries) > 0 })
	write()

	var sent atomic.Int64
	ctx := httptrace.WithClientTrace(i.Context(), &httptrace.ClientTrace{
		WroteRequest: func(httptrace.WroteRequestInfo) { sent.Add(1) },
	})
	waiting := later(func() []answer {
		return atOnce(readers, func(int) answer {
			_, a := i.send(ctx, "GET", path, "")
			return a
		})
	})
	stacktest.Eventually(i.TB, "the reads are sent", func() bool { return sent.Load() == readers })
	meanwhile()
	release()

	i.expect("200", stacktest.Receive(i.TB, "the first answer", first))
	for _, a := range stacktest.Receive(i.TB, "the answers", waiting) {
		if a.status != 200 || !strings.Contains(a.body, written) {
			i.Fatalf("got %d %s, want %s", a.status, a.body, written)
		}
	}
	// A read that was sent may not have reached its handler yet, so the limit allows for some that come late.
	if n := i.count(queries); n > readers/4 {
		i.Errorf("%d reads made %d queries", readers+1, n)
	}
}

func TestHeldUpReadsOfProductsShareQueriesAndDelayNothingElse(t *testing.T) {
	t.Parallel()
	for name, path := range map[string]string{"one": productPath("slow"), "page": "/v1/products"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			i := deploy(t, nil).serve(nil)
			i.create("slow", 10)
			i.create("other", 10)
			toConfirm := i.expect("201", i.buy("other")).ID
			i.expect("201", i.order("", "unpaid", line{"other", 1}))
			sell := func() { i.expect("201", i.order("", "buyer", line{"slow", 3})) }
			readsShareQueries(i, path, i.blockReads("products", "sku"), sell, `"available":7`, func() {
				i.awaitReadiness("200")
				confirmation := later(func() answer { return i.advance("confirm", toConfirm) })
				i.expect("200", stacktest.Receive(t, "the confirmation", confirmation))
				i.exec(`UPDATE orders SET expires_at = created_at WHERE customer_id = 'unpaid'`)
				i.awaitMetric("shop_expired_orders_total", 1)
			})
		})
	}
}

func TestHeldUpReadsOfOrdersShareQueries(t *testing.T) {
	t.Parallel()
	i := deploy(t, nil).serve(nil)
	i.create("a", 10)
	id := i.expect("201", i.order("", "slow", line{"a", 1})).ID
	// A change through the API would begin with a read of the order, which is held up.
	write := func() { i.exec(`UPDATE stored SET reference = 'written'`) }
	release := i.blockReads("orders", "customer_id")
	readsShareQueries(i, "/v1/orders/"+id, release, write, `"reference":"written"`, func() {
		i.expect("201", i.buy("a"))
	})
}

func TestHeldUpReadsOfEventsShareQueries(t *testing.T) {
	t.Parallel()
	i := deploy(t, nil).serve(nil)
	i.create("slow", 10)
	// Only the query for a page calls octet_length, so the publisher's queries are not blocked.
	release := i.blockReads("event_writes", `CASE WHEN current_query() LIKE '%octet_length%' THEN skus[1] END`)
	sell := func() { i.expect("201", i.buy("slow")) }
	readsShareQueries(i, "/v1/events", release, sell, "order.reserved", sell)
}

// BenchmarkCrowdOfReaders reports what many readers do to readiness and to confirmations. Run it with -benchtime 1x.
func BenchmarkCrowdOfReaders(b *testing.B) {
	for _, strategy := range []string{"redis", "pg-row"} {
		b.Run("1000List/"+strategy, func(b *testing.B) {
			crowdOfReaders(fullTrial(b, strategy), 1000, "/v1/products")
		})
		b.Run("5000Poll/"+strategy, func(b *testing.B) {
			crowdOfReaders(fullTrial(b, strategy), 5000, productPath("hot"))
		})
	}
}

func crowdOfReaders(t trial, readers int, path string) {
	const samples = 15
	_, i := t.deploy(999, stack.Settings{"LOCK_TTL": "5s"})
	unpaid := atOnce(2*samples, func(int) answer { return i.buy("free") })
	equal(t, "orders to confirm", tally(unpaid), fmt.Sprintf("map[201:%d]", len(unpaid)))
	sendProbe := newKeepAliveSender(t)
	confirm := func(orders []answer) (medianMilliseconds float64, failed int64) {
		var failures atomic.Int64
		times := atOnce(len(orders), func(n int) float64 {
			// The confirmations follow a schedule, so that slow answers do not prolong the run.
			time.Sleep(time.Duration(n) * 300 * time.Millisecond)

			// curl sends the request, since in this process it would queue behind the crowd's goroutines.
			url := i.URL() + "/v1/orders/" + orders[n].ID + "/confirm"
			args := []string{"-sf", "-o", os.DevNull, "-w", "%{time_total}", "-X", "POST", url}
			out, err := exec.CommandContext(t.Context(), "curl", args...).Output()
			seconds, parseErr := strconv.ParseFloat(string(out), 64)
			if err != nil || parseErr != nil {
				failures.Add(1)
			}
			return seconds * 1000
		})
		slices.Sort(times)
		return times[len(times)/2], failures.Load()
	}
	alone, failed := confirm(unpaid[:samples])
	equal(t, "failed confirmations without the crowd", failed, 0)

	var served, refused, probes, unready atomic.Int64
	send := newKeepAliveSender(t)
	began := time.Now()
	stop := runClients(t, readers, func(ctx context.Context, _ int) {
		if send(ctx, "GET", i.URL()+path, "") == 200 {
			served.Add(1)
		} else if ctx.Err() == nil {
			refused.Add(1)
		}
	})
	stacktest.Eventually(t, "the crowd is reading", func() bool {
		return served.Load()+refused.Load() > int64(readers)
	})
	stopProbing := runClients(t, 1, func(ctx context.Context, _ int) {
		probes.Add(1)
		if sendProbe(t.Context(), "GET", i.URL()+"/readyz", "") != 200 {
			unready.Add(1)
		}
		clock.Sleep(ctx, 100*time.Millisecond)
	})
	crowded, failed := confirm(unpaid[samples:])
	stopProbing()
	stop()
	t.report(alone, "ms-confirm-alone")
	t.report(crowded, "ms-confirm-in-crowd")
	t.report(float64(failed), "failed-confirms")
	t.report(float64(probes.Load()), "readyz-calls")
	t.report(float64(unready.Load()), "failed-readyz")
	t.report(float64(served.Load())/time.Since(began).Seconds(), "reads/s")
	t.report(float64(refused.Load()), "failed-reads")
}
