package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"time"

	"shop/loadtest"
)

type soakCmd struct {
	For        time.Duration `default:"30m" help:"Keep starting chaos runs for this long. With 0, run once."`
	Seed       *uint64       `placeholder:"N" help:"${soak_seed_help}"`
	Length     time.Duration `placeholder:"22s" help:"How long each run injects faults."`
	Strategies string        `default:"all" help:"${soak_strategies_help}"`
	KeepAll    bool          `help:"Keep the history of the runs that pass, too."`
	Out        string        `default:"results" placeholder:"DIR" help:"${soak_out_help} (default: ${default})."`
}

var soakHelp = helpTexts{
	"soak_seed_help":       "Seed of the first run. Later runs use the following numbers (default: random).",
	"soak_out_help":        "Folder for the history of each run that does not pass",
	"soak_strategies_help": "Comma-separated strategies to pick from at random. Unsafe ones are never picked.",
}

func (c *soakCmd) Run(ctx context.Context) error {
	chosen, err := parseChoices("--strategies", c.Strategies, strategyNames(anyStrategy))
	if err != nil {
		return err
	}
	if c.For < 0 {
		return settingError("--for", "must not be negative")
	}
	if c.Length != 0 && !inRange(c.Length, 3*time.Second, 2*time.Minute) {
		return settingError("--length", "must be from 3s to 2m")
	}

	executable, err := os.Executable()
	if err != nil {
		return err
	}
	ignoreSIGPIPE()

	seed := rand.Uint64N(1_000_000)
	if c.Seed != nil {
		seed = *c.Seed
	}
	err = loadtest.Soak(ctx, loadtest.SoakOptions{
		Shop:       executable,
		Strategies: labStrategies(chosen),
		Seed:       seed,
		For:        c.For,
		Length:     c.Length,
		Dir:        c.Out,
		KeepAll:    c.KeepAll,
		Out:        os.Stdout,
	})
	if errors.Is(err, loadtest.ErrNothingToRun) {
		return settingError("--strategies", "must name at least one safe strategy")
	}
	return err
}
