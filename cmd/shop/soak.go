package main

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"time"

	"shop/loadtest"
)

type soakCmd struct {
	For        time.Duration `default:"30m" help:"Start new chaos runs for this long. 0 makes one run."`
	Seed       *uint64       `placeholder:"N" help:"The first seed; the others follow it. The default is drawn at random."`
	Length     time.Duration `placeholder:"22s" help:"How long faults strike in each run."`
	Strategies string        `default:"all" help:"Strategies to draw from, comma-separated. Only safe ones are drawn."`
	KeepAll    bool          `help:"Keep the history of the runs that pass, too."`
	Out        string        `default:"results" placeholder:"DIR" help:"Folder for the history of each run that does not pass (default: ${default})."`
}

func (c *soakCmd) Run(ctx context.Context) error {
	chosen, err := choose("--strategies", c.Strategies, strategyNames(nil))
	if err := cmp.Or(err,
		require(c.For >= 0, "--for", "must not be negative"),
		require(c.Length == 0 || c.Length >= 3*time.Second && c.Length <= 2*time.Minute,
			"--length", "must be from 3s to 2m"),
	); err != nil {
		return err
	}
	shop, err := os.Executable()
	if err != nil {
		return err
	}
	outliveClosedPipes()
	seed := cmp.Or(c.Seed, new(rand.Uint64N(1_000_000)))
	err = loadtest.Soak(ctx, loadtest.SoakOptions{
		Shop: shop, Strategies: describe(chosen), Seed: *seed, For: c.For, Length: c.Length,
		Dir: c.Out, KeepAll: c.KeepAll, Out: os.Stdout,
	})
	if errors.Is(err, loadtest.ErrNothingToRun) {
		return badSetting("--strategies", "must name one that is safe")
	}
	return err
}
