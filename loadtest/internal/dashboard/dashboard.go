// Package dashboard runs the instances of `shop up`, and the page that plays with them.
// It lives outside the instances, so it goes on through their faults.
package dashboard

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"shop/internal/stack"
	"shop/loadtest/internal/traffic"
)

// Config is the running servers, and what to run on them.
type Config struct {
	Stack *stack.Stack
	// Addrs has an address for each instance.
	Addrs []string
	// Settings are every instance's, at first.
	Settings   stack.Settings
	Strategies []Strategy
}

// A Strategy is one that the page offers.
type Strategy struct {
	Name    string `json:"name"`
	About   string `json:"about"`
	Lease   bool   `json:"lease"`
	Control bool   `json:"control"`
	// Missing says how to install its server, if that is needed.
	Missing string `json:"missing"`
}

// A Dashboard is the instances and the sales made on them. The stack ends the instances.
type Dashboard struct {
	fleet      *fleet
	background sync.WaitGroup
	// turn is held by the one action that may start a sale, or restart or freeze instances.
	turn sync.Mutex

	mu       sync.Mutex
	setup    setup
	sale     *sale
	finished []sale // newest first
}

// Start runs the instances.
func Start(ctx context.Context, config Config) (*Dashboard, error) {
	work, err := time.ParseDuration(config.Settings["SIMULATED_WORK"])
	if err != nil {
		return nil, err
	}
	d := &Dashboard{
		fleet: &fleet{Config: config, client: traffic.NewClient(config.Settings["API_TOKEN"], config.Settings["ADMIN_TOKEN"])},
		setup: setup{config.Settings["LOCK_STRATEGY"], config.Settings["FENCING"] == "true", float64(work) / float64(time.Millisecond)},
	}
	for i, addr := range config.Addrs {
		d.fleet.members = append(d.fleet.members, member{Name: string(rune('A' + i)), Addr: addr, Condition: down})
	}
	return d, d.fleet.roll(ctx, d.setup)
}

func (d *Dashboard) locked(change func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	change()
}

func (d *Dashboard) selling() (yes bool) {
	d.locked(func() { yes = d.sale.running() })
	return yes
}

// revive restarts an instance that was killed, as a supervisor would.
func (d *Dashboard) revive(ctx context.Context) {
	for tick := time.Tick(time.Second); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
		if slices.ContainsFunc(d.fleet.list(), func(m member) bool { return !m.process.Running() }) && d.turn.TryLock() {
			_ = d.fleet.roll(ctx, d.setup) // the page shows it as down, and the next tick tries again
			d.turn.Unlock()
		}
	}
}

func (d *Dashboard) strategy(name string) (Strategy, bool) {
	i := slices.IndexFunc(d.fleet.Strategies, func(s Strategy) bool { return s.Name == name })
	return d.fleet.Strategies[max(i, 0)], i >= 0
}

func (d *Dashboard) guard(s setup) string {
	if strategy, _ := d.strategy(s.Strategy); strategy.Lease && !s.Fencing {
		return s.Strategy + ", fence off"
	}
	return s.Strategy
}

func (d *Dashboard) switchTo(ctx context.Context, to setup) error {
	switch strategy, known := d.strategy(to.Strategy); {
	case !known:
		return fmt.Errorf("there is no strategy %q", to.Strategy)
	case strategy.Missing != "":
		return errors.New(strategy.Missing)
	case to.WorkMS != d.setup.WorkMS && (to.WorkMS < 0 || to.WorkMS > 5000):
		return errors.New("work must be from 0 to 5,000 ms")
	}
	end := d.markFault("switch", "Switching to "+d.guard(to)+".")
	if err := d.fleet.roll(ctx, to); err != nil {
		end("The switch failed.")
		return err
	}
	end("A rolling restart switched to " + d.guard(to) + ".")
	d.locked(func() {
		if d.setup = to; d.sale.running() {
			d.sale.Guards = append(d.sale.Guards, d.guard(to))
		}
	})
	return nil
}

func (d *Dashboard) sell(ctx context.Context, p plan) error {
	if d.selling() {
		return errors.New("a sale is running; stop it, or wait for its end")
	}
	if err := p.check(); err != nil {
		return err
	}
	if err := d.switchTo(ctx, p.setup); err != nil {
		return err
	}
	return d.startSale(ctx, p)
}

func (d *Dashboard) freeze(ctx context.Context, _ struct{}) error {
	if !d.selling() {
		return errors.New("there is a holder to freeze only during a sale")
	}
	var end func(string)
	story, err := d.fleet.freezeHolder(ctx, func(name string) {
		end = d.markFault("freeze", name+" is frozen between its read and its write.")
	})
	if err == nil {
		end(story)
	}
	return err
}

func (d *Dashboard) stopSale() {
	d.locked(func() {
		if d.sale != nil {
			d.sale.stop()
		}
	})
}
