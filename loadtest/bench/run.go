package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9/logging"

	"shop/internal/stack"
	"shop/loadtest"
)

type runCmd struct {
	Shop     string        `required:"" type:"existingfile" help:"The shop binary."`
	Only     []string      `help:"Workloads to run: hot, unbatched, sold-out, eight, crowd, carts, mixed, spread, lone, delay, memory (default: all)."`
	Entrants []string      `help:"Strategies and peers to run (default: all)."`
	Repeat   int           `default:"3" help:"Rounds. Each runs every trial once."`
	Length   time.Duration `default:"3s" help:"Measured time of a trial."`
	WarmUp   time.Duration `default:"1s" help:"Load before that."`
	PeerPool int           `help:"Connections of a peer's instance (default: 2 on a hot row, where more only slow it, and otherwise 8)."`
	Out      string        `default:"results" help:"Folder for bench.json."`
}

func (c *runCmd) Validate() error {
	if c.Repeat < 1 || c.Repeat > 100 || c.Length <= 0 || c.Length > time.Minute || c.WarmUp < 0 || c.WarmUp > time.Minute {
		return errors.New("--repeat must be from 1 to 100, and --length and --warm-up at most 1m")
	}
	for _, name := range c.Only {
		if !slices.ContainsFunc(workloads(), func(w workload) bool { return strings.HasPrefix(w.name, name) }) {
			return fmt.Errorf("--only: there is no workload %q", name)
		}
	}
	for _, name := range c.Entrants {
		if known := slices.Concat(strategies, peers); !slices.Contains(known, name) {
			return fmt.Errorf("--entrants takes %s; not %q", strings.Join(known, ", "), name)
		}
	}
	return nil
}

// plan interleaves the rounds, so that a slow minute touches every entrant alike.
func (c *runCmd) plan() (trials []trial) {
	for round := range c.Repeat {
		for _, w := range workloads() {
			chosen := c.Only == nil || slices.ContainsFunc(c.Only, func(name string) bool { return strings.HasPrefix(w.name, name) })
			if !chosen || w.length > 0 && round < c.Repeat-1 {
				continue
			}
			w.instances, w.length, w.peerPool = cmp.Or(w.instances, 2), cmp.Or(w.length, c.Length), cmp.Or(c.PeerPool, w.peerPool, 2)
			if w.crowds == nil {
				w.crowds = []crowd{{usualInFlight, single}}
			}
			for _, entrant := range w.entrants {
				if c.Entrants == nil || slices.Contains(c.Entrants, entrant) {
					trials = append(trials, trial{workload: w, entrant: entrant, shop: c.Shop, warmUp: c.WarmUp})
				}
			}
		}
	}
	return trials
}

func (c *runCmd) Run(ctx context.Context) error {
	logging.Disable()
	debug.SetGCPercent(400) // the buyers share the cores with what they measure
	if err := os.MkdirAll(c.Out, 0o755); err != nil {
		return err
	}
	local, err := stack.NewTemp(c.Shop)
	if err != nil {
		return err
	}
	defer local.Close()
	servers, setup, err := loadtest.StartAll(ctx, local)
	if err != nil {
		return err
	}

	var all results
	var failure error // what was measured before it is still reported
	trials := c.plan()
	for i, t := range trials {
		r, err := t.run(ctx, servers)
		if err != nil {
			failure = fmt.Errorf("%s, %s: %w", t.name, t.entrant, err)
			break
		}
		all = append(all, r)
		fmt.Fprintf(os.Stderr, "[%3d/%d] %-20s %-19s %6.0f/s  p50 %6.1f ms  p99 %6.1f ms\n", i+1, len(trials), t.name, t.entrant, r.PerS, r.P50, r.P99)
	}
	fmt.Printf("%s.\nMedians of %d rounds of %s, each after %s of warm-up.\n", setup, c.Repeat, c.Length, c.WarmUp)
	all.print(os.Stdout)
	text, err := json.MarshalIndent(struct {
		Setup  string  `json:"setup"`
		Trials results `json:"trials"`
	}{setup, all}, "", " ")
	if err != nil {
		return err
	}
	return errors.Join(failure, os.WriteFile(filepath.Join(c.Out, "bench.json"), text, 0o644))
}
