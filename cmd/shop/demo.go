package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/alecthomas/kong"

	"shop/internal/lock"
	"shop/internal/postgres"
	"shop/loadtest"
	"shop/loadtest/stack"
)

type demoCmd struct {
	Strategies string        `default:"all" help:"Comma-separated, or all: ${strategies}."`
	Scenarios  string        `default:"sale,throughput,pause" help:"Comma-separated, or all: ${scenarios}."`
	Stock      int64         `default:"200" help:"Units of each product in the sale scenario."`
	Buyers     int           `placeholder:"10×STOCK" help:"Buyers in the sale scenario."`
	Instances  int           `default:"2" help:"Instances of shop to run. A scenario with a fault has at least 2."`
	Repeat     int           `default:"1" help:"Runs of each case. Unbatched throughput has at least 5."`
	Out        string        `default:"results" placeholder:"DIR" help:"Folder for results.json, results.md and report.html (default: ${default})."`
	Verbose    bool          `help:"Also print every run."`
	Seed       uint64        `default:"1" help:"Seed of all that is drawn at random."`
	LockTTL    time.Duration `placeholder:"2s" help:"Length of a lease. Faults take 2s to 20s, and scale their bounds with it."`

	Workload workloadFlags `embed:"" group:"workload"`

	Own struct {
		DatabaseURL string `placeholder:"URL" help:"PostgreSQL. The demo works in a scratch schema, and drops it."`
		lockServers `embed:""`
	} `embed:"" group:"own"`
}

// ignoreEnvironment keeps the demo from ever finding a server by a variable that was meant for `shop serve`.
func ignoreEnvironment(parser *kong.Kong) error {
	for _, command := range parser.Model.Children {
		for _, flag := range command.Flags {
			if command.Name == "demo" {
				flag.Envs, flag.Tag.Envs = nil, nil
			}
		}
	}
	return nil
}

func (c *demoCmd) Run(ctx context.Context, call *kong.Context) error {
	chosen, strategiesErr := choose("--strategies", c.Strategies, strategyNames(nil))
	scenarios, scenariosErr := choose("--scenarios", c.Scenarios, loadtest.Scenarios())
	c.Buyers = cmp.Or(c.Buyers, int(10*c.Stock))
	workload, workloadErr := c.Workload.resolve(c.Seed)
	given := givenFlags(call)
	unset := func(flag string) bool { return !slices.Contains(given, flag) }
	inRange := func(d time.Duration) bool { return d >= 100*time.Millisecond && d <= time.Hour }
	if err := cmp.Or(strategiesErr, scenariosErr, workloadErr,
		require(unset("lock-ttl") || inRange(c.LockTTL), "--lock-ttl", "must be from 100ms to 1h"),
		require(unset("duration") || inRange(c.Workload.Duration), "--duration", "must be from 100ms to 1h"),
		require(unset("batch-max") || c.Workload.BatchMax >= 1 && c.Workload.BatchMax <= 100_000,
			"--batch-max", "must be from 1 to 100000"),
		require(c.Stock >= 1 && c.Stock <= 100_000, "--stock", "must be from 1 to 100000"),
		require(int64(c.Buyers) > c.Stock && c.Buyers <= 1_000_000,
			"--buyers", "must be more than --stock, or nothing could oversell, and at most 1000000"),
		require(c.Instances >= 1 && c.Instances <= 16, "--instances", "must be from 1 to 16"),
		require(c.Repeat >= 1 && c.Repeat <= 100, "--repeat", "must be from 1 to 100"),
		require(c.Own.RedisURL != "" || strings.EqualFold(c.Own.RedisMode, "single"), "--redis-mode", "needs --redis-url"),
	); err != nil {
		return err
	}
	if err := c.checkOwnServers(ctx, chosen); err != nil {
		return err
	}
	shop, err := os.Executable()
	if err != nil {
		return err
	}
	outliveClosedPipes()
	own, strays := c.ownSettings(call, given)
	err = loadtest.Demo(ctx, loadtest.DemoOptions{
		Output: output(call, c.Out, c.Verbose),
		Choices: loadtest.Choices{
			Shop: shop, Strategies: describe(chosen), Scenarios: scenarios,
			Stock: c.Stock, Buyers: c.Buyers, Instances: c.Instances, Repeat: c.Repeat,
			Workload: workload, Duration: c.Workload.Duration, LockTTL: c.LockTTL, BatchMax: c.Workload.BatchMax,
			TypedFlags: given, Forget: c.forget,
		},
		Warnings: append(ignoredVariables(call), strays...), Own: own, TimeLockServer: c.timeLockServer,
	})
	if errors.Is(err, loadtest.ErrNothingToRun) {
		return usageError{err}
	}
	return err
}

func choose(flag, text string, known []string) ([]string, error) {
	names := list(strings.ToLower(text))
	for _, name := range names {
		if name != "all" && !slices.Contains(known, name) {
			why := fmt.Sprintf("takes all, or some of %s; not %q", strings.Join(known, ", "), name)
			return nil, badSetting(flag, why)
		}
	}
	if slices.Contains(names, "all") {
		return known, nil
	}
	return names, require(len(names) > 0, flag, "must not be empty")
}

// ownSettings leaves out a login or a TLS file for a server that is not named, since those started here take
// none. Each gets a warning.
func (c *demoCmd) ownSettings(call *kong.Context, given []string) (settings stack.Settings, warnings []string) {
	settings = settingsOf(call, "own")
	addresses := map[string]string{
		"redis": c.Own.RedisURL + c.Own.RedlockURLs, "etcd": c.Own.EtcdEndpoints, "zookeeper": c.Own.ZookeeperServers,
	}
	for _, flag := range call.Selected().Flags {
		server, _, _ := strings.Cut(flag.Name, "-")
		if address, ofServer := addresses[server]; ofServer && address == "" && slices.Contains(given, flag.Name) {
			delete(settings, variableOf(flag))
			warnings = append(warnings,
				fmt.Sprintf("--%s is ignored: it is for your own %s, and none is named.", flag.Name, server))
		}
	}
	return settings, warnings
}

// checkOwnServers finds a wrong address once, and not in every run.
func (c *demoCmd) checkOwnServers(ctx context.Context, chosen []string) error {
	if c.Own.DatabaseURL != "" {
		if err := checkOwnDatabase(c.Own.DatabaseURL); err != nil {
			return badSetting("--database-url", err.Error())
		}
	}
	given := map[string]string{
		"redis": c.Own.RedisURL, "redlock": c.Own.RedlockURLs,
		"etcd": c.Own.EtcdEndpoints, "zookeeper": c.Own.ZookeeperServers,
	}
	for _, s := range strategies {
		if given[s.server()] == "" || !slices.Contains(chosen, s.Name) {
			continue
		}
		ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
		err := withBackend(s, c.Own.lockServers, "shop_scratch", func(b lock.Backend) error { return b.Ping(ctx) })
		cancel()
		if err != nil {
			return fmt.Errorf("your %s: %w", s.server(), err)
		}
	}
	return nil
}

// checkOwnDatabase refuses a URL that pgx would complete from the environment. Credentials may come from there.
func checkOwnDatabase(url string) error {
	completed, err := postgres.Parse(url)
	if err != nil {
		return err
	}
	for _, name := range []string{"PGHOST", "PGPORT", "PGDATABASE", "PGSERVICE"} {
		_ = os.Unsetenv(name)
	}
	if alone, err := postgres.Parse(url); err != nil || alone.Target() != completed.Target() {
		return errors.New("must itself name the host, port and database; " +
			"the demo takes none from PGHOST, PGPORT, PGDATABASE or PGSERVICE")
	}
	return nil
}

// forget has nothing to do for etcd, where every key has a lease.
func (c *demoCmd) forget(ctx context.Context, name, prefix string) error {
	s, err := findStrategy("--strategies", name, nil)
	if err != nil {
		return err
	}
	return withBackend(s, c.Own.lockServers, prefix, func(b lock.Backend) error {
		if b, ok := b.(interface{ Forget(context.Context) error }); ok {
			return b.Forget(ctx)
		}
		return nil
	})
}

func (c *demoCmd) timeLockServer(ctx context.Context, name string, at stack.Settings) (took time.Duration, err error) {
	s, err := findStrategy("--strategies", name, nil)
	if err != nil {
		return 0, err
	}
	servers := c.Own.lockServers
	servers.RedisURL, servers.RedlockURLs = at["REDIS_URL"], at["REDLOCK_URLS"]
	servers.EtcdEndpoints, servers.ZookeeperServers = at["ETCD_ENDPOINTS"], at["ZOOKEEPER_SERVERS"]
	err = withBackend(s, servers, "shop_scratch", func(b lock.Backend) (err error) {
		took, err = loadtest.TimeRoundTrip(ctx, b.Ping)
		return err
	})
	return took, err
}

func withBackend(s strategy, servers lockServers, prefix string, use func(lock.Backend) error) error {
	backend, err := s.backend(&servers, postgres.Database{}, lock.Config{Prefix: prefix, TTL: 5 * time.Second})
	if err != nil {
		return err
	}
	defer backend.Close()
	return use(backend)
}
