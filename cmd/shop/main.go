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
	Demo       demoCmd       `cmd:"" help:"Compare the strategies in a flash sale, on local servers that it starts and stops."`
	Check      checkCmd      `cmd:"" help:"Find the step at which any service oversells, given a command that starts it."`
	Up         upCmd         `cmd:"" help:"Keep the local stack and a dashboard running, until Ctrl-C."`
	Loadtest   loadtestCmd   `cmd:"" help:"Run a load test against a running shop up, or the instances that --url names."`
	Soak       soakCmd       `cmd:"" help:"Run the chaos scenario with one seed after another, on local servers that it starts and stops."`
	Report     reportCmd     `cmd:"" help:"Draw the report of a results.json again."`
	Serve      serveCmd      `cmd:"" help:"Run one instance of the service."`
	Audit      auditCmd      `cmd:"" help:"Check the ledger of every product, also during a sale."`
	Prune      pruneCmd      `cmd:"" help:"Remove finished orders and old events, also during a sale. It only counts them without --yes."`
	Migrate    migrateCmd    `cmd:"" help:"Bring the database's schema up to date."`
	Version    versionCmd    `cmd:"" help:"Print the version."`
	Strategies strategiesCmd `cmd:"" hidden:""`
	Recipe     recipeCmd     `cmd:"" hidden:""`
	Etcd       etcdCmd       `cmd:"" hidden:"" passthrough:""`
}

// A usageError is a wrong call, which exits with 2.
type usageError struct{ error }

func main() {
	var commands cli
	parser := kong.Must(&commands, kong.Name("shop"), kong.PostBuild(ignoreEnvironment),
		kong.Vars{
			"data_dir":        loadtest.DefaultDataDir,
			"strategies":      strings.Join(strategyNames(nil), ", "),
			"scenarios":       strings.Join(loadtest.Scenarios(), ", "),
			"check_scenarios": strings.Join(loadtest.CheckScenarios(), ", "),
			"recipes":         strings.Join(recipeNames(), ", "),
		},
		kong.Groups{
			"own":      "Your own servers (never read from the environment; the others are started here)",
			"workload": "Your own workload (for the scenarios sale and throughput)",
			"locks":    "Lock servers (only the chosen strategy's are needed)",
			"tuning":   "Settings of an instance",
		},
		kong.Description("An inventory and order service that does not oversell in a flash sale, and proves it."))
	tidyEnvironment(parser)
	args := os.Args[1:]
	if len(args) == 0 || args[0] == "help" {
		args = append(args[min(1, len(args)):], "--help")
	}
	call, err := parser.Parse(args)
	if err != nil {
		exit(usageError{fmt.Errorf("%w (see shop --help)", err)})
	}

	logging.Disable() // go-redis logs every failed dial, and its errors reach us anyway
	ctx, stop := signal.NotifyContext(context.Background(), stopSignals()...)
	context.AfterFunc(ctx, stop) // a second Ctrl-C ends us at once
	call.BindTo(ctx, (*context.Context)(nil))
	if err := call.Run(); err != nil {
		exit(err)
	}
}

// stopSignals leaves out SIGHUP under nohup, since listening for a signal undoes its being ignored.
func stopSignals() []os.Signal {
	if signal.Ignored(syscall.SIGHUP) {
		return []os.Signal{os.Interrupt, syscall.SIGTERM}
	}
	return []os.Signal{os.Interrupt, syscall.SIGTERM, syscall.SIGHUP}
}

// outliveClosedPipes lets a command whose output goes to `head` finish, and so remove its servers' files.
func outliveClosedPipes() { signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) }

func exit(err error) {
	fmt.Fprintln(os.Stderr, "shop:", err)
	if _, ok := errors.AsType[usageError](err); ok {
		os.Exit(2)
	}
	os.Exit(1)
}

// tidyEnvironment trims our variables, and takes an empty one as unset, as .env and Compose files mean it.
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
