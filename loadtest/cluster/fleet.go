package cluster

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"shop/loadtest/internal/trace"
	"shop/loadtest/internal/traffic"
	"shop/loadtest/stack"
)

// A Fleet is a set of shop instances that share a database. They are named A, B and so on.
type Fleet struct {
	// Settings are passed to every instance that is started from now on.
	Settings stack.Settings
	// Schema is nil unless the fleet works in a scratch schema.
	Schema *stack.Schema
	// Client sends requests to the instances.
	Client *traffic.Client
	// Trace collects the trace that the instances print.
	Trace trace.Log
	// Echo, if set, returns a writer that receives a copy of the named instance's standard output. The copy is
	// complete, whereas Trace omits the entries for products that it does not follow.
	Echo func(name string) io.Writer

	stack *stack.Stack

	mu      sync.Mutex
	members map[string]*member
	// endedCounters is the sum of the counters of the processes that were stopped or killed.
	endedCounters traffic.Counters
	// hasUnreadCounters is true if a process exited and its counters could not be read.
	hasUnreadCounters bool
}

// A member is one instance of a Fleet.
type member struct {
	*stack.Instance
	// isServing is true while buyers are sent to the instance.
	isServing bool
	// earlierLog is what the instance logged before its latest restart.
	earlierLog string
}

// NewFleet returns a fleet with no instances. The instances that it starts have the trace and the barrier (see Holder)
// enabled, unless settings disable those features.
func NewFleet(st *stack.Stack, settings stack.Settings) *Fleet {
	f := &Fleet{
		Settings: stack.Settings{"TRACE_HOLDS": "true"},
		stack:    st,
		members:  map[string]*member{},
		Client:   traffic.NewClient(settings["API_TOKEN"], settings["ADMIN_TOKEN"]),
	}
	maps.Copy(f.Settings, settings)
	return f
}

// InstanceName returns the name of the nth instance, counting from 0.
func InstanceName(n int) string { return string(rune('A' + n)) }

// UseScratchSchema gives the fleet a new schema and a unique lock prefix, so that it shares no tables or locks with
// another fleet. The caller must drop the schema.
func (f *Fleet) UseScratchSchema(ctx context.Context) error {
	schema, err := stack.NewSchema(ctx, f.Settings["DATABASE_URL"])
	if err != nil {
		return err
	}
	f.Schema = schema
	f.Settings["LOCK_PREFIX"] = schema.Name
	return nil
}

// WithScratchSchema returns databaseURL with its search_path set to the fleet's scratch schema. If the fleet has none,
// it returns databaseURL unchanged.
func (f *Fleet) WithScratchSchema(databaseURL string) string {
	if f.Schema == nil {
		return databaseURL
	}
	return stack.WithParam(databaseURL, "search_path", f.Schema.Name)
}

// Start starts an instance, with overrides applied on top of the fleet's settings. The instance replaces any earlier
// one of the same name.
func (f *Fleet) Start(ctx context.Context, name string, overrides stack.Settings) error {
	settings := maps.Clone(f.Settings)
	maps.Copy(settings, overrides)
	settings["DATABASE_URL"] = f.WithScratchSchema(settings["DATABASE_URL"])
	settings["TRACE_BARRIER"] = cmp.Or(settings["TRACE_BARRIER"], settings["TRACE_HOLDS"])
	stdout := f.Trace.Writer(name)
	if f.Echo != nil {
		stdout = io.MultiWriter(stdout, f.Echo(name))
	}
	instance, err := f.stack.Serve(ctx, settings, stdout)
	if err != nil {
		if instance != nil {
			instance.Kill()
		}
		return fmt.Errorf("instance %s did not start: %w", name, err)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.members[name] = &member{Instance: instance, isServing: true}
	return nil
}

// StartAll starts count instances concurrently. firstOverrides, which may be nil, applies only to instance A.
func (f *Fleet) StartAll(ctx context.Context, count int, firstOverrides stack.Settings) error {
	var starting errgroup.Group
	starting.Go(func() error { return f.Start(ctx, InstanceName(0), firstOverrides) })
	for n := 1; n < count; n++ {
		starting.Go(func() error { return f.Start(ctx, InstanceName(n), nil) })
	}
	return starting.Wait()
}

// Instance returns the latest instance that had the name, or nil.
func (f *Fleet) Instance(name string) *stack.Instance {
	f.mu.Lock()
	defer f.mu.Unlock()
	if m := f.members[name]; m != nil {
		return m.Instance
	}
	return nil
}

// ServingNames returns the sorted names of the instances that buyers are sent to.
func (f *Fleet) ServingNames() []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	names := slices.Sorted(maps.Keys(f.members))
	return slices.DeleteFunc(names, func(name string) bool { return !f.members[name].isServing })
}

// URLs returns the instances' base URLs, as a load balancer would list them. It omits the instances that were stopped
// or killed, but includes one that is frozen or that cannot reach its database or lock server.
func (f *Fleet) URLs() []string { return f.URLsExcept("") }

// URLsExcept is URLs without the named instance.
func (f *Fleet) URLsExcept(excluded string) (urls []string) {
	for _, name := range f.ServingNames() {
		if name != excluded {
			urls = append(urls, f.Instance(name).URL())
		}
	}
	return urls
}

// takeOutOfService stops sending buyers to an instance that is about to exit, adds the instance's counters to
// endedCounters, and returns the instance.
func (f *Fleet) takeOutOfService(ctx context.Context, name string) *stack.Instance {
	f.mu.Lock()
	m := f.members[name]
	m.isServing = false
	f.mu.Unlock()
	metrics, err := f.readMetrics(ctx, m.URL())
	f.mu.Lock()
	defer f.mu.Unlock()
	f.endedCounters.Add(metrics, 1)
	f.hasUnreadCounters = f.hasUnreadCounters || err != nil
	return m.Instance
}

func (f *Fleet) readMetrics(ctx context.Context, url string) (traffic.Metrics, error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	return f.Client.Metrics(ctx, url)
}

// An ExitError reports an instance that exited with a status other than 0.
type ExitError struct {
	Name string
	Code int
	Log  string
}

func (e *ExitError) Error() string {
	return fmt.Sprintf("instance %s exited with %d\n%s", e.Name, e.Code, e.Log)
}

// exitError waits for the instance to exit, and returns an ExitError unless its status is 0.
func exitError(name string, instance *stack.Instance) error {
	if code := instance.ExitCode(); code != 0 {
		return &ExitError{Name: name, Code: code, Log: instance.Log()}
	}
	return nil
}

// Stop ends an instance with SIGTERM. It fails unless the instance exits with status 0.
func (f *Fleet) Stop(ctx context.Context, name string) error {
	instance := f.takeOutOfService(ctx, name)
	// An open connection that has never carried a request would delay the instance's graceful shutdown.
	f.Client.Close()
	instance.Stop()
	return exitError(name, instance)
}

// StopAll stops all serving instances concurrently.
func (f *Fleet) StopAll(ctx context.Context) error {
	var stopping errgroup.Group
	for _, name := range f.ServingNames() {
		stopping.Go(func() error { return f.Stop(ctx, name) })
	}
	return stopping.Wait()
}

// Kill ends an instance with SIGKILL. It returns an ExitError if the instance had already crashed.
func (f *Fleet) Kill(ctx context.Context, name string) error {
	instance := f.takeOutOfService(ctx, name)
	if !instance.IsRunning() {
		return exitError(name, instance)
	}
	instance.Kill()
	return nil
}

// Restart starts an instance again with the same settings.
// A fault may keep the instance from starting, so Restart retries, as a supervisor would.
func (f *Fleet) Restart(ctx context.Context, name string) error {
	instance := f.Instance(name)
	log := f.Log(name)
	err := stack.Await(ctx, name+" to start again", func(attemptCtx context.Context) error {
		if instance.IsRunning() {
			return instance.Ping(attemptCtx)
		}
		return instance.Start(ctx)
	})
	f.mu.Lock()
	defer f.mu.Unlock()
	f.members[name].earlierLog = log
	f.members[name].isServing = true
	return err
}

// Log returns what an instance has logged, including before its restarts.
func (f *Fleet) Log(name string) string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.members[name].earlierLog + f.members[name].Log()
}

// Counters sums the counters of every process that the fleet has run. complete reports whether every process's counters
// could be read.
func (f *Fleet) Counters(ctx context.Context) (sum traffic.Counters, complete bool) {
	f.mu.Lock()
	sum = f.endedCounters
	complete = !f.hasUnreadCounters
	f.mu.Unlock()
	for _, url := range f.URLs() {
		metrics, err := f.readMetrics(ctx, url)
		sum.Add(metrics, 1)
		complete = complete && err == nil
	}
	return sum, complete
}
