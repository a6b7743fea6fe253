// Package e2e_test tests the built shop binary on real servers, and checks the manual against it.
// This file and client_test.go have the helpers that most tests use.
package e2e_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log"
	"maps"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9/logging"

	"shop/loadtest/cluster"
	"shop/loadtest/stack"
	"shop/loadtest/stack/stacktest"
)

// strategies lists every strategy, as the shop binary reports them.
// safeStrategies has the names of the strategies that must never oversell.
var (
	strategies     cluster.Strategies
	safeStrategies []string
)

func TestMain(m *testing.M) {
	if shop := os.Getenv(wrappedShopEnv); shop != "" {
		if err := serveWithFalseRefusals(shop); err != nil {
			log.Fatal(err)
		}
		return
	}
	logging.Disable()
	stacktest.Main(m, func(shop string) (err error) {
		strategies, err = cluster.ReadStrategies(context.Background(), shop)
		safeStrategies = strategies.Where(cluster.Strategy.IsSafe).Names()
		return err
	})
}

// sharedServer returns the addresses of the lock server that the tests share.
func sharedServer(tb testing.TB, server cluster.Server) []string {
	tb.Helper()
	switch server {
	case cluster.Redis:
		return []string{stacktest.Redis(tb).Addr}
	case cluster.Redlock:
		return stacktest.Redlock(tb).Addrs()
	case cluster.Etcd:
		return stacktest.Etcd(tb).Addrs()
	default:
		return stacktest.ZooKeeper(tb).Addrs()
	}
}

// eachOf runs a test for each of the named strategies, in parallel.
func eachOf(t *testing.T, names []string, test func(t *testing.T, strategy string)) {
	t.Helper()
	for _, strategy := range names {
		t.Run(strategy, func(t *testing.T) {
			t.Parallel()
			test(t, strategy)
		})
	}
}

// A deployment is one database schema and lock prefix, and the instances on them.
type deployment struct {
	testing.TB
	fleet  *cluster.Fleet
	schema *stack.Schema
	// settings is the fleet's own map, so a change applies to every instance that starts later.
	settings stack.Settings
	// traces maps each instance's name in the fleet to its trace field, which is an *output.
	traces *sync.Map
}

// instancesStarted gives each instance its name.
var instancesStarted atomic.Int64

// newDeployment returns a deployment with no instances. The lab's barrier (TRACE_BARRIER), which can stop an
// instance between its read and its write, is off unless a test turns it on.
func newDeployment(tb testing.TB, schema *stack.Schema, databaseURL string) *deployment {
	tb.Helper()
	settings := stack.Settings{"DATABASE_URL": databaseURL, "LOCK_PREFIX": schema.Name, "TRACE_BARRIER": "false"}
	fleet := cluster.NewFleet(stacktest.New(tb), settings)
	d := &deployment{TB: tb, fleet: fleet, schema: schema, settings: fleet.Settings, traces: &sync.Map{}}
	fleet.Echo = func(name string) io.Writer {
		trace, _ := d.traces.Load(name)
		return trace.(*output)
	}
	return d
}

// deploy returns a deployment on a new schema, with no instances. LOCK_TTL and LOCK_WAIT default to two minutes,
// so that a busy test machine does not reach them by accident.
func deploy(tb testing.TB, settings stack.Settings) *deployment {
	tb.Helper()
	schema := stacktest.Schema(tb)
	d := newDeployment(tb, schema, stack.WithParam(schema.URL, "pool_max_conns", "3"))
	d.settings["LOCK_TTL"] = "2m"
	d.settings["LOCK_WAIT"] = "2m"
	maps.Copy(d.settings, settings)
	return d
}

// serve starts an instance, on the shared lock server of its strategy unless the settings name another.
func (d *deployment) serve(extra stack.Settings) *instance {
	d.Helper()
	settings := maps.Clone(d.settings)
	maps.Copy(settings, extra)
	for _, name := range []string{settings["LOCK_STRATEGY"], settings["LEADER_STRATEGY"]} {
		server := strategies.Named(name).Server
		if server != "" && settings[server.AddressVariable()] == "" {
			maps.Copy(settings, server.Settings(sharedServer(d, server)...))
		}
	}

	i := &instance{deployment: d, token: settings["ADMIN_TOKEN"]}
	name := strconv.FormatInt(instancesStarted.Add(1), 10)
	d.traces.Store(name, &i.trace)
	stacktest.Check(d, d.fleet.Start(d.Context(), name, settings))
	i.Instance = d.fleet.Instance(name)

	d.Cleanup(func() {
		i.Kill()
		log := d.fleet.Log(name)
		if strings.Contains(log, "DATA RACE") || strings.Contains(log, "panic") {
			d.Errorf("the log of %s:\n%s", i.Addr, log)
		} else if d.Failed() {
			d.Errorf("the log of %s:\n%s", i.Addr, log[max(0, len(log)-2000):])
		}
	})
	return i
}

func (d *deployment) exec(sql string) {
	d.Helper()
	stacktest.Check(d, d.schema.Exec(d.Context(), sql))
}

// count runs a query that returns one integer, which need not be a number of rows.
func (d *deployment) count(sql string) int64 {
	d.Helper()
	return stacktest.QueryInt(d, d.schema, sql)
}

// beginInSession runs SQL on a connection that lasts until the test ends, so a transaction that the SQL begins
// stays open. The returned function ends that transaction with COMMIT or ROLLBACK.
func (d *deployment) beginInSession(sql string) (end func(command string)) {
	d.Helper()
	conn := stacktest.Must(stack.Connect(d.Context(), d.schema.URL))(d)
	d.Cleanup(func() { _ = conn.Close(context.Background()) })
	stacktest.Must(conn.Exec(d.Context(), sql))(d)
	return func(command string) { stacktest.Must(conn.Exec(d.Context(), command))(d) }
}

// lockRow blocks every strategy's writes to a product until unlock.
func (d *deployment) lockRow(sku string) (unlock func()) {
	d.Helper()
	conn := stacktest.Must(d.schema.LockProductRow(d.Context(), sku))(d)
	unlock = func() { _ = conn.Close(context.Background()) }
	d.Cleanup(unlock)
	return unlock
}

// audit runs `shop audit`, and fails the test unless it passes.
func (d *deployment) audit() {
	d.Helper()
	out, code := runShop(d, stack.Settings{"DATABASE_URL": d.schema.URL}, "audit")
	if code != 0 {
		d.Errorf("shop audit:\n%s", out)
	}
}

// shopCommand prepares a command that runs in an empty folder, and inherits no setting from the environment.
func shopCommand(tb testing.TB, env stack.Settings, args ...string) *exec.Cmd {
	tb.Helper()
	cmd := exec.CommandContext(tb.Context(), stacktest.Binary(tb), args...)
	cmd.Dir = tb.TempDir()
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "GORACE=" + os.Getenv("GORACE")}
	for name, value := range env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	return cmd
}

func runShop(tb testing.TB, env stack.Settings, args ...string) (output string, exitCode int) {
	tb.Helper()
	cmd := shopCommand(tb, env, args...)
	out, err := cmd.CombinedOutput()
	_, exited := errors.AsType[*exec.ExitError](err)
	if err != nil && !exited {
		tb.Error(err)
	}
	return string(out), cmd.ProcessState.ExitCode()
}

// An output is what a process has printed so far.
type output struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

func (o *output) await(tb testing.TB, text string) {
	tb.Helper()
	stacktest.Eventually(tb, "the output has "+text, func() bool { return strings.Contains(o.String(), text) })
}

// atOnce runs n calls together.
func atOnce[T any](n int, call func(i int) T) []T {
	results := make([]T, n)
	var calls sync.WaitGroup
	for i := range n {
		calls.Go(func() { results[i] = call(i) })
	}
	calls.Wait()
	return results
}

// later starts a call in the background, and returns a channel that receives its result.
// The channel is buffered, so len reports whether a result is waiting.
func later[T any](call func() T) <-chan T {
	result := make(chan T, 1)
	go func() { result <- call() }()
	return result
}

func equal[T comparable](tb testing.TB, what string, got, want T) {
	tb.Helper()
	if got != want {
		tb.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// lacks fails the test if text has any of the parts.
func lacks(tb testing.TB, text string, parts ...string) {
	tb.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			tb.Errorf("%q should not be in:\n%s", part, text)
		}
	}
}

// contains fails the test unless text has all of the parts.
func contains(tb testing.TB, text string, parts ...string) {
	tb.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			tb.Errorf("%q is not in:\n%s", part, text)
		}
	}
}
