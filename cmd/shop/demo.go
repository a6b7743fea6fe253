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
	Repeat     int           `default:"1" help:"${demo_repeat_help}"`
	Out        string        `default:"results" placeholder:"DIR" help:"${demo_out_help} (default: ${default})."`
	Verbose    bool          `help:"Also print the figures of every run."`
	Seed       uint64        `default:"1" help:"Seed for all random choices."`
	LockTTL    time.Duration `placeholder:"2s" help:"${demo_lock_ttl_help}"`

	Workload workloadFlags `embed:"" group:"workload"`

	// OwnServers are servers that the user runs. The demo starts every other server that it needs.
	OwnServers struct {
		DatabaseURL        string `placeholder:"URL" help:"${demo_database_help}"`
		lockServerSettings `embed:""`
	} `embed:"" group:"own"`
}

var demoHelp = helpTexts{
	"demo_database_help": "PostgreSQL. The demo works in a scratch schema, and drops it afterwards.",
	"demo_out_help":      "Folder for results.json, results.md and report.html",
	"demo_lock_ttl_help": "Length of a lease. Scenarios with a fault clamp it to between 2s and 20s, and their " +
		"deadlines for recovery are multiples of it.",
	"demo_repeat_help": "How many times to run each strategy in each scenario. Unbatched throughput is measured " +
		"at least 5 times.",
}

// ignoreEnvironmentInDemo stops the demo's flags from reading environment variables.
// A variable that was meant for `shop serve` could otherwise point the demo at a real server.
func ignoreEnvironmentInDemo(parser *kong.Kong) error {
	for _, command := range parser.Model.Children {
		if command.Name != "demo" {
			continue
		}
		for _, flag := range command.Flags {
			flag.Envs = nil
			flag.Tag.Envs = nil
		}
	}
	return nil
}

func (c *demoCmd) Run(ctx context.Context, commandLine *kong.Context) error {
	if c.Buyers == 0 {
		c.Buyers = int(10 * c.Stock)
	}
	explicit := explicitFlags(commandLine)

	selected, err := parseChoices("--strategies", c.Strategies, strategyNames(anyStrategy))
	if err != nil {
		return err
	}
	scenarios, err := parseChoices("--scenarios", c.Scenarios, loadtest.DemoScenarios())
	if err != nil {
		return err
	}
	workload, err := c.Workload.toWorkload(c.Seed)
	if err != nil {
		return err
	}
	if err := c.checkFlags(explicit); err != nil {
		return err
	}
	if err := c.checkOwnServers(ctx, selected); err != nil {
		return err
	}

	executable, err := os.Executable()
	if err != nil {
		return err
	}
	ignoreSIGPIPE()

	own, flagWarnings := c.ownServerSettings(commandLine, explicit)
	err = loadtest.Demo(ctx, loadtest.DemoOptions{
		Output: labOutput(commandLine, c.Out, c.Verbose),
		Choices: loadtest.Choices{
			Shop:           executable,
			Strategies:     labStrategies(selected),
			Scenarios:      scenarios,
			Stock:          c.Stock,
			Buyers:         c.Buyers,
			Instances:      c.Instances,
			Repeat:         c.Repeat,
			Workload:       workload,
			Duration:       c.Workload.Duration,
			LockTTL:        c.LockTTL,
			BatchMax:       c.Workload.BatchMax,
			ExplicitFlags:  explicit,
			RemoveLockData: c.deleteLockData,
		},
		Warnings:       append(environmentWarnings(commandLine), flagWarnings...),
		OwnServers:     own,
		TimeLockServer: c.timeLockServer,
	})
	if errors.Is(err, loadtest.ErrNothingToRun) {
		return usageError{err}
	}
	return err
}

// checkFlags returns an error for the first flag whose value is not accepted.
func (c *demoCmd) checkFlags(explicit []string) error {
	omitted := func(flag string) bool { return !slices.Contains(explicit, flag) }
	return cmp.Or(
		require(omitted("lock-ttl") || inRange(c.LockTTL, 100*time.Millisecond, time.Hour),
			"--lock-ttl", "must be from 100ms to 1h"),
		require(omitted("duration") || inRange(c.Workload.Duration, 100*time.Millisecond, time.Hour),
			"--duration", "must be from 100ms to 1h"),
		require(omitted("batch-max") || inRange(c.Workload.BatchMax, 1, 100_000),
			"--batch-max", "must be from 1 to 100000"),
		require(inRange(c.Stock, 1, 100_000), "--stock", "must be from 1 to 100000"),
		require(int64(c.Buyers) > c.Stock && c.Buyers <= 1_000_000,
			"--buyers", "must be more than --stock, or nothing could oversell, and at most 1000000"),
		require(inRange(c.Instances, 1, 16), "--instances", "must be from 1 to 16"),
		require(inRange(c.Repeat, 1, 100), "--repeat", "must be from 1 to 100"),
		require(c.OwnServers.RedisURL != "" || strings.EqualFold(c.OwnServers.RedisMode, "single"),
			"--redis-mode", "needs --redis-url"),
	)
}

// environmentWarnings returns a warning for each environment variable of `shop serve` that is set.
// A warning never quotes the value, which may be a secret.
func environmentWarnings(commandLine *kong.Context) (warnings []string) {
	flagForVariable := map[string]string{
		"SIMULATED_WORK":           "work",
		"SIMULATED_WORK_PER_ORDER": "work-per-order",
		"LOCK_STRATEGY":            "strategies",
	}
	for _, flag := range commandLine.Selected().Flags {
		flagForVariable[envVarName(flag.Name)] = flag.Name
	}

	commands := commandLine.Model.Children
	isServe := func(command *kong.Node) bool { return command.Name == "serve" }
	serve := commands[slices.IndexFunc(commands, isServe)]
	for _, flag := range serve.Flags {
		for _, name := range flag.Envs {
			if os.Getenv(name) == "" {
				continue
			}
			warning := name + " is set, and ignored: the demo takes no setting from the environment."
			if flagForVariable[name] != "" {
				warning += " Use --" + flagForVariable[name] + "."
			}
			warnings = append(warnings, warning)
		}
	}
	return warnings
}

// ownServerSettings returns the settings of the user's own servers.
// It leaves out, with a warning, a login or a TLS file for a server whose address is not given.
// The demo starts such a server itself, without authentication or TLS.
func (c *demoCmd) ownServerSettings(
	commandLine *kong.Context, explicit []string,
) (settings stack.Settings, warnings []string) {
	settings = flagsAsEnvironment(commandLine, "own")
	addresses := map[string]string{
		"redis":     c.OwnServers.RedisURL + c.OwnServers.RedlockURLs, // Redlock also uses the --redis-* flags.
		"etcd":      c.OwnServers.EtcdEndpoints,
		"zookeeper": c.OwnServers.ZookeeperServers,
	}
	for _, flag := range commandLine.Selected().Flags {
		server, _, _ := strings.Cut(flag.Name, "-")
		address, isServerFlag := addresses[server]
		if isServerFlag && address == "" && slices.Contains(explicit, flag.Name) {
			delete(settings, envVarName(flag.Name))
			warning := fmt.Sprintf("--%s is ignored: it is for your own %s, whose address is not given.",
				flag.Name, server)
			warnings = append(warnings, warning)
		}
	}
	return settings, warnings
}

// pingOnlyPrefix is the lock prefix of a backend that is opened only to be pinged.
const pingOnlyPrefix = "shop_scratch"

// checkOwnServers checks the user's own servers before the first run, since a wrong address would fail every run.
func (c *demoCmd) checkOwnServers(ctx context.Context, selected []string) error {
	if c.OwnServers.DatabaseURL != "" {
		if err := checkOwnDatabase(c.OwnServers.DatabaseURL); err != nil {
			return settingError("--database-url", err.Error())
		}
	}

	addresses := map[string]string{
		"redis":     c.OwnServers.RedisURL,
		"redlock":   c.OwnServers.RedlockURLs,
		"etcd":      c.OwnServers.EtcdEndpoints,
		"zookeeper": c.OwnServers.ZookeeperServers,
	}
	for _, s := range strategies {
		if addresses[s.serverName()] == "" || !slices.Contains(selected, s.Name) {
			continue
		}
		if err := c.pingOwnServer(ctx, s); err != nil {
			return fmt.Errorf("your %s: %w", s.serverName(), err)
		}
	}
	return nil
}

func (c *demoCmd) pingOwnServer(ctx context.Context, s strategy) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()

	backend, err := openDemoBackend(s, c.OwnServers.lockServerSettings, pingOnlyPrefix)
	if err != nil {
		return err
	}
	defer backend.Close()
	return backend.Ping(ctx)
}

// checkOwnDatabase refuses a URL whose host, port or database pgx would take from the environment. Credentials may come
// from the environment.
//
// It parses the URL with and without PGHOST, PGPORT, PGDATABASE and PGSERVICE, and compares the results. Those
// variables stay unset afterwards.
func checkOwnDatabase(url string) error {
	withEnvironment, err := postgres.Parse(url)
	if err != nil {
		return err
	}

	for _, name := range []string{"PGHOST", "PGPORT", "PGDATABASE", "PGSERVICE"} {
		_ = os.Unsetenv(name)
	}
	withoutEnvironment, err := postgres.Parse(url)
	if err != nil || withoutEnvironment.Target() != withEnvironment.Target() {
		return errors.New("must itself name the host, port and database; " +
			"the demo takes none from PGHOST, PGPORT, PGDATABASE or PGSERVICE")
	}
	return nil
}

// A dataDeleter is a backend that can delete everything that it has stored under its prefix.
// The etcd backend does not implement it, since all its data expires with a lease.
type dataDeleter interface {
	DeletePrefixData(context.Context) error
}

// deleteLockData deletes what a run has left under its prefix in the user's own lock server.
func (c *demoCmd) deleteLockData(ctx context.Context, strategyName, prefix string) error {
	s, err := findStrategy("--strategies", strategyName, anyStrategy)
	if err != nil {
		return err
	}
	backend, err := openDemoBackend(s, c.OwnServers.lockServerSettings, prefix)
	if err != nil {
		return err
	}
	defer backend.Close()

	if backend, ok := backend.(dataDeleter); ok {
		return backend.DeletePrefixData(ctx)
	}
	return nil
}

// timeLockServer measures a round trip to a strategy's lock server, at the addresses that a run uses.
func (c *demoCmd) timeLockServer(ctx context.Context, name string, addresses stack.Settings) (time.Duration, error) {
	s, err := findStrategy("--strategies", name, anyStrategy)
	if err != nil {
		return 0, err
	}

	servers := c.OwnServers.lockServerSettings
	servers.RedisURL = addresses["REDIS_URL"]
	servers.RedlockURLs = addresses["REDLOCK_URLS"]
	servers.EtcdEndpoints = addresses["ETCD_ENDPOINTS"]
	servers.ZookeeperServers = addresses["ZOOKEEPER_SERVERS"]

	backend, err := openDemoBackend(s, servers, pingOnlyPrefix)
	if err != nil {
		return 0, err
	}
	defer backend.Close()
	return loadtest.TimeRoundTrip(ctx, backend.Ping)
}

// openDemoBackend opens the backend of a strategy whose locks are not in PostgreSQL.
func openDemoBackend(s strategy, servers lockServerSettings, prefix string) (lock.Backend, error) {
	config := lock.Config{Prefix: prefix, TTL: 5 * time.Second}
	return s.openBackend(&servers, postgres.Database{}, config)
}
