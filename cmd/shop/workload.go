package main

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/alecthomas/kong"

	"shop/loadtest"
)

type workloadFlags struct {
	loadtest.ShapeFlags `embed:""`

	Rate         int           `placeholder:"N" help:"Orders a second (default: as fast as possible)."`
	Duration     time.Duration `placeholder:"5s" help:"Measured time of each throughput run, and the longest that a sale takes."`
	Work         time.Duration `placeholder:"20ms" help:"Work while the lock is held, once a batch (default: 20ms in sale, none in throughput)."`
	WorkPerOrder time.Duration `placeholder:"2ms" help:"More work for each order that a batch grants."`
	LockRTT      time.Duration `name:"lock-rtt" placeholder:"5ms" help:"Added to each round trip to Redis, etcd or ZooKeeper."`
	DatabaseRTT  time.Duration `name:"db-rtt" placeholder:"1ms" help:"Added to each round trip to PostgreSQL."`
	BatchMax     int           `placeholder:"512" help:"Most requests in a batch. Throughput also runs unbatched."`
}

func (f workloadFlags) resolve(seed uint64) (loadtest.Workload, error) {
	shape, err := f.Resolve()
	if err != nil {
		err = usageError{err}
	}
	upTo := func(flag string, d, most time.Duration) error {
		return require(d >= 0 && d <= most, flag, fmt.Sprint("must be from 0s to ", most))
	}
	w := loadtest.Workload{
		Shape: shape, Seed: seed, Rate: f.Rate, Work: f.Work, WorkPerOrder: f.WorkPerOrder,
		LockRTT: f.LockRTT, DatabaseRTT: f.DatabaseRTT,
	}
	return w, cmp.Or(err,
		require(f.Rate >= 0 && f.Rate <= 1_000_000,
			"--rate", "must be from 1 to 1000000, or 0 for as fast as possible"),
		upTo("--work", f.Work, 5*time.Second), upTo("--work-per-order", f.WorkPerOrder, time.Second),
		upTo("--lock-rtt", f.LockRTT, 500*time.Millisecond), upTo("--db-rtt", f.DatabaseRTT, 500*time.Millisecond))
}

// givenFlags names the flags that were typed.
func givenFlags(call *kong.Context) (names []string) {
	for _, step := range call.Path {
		if step.Flag != nil {
			names = append(names, step.Flag.Name)
		}
	}
	return names
}

// ignoredVariables has a warning for each variable of `shop serve` that is set. It never quotes a value,
// which may be a secret.
func ignoredVariables(call *kong.Context) (warnings []string) {
	instead := map[string]string{
		"SIMULATED_WORK": "work", "SIMULATED_WORK_PER_ORDER": "work-per-order", "LOCK_STRATEGY": "strategies",
	}
	for _, flag := range call.Selected().Flags {
		instead[variableOf(flag)] = flag.Name
	}
	commands := call.Model.Children
	serve := commands[slices.IndexFunc(commands, func(command *kong.Node) bool { return command.Name == "serve" })]
	for _, flag := range serve.Flags {
		for _, name := range flag.Envs {
			if os.Getenv(name) == "" {
				continue
			}
			warning := name + " is set, and ignored: the demo takes no setting from the environment."
			if instead[name] != "" {
				warning += " Use --" + instead[name] + "."
			}
			warnings = append(warnings, warning)
		}
	}
	return warnings
}
