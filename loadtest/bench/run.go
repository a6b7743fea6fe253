package main

import (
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

	"github.com/alecthomas/kong"
	"github.com/redis/go-redis/v9/logging"

	"shop/loadtest/cluster"
	"shop/loadtest/stack"
)

type runCmd struct {
	Shop         string        `required:"" type:"existingfile" help:"The shop binary."`
	OtherBuild   string        `name:"baseline" type:"existingfile" help:"${baseline_help}"`
	Only         []string      `help:"${only_help}"`
	Subjects     []string      `name:"entrants" help:"Strategies and baselines to run (default: all)."`
	Repeat       int           `default:"3" help:"${repeat_help}"`
	Within       time.Duration `default:"16m" help:"${within_help}"`
	Length       time.Duration `default:"1500ms" help:"Measured time of a trial."`
	WarmUp       time.Duration `default:"400ms" help:"${warm_up_help}"`
	BaselinePool []int         `name:"peer-pool" help:"${peer_pool_help}"`
	Seed         uint64        `default:"1" help:"Seed of the random carts."`
	List         bool          `help:"List the trials and their time, and run none."`
	Append       bool          `help:"Add to the trials already in bench.json, and print the figures of all."`
	Out          string        `default:"results" help:"Folder for bench.json and bench.svg."`

	// otherBuildStrategies are the strategies that OtherBuild has. An older build may lack some.
	otherBuildStrategies []string
}

// runHelp has the help texts that are too long for a tag of runCmd.
var runHelp = kong.Vars{
	"baseline_help": "Another build of it, to measure in turn with this one " +
		"on the four shapes, the checkouts, lone and unbatched.",
	"only_help": "Workloads to run (default: all but those that run only if named): " +
		"the shapes hot, carts, store and spread; " +
		"crowd, eight, feed and unfenced, which are on hot, or on another shape as in crowd-store; " +
		"checkout-hot, checkout-store, read, read-x10, unbatched, group and lone. " +
		"Only if named: unfenced on the other shapes, sold-out, mixed, delay and memory. " +
		"Patterns work: 'crowd*', '*store', '*'.",
	"repeat_help": "Rounds. Without --only, the first has every workload, and the others the four shapes.",
	"within_help": "After this long, rounds after the first are cut short. 0 is no limit.",
	"warm_up_help": "Load before that. It is at least 1s with 2,560 in flight, " +
		"and 2s with 8 instances or in read-x10.",
	"peer_pool_help": "Connections of a baseline's instance. Each number is tried, and the best counts " +
		"(default: several for the conditional UPDATE, and 2 for the rest).",
}

func (c *runCmd) Validate() error {
	timesFit := c.Length > 0 && c.Length <= time.Minute && c.WarmUp >= 0 && c.WarmUp <= time.Minute
	if c.Repeat < 1 || c.Repeat > 100 || !timesFit {
		return errors.New("--repeat must be from 1 to 100, and --length and --warm-up at most 1m")
	}
	if slices.ContainsFunc(c.BaselinePool, func(n int) bool { return n < 1 || n > 100 }) {
		return errors.New("--peer-pool must be from 1 to 100")
	}
	if err := readStrategies(c.Shop); err != nil {
		return err
	}
	if c.OtherBuild != "" {
		known, err := cluster.ReadStrategies(context.Background(), c.OtherBuild)
		if err != nil {
			return err
		}
		c.otherBuildStrategies = known.Names()
	}
	for _, name := range c.Subjects {
		all := namesOf(allSubjects())
		if !slices.Contains(all, name) {
			return fmt.Errorf("--entrants takes %s; not %q", strings.Join(all, ", "), name)
		}
	}
	trials, err := c.plan()
	if err == nil && len(trials) == 0 {
		return errors.New("none of these --entrants takes part in these workloads")
	}
	return err
}

// benchFile is the contents of bench.json.
type benchFile struct {
	Setup  string  `json:"setup"`
	Trials results `json:"trials"`
}

func (c *runCmd) Run(ctx context.Context) error {
	trials, err := c.plan()
	if err != nil {
		return err
	}
	var load time.Duration
	for _, t := range trials {
		load += t.warmUp + t.length
		if c.List {
			fmt.Println(t)
		}
	}
	fmt.Fprintf(os.Stderr, "At most %d trials, with %s of load.\n", len(trials), load)
	if c.List {
		return nil
	}

	if err := os.MkdirAll(c.Out, 0o755); err != nil {
		return err
	}
	var record benchFile
	if c.Append {
		text, err := os.ReadFile(c.jsonPath())
		if err == nil {
			err = json.Unmarshal(text, &record)
		}
		if err != nil {
			return fmt.Errorf("--append: %w", err)
		}
	}

	failure := c.measure(ctx, trials, &record)
	if len(record.Trials) == 0 {
		return failure
	}
	// The trials that succeeded are reported even if others failed.
	return errors.Join(failure, c.report(record))
}

func (c *runCmd) jsonPath() string { return filepath.Join(c.Out, "bench.json") }

// report prints the figures, and writes bench.json and bench.svg.
func (c *runCmd) report(record benchFile) error {
	fmt.Printf("%s.\nMedians of up to %d rounds of %s, each after %s of warm-up.\n",
		record.Setup, c.Repeat, c.Length, c.WarmUp)
	record.Trials.print(os.Stdout)
	text, err := json.MarshalIndent(record, "", " ")
	if err != nil {
		return err
	}

	var chartErr error
	if chart := record.Trials.chart(); chart != "" {
		chartErr = os.WriteFile(filepath.Join(c.Out, "bench.svg"), []byte(chart), 0o644)
	}
	return errors.Join(chartErr, os.WriteFile(c.jsonPath(), text, 0o644))
}

// serversOf lists the lock servers that the trials need.
func serversOf(trials []trial) (servers []cluster.Server) {
	for _, t := range trials {
		servers = append(servers, t.subject.server)
	}
	return servers
}

// measure goes on after a trial that fails its checks, and leaves that trial out of the figures.
func (c *runCmd) measure(ctx context.Context, trials []trial, record *benchFile) (failures error) {
	began := time.Now()
	logging.Disable()
	debug.SetGCPercent(400) // the buyers share the cores with what they measure

	local, err := stack.NewTemp(c.Shop)
	if err != nil {
		return err
	}
	defer local.Close()
	servers, err := cluster.StartServers(ctx, local, nil, serversOf(trials)...)
	if err == nil {
		err = servers.CheckInstalled()
	}
	if err != nil {
		return err
	}
	record.Setup = cluster.DescribeMachine()
	for server, about := range servers.Descriptions {
		record.Setup += fmt.Sprintf("; %s: %s", server, about)
	}

	var countingDatabase string
	if slices.ContainsFunc(trials, func(t trial) bool { return t.action == reading }) {
		countingStack, err := stack.NewTemp(c.Shop)
		if err != nil {
			return err
		}
		defer countingStack.Close()
		countingDatabase, err = startCountingPostgres(ctx, countingStack)
		if err != nil {
			return err
		}
	}

	for i, t := range trials {
		if t.round > 0 && c.Within > 0 && time.Since(began) > c.Within {
			fmt.Fprintf(os.Stderr, "Stopping in round %d, after --within %s.\n", t.round+1, c.Within)
			break
		}
		if t.round > 0 && record.Trials.isPoorPool(t) {
			continue
		}
		r, err := t.run(ctx, servers, countingDatabase)
		if ctx.Err() != nil {
			return errors.Join(failures, errors.New("interrupted"))
		}
		fmt.Fprintf(os.Stderr, "[%3d/%d] %-46s %6.0f/s  p50 %6.1f ms  p99 %6.1f ms\n",
			i+1, len(trials), t, r.PerS, r.P50, r.P99)
		if err != nil {
			fmt.Fprintln(os.Stderr, "          failed:", err)
			failures = errors.Join(failures, fmt.Errorf("%s: %w", t, err))
			continue
		}
		record.Trials = append(record.Trials, r)
	}
	return failures
}
