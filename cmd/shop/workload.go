package main

import (
	"cmp"
	"fmt"
	"time"

	"shop/loadtest"
)

type workloadFlags struct {
	loadtest.ShapeFlags `embed:""`

	Rate         int           `placeholder:"N" help:"Orders a second (default: as fast as possible)."`
	Duration     time.Duration `placeholder:"5s" help:"${duration_help}"`
	Work         time.Duration `placeholder:"20ms" help:"${work_help}"`
	WorkPerOrder time.Duration `placeholder:"2ms" help:"Additional simulated work for each order that a batch accepts."`
	LockRTT      time.Duration `name:"lock-rtt" placeholder:"5ms" help:"${lock_rtt_help}"`
	DatabaseRTT  time.Duration `name:"db-rtt" placeholder:"1ms" help:"Latency added to each round trip to PostgreSQL."`
	BatchMax     int           `placeholder:"512" help:"${workload_batch_max_help}"`
}

var workloadHelp = helpTexts{
	"duration_help": "Measured duration of each throughput run, and maximum duration of a sale run.",
	"work_help": "Simulated work for each batch, while its locks are held (default: 20ms in the sale scenario, " +
		"none in throughput).",
	"lock_rtt_help": "Latency added to each round trip to Redis, etcd or ZooKeeper.",
	"workload_batch_max_help": "Maximum number of requests in one batch. The throughput scenario also measures " +
		"unbatched runs.",
}

// toWorkload checks the flags, and returns the workload that they describe.
func (f workloadFlags) toWorkload(seed uint64) (loadtest.Workload, error) {
	shape, err := f.Resolve() // Resolve is a method of the embedded ShapeFlags.
	if err != nil {
		return loadtest.Workload{}, usageError{err}
	}

	requireAtMost := func(flag string, value, limit time.Duration) error {
		return require(inRange(value, 0, limit), flag, fmt.Sprint("must be from 0s to ", limit))
	}
	err = cmp.Or(
		require(inRange(f.Rate, 0, 1_000_000), "--rate", "must be from 1 to 1000000, or 0 for as fast as possible"),
		requireAtMost("--work", f.Work, 5*time.Second),
		requireAtMost("--work-per-order", f.WorkPerOrder, time.Second),
		requireAtMost("--lock-rtt", f.LockRTT, 500*time.Millisecond),
		requireAtMost("--db-rtt", f.DatabaseRTT, 500*time.Millisecond),
	)
	if err != nil {
		return loadtest.Workload{}, err
	}

	return loadtest.Workload{
		Shape:        shape,
		Seed:         seed,
		Rate:         f.Rate,
		Work:         f.Work,
		WorkPerOrder: f.WorkPerOrder,
		LockRTT:      f.LockRTT,
		DatabaseRTT:  f.DatabaseRTT,
	}, nil
}
