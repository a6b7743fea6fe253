package scenario

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync"
	"time"

	"shop/internal/clock"
	"shop/loadtest/cluster"
	"shop/loadtest/internal/chaos"
	"shop/loadtest/internal/check"
	"shop/loadtest/internal/lab"
	"shop/loadtest/internal/traffic"
	"shop/loadtest/internal/workload"
	"shop/loadtest/stack"
)

// chaosLength is the time for which a chaos run injects faults, unless a soak chooses another.
const chaosLength = 22 * time.Second

// chaosJobs returns a job for each repeat, with consecutive seeds. It returns no jobs if no chosen strategy is safe.
func chaosJobs(s Scenario, choices Choices) (jobs []Job) {
	var candidates []chaos.Instance
	for _, strategy := range choices.Strategies.Where(s.Needs.MetBy) {
		candidates = append(candidates, chaos.Instance{Strategy: strategy.Name, Server: string(strategy.Server)})
	}
	if candidates == nil {
		return nil
	}
	for i := range uint64(choices.Repeat) {
		plan := chaos.RandomPlan(choices.Workload.Seed+i, cmp.Or(choices.ChaosLength, chaosLength), candidates)
		var names []string
		anyLease := false
		for _, instance := range plan.Instances {
			names = append(names, instance.Strategy)
			anyLease = anyLease || choices.Strategies.Named(instance.Strategy).IsLease()
		}
		j := s.usualJob(choices, cluster.Strategy{Name: strings.Join(names, " + ")}, workload.Workload{})
		j.chaos = &plan
		j.Instances = len(plan.Instances)
		j.Seed = &plan.Seed
		j.Shape = "custom"
		j.Lease = anyLease
		jobs = append(jobs, j)
	}
	return jobs
}

// A chaosRun is a lab.System with its own servers. Each instance has its own links to them, which a fault can cut.
type chaosRun struct {
	*trial
	plan    chaos.Plan
	servers *cluster.Servers
	// databaseLinks and lockLinks are indexed by the instance's name.
	databaseLinks, lockLinks map[string]*cluster.Link
	// barriers keep two faults from using one instance's barrier at once.
	barriers map[string]*sync.Mutex
	shop     *chaos.Shop

	buying, reading         sync.WaitGroup
	stopBuying, stopReading context.CancelFunc

	// historyMu guards history while faults are being injected.
	historyMu sync.Mutex
	history   chaos.History
}

func (t *trial) prepareChaos(ctx context.Context) (script, error) {
	s := &chaosRun{
		trial:         t,
		plan:          *t.chaos,
		history:       chaos.History{Plan: *t.chaos, Bounds: t.Bounds},
		databaseLinks: map[string]*cluster.Link{},
		lockLinks:     map[string]*cluster.Link{},
		barriers:      map[string]*sync.Mutex{},
	}
	err := s.start(ctx)
	if missing, ok := errors.AsType[*stack.MissingError](err); ok {
		return script{}, &lab.SkipError{Why: missing.Error()}
	}
	if err != nil {
		return script{}, err
	}
	return script{
		system:   s,
		workload: lab.Workload{Begin: s.begin, Finish: s.finish},
		faults:   s.faults(),
		save:     s.save,
	}, nil
}

// Stock creates the products of the plan. The returned sale stays empty, since chaos.Shop sends the buyers.
func (s *chaosRun) Stock(ctx context.Context, _ workload.Shape, seed uint64, _ int64) (_ *traffic.Sale, err error) {
	urls := map[string]string{}
	for _, instance := range s.plan.Instances {
		urls[instance.Name] = s.fleet.Instance(instance.Name).URL()
	}
	s.fleet.Trace.Follow(s.plan.SKUs()...)
	s.shop, err = chaos.Open(ctx, s.plan, s.fleet.Client, urls)
	return s.fleet.Client.NewSaleOf(workload.Hot, seed), err
}

// URLs lists the instances that are running.
func (s *chaosRun) URLs() []string { return s.fleet.URLs() }

// Inspect stops the instances, and adds the ledgers, the calls and the feed to the chaos history.
func (s *chaosRun) Inspect(ctx context.Context, _ *traffic.Sale) (seen lab.Inspection, err error) {
	err = s.readLedgers(ctx)
	for _, name := range s.fleet.Names() {
		err = errors.Join(err, s.noteExit(s.fleet.Stop(ctx, name)))
	}
	s.history.Calls, s.history.Feed = s.shop.Recorded()
	seen.Counters, seen.AllCounted = s.fleet.Counters(ctx)
	return seen, err
}

func (s *chaosRun) start(ctx context.Context) (err error) {
	var wanted []cluster.Server
	for _, instance := range s.plan.Instances {
		wanted = append(wanted, cluster.Server(instance.Server))
	}
	s.servers, err = cluster.StartServers(ctx, s.fleet.Stack, nil, wanted...)
	if err != nil {
		return err
	}
	for server, about := range s.servers.Descriptions {
		s.runner.Servers.Describe(server, about)
	}

	maps.Copy(s.fleet.Settings, s.servers.Settings)
	s.fleet.Settings["LOCK_WAIT"] = chaos.LockWait.String()
	s.fleet.Settings["SIMULATED_WORK"] = s.plan.Work.String()
	if err := errors.Join(s.servers.CheckInstalled(), s.fleet.UseScratchSchema(ctx)); err != nil {
		return err
	}
	for _, instance := range s.plan.Instances {
		if err := s.startInstance(ctx, instance); err != nil {
			return err
		}
	}
	return nil
}

func (s *chaosRun) startInstance(ctx context.Context, instance chaos.Instance) (err error) {
	name := instance.Name
	s.barriers[name] = new(sync.Mutex)
	s.databaseLinks[name], err = s.fleet.Link(ctx, s.servers, cluster.Postgres)
	if err != nil {
		return err
	}
	settings := mergeSettings(s.databaseLinks[name].Settings, stack.Settings{"LOCK_STRATEGY": instance.Strategy})
	if instance.Server != "" {
		s.lockLinks[name], err = s.fleet.Link(ctx, s.servers, cluster.Server(instance.Server))
		if err != nil {
			return err
		}
		maps.Copy(settings, s.lockLinks[name].Settings)
	}
	return s.fleet.Start(ctx, name, settings)
}

// begin starts the feed's reader, loses the reply to a commit, and then lets the buyers come.
func (s *chaosRun) begin(ctx context.Context, r *lab.Recording) error {
	r.Chaos = &s.history
	var reading, buying context.Context
	reading, s.stopReading = context.WithCancel(ctx)
	s.reading.Go(func() { s.shop.Follow(reading) })

	s.history.Began = chaos.Now()
	if err := s.inject(ctx, s.plan.OpeningFault); err != nil {
		return err
	}
	// The order whose reply was lost must get its answer before another fault can interfere.
	s.buying.Wait()

	buying, s.stopBuying = context.WithCancel(ctx)
	s.buying.Go(func() { s.shop.Buy(ctx, buying) })
	return nil
}

// finish keeps the buyers coming until each instance has recovered, or has missed its bound.
func (s *chaosRun) finish(ctx context.Context, _ *lab.Recording) error {
	probing, stopProbing := context.WithTimeout(ctx, s.Bounds.Resume)
	defer stopProbing()
	s.shop.Probe(probing)
	s.history.Ended = chaos.Now()

	s.stopBuying()
	s.buying.Wait()
	s.stopReading()
	s.reading.Wait()
	return nil
}

// readLedgers lets the last reservations expire, and then reads the ledger and the feed as of one moment.
func (s *chaosRun) readLedgers(ctx context.Context) error {
	// Reservations last two seconds at most. The judge reports any that is still there after the deadline.
	deadline := time.Now().Add(2*time.Second + s.history.Bounds.Resume)
	turn := 0
	return stack.Await(ctx, "the ledger and the feed to come to rest", func(ctx context.Context) error {
		left, err := s.reservations(ctx)
		if err != nil {
			return err
		}
		if left > 0 && time.Now().Before(deadline) {
			clock.Sleep(ctx, 100*time.Millisecond)
			return fmt.Errorf("%d orders are reserved", left)
		}

		// An error from the ledger is returned only after the feed is read, since the feed may not have reported a
		// deletion yet.
		var ledgerErr error
		s.history.Ledgers, ledgerErr = check.ReadLedgersWithParcels(ctx, s.fleet.Schema.URL, s.shop.SKUs()...)
		// If the feed has no new events now, then its last event came before the ledger was read.
		turn++
		events, err := s.shop.ReadFeed(ctx, turn)
		if events > 0 {
			return errors.New("the feed goes on")
		}
		return errors.Join(ledgerErr, err)
	})
}

func (s *chaosRun) reservations(ctx context.Context) (n int, err error) {
	conn, err := stack.Connect(ctx, s.fleet.Schema.URL)
	if err != nil {
		return 0, err
	}
	defer conn.Close(ctx)
	err = conn.QueryRow(ctx, `SELECT count(*) FROM orders WHERE status = 'reserved'`).Scan(&n)
	return n, err
}
