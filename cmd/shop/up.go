package main

import (
	"cmp"
	"context"
	"os"

	"github.com/alecthomas/kong"

	"shop/loadtest"
)

type upCmd struct {
	DataDir       string `default:"${data_dir}" placeholder:"DIR" help:"Where the servers keep their data and logs (default: ${default})."`
	Port          int    `default:"8080" help:"Port of the first instance. The others take the ports after it."`
	DashboardPort int    `default:"8090" help:"Port of the dashboard."`
	Instances     int    `default:"2" help:"Instances of shop to run."`

	tuning `embed:"" group:"tuning"`
}

func (c *upCmd) Run(ctx context.Context, call *kong.Context) error {
	instance := settings{tuning: c.tuning, ListenAddr: "127.0.0.1:0"}
	instance.AllowOversell = true // this stack is for seeing it happen
	products, leader, err := instance.check()
	last := c.Port + c.Instances - 1
	if err := cmp.Or(err,
		require(c.Instances >= 1 && c.Instances <= 16, "--instances", "must be from 1 to 16"),
		require(c.Port >= 1 && c.Port <= last && last <= 65535, "--port",
			"must be from 1 to 65535, with room for every instance"),
		require(c.DashboardPort >= 1 && c.DashboardPort <= 65535, "--dashboard-port", "must be from 1 to 65535"),
		require(c.DashboardPort < c.Port || c.DashboardPort > last, "--dashboard-port",
			"must not be one of the instances' ports"),
		require(c.DataDir != "", "--data-dir", "must name a folder"),
	); err != nil {
		return err
	}
	shop, err := os.Executable()
	if err != nil {
		return err
	}
	passed := settingsOf(call, "tuning")
	passed["LOCK_STRATEGY"], passed["LEADER_STRATEGY"] = products.Name, leader.Name
	return loadtest.Up(ctx, loadtest.UpOptions{
		Shop: shop, ProgramName: os.Args[0], DataDir: c.DataDir,
		Port: c.Port, DashboardPort: c.DashboardPort, Instances: c.Instances,
		Settings: passed, Strategies: describe(strategyNames(nil)), Out: os.Stdout,
	})
}
