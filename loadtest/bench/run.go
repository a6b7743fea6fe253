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
	redislogging "github.com/redis/go-redis/v9/logging"

	"shop/loadtest/cluster"
	"shop/loadtest/stack"
)

// runCmd holds the flags of `bench run`. The flag --baseline names another build of shop, and is unrelated to the
// subjects that are called baselines.
type runCmd struct {
	Shop         string        `required:"" type:"existingfile" help:"The shop binary."`
	OtherBuild   string        `name:"baseline" type:"existingfile" help:"${baseline_help}"`
	Only         []string      `help:"${only_help}"`
	Subjects     []string      `help:"Strategies and baselines to run (default: all)."`
	Repeat       int           `default:"3" help:"${repeat_help}"`
	Within       time.Duration `default:"16m" help:"${within_help}"`
	Length       time.Duration `default:"1500ms" help:"Measured time of a trial."`
	WarmUp       time.Duration `default:"400ms" help:"${warm_up_help}"`
	BaselinePool []int         `help:"${baseline_pool_help}"`
	Seed         uint64        `default:"1" help:"Seed of the random carts."`
	List         bool          `help:"List the trials and their total time, without running them."`
	Append       bool          `help:"Add to the trials already in bench.json, and print the figures of all."`
	Out          string        `default:"results" help:"Folder for bench.json and bench.svg."`

	// otherBuildStrategies are the strategies that OtherBuild has. An older build may lack some.
	otherBuildStrategies []string
}

// runHelp has the help texts that are too long for a tag of runCmd.
var runHelp = kong.Vars{
	"baseline_help": "Another shop binary to compare with. The two builds take turns on the workloads " +
		"hot, carts, store, spread, checkout-hot, checkout-store, lone and unbatched.",
	"only_help": "Workloads to run, by name or by a pattern such as 'crowd*', '*store' or '*'. " +
		"The four shapes of traffic are hot, carts, store and spread. " +
		"The variants crowd (2,560 requests in flight), eight (8 instances), feed (a reader follows the feed) " +
		"and unfenced (fencing off) use the shape hot; for another shape add its name, as in crowd-store. " +
		"The others are checkout-hot, checkout-store, read, read-x10 (2,560 readers), unbatched, " +
		"group (one limit group) and lone (one buyer). " +
		"All of these run by default, except unfenced on shapes other than hot. " +
		"The workloads sold-out, mixed, delay and memory run only if named.",
	"repeat_help": "Number of rounds. Without --only, the first round runs every default workload, " +
		"and later rounds run only the four shapes.",
	"within_help": "Time after which no more trials start, except those of the first round. 0 is no limit.",
	"warm_up_help": "Unmeasured load at the start of each trial. It is at least 1s with 2,560 requests in flight, " +
		"and at least 2s with 8 instances or in read-x10.",
	"baseline_pool_help": "Sizes of the database connection pool of each baseline instance. " +
		"Each size is tried, and the fastest is reported " +
		"(default: several for conditional-update, and 2 for the other baselines).",
}

func (c *runCmd) Validate() error {
	if c.Repeat < 1 || c.Repeat > 100 {
		return errors.New("--repeat must be from 1 to 100")
	}
	if c.Length <= 0 || c.Length > time.Minute {
		return errors.New("--length must be more than 0s, and at most 1m")
	}
	if c.WarmUp < 0 || c.WarmUp > time.Minute {
		return errors.New("--warm-up must be from 0s to 1m")
	}
	if slices.ContainsFunc(c.BaselinePool, func(n int) bool { return n < 1 || n > 100 }) {
		return errors.New("--baseline-pool must be from 1 to 100")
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
			return fmt.Errorf("--subjects: %q is not a safe strategy or a baseline; choose from %s",
				name, strings.Join(all, ", "))
		}
	}
	trials, err := c.plan()
	if err == nil && len(trials) == 0 {
		return errors.New("none of the chosen workloads runs any of these --subjects")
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
	var loadTime time.Duration
	for _, t := range trials {
		loadTime += t.warmUp + t.duration
		if c.List {
			fmt.Println(t)
		}
	}
	fmt.Fprintf(os.Stderr, "At most %d trials, with %s of load.\n", len(trials), loadTime)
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

	trialsErr := c.runTrials(ctx, trials, &record)
	if len(record.Trials) == 0 {
		return trialsErr
	}
	// The trials that succeeded are reported even if others failed.
	return errors.Join(trialsErr, c.report(record))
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

// serversOf lists each trial's lock server. The list may contain repeats, and "" for a subject that needs none.
func serversOf(trials []trial) (servers []cluster.Server) {
	for _, t := range trials {
		servers = append(servers, t.subject.server)
	}
	return servers
}

// runTrials starts the servers, runs the trials and adds their results to record. If a trial fails its checks,
// runTrials omits its result and continues.
func (c *runCmd) runTrials(ctx context.Context, trials []trial, record *benchFile) (failures error) {
	began := time.Now()
	redislogging.Disable()
	// The load generator collects garbage less often, because it shares the CPU with the instances.
	debug.SetGCPercent(400)

	serverStack, err := stack.NewTemp(c.Shop)
	if err != nil {
		return err
	}
	defer serverStack.Close()
	servers, err := cluster.StartServers(ctx, serverStack, nil, serversOf(trials)...)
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

	var countingDatabaseURL string
	if slices.ContainsFunc(trials, func(t trial) bool { return t.action == reading }) {
		countingStack, err := stack.NewTemp(c.Shop)
		if err != nil {
			return err
		}
		defer countingStack.Close()
		countingDatabaseURL, err = startCountingPostgres(ctx, countingStack)
		if err != nil {
			return err
		}
	}

	for i, t := range trials {
		if t.round > 0 && c.Within > 0 && time.Since(began) > c.Within {
			fmt.Fprintf(os.Stderr, "Stopping in round %d, after --within %s.\n", t.round+1, c.Within)
			break
		}
		if t.round > 0 && record.Trials.hasSlowPoolSize(t) {
			continue
		}
		r, err := t.run(ctx, servers, countingDatabaseURL)
		if ctx.Err() != nil {
			return errors.Join(failures, errors.New("interrupted"))
		}
		fmt.Fprintf(os.Stderr, "[%3d/%d] %-46s %6.0f/s  p50 %6.1f ms  p99 %6.1f ms\n",
			i+1, len(trials), t, r.PerSecond, r.P50, r.P99)
		if err != nil {
			fmt.Fprintln(os.Stderr, "          failed:", err)
			failures = errors.Join(failures, fmt.Errorf("%s: %w", t, err))
			continue
		}
		record.Trials = append(record.Trials, r)
	}
	return failures
}
