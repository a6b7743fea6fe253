// Package dashboard runs the instances of `shop up`, and serves the page that controls them.
// The dashboard runs outside the instances, so their faults do not stop it.
//
// The page keeps only the form's unsent edits and its latest error. Everything else comes from the response of
// GET /state, so the page is up to date after a reload, in a second tab, and after a restart of `shop up`.
//
// An action is an operation that starts a sale, or that restarts or freezes a process. Actions run one at a time.
package dashboard

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"shop/loadtest/cluster"
	"shop/loadtest/stack"
)

// Config names the running servers, and the instances to run against them.
type Config struct {
	Stack   *stack.Stack
	Servers *cluster.Servers
	// Addrs has an address for each instance.
	Addrs []string
	// Settings are the initial settings of every instance.
	Settings   stack.Settings
	Strategies cluster.Strategies
	// LongestSale is the time after which a sale is cut off. A limit is needed because the history is kept in memory.
	LongestSale time.Duration
	// Log receives the details of each failure. The page shows only a summary.
	Log io.Writer
}

// A Dashboard controls the instances, and the sales that run on them. The instances keep running after Serve returns.
// They stop when Config.Stack is closed.
type Dashboard struct {
	log            io.Writer
	started        time.Time
	strategies     cluster.Strategies
	missingServers map[cluster.Server]error
	longestSale    time.Duration
	servers        servers
	fleet          *cluster.Fleet
	instances      *instances
	// isFreezing is true during a freeze. The trace is not trimmed then, since the freeze's story needs all of it.
	isFreezing atomic.Bool
	background sync.WaitGroup
	// actionLock is held by the action in progress. It is a channel, so that a wait for it can be cancelled.
	actionLock chan struct{}

	mu sync.Mutex
	// setup is the instances' current setup. A writer holds both mu and actionLock, so a reader needs only one of them.
	setup setup
	// form has the values of the page's form: the latest sale's plan, with the setup of any later switch.
	form plan
	// activity describes the action in progress.
	activity string
	// sale is the latest sale, running or finished. It is nil before the first sale.
	sale          *sale
	finishedSales []sale // newest first
}

// Start starts the instances, and returns a Dashboard that controls them.
func Start(ctx context.Context, config Config) (*Dashboard, error) {
	first, err := setupOf(config.Settings)
	if err != nil {
		return nil, err
	}
	settings := maps.Clone(config.Servers.Settings)
	maps.Copy(settings, config.Settings)
	d := &Dashboard{
		log:            config.Log,
		started:        time.Now(),
		strategies:     config.Strategies,
		missingServers: config.Servers.Missing,
		longestSale:    config.LongestSale,
		fleet:          cluster.NewFleet(config.Stack, settings),
		actionLock:     make(chan struct{}, 1),
		setup:          first,
		form:           initialPlan(first),
	}
	d.servers, err = newServers(ctx, config.Servers)
	if err != nil {
		return nil, err
	}
	d.instances = &instances{fleet: d.fleet, servers: d.servers}
	for n, addr := range config.Addrs {
		d.instances.all = append(d.instances.all, instance{Name: cluster.InstanceName(n), Addr: addr, Condition: down})
	}
	return d, d.instances.rollingRestart(ctx, first)
}

func (d *Dashboard) withMutex(change func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	change()
}

// beginAction acquires d.actionLock. It returns false if ctx ends first.
func (d *Dashboard) beginAction(ctx context.Context) bool {
	select {
	case d.actionLock <- struct{}{}:
		return true
	case <-ctx.Done():
		return false
	}
}

// setActivity sets the description of the action in progress, which every open page shows.
func (d *Dashboard) setActivity(activity string) { d.withMutex(func() { d.activity = activity }) }

func (d *Dashboard) endAction() {
	d.setActivity("")
	<-d.actionLock
}

// strategyLabel names a setup's strategy, as in "redis, fencing off", and reports whether the setup is safe from
// overselling.
func (d *Dashboard) strategyLabel(s setup) (name string, safe bool) {
	strategy := d.strategies.Named(s.Strategy)
	switch {
	case strategy.IsLease() && s.Fencing:
		return s.Strategy + ", fencing on", true
	case strategy.IsLease():
		return s.Strategy + ", fencing off", false
	}
	return s.Strategy, strategy.IsSafe()
}

// requiredServers lists the servers that a setup cannot sell without.
func (d *Dashboard) requiredServers(s setup) servers {
	strategy := d.strategies.Named(s.Strategy)
	isUnused := func(srv *server) bool { return srv != d.servers.database() && srv.name != strategy.Server }
	return slices.DeleteFunc(slices.Clone(d.servers), isUnused)
}

// checkRunnable checks that the setup's strategy exists and that its servers respond. A starting instance would take a
// long time to report the same problem.
func (d *Dashboard) checkRunnable(ctx context.Context, s setup) error {
	strategy := d.strategies.Named(s.Strategy)
	switch {
	case strategy.Kind == "":
		return fmt.Errorf("there is no strategy %q", s.Strategy)
	case d.missingServers[strategy.Server] != nil:
		return d.missingServers[strategy.Server]
	}
	for _, server := range d.requiredServers(s) {
		health := server.probe(ctx)
		if !health.Usable {
			return fmt.Errorf("%s cannot be used: %s. Press “Restart %s” first",
				s.Strategy, health.describeProblem(), server.name)
		}
	}
	return nil
}

// switchTo gives the instances a new setup by a rolling restart. A sale may be running meanwhile.
func (d *Dashboard) switchTo(ctx context.Context, to setup) error {
	err := errors.Join(to.validate(d.setup), d.checkRunnable(ctx, to))
	if err != nil {
		return err
	}
	name, safe := d.strategyLabel(to)
	d.setActivity("Restarting the instances with " + name + ", one at a time")
	end := d.beginEvent(switchEvent, "Switching to "+name+".")
	if err := d.instances.rollingRestart(ctx, to); err != nil {
		end("The switch to " + name + " failed.")
		summary := "an instance did not start with " + name + ", so the instances return to their previous settings"
		return d.logError(summary, err)
	}
	end("A rolling restart switched to " + name + ", with " + to.describeDelays() + ".")
	d.withMutex(func() {
		d.setup, d.form.setup = to, to
		if d.sale.isRunning() {
			d.sale.recordStrategy(name, safe)
		}
	})
	return nil
}

// logError writes details to the log, and returns an error with only the summary, for the page.
func (d *Dashboard) logError(summary string, details error) error {
	fmt.Fprintf(d.log, "\n%s:\n%v\n", summary, details)
	return errors.New(summary + ". See the terminal that runs shop up for details")
}

// switchAndSell switches to the plan's setup, and starts the plan's sale.
func (d *Dashboard) switchAndSell(ctx context.Context, p plan) error {
	var isSelling bool
	d.withMutex(func() { isSelling = d.sale.isRunning() })
	if isSelling {
		return errors.New("a sale is running; stop it, or wait until it ends")
	}
	load, err := p.workload(d.longestSale)
	if err != nil {
		return err
	}
	if err := d.switchTo(ctx, p.setup); err != nil {
		return err
	}
	d.setActivity("Stocking the products")
	return d.startSale(ctx, p.normalized(load.Shape), load)
}
