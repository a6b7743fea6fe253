package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"time"

	"github.com/alecthomas/kong"

	"shop/loadtest"
)

type soakCmd struct {
	For        time.Duration `default:"30m" help:"Start new chaos runs for this long. 0 makes one run."`
	Seed       *uint64       `placeholder:"N" help:"${soak_seed_help}"`
	Length     time.Duration `placeholder:"22s" help:"How long faults strike in each run."`
	Strategies string        `default:"all" help:"Strategies to draw from, comma-separated. Only safe ones are drawn."`
	KeepAll    bool          `help:"Keep the history of the runs that pass, too."`
	Out        string        `default:"results" placeholder:"DIR" help:"${soak_out_help} (default: ${default})."`
}

var soakHelp = kong.Vars{
	"soak_seed_help": "The first seed; the others follow it. The default is drawn at random.",
	"soak_out_help":  "Folder for the history of each run that does not pass",
}

func (c *soakCmd) Run(ctx context.Context) error {
	chosen, err := parseChoices("--strategies", c.Strategies, strategyNames(anyStrategy))
	if err != nil {
		return err
	}
	if c.For < 0 {
		return badSetting("--for", "must not be negative")
	}
	if c.Length != 0 && !inRange(c.Length, 3*time.Second, 2*time.Minute) {
		return badSetting("--length", "must be from 3s to 2m")
	}

	executable, err := os.Executable()
	if err != nil {
		return err
	}
	surviveClosedPipes()

	seed := rand.Uint64N(1_000_000)
	if c.Seed != nil {
		seed = *c.Seed
	}
	err = loadtest.Soak(ctx, loadtest.SoakOptions{
		Shop:       executable,
		Strategies: describeStrategies(chosen),
		Seed:       seed,
		For:        c.For,
		Length:     c.Length,
		Dir:        c.Out,
		KeepAll:    c.KeepAll,
		Out:        os.Stdout,
	})
	if errors.Is(err, loadtest.ErrNothingToRun) {
		return badSetting("--strategies", "must name one that is safe")
	}
	return err
}
