package dashboard

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"shop/loadtest/cluster"
	"shop/loadtest/stack"
)

type condition string

const (
	serving    condition = "serving"
	unready    condition = "unready" // it runs, but does not say that it can sell
	frozen     condition = "frozen"
	restarting condition = "restarting"
	down       condition = "down"
)

// An instance is what the page shows of the process at one address. It outlives that process's restarts.
type instance struct {
	Name      string    `json:"name"`
	Addr      string    `json:"addr"`
	Condition condition `json:"condition"`
	setup
	// Costs describes the setup's simulated work and added round trips.
	Costs string `json:"costs"`
}

// instances tracks the fleet's instances. Only one goroutine at a time may restart or freeze them.
type instances struct {
	fleet   *cluster.Fleet
	servers servers

	// admission is locked to keep new buyers waiting for a moment.
	admission sync.RWMutex

	mu  sync.Mutex
	all []instance
}

func (is *instances) list() []instance {
	is.mu.Lock()
	defer is.mu.Unlock()
	return slices.Clone(is.all)
}

func (is *instances) update(name string, change func(*instance)) {
	is.mu.Lock()
	defer is.mu.Unlock()
	change(&is.all[slices.IndexFunc(is.all, func(i instance) bool { return i.Name == name })])
}

func (is *instances) mark(name string, c condition) {
	is.update(name, func(i *instance) { i.Condition = c })
}

func (is *instances) runs(i instance, s setup) bool {
	process := is.fleet.Instance(i.Name)
	return process != nil && process.Running() && i.setup == s
}

// probe asks an instance whether it can sell, unless the dashboard is itself freezing or restarting it.
func (is *instances) probe(ctx context.Context, name string) {
	process := is.fleet.Instance(name)
	found := serving
	if !answers(ctx, process.Process) {
		found = unready
	}
	if !process.Running() {
		found = down
	}
	is.update(name, func(i *instance) {
		if is.fleet.Instance(name) == process && (i.Condition == serving || i.Condition == unready) {
			i.Condition = found
		}
	})
}

// urls lists the running instances. If no instance is running, it returns the first instance's address, so that the
// page shows the requests failing.
func (is *instances) urls() []string {
	is.admission.RLock()
	defer is.admission.RUnlock()
	if urls := is.fleet.URLs(); len(urls) > 0 {
		return urls
	}
	return []string{"http://" + is.list()[0].Addr}
}

// roll restarts, one at a time, the instances that are down or do not have the setup.
func (is *instances) roll(ctx context.Context, to setup) error {
	for _, i := range is.list() {
		if is.runs(i, to) {
			continue
		}
		if err := is.restart(ctx, i, to); err != nil {
			return err
		}
	}
	return nil
}

func (is *instances) restart(ctx context.Context, old instance, to setup) error {
	is.mark(old.Name, restarting)
	if is.fleet.Instance(old.Name) != nil {
		_ = is.fleet.Stop(ctx, old.Name) // it may have been killed, and is replaced either way
	}
	settings := is.servers.route(to)
	maps.Copy(settings, stack.Settings{
		"LISTEN_ADDR":              old.Addr,
		"ALLOW_OVERSELL":           "true",
		"LOCK_STRATEGY":            to.Strategy,
		"FENCING":                  fmt.Sprint(to.Fencing),
		"LOCK_TTL":                 to.LeaseMS.duration().String(),
		"SIMULATED_WORK":           to.WorkMS.duration().String(),
		"SIMULATED_WORK_PER_ORDER": to.WorkPerOrderMS.duration().String(),
	})
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	if err := is.fleet.Start(ctx, old.Name, settings); err != nil {
		is.mark(old.Name, down)
		return err
	}
	is.update(old.Name, func(i *instance) { i.Condition, i.setup, i.Costs = serving, to, to.costs() })
	return nil
}
