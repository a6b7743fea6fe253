package e2e_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"shop/loadtest/stack"
	"shop/loadtest/stack/stacktest"
)

func TestDemoRunsTheUsersWorkload(t *testing.T) {
	t.Parallel()
	ignored := stack.Settings{"SIMULATED_WORK": "5s", "API_TOKEN": "secret"}
	demo := runLab(t, ignored, strings.Fields(`demo --strategies redis --scenarios throughput
		--shape Store --products 3 --cart-size 2-3 --skew 0.5 --rate 20 --duration 1s --work 30ms --work-per-order 10ms
		--lock-rtt 15ms --db-rtt 5ms --lock-ttl 30s --batch-max 8 --seed 7 --stock 5 --etcd-username me`)...)
	var results struct {
		Warnings   []string
		RoundTrips []struct {
			Server string
			Millis float64 `json:"ms"`
		} `json:"round_trips"`
	}
	text := stacktest.Must(os.ReadFile(filepath.Join(demo.dir, "results.json")))(t)
	stacktest.Check(t, json.Unmarshal(text, &results))

	equal(t, "runs: unbatched, and batched with fencing off and on", len(demo.runs), 3)
	for _, r := range demo.runs[1:] {
		equal(t, "the run", fmt.Sprintln(r.Shape, r.BatchMax, r.OfferedPerS, r.verdictAndLock()),
			"store 8 20 held, lock excluded: true\n")
		orders := int64(r.Requests.Granted)
		equal(t, "carts have 2 or 3 products", r.Sold >= 2*orders && r.Sold <= 3*orders, true)
		// An order cannot be quicker than its work, the lock's round trip, a read and a write.
		equal(t, fmt.Sprint("a median of ", r.P50, " ms has all the delays"), r.P50 >= 30+10+15+2*5, true)
	}
	equal(t, "round trips", len(results.RoundTrips), 2)
	askedMillis := map[string]float64{"PostgreSQL": 5, "Redis": 15}
	for _, trip := range results.RoundTrips {
		equal(t, trip.Server+" has at least the requested delay", trip.Millis >= askedMillis[trip.Server], true)
	}
	// Any two of these carts share a product, so without batching the 20 orders take turns, and need over a second.
	contains(t, demo.words(), " behind ", "95% of the offered rate")
	equal(t, "warnings", len(results.Warnings), 4)
	contains(t, strings.Join(results.Warnings, "\n"),
		"SIMULATED_WORK is set, and ignored",
		"Use --work.",
		"API_TOKEN",
		"--stock is ignored",
		"--etcd-username is ignored")
	equal(t, "a secret is shown", strings.Contains(demo.printed, "secret"), false)
}

func TestLoadtestSellsCarts(t *testing.T) {
	t.Parallel()
	d := deploy(t, nil)
	sale := runLab(t, nil, "loadtest", "--url", d.serve(nil).URL(),
		"--shape", "carts", "--products", "10", "--stock", "40", "--buyers", "60")
	r := sale.runs[0]
	equal(t, "the run", fmt.Sprintln(r.Shape, r.Stocked, r.Sold, r.Requests.Granted, r.verdictAndLock()),
		"carts 400 80 40 held, lock excluded: true\n")
	// Afterwards the load test deletes any product that was only in refused carts.
	// The movements of such a product remain, so the query counts the SKUs in both tables.
	const countProducts = `SELECT count(*) FROM (SELECT sku FROM products UNION SELECT sku FROM movements) p`
	equal(t, "products", d.count(countProducts), 10)
	contains(t, sale.printed, "Round trips, as measured")
}

func TestDemoThatSkipsEverythingFails(t *testing.T) {
	t.Parallel()
	printed, code := runShop(t, nil, "demo", "--scenarios", "db-failover", "--strategies", "pg-row",
		"--database-url", stacktest.Postgres(t).URL())
	contains(t, fmt.Sprint("exit ", code, printed), "exit 1", "every run was skipped")
}
