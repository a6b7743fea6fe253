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
	Up         upCmd         `cmd:"" help:"Run local servers, instances and a dashboard until Ctrl-C."`
	Loadtest   loadtestCmd   `cmd:"" help:"${loadtest_help}"`
	Soak       soakCmd       `cmd:"" help:"${soak_help}"`
	Report     reportCmd     `cmd:"" help:"Regenerate the report from a results.json, or compare several."`
	Serve      serveCmd      `cmd:"" help:"Run one instance of the service."`
	Audit      auditCmd      `cmd:"" help:"Check every product's ledger. It is safe during a sale."`
	Prune      pruneCmd      `cmd:"" help:"${prune_help}"`
	Migrate    migrateCmd    `cmd:"" help:"Bring the database's schema up to date."`
	Version    versionCmd    `cmd:"" help:"Print the version."`
	Strategies strategiesCmd `cmd:"" hidden:""`
	Recipe     recipeCmd     `cmd:"" hidden:""`
	Etcd       etcdCmd       `cmd:"" hidden:"" passthrough:""`
}

var commandHelp = helpTexts{
	"demo_help":     "Compare the strategies in a flash sale, on local servers that it starts and stops.",
	"check_help":    "Test your own service for overselling, and find the step at which it goes wrong.",
	"loadtest_help": "Run a load test against the instances that shop up is running, or those that --url names.",
	"soak_help": "Run the chaos scenario repeatedly with different seeds, on local servers that it starts and " +
		"stops.",
	"prune_help": "Remove finished orders and old events. Without --yes it only counts them. It is safe during a " +
		"sale.",
}

// A usageError is a mistake in the command line or the settings. It makes the program exit with status 2.
type usageError struct{ error }

func main() {
	parser := newParser()
	normalizeEnvironment(parser)
	commandLine, err := parser.Parse(expandHelp(os.Args[1:]))
	if err != nil {
		exitWithError(usageError{fmt.Errorf("%w (see shop --help)", err)})
	}

	logging.Disable() // go-redis would log every failed dial, although it also returns the error.
	ctx, stop := signal.NotifyContext(context.Background(), stopSignals()...)
	// The first signal restores the default handling, so a second Ctrl-C ends the process at once.
	context.AfterFunc(ctx, stop)

	commandLine.BindTo(ctx, (*context.Context)(nil))
	if err := commandLine.Run(); err != nil {
		exitWithError(err)
	}
}

func newParser() *kong.Kong {
	return kong.Must(&cli{},
		kong.Name("shop"),
		kong.Description("An inventory and order service that does not oversell in a flash sale, and proves it."),
		kong.PostBuild(insertHelpTexts),
		kong.PostBuild(ignoreEnvironmentInDemo),
		kong.Groups{
			"own":      "Your own servers (flags only, no environment variables; the demo starts any other server)",
			"workload": "Your own workload (for the scenarios sale and throughput)",
			"locks":    "Lock servers (only the chosen strategy's are needed)",
			"instance": "Settings of an instance",
		},
		kong.Vars{"data_dir": loadtest.DefaultDataDir},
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
// It leaves out SIGHUP if that signal is ignored, as under nohup, since subscribing to it would undo nohup.
func stopSignals() []os.Signal {
	if signal.Ignored(syscall.SIGHUP) {
		return []os.Signal{os.Interrupt, syscall.SIGTERM}
	}
	return []os.Signal{os.Interrupt, syscall.SIGTERM, syscall.SIGHUP}
}

// ignoreSIGPIPE keeps SIGPIPE from ending the process.
// A command that is piped to `head` can then finish, and remove its servers' files.
// It does not use signal.Ignore, whose effect child processes would inherit.
func ignoreSIGPIPE() { signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) }

func exitWithError(err error) {
	fmt.Fprintln(os.Stderr, "shop:", err)
	if _, ok := errors.AsType[usageError](err); ok {
		os.Exit(2)
	}
	os.Exit(1)
}

// normalizeEnvironment trims shop's environment variables, and unsets those that are empty.
// In a .env or Compose file, an empty value means that the variable is not set.
func normalizeEnvironment(parser *kong.Kong) {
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
