// Package dashboard runs the instances of `shop up`, and serves the page that controls them.
// The dashboard runs outside the instances, so their faults do not stop it.
//
// The page keeps no facts of its own. It draws what GET /state says, so a reload, a
// second tab and a restart of `shop up` all show the same.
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
	// LongestSale is the time after which a sale is cut off, since its history is kept in memory.
	LongestSale time.Duration
	// Log receives the details of each failure. The page shows only a summary.
	Log io.Writer
}

// A Dashboard controls the instances, and the sales that run on them. Config.Stack stops the instances.
type Dashboard struct {
	log         io.Writer
	started     time.Time
	strategies  cluster.Strategies
	missing     map[cluster.Server]error
	longestSale time.Duration
	servers     servers
	fleet       *cluster.Fleet
	instances   *instances
	// freezing stops the trace from being trimmed, since the story of a freeze needs all of it.
	freezing   atomic.Bool
	background sync.WaitGroup
	// turn is a semaphore of one. An action holds it while it starts a sale, or restarts or freezes a process.
	turn chan struct{}

	mu sync.Mutex
	// setup is what the instances run. A writer holds both mu and turn, so a reader needs only one of them.
	setup setup
	// form is what the page's form shows: the latest sale's plan, and any switch since.
	form plan
	// activity says what the action that has the turn is doing.
	activity string
	sale     *sale
	finished []sale // newest first
}

// Start runs the instances.
func Start(ctx context.Context, config Config) (*Dashboard, error) {
	first, err := setupOf(config.Settings)
	if err != nil {
		return nil, err
	}
	settings := maps.Clone(config.Servers.Settings)
	maps.Copy(settings, config.Settings)
	d := &Dashboard{
		log:         config.Log,
		started:     time.Now(),
		strategies:  config.Strategies,
		missing:     config.Servers.Missing,
		longestSale: config.LongestSale,
		fleet:       cluster.NewFleet(config.Stack, settings),
		turn:        make(chan struct{}, 1),
		setup:       first,
		form:        firstPlan(first),
	}
	d.servers, err = newServers(ctx, config.Servers)
	if err != nil {
		return nil, err
	}
	d.instances = &instances{fleet: d.fleet, servers: d.servers}
	for n, addr := range config.Addrs {
		d.instances.all = append(d.instances.all, instance{Name: cluster.Name(n), Addr: addr, Condition: down})
	}
	return d, d.instances.roll(ctx, first)
}

func (d *Dashboard) withMutex(change func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	change()
}

// takeTurn waits to acquire d.turn until ctx ends, and reports whether it succeeded.
func (d *Dashboard) takeTurn(ctx context.Context) bool {
	select {
	case d.turn <- struct{}{}:
		return true
	case <-ctx.Done():
		return false
	}
}

// announce tells every open page what the action that has the turn is doing.
func (d *Dashboard) announce(activity string) { d.withMutex(func() { d.activity = activity }) }

func (d *Dashboard) endTurn() {
	d.announce("")
	<-d.turn
}

// guard names what keeps writers apart under a setup, and says whether it rules out an oversell.
func (d *Dashboard) guard(s setup) (name string, safe bool) {
	strategy := d.strategies.Named(s.Strategy)
	switch {
	case strategy.IsLease() && s.Fencing:
		return s.Strategy + ", fencing on", true
	case strategy.IsLease():
		return s.Strategy + ", fencing off", false
	}
	return s.Strategy, strategy.IsSafe()
}

// needs lists the servers that a setup cannot sell without.
func (d *Dashboard) needs(s setup) servers {
	strategy := d.strategies.Named(s.Strategy)
	isUnused := func(s *server) bool { return s != d.servers.database() && s.name != strategy.Server }
	return slices.DeleteFunc(slices.Clone(d.servers), isUnused)
}

// canRun checks that the setup's strategy exists and that its servers answer. A starting instance would take a long
// time to report the same problem.
func (d *Dashboard) canRun(ctx context.Context, s setup) error {
	strategy := d.strategies.Named(s.Strategy)
	switch {
	case strategy.Kind == "":
		return fmt.Errorf("there is no strategy %q", s.Strategy)
	case d.missing[strategy.Server] != nil:
		return d.missing[strategy.Server]
	}
	for _, server := range d.needs(s) {
		health := server.probe(ctx)
		if !health.Usable {
			return fmt.Errorf("%s cannot be used: %s. Press “Restart %s” first",
				s.Strategy, health.trouble(), server.name)
		}
	}
	return nil
}

func (d *Dashboard) switchTo(ctx context.Context, to setup) error {
	if err := errors.Join(to.check(d.setup), d.canRun(ctx, to)); err != nil {
		return err
	}
	name, safe := d.guard(to)
	d.announce("Restarting the instances with " + name + ", one at a time")
	end := d.markFault(switchMark, "Switching to "+name+".")
	if err := d.instances.roll(ctx, to); err != nil {
		end("The switch to " + name + " failed.")
		return d.logged("an instance did not start with "+name+", so the instances go back to what they ran", err)
	}
	end("A rolling restart switched to " + name + ", with " + to.costs() + ".")
	d.withMutex(func() {
		d.setup, d.form.setup = to, to
		if d.sale.running() {
			d.sale.ranUnder(name, safe)
		}
	})
	return nil
}

// logged writes details to the log, and returns an error with only the summary, for the page.
func (d *Dashboard) logged(summary string, details error) error {
	fmt.Fprintf(d.log, "\n%s:\n%v\n", summary, details)
	return errors.New(summary + ". The terminal of shop up has the log")
}

func (d *Dashboard) sell(ctx context.Context, p plan) error {
	var selling bool
	d.withMutex(func() { selling = d.sale.running() })
	if selling {
		return errors.New("a sale is running; stop it, or wait for its end")
	}
	load, err := p.workload(d.longestSale)
	if err != nil {
		return err
	}
	if err := d.switchTo(ctx, p.setup); err != nil {
		return err
	}
	d.announce("Stocking the products")
	return d.startSale(ctx, p.withShape(load.Shape), load)
}
