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

// A condition is the state of an instance's process.
type condition string

const (
	serving    condition = "serving"
	unready    condition = "unready" // the process is running, but fails its readiness probe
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
	// Delays describes the setup's simulated work and added round trips.
	Delays string `json:"costs"`
}

// instances tracks the fleet's instances. Only one goroutine at a time may restart or freeze them.
type instances struct {
	fleet   *cluster.Fleet
	servers servers

	// admission is write-locked to block new buyers briefly. Each buyer read-locks it to get the instances' URLs.
	admission sync.RWMutex

	mu  sync.Mutex
	all []instance
}

func (set *instances) list() []instance {
	set.mu.Lock()
	defer set.mu.Unlock()
	return slices.Clone(set.all)
}

func (set *instances) update(name string, change func(*instance)) {
	set.mu.Lock()
	defer set.mu.Unlock()
	change(&set.all[slices.IndexFunc(set.all, func(i instance) bool { return i.Name == name })])
}

func (set *instances) setCondition(name string, c condition) {
	set.update(name, func(i *instance) { i.Condition = c })
}

// isRunningWith reports whether the instance's process is running, and has the setup s.
func (set *instances) isRunningWith(i instance, s setup) bool {
	process := set.fleet.Instance(i.Name)
	return process != nil && process.IsRunning() && i.setup == s
}

// probe checks an instance's readiness, and updates its condition. It discards the result if the instance is frozen,
// restarting or down, or if its process was replaced during the check.
func (set *instances) probe(ctx context.Context, name string) {
	process := set.fleet.Instance(name)
	found := serving
	if !isResponding(ctx, process.Process) {
		found = unready
	}
	if !process.IsRunning() {
		found = down
	}
	set.update(name, func(i *instance) {
		isSameProcess := set.fleet.Instance(name) == process
		if isSameProcess && (i.Condition == serving || i.Condition == unready) {
			i.Condition = found
		}
	})
}

// urls returns the base URLs of the running instances. If no instance is running, it returns the first instance's
// address, so that the page shows the requests failing.
func (set *instances) urls() []string {
	set.admission.RLock()
	defer set.admission.RUnlock()
	if urls := set.fleet.URLs(); len(urls) > 0 {
		return urls
	}
	return []string{"http://" + set.list()[0].Addr}
}

// rollingRestart restarts, one at a time, the instances that are down or do not have the setup.
func (set *instances) rollingRestart(ctx context.Context, to setup) error {
	for _, i := range set.list() {
		if set.isRunningWith(i, to) {
			continue
		}
		if err := set.restart(ctx, i, to); err != nil {
			return err
		}
	}
	return nil
}

func (set *instances) restart(ctx context.Context, old instance, to setup) error {
	set.setCondition(old.Name, restarting)
	if set.fleet.Instance(old.Name) != nil {
		_ = set.fleet.Stop(ctx, old.Name) // it may have been killed, and is replaced either way
	}
	settings := set.servers.applyDelays(to)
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
	if err := set.fleet.Start(ctx, old.Name, settings); err != nil {
		set.setCondition(old.Name, down)
		return err
	}
	set.update(old.Name, func(i *instance) {
		i.Condition = serving
		i.setup = to
		i.Delays = to.describeDelays()
	})
	return nil
}
