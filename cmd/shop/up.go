package main

import (
	"cmp"
	"context"
	"os"

	"github.com/alecthomas/kong"

	"shop/loadtest"
)

type upCmd struct {
	DataDir       string `default:"${data_dir}" placeholder:"DIR" help:"${up_data_dir_help} (default: ${default})."`
	Port          int    `default:"8080" help:"Port of the first instance. The others take the ports after it."`
	DashboardPort int    `default:"8090" help:"Port of the dashboard."`
	Instances     int    `default:"2" help:"Instances of shop to run."`

	instanceSettings `embed:"" group:"instance"`
}

var upHelp = helpTexts{
	"up_data_dir_help": "Where the servers keep their data and logs",
}

func (c *upCmd) Run(ctx context.Context, commandLine *kong.Context) error {
	// The instances' settings are checked here, before any server is started.
	toValidate := serveSettings{instanceSettings: c.instanceSettings, ListenAddr: "127.0.0.1:0"}
	toValidate.AllowOversell = true // The local stack exists to show overselling too.
	chosen, err := toValidate.validate()
	if err != nil {
		return err
	}
	if err := c.checkFlags(); err != nil {
		return err
	}

	executable, err := os.Executable()
	if err != nil {
		return err
	}
	environment := flagsAsEnvironment(commandLine, "instance")
	environment["LOCK_STRATEGY"] = chosen.forProducts.Name
	environment["LEADER_STRATEGY"] = chosen.forElection.Name

	return loadtest.Up(ctx, loadtest.UpOptions{
		Shop:          executable,
		ProgramName:   os.Args[0],
		DataDir:       c.DataDir,
		Port:          c.Port,
		DashboardPort: c.DashboardPort,
		Instances:     c.Instances,
		Settings:      environment,
		Strategies:    labStrategies(strategyNames(anyStrategy)),
		Out:           os.Stdout,
	})
}

// checkFlags returns an error for the first flag whose value is not accepted.
func (c *upCmd) checkFlags() error {
	lastPort := c.Port + c.Instances - 1 // If this sum overflows, lastPort is below c.Port, and --port is refused.
	return cmp.Or(
		require(inRange(c.Instances, 1, 16), "--instances", "must be from 1 to 16"),
		require(inRange(c.Port, 1, lastPort) && lastPort <= 65535,
			"--port", "must be from 1 to 65535, with room for every instance"),
		require(inRange(c.DashboardPort, 1, 65535), "--dashboard-port", "must be from 1 to 65535"),
		require(!inRange(c.DashboardPort, c.Port, lastPort),
			"--dashboard-port", "must not be one of the instances' ports"),
		require(c.DataDir != "", "--data-dir", "must name a folder"),
	)
}
