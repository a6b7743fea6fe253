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

// A Fleet is the instances of one shop. They are named A, B and so on.
type Fleet struct {
	// Settings go to every instance that is started from now on.
	Settings stack.Settings
	// Schema is nil unless the fleet works in a scratch schema.
	Schema *stack.Schema
	Client *traffic.Client
	Trace  trace.Log
	// Echo, if set, returns a writer that gets a copy of an instance's output, whichever products Trace follows.
	Echo func(name string) io.Writer

	stack *stack.Stack

	mu      sync.Mutex
	members map[string]*member
	// ended sums the counters of the processes that have ended.
	ended traffic.Counters
	// uncounted says that the counters of some ended process could not be read.
	uncounted bool
}

type member struct {
	*stack.Instance
	// serving says that buyers are sent to the instance.
	serving bool
	// earlierLog is what the instance logged before its latest restart.
	earlierLog string
}

// NewFleet returns a fleet with no instances.
// Its instances will print their trace and obey the barrier, unless the settings say otherwise.
func NewFleet(on *stack.Stack, settings stack.Settings) *Fleet {
	f := &Fleet{
		Settings: stack.Settings{"TRACE_HOLDS": "true"},
		stack:    on,
		members:  map[string]*member{},
		Client:   traffic.NewClient(settings["API_TOKEN"], settings["ADMIN_TOKEN"]),
	}
	maps.Copy(f.Settings, settings)
	return f
}

// Name returns the name of the nth instance, counting from 0.
func Name(n int) string { return string(rune('A' + n)) }

// UseScratchSchema keeps the fleet's tables and locks apart from all others. The caller drops the schema.
func (f *Fleet) UseScratchSchema(ctx context.Context) error {
	schema, err := stack.NewSchema(ctx, f.Settings["DATABASE_URL"])
	if err != nil {
		return err
	}
	f.Schema = schema
	f.Settings["LOCK_PREFIX"] = schema.Name
	return nil
}

// InSchema adds the fleet's scratch schema, if it has one, to a URL of its database.
func (f *Fleet) InSchema(databaseURL string) string {
	if f.Schema == nil {
		return databaseURL
	}
	return stack.WithParam(databaseURL, "search_path", f.Schema.Name)
}

// Start runs an instance, whose own settings override the fleet's. It replaces any earlier instance of that name.
func (f *Fleet) Start(ctx context.Context, name string, own stack.Settings) error {
	settings := maps.Clone(f.Settings)
	maps.Copy(settings, own)
	settings["DATABASE_URL"] = f.InSchema(settings["DATABASE_URL"])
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
	f.members[name] = &member{Instance: instance, serving: true}
	return nil
}

// StartAll runs some instances together. The first may have settings of its own.
func (f *Fleet) StartAll(ctx context.Context, count int, first stack.Settings) error {
	var starting errgroup.Group
	starting.Go(func() error { return f.Start(ctx, Name(0), first) })
	for n := 1; n < count; n++ {
		starting.Go(func() error { return f.Start(ctx, Name(n), nil) })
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

// Names lists the instances that buyers are sent to.
func (f *Fleet) Names() []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	names := slices.Sorted(maps.Keys(f.members))
	return slices.DeleteFunc(names, func(name string) bool { return !f.members[name].serving })
}

// URLs lists the instances as a load balancer would. It leaves out those that were stopped or killed.
// It still lists an instance that is frozen, or whose server is down.
func (f *Fleet) URLs() []string { return f.URLsExcept("") }

// URLsExcept is URLs without the named instance.
func (f *Fleet) URLsExcept(excluded string) (urls []string) {
	for _, name := range f.Names() {
		if name != excluded {
			urls = append(urls, f.Instance(name).URL())
		}
	}
	return urls
}

// withdraw stops sending buyers to an instance, and adds the instance's counters to the fleet's total.
func (f *Fleet) withdraw(ctx context.Context, name string) *stack.Instance {
	f.mu.Lock()
	m := f.members[name]
	m.serving = false
	f.mu.Unlock()
	metrics, err := f.metrics(ctx, m.URL())
	f.mu.Lock()
	defer f.mu.Unlock()
	f.ended.Add(metrics, 1)
	f.uncounted = f.uncounted || err != nil
	return m.Instance
}

func (f *Fleet) metrics(ctx context.Context, url string) (traffic.Metrics, error) {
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

func exitOf(name string, instance *stack.Instance) error {
	if code := instance.ExitCode(); code != 0 {
		return &ExitError{Name: name, Code: code, Log: instance.Log()}
	}
	return nil
}

// Stop ends an instance with SIGTERM. It fails unless the instance exits with status 0.
func (f *Fleet) Stop(ctx context.Context, name string) error {
	instance := f.withdraw(ctx, name)
	f.Client.Close() // a connection that never carried a request would delay the shutdown
	instance.Stop()
	return exitOf(name, instance)
}

// StopAll stops the instances together.
func (f *Fleet) StopAll(ctx context.Context) error {
	var stopping errgroup.Group
	for _, name := range f.Names() {
		stopping.Go(func() error { return f.Stop(ctx, name) })
	}
	return stopping.Wait()
}

// Kill is kill -9. It fails if the instance had crashed already.
func (f *Fleet) Kill(ctx context.Context, name string) error {
	instance := f.withdraw(ctx, name)
	if !instance.Running() {
		return exitOf(name, instance)
	}
	instance.Kill()
	return nil
}

// Restart starts an instance again with the same settings.
// A fault may keep the instance from starting, so Restart retries, as a supervisor would.
func (f *Fleet) Restart(ctx context.Context, name string) error {
	instance := f.Instance(name)
	log := f.Log(name)
	err := stack.Await(ctx, name+" to start again", func(try context.Context) error {
		if instance.Running() {
			return instance.Ping(try)
		}
		return instance.Start(ctx)
	})
	f.mu.Lock()
	defer f.mu.Unlock()
	f.members[name].earlierLog = log
	f.members[name].serving = true
	return err
}

// Log is what an instance has logged, across its restarts.
func (f *Fleet) Log(name string) string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.members[name].earlierLog + f.members[name].Log()
}

// Counters sums the counters of every process so far. complete says that all of them could be read.
func (f *Fleet) Counters(ctx context.Context) (sum traffic.Counters, complete bool) {
	f.mu.Lock()
	sum = f.ended
	complete = !f.uncounted
	f.mu.Unlock()
	for _, url := range f.URLs() {
		metrics, err := f.metrics(ctx, url)
		sum.Add(metrics, 1)
		complete = complete && err == nil
	}
	return sum, complete
}
