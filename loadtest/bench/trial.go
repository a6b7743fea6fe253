package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"time"

	"golang.org/x/sync/errgroup"

	"shop/loadtest/cluster"
	"shop/loadtest/internal/check"
	"shop/loadtest/internal/lab"
	"shop/loadtest/internal/traffic"
	"shop/loadtest/internal/workload"
	"shop/loadtest/stack"
)

// A trial is one measurement of one subject on one benchmark, in an empty schema.
type trial struct {
	benchmark
	subject    subject
	shopBinary string
	warmUp     time.Duration
	seed       uint64
	// round counts from 0.
	round int
	// baselinePool is the pool size of each of a baseline's instances.
	baselinePool int
}

func (t trial) String() string {
	if t.subject.isBaseline() {
		return fmt.Sprintf("%s, %s, pool %d", t.name, t.subject.name, t.baselinePool)
	}
	return t.name + ", " + t.subject.name
}

// A system adapts a trial's instances, which are shop's or a baseline's, to lab.System.
type system struct {
	*cluster.Scratch
	trial trial
}

// A deployment is the running instances of a trial, and their buyers.
type deployment struct {
	*cluster.Fleet
	urls   []string
	buyers *traffic.Sale
}

// run starts the instances, sends the load and checks the ledger.
// A trial of reads uses the PostgreSQL at countingDatabaseURL, which counts its statements.
func (t trial) run(ctx context.Context, servers *cluster.Servers, countingDatabaseURL string) (r result, err error) {
	program := t.shopBinary
	if t.subject.isBaseline() {
		program, err = os.Executable()
		if err != nil {
			return r, err
		}
	}
	fleet, err := cluster.NewScratch(program, servers.Settings)
	if err != nil {
		return r, err
	}
	defer func() { err = cmp.Or(err, fleet.Close(ctx)) }()
	if t.action == reading {
		fleet.Settings["DATABASE_URL"] = countingDatabaseURL
	}
	err = t.start(ctx, fleet, servers)
	if err != nil {
		return r, err
	}

	history := lab.Run(ctx, system{Scratch: fleet, trial: t}, lab.Workload{
		Shape: t.shape,
		Seed:  t.seed,
		Stock: cmp.Or(t.stock, ampleStock),
		Begin: func(ctx context.Context, recording *lab.Recording) (err error) {
			r, err = t.measure(ctx, deployment{Fleet: fleet.Fleet, urls: fleet.URLs(), buyers: recording.Buyers})
			return err
		},
	})
	return r, cmp.Or(history.Err, t.check(history))
}

// start creates the schema and its tables, adds the benchmark's network delay, and starts the instances.
func (t trial) start(ctx context.Context, fleet *cluster.Scratch, servers *cluster.Servers) error {
	maps.Copy(fleet.Settings, t.settings)
	fleet.Settings["LOCK_STRATEGY"] = t.subject.name
	fleet.Settings["TRACE_HOLDS"] = "false"
	err := fleet.UseScratchSchema(ctx)
	if err != nil {
		return err
	}
	err = t.runShopCommand(ctx, fleet.Schema, "migrate")
	if err != nil {
		return err
	}
	for server := range servers.Local {
		err := fleet.AddLatency(ctx, servers, server, t.delay)
		if err != nil {
			return err
		}
	}
	if t.subject.isBaseline() {
		url := fleet.Settings["DATABASE_URL"]
		fleet.Settings["DATABASE_URL"] = stack.WithParam(url, "pool_max_conns", fmt.Sprint(t.baselinePool))
	}
	return fleet.StartAll(ctx, t.instances, nil)
}

func (t trial) runShopCommand(ctx context.Context, schema *stack.Schema, name string) error {
	cmd := exec.CommandContext(ctx, t.shopBinary, name)
	cmd.Env = []string{"DATABASE_URL=" + schema.URL}
	out, err := cmd.CombinedOutput()
	if err != nil {
		tail := out[max(0, len(out)-1000):]
		return fmt.Errorf("shop %s: %w\n%s", name, err, tail)
	}
	return nil
}

// Stock creates the products. It inserts them with SQL, because a baseline has no route that creates products. Products
// in a limit group are created through the API instead, which is possible because no baseline runs that benchmark.
//
// Stock ends with a PostgreSQL checkpoint, so that the previous trial's writes are not flushed during this one.
func (s system) Stock(ctx context.Context, shape workload.Shape, seed uint64, units int64) (*traffic.Sale, error) {
	buyers := s.Client.NewShopSale(shape, seed)
	var err error
	if s.trial.usesLimitGroup {
		product := traffic.NewProduct{Stock: units, Limit: 2, LimitGroup: "sizes"}
		err = s.Client.CreateProducts(ctx, s.URLs()[0], buyers.SKUs, product)
	} else {
		err = check.InsertProducts(ctx, s.Schema, buyers.SKUs, units)
	}
	return buyers, cmp.Or(err, s.Schema.Exec(ctx, `CHECKPOINT`))
}

// Inspect reads the ledger. For a strategy of shop it also reads the counters and runs `shop audit`.
func (s system) Inspect(ctx context.Context, buyers *traffic.Sale) (seen lab.Inspection, err error) {
	if s.trial.subject.isBaseline() {
		seen.Ledgers, err = check.ReadLedgers(ctx, s.Schema.URL, buyers.SKUs...)
		return seen, err
	}
	var audit errgroup.Group
	audit.Go(func() error { return s.trial.runShopCommand(ctx, s.Schema, "audit") })
	seen, err = s.Fleet.Inspect(ctx, buyers)
	return seen, errors.Join(err, audit.Wait())
}
