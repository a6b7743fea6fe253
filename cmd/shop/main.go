// Command shop is an inventory and order service that does not oversell, and the load test that proves it.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/alecthomas/kong"
	"github.com/redis/go-redis/v9/logging"

	"shop/loadtest"
)

type cli struct {
	Demo       demoCmd       `cmd:"" help:"${demo_help}"`
	Check      checkCmd      `cmd:"" help:"${check_help}"`
	Up         upCmd         `cmd:"" help:"Keep the local stack and a dashboard running, until Ctrl-C."`
	Loadtest   loadtestCmd   `cmd:"" help:"${loadtest_help}"`
	Soak       soakCmd       `cmd:"" help:"${soak_help}"`
	Report     reportCmd     `cmd:"" help:"Draw the report of a results.json again."`
	Serve      serveCmd      `cmd:"" help:"Run one instance of the service."`
	Audit      auditCmd      `cmd:"" help:"Check the ledger of every product, also during a sale."`
	Prune      pruneCmd      `cmd:"" help:"${prune_help}"`
	Migrate    migrateCmd    `cmd:"" help:"Bring the database's schema up to date."`
	Version    versionCmd    `cmd:"" help:"Print the version."`
	Strategies strategiesCmd `cmd:"" hidden:""`
	Recipe     recipeCmd     `cmd:"" hidden:""`
	Etcd       etcdCmd       `cmd:"" hidden:"" passthrough:""`
}

var commandHelp = kong.Vars{
	"demo_help":     "Compare the strategies in a flash sale, on local servers that it starts and stops.",
	"check_help":    "Find the step at which any service oversells, given a command that starts it.",
	"loadtest_help": "Run a load test against a running shop up, or the instances that --url names.",
	"soak_help": "Run the chaos scenario with one seed after another, on local servers that it starts and " +
		"stops.",
	"prune_help": "Remove finished orders and old events, also during a sale. It only counts them without --yes.",
}

// A usageError is a mistake in the command line or the settings. It makes the program exit with status 2.
type usageError struct{ error }

func main() {
	parser := newParser()
	tidyEnvironment(parser)
	call, err := parser.Parse(expandHelp(os.Args[1:]))
	if err != nil {
		exit(usageError{fmt.Errorf("%w (see shop --help)", err)})
	}

	logging.Disable() // go-redis logs every failed dial, and also returns the error.
	ctx, stop := signal.NotifyContext(context.Background(), stopSignals()...)
	context.AfterFunc(ctx, stop) // A second Ctrl-C then ends the process at once.

	call.BindTo(ctx, (*context.Context)(nil))
	if err := call.Run(); err != nil {
		exit(err)
	}
}

func newParser() *kong.Kong {
	return kong.Must(&cli{},
		kong.Name("shop"),
		kong.Description("An inventory and order service that does not oversell in a flash sale, and proves it."),
		kong.PostBuild(ignoreEnvironment),
		kong.Groups{
			"own":      "Your own servers (never read from the environment; the others are started here)",
			"workload": "Your own workload (for the scenarios sale and throughput)",
			"locks":    "Lock servers (only the chosen strategy's are needed)",
			"tuning":   "Settings of an instance",
		},
		kong.Vars{
			"data_dir":        loadtest.DefaultDataDir,
			"strategies":      strings.Join(strategyNames(anyStrategy), ", "),
			"scenarios":       strings.Join(loadtest.Scenarios(), ", "),
			"check_scenarios": strings.Join(loadtest.CheckScenarios(), ", "),
			"recipes":         strings.Join(recipeNames(), ", "),
		},
		// A struct tag cannot span lines, so each long help text is a variable beside its struct.
		checkHelp,
		demoHelp,
		loadtestHelp,
		lockServersHelp,
		tlsFilesHelp,
		commandHelp,
		pruneHelp,
		reportHelp,
		rolloutHelp,
		settingsHelp,
		tuningHelp,
		soakHelp,
		upHelp,
		workloadHelp,
	)
}

// expandHelp turns `shop` into `shop --help`, and `shop help serve` into `shop serve --help`.
func expandHelp(args []string) []string {
	if len(args) == 0 {
		return []string{"--help"}
	}
	if args[0] == "help" {
		return append(args[1:], "--help")
	}
	return args
}

// stopSignals returns the signals that stop a command.
// Under nohup it leaves out SIGHUP, since a process that listens for a signal no longer ignores it.
func stopSignals() []os.Signal {
	if signal.Ignored(syscall.SIGHUP) {
		return []os.Signal{os.Interrupt, syscall.SIGTERM}
	}
	return []os.Signal{os.Interrupt, syscall.SIGTERM, syscall.SIGHUP}
}

// surviveClosedPipes keeps SIGPIPE from ending the process.
// A command that is piped to `head` can then finish, and remove its servers' files.
func surviveClosedPipes() { signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) }

func exit(err error) {
	fmt.Fprintln(os.Stderr, "shop:", err)
	if _, ok := errors.AsType[usageError](err); ok {
		os.Exit(2)
	}
	os.Exit(1)
}

// tidyEnvironment trims shop's environment variables, and unsets those that are empty.
// In a .env or Compose file, an empty value means that the variable is not set.
func tidyEnvironment(parser *kong.Kong) {
	for _, command := range parser.Model.Children {
		for _, flag := range command.Flags {
			for _, name := range flag.Envs {
				if value := strings.TrimSpace(os.Getenv(name)); value != "" {
					_ = os.Setenv(name, value)
				} else {
					_ = os.Unsetenv(name)
				}
			}
		}
	}
}
