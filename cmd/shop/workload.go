package main

import (
	"cmp"
	"fmt"
	"time"

	"github.com/alecthomas/kong"

	"shop/loadtest"
)

type workloadFlags struct {
	loadtest.ShapeFlags `embed:""`

	Rate         int           `placeholder:"N" help:"Orders a second (default: as fast as possible)."`
	Duration     time.Duration `placeholder:"5s" help:"${duration_help}"`
	Work         time.Duration `placeholder:"20ms" help:"${work_help}"`
	WorkPerOrder time.Duration `placeholder:"2ms" help:"More work for each order that a batch grants."`
	LockRTT      time.Duration `name:"lock-rtt" placeholder:"5ms" help:"${lock_rtt_help}"`
	DatabaseRTT  time.Duration `name:"db-rtt" placeholder:"1ms" help:"Added to each round trip to PostgreSQL."`
	BatchMax     int           `placeholder:"512" help:"Most requests in a batch. Throughput also runs unbatched."`
}

var workloadHelp = kong.Vars{
	"duration_help": "Measured time of each throughput run, and the longest that a sale takes.",
	"work_help":     "Work while the lock is held, once a batch (default: 20ms in sale, none in throughput).",
	"lock_rtt_help": "Added to each round trip to Redis, etcd or ZooKeeper.",
}

// resolve checks the flags, and returns the workload that they describe.
func (f workloadFlags) resolve(seed uint64) (loadtest.Workload, error) {
	shape, err := f.Resolve()
	if err != nil {
		return loadtest.Workload{}, usageError{err}
	}

	upTo := func(flag string, value, most time.Duration) error {
		return require(inRange(value, 0, most), flag, fmt.Sprint("must be from 0s to ", most))
	}
	err = cmp.Or(
		require(inRange(f.Rate, 0, 1_000_000), "--rate", "must be from 1 to 1000000, or 0 for as fast as possible"),
		upTo("--work", f.Work, 5*time.Second),
		upTo("--work-per-order", f.WorkPerOrder, time.Second),
		upTo("--lock-rtt", f.LockRTT, 500*time.Millisecond),
		upTo("--db-rtt", f.DatabaseRTT, 500*time.Millisecond),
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
