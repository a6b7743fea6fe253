package e2e_test

import (
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/dustin/go-humanize"

	"shop/loadtest/cluster"
	"shop/loadtest/stack"
	"shop/loadtest/stack/browsertest"
	"shop/loadtest/stack/stacktest"
)

// A run is an entry of "runs" in results.json. There, the verdict "held" means passed, and "violated" means failed.
// Broken and Unchecked list invariants by their numbers. Fenced counts the refusals by the fencing check.
type run struct {
	Scenario, Strategy, Verdict, Expected, Note string
	Lease, Fencing                              bool
	BatchMax                                    int `json:"batch_max"`
	Stocked, Sold, Oversold, Fenced             int64
	TokenResets                                 int64   `json:"token_resets"`
	OrdersPerS                                  float64 `json:"orders_per_s"`
	OfferedPerS                                 float64 `json:"offered_per_s"`
	Shape                                       string
	Broken, Unchecked                           []int
	LockWasExclusive                            *bool   `json:"lock_excluded"`
	LostOrders                                  int     `json:"lost_orders"`
	P50                                         float64 `json:"p50_ms"`
	Requests                                    struct{ Total, Granted, Unsent int }
	Fault                                       *struct {
		Evidence        string
		Outage          float64 `json:"outage_ms"`
		SoldWhileFrozen int64   `json:"sold_while_frozen"`
	}
}

func (r run) verdictAndLock() string {
	return r.Verdict + ", lock excluded: " + toJSON(r.LockWasExclusive)
}

// A labOutput is what a command of the lab printed and wrote.
type labOutput struct {
	printed, dir string
	runs         []run
}

// words returns what was printed, with each run of white space replaced by one space.
func (o labOutput) words() string { return strings.Join(strings.Fields(o.printed), " ") }

// runLab runs a command that writes results.json, and that must exit with 0.
func runLab(t *testing.T, env stack.Settings, args ...string) labOutput {
	t.Helper()
	dir := t.TempDir()
	printed, code := runShop(t, env, append(args, "--out", dir)...)
	if code != 0 {
		t.Fatalf("exit status %d:\n%s", code, printed)
	}
	return labOutput{printed, dir, readRuns(t, dir)}
}

// documentedRunFields are the JSON names that users of results.json rely on.
var documentedRunFields = []string{
	"scenario", "strategy", "fencing", "batch_max", "stocked", "sold", "oversold", "fenced", "orders_per_s",
	"p50_ms", "p99_ms", "verdict", "expected", "shape", "broken", "unchecked", "lock_excluded",
}

func readRuns(t *testing.T, dir string) []run {
	t.Helper()
	text := stacktest.Must(os.ReadFile(filepath.Join(dir, "results.json")))(t)
	for _, field := range documentedRunFields {
		contains(t, string(text), `"`+field+`":`)
	}
	var results struct{ Runs []run }
	stacktest.Check(t, json.Unmarshal(text, &results))
	return results.Runs
}

func demoShowsWhoOversells(t *testing.T) {
	t.Helper()
	// The demo must ignore these settings, each of which would break it.
	env := stack.Settings{"DATABASE_URL": "nonsense", "REDIS_URL": "nonsense", "FENCING": "false"}
	// The pages in docs/1-learn, which other tests run, freeze the holder under the strategies left out here.
	chosen := strategies.Where(func(s cluster.Strategy) bool {
		return !slices.Contains([]string{"etcd", "zookeeper", "pg-lease", "pg-advisory"}, s.Name)
	})
	// With a shorter --work, one instance under "local" could sell out before the other has read.
	demo := runLab(t, env, "demo", "--scenarios", "sale,pause", "--stock", "50", "--work", "150ms",
		"--strategies", strings.Join(chosen.Names(), ","))
	leases, safe := len(chosen.Where(cluster.Strategy.IsLease)), len(chosen.Where(cluster.Strategy.IsSafe))
	// Every strategy runs the scenario "sale", and every safe one also runs "pause".
	// A strategy with a lease runs each scenario twice: with fencing off, and on.
	equal(t, "runs", len(demo.runs), len(chosen)+leases+safe+leases)
	for _, r := range demo.runs {
		what := fmt.Sprintf("%s, %s, fencing %t: ", r.Scenario, r.Strategy, r.Fencing)
		oversells := !r.Fencing && (r.Scenario == "pause" || !r.Lease)
		equal(t, what+"oversold", r.Oversold > 0, oversells)
		equal(t, what+"sold", r.Sold, r.Stocked+r.Oversold)
		if r.Scenario == "sale" {
			equal(t, what+"fenced", r.Fenced, 0)
			equal(t, what+"the lock excluded", *r.LockWasExclusive, !oversells)
			continue
		}
		expectLivenessChecked(t, r)
		equal(t, what+"sold during the freeze", r.Fault.SoldWhileFrozen, 100)
		holdsNoLock := !strategies.Named(r.Strategy).TakesLock()
		equal(t, what+"buyers waited out the lease", r.Fault.Outage > 1000 || holdsNoLock, true)
		equal(t, what+"oversold by the 100 units sold during the freeze", r.Oversold == 100, oversells)
		equal(t, what+"fenced", r.Fenced > 0, r.Fencing && r.Lease)
	}

	contains(t, demo.words(), "redis SET NX PX 0 100 / 0", "pg-row SELECT FOR UPDATE 0 0 ", "have sold 100 units",
		"ended the frozen")

	markdown := filepath.Join(demo.dir, "results.md")
	written := string(stacktest.Must(os.ReadFile(markdown))(t))
	stacktest.Check(t, os.Remove(markdown))
	reprinted, code := runShop(t, nil, "report", demo.dir, "--verbose")
	contains(t, fmt.Sprint("exit ", code, reprinted), "exit 0", "redlock, fencing off")
	equal(t, "what shop report writes", string(stacktest.Must(os.ReadFile(markdown))(t)), written)

	page := browsertest.Start(t).Open(t, "file://"+filepath.Join(demo.dir, "report.html"))
	const firstRow = "#table tbody tr:first-child "
	saleWithoutLock := demo.runs[0]
	figures := strings.Split(page.Text(firstRow+"td:not(.text)"), "|")
	equal(t, "the first run", saleWithoutLock.Scenario+" "+saleWithoutLock.Strategy, "sale none")
	equal(t, "the first row's strategy", page.Text(firstRow+"th"), "none")
	equal(t, "its units oversold in the sale", figures[0], humanize.Comma(saleWithoutLock.Oversold))
	equal(t, "its figure for a frozen holder, which is not run", figures[1], "-")
	page.ExpectText("#story", "is frozen", "its lease runs out", "PostgreSQL refuses")
	page.CheckLayout("report")
	pdfPages := page.PrintToPDF("report")
	equal(t, fmt.Sprint(pdfPages, " printed pages are few"), pdfPages >= 1 && pdfPages <= 3, true)
	page.EvalEach("details", "e.open = true")
	// The runs that oversell are the sales under none and local, and each lease's pause with fencing off.
	equal(t, "oversells whose story adds up", strings.Count(page.Text("#runs .sum"), "That accounts for the"), 2+leases)
	page.ExpectText("#run-sale-1 .story", "The first buyer's request reads", "A second buyer's request sells")
	lacks(t, page.Text("body")+reprinted, jargonWords...)
	contains(t, page.Text("#setup"), "shop demo --scenarios sale,pause", "--stock 50", "fsync on", "cores")
	equal(t, "charts", page.Eval("document.querySelectorAll('#runs polyline').length"), fmt.Sprint(len(demo.runs)))
	equal(t, "shaded faults", page.Eval("document.querySelectorAll('#runs .fault').length"), fmt.Sprint(safe+leases))
}

// jargonWords are words that a newcomer could not understand. The demo's report must not show them, and neither must
// the dashboard after ordinary sales.
// "hape", "oken reset" and "allback" lack their first letter, so that they match with or without a capital.
var jargonWords = []string{
	"held,", "held.", "violated", "the books", "promise", "Not checked", "× LOCK_TTL", " a hold ",
	"hape", "oken reset", "allback", "victim", "the fence",
}

// expectLivenessChecked checks that a run with a fault was checked for recovery and, in the scenarios that require it,
// for selling during the fault. Package lab tests the thresholds of those checks.
func expectLivenessChecked(t *testing.T, r run) {
	t.Helper()
	const recovers, keepsSelling = 5, 6 // the invariants' numbers
	what := fmt.Sprintf("%s, %s, fencing %t: ", r.Scenario, r.Strategy, r.Fencing)
	equal(t, what+"recovery is unchecked", slices.Contains(r.Unchecked, recovers), false)
	if slices.Contains([]string{"pause", "partition", "stuck", "overload"}, r.Scenario) {
		equal(t, what+"selling during the fault is unchecked", slices.Contains(r.Unchecked, keepsSelling), false)
	}
}

// demoWithFaults returns a test that runs the scenarios. want lists the verdicts in the order of the runs.
// A scenario that breaks the strategy's lease has two runs: fencing off, and then on.
func demoWithFaults(strategy, scenarios, want string) func(*testing.T) {
	return func(t *testing.T) {
		t.Helper()
		demo := runLab(t, nil, "demo", "--strategies", strategy, "--scenarios", scenarios)
		var verdicts []string
		for _, r := range demo.runs {
			verdicts = append(verdicts, r.Verdict)
			expectLivenessChecked(t, r)
			equal(t, r.Scenario+" has evidence", r.Fault.Evidence != "", true)
			equal(t, r.Scenario+" lost orders", r.LostOrders > 0, r.Scenario == "db-failover-lagging")
			if r.Scenario == "wipe" && r.Fencing {
				equal(t, "a token reset after the wipe", r.TokenResets > 0, true)
			}
		}
		equal(t, scenarios, fmt.Sprint(verdicts), fmt.Sprint(strings.Fields(want)))
		lacks(t, string(stacktest.Must(os.ReadFile(filepath.Join(demo.dir, "report.html")))(t)), "etcd", "ZooKeeper")
	}
}

func TestDemoRepeatsBatchedAndUnbatchedThroughputRuns(t *testing.T) {
	t.Parallel()
	demo := runLab(t, nil, "demo", "--strategies", " PG-Row ", "--scenarios", "throughput,clock",
		"--repeat", "2", "--duration", "200ms", "--verbose")
	var cases []string
	for _, r := range demo.runs {
		cases = append(cases, fmt.Sprint(r.Shape, "/", r.BatchMax))
	}
	// The batched run is made twice, as --repeat asks. The unbatched run is made five times.
	equal(t, "shapes and batch sizes", fmt.Sprint(cases), "[hot/1 hot/512 hot/1 hot/512 hot/1 hot/1 hot/1]")
	contains(t, demo.words(), "[7/7]", "Median of 5 runs", "The scenario clock does not apply to pg-row")
	page := browsertest.Start(t).Open(t, "file://"+filepath.Join(demo.dir, "report.html"))
	page.ExpectText(".alarm", "The scenario clock does not apply to pg-row")
	page.EvalEach("details", "e.open = true")
	lacks(t, page.Text("body"), "Redis", "ZooKeeper", "failover", "lease", "safe strategies")
	equal(t, "ranges", page.Eval("document.querySelectorAll('#speed .range').length"), "2")
	equal(t, "the command", page.Text("#setup pre"),
		"shop demo --strategies ' PG-Row ' --scenarios throughput,clock --repeat 2 --duration 200ms")
}

func demoLeavesUsersServersUnchanged(t *testing.T) {
	t.Helper()
	own := stacktest.New(t)
	pg, redis := stacktest.Must(own.Postgres(t.Context()))(t), stacktest.Must(own.Redis(t.Context()))(t)
	stacktest.Must(stack.RedisDo(t.Context(), redis.Addr, "SET", "mine", "1"))(t)
	address := stacktest.Must(url.Parse(pg.URL()))(t)
	password, _ := address.User.Password()
	address.User = url.User(address.User.Username())

	addressInEnv := stack.Settings{"PGHOST": address.Hostname(), "PGPORT": address.Port()}
	refusal, code := runShop(t, addressInEnv, "demo", "--database-url", "postgres:///postgres")
	contains(t, fmt.Sprint("exit ", code, refusal), "exit 2", "PGHOST")

	demo := runLab(t, stack.Settings{"PGPASSWORD": password},
		"demo", "--strategies", "redis", "--scenarios", "sale,pause,wipe,db-crash",
		"--database-url", address.String(), "--redis-url", "redis://"+redis.Addr)
	var verdicts []string
	for _, r := range demo.runs {
		verdicts = append(verdicts, r.Verdict)
	}
	equal(t, "verdicts", fmt.Sprint(verdicts), "[held held violated held skipped skipped skipped skipped]")
	equal(t, "Redis keys", stacktest.Must(stack.RedisDo(t.Context(), redis.Addr, "KEYS", "*"))(t), "[mine]")
	contains(t, stacktest.Must(stack.RedisDo(t.Context(), redis.Addr, "INFO", "commandstats"))(t), "cmdstat_evalsha")
	database := &deployment{TB: t, schema: &stack.Schema{URL: pg.URL()}}
	const countLeftovers = `
		SELECT (SELECT count(*) FROM pg_namespace WHERE nspname LIKE 'shop%')
			+ (SELECT count(*) FROM pg_tables WHERE schemaname = 'public')`
	equal(t, "schemas and tables left", database.count(countLeftovers), 0)
	for _, name := range []string{"results.json", "results.md", "report.html"} {
		text := stacktest.Must(os.ReadFile(filepath.Join(demo.dir, name)))(t)
		equal(t, name+" has the database's URL", strings.Contains(string(text), "postgres://"), false)
	}
}

func TestMissingLockServersAreSkipped(t *testing.T) {
	t.Parallel()
	demo := runLab(t, stack.Settings{"PATH": t.TempDir()},
		"demo", "--scenarios", "sale", "--strategies", "redis,zookeeper,atomic",
		"--database-url", stacktest.Postgres(t).URL())
	equal(t, "redis", demo.runs[1].Verdict, "skipped")
	equal(t, "zookeeper", demo.runs[3].Verdict, "skipped")
	equal(t, "atomic", demo.runs[4].Verdict, "held")
	contains(t, demo.printed, "Redis is not installed; run: ", "ZooKeeper is not installed; run: ")
}

func TestUsageErrorsExitWithTwo(t *testing.T) {
	t.Parallel()
	for command, cause := range map[string]string{
		"demo --strategies redis,memcached":        "memcached",
		"demo --scenarios quake":                   "quake",
		"demo --shape cart":                        "--shape",
		"demo --cart-size 3":                       "--products",
		"demo --shape store --cart-size 4-1":       "--cart-size",
		"demo --skew 2":                            "--skew",
		"demo --lock-rtt 5":                        "--lock-rtt",
		"demo --batch-max 0":                       "--batch-max",
		"loadtest --url 127.0.0.1:1 --products 0":  "--products",
		"demo --stock 0":                           "--stock",
		"demo --stock 10 --buyers 10":              "--buyers",
		"demo --scenarios clock --strategies etcd": "applies",

		"loadtest":                                  "--url",
		"loadtest --url ftp://127.0.0.1":            "--url",
		"loadtest --url 127.0.0.1:1 --buyers 0":     "--buyers",
		"loadtest --url 127.0.0.1:1 --duration 25h": "--duration",
		"up --lock-strategy memcached":              "LOCK_STRATEGY",
		"up --port 8089":                            "--dashboard-port",
		"sell":                                      "sell",
	} {
		printed, code := runShop(t, nil, strings.Fields(command)...)
		equal(t, command, code, 2)
		contains(t, printed, cause)
	}
}
