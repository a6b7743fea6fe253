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

// defaultChaosLength is how long a chaos run injects faults, unless Choices.ChaosLength is set.
const defaultChaosLength = 22 * time.Second

// chaosJobs returns a job for each repeat, with consecutive seeds. It returns no jobs if no chosen strategy is safe.
func chaosJobs(s Scenario, choices Choices) (jobs []Job) {
	var candidates []chaos.Instance
	for _, strategy := range choices.Strategies.Where(s.Needs.IsMetBy) {
		candidates = append(candidates, chaos.Instance{Strategy: strategy.Name, Server: string(strategy.Server)})
	}
	if candidates == nil {
		return nil
	}
	for i := range uint64(choices.Repeat) {
		length := cmp.Or(choices.ChaosLength, defaultChaosLength)
		plan := chaos.RandomPlan(choices.Workload.Seed+i, length, candidates)
		var names []string
		anyLease := false
		for _, instance := range plan.Instances {
			names = append(names, instance.Strategy)
			anyLease = anyLease || choices.Strategies.Named(instance.Strategy).IsLease()
		}
		j := s.defaultJob(choices, cluster.Strategy{Name: strings.Join(names, " + ")}, workload.Workload{})
		j.chaosPlan = &plan
		j.Instances = len(plan.Instances)
		j.Seed = &plan.Seed
		j.Shape = "custom"
		j.Lease = anyLease
		jobs = append(jobs, j)
	}
	return jobs
}

// A chaosRun is a lab.System whose servers are started for this run alone. Each instance reaches them through separate
// proxies, called links, which a fault can cut.
type chaosRun struct {
	*trial
	plan    chaos.Plan
	servers *cluster.Servers
	// databaseLinks and lockLinks are indexed by the instance's name.
	databaseLinks, lockLinks map[string]*cluster.Link
	// barrierMutexes has a mutex for each instance, so that only one fault at a time uses that instance's barrier.
	barrierMutexes map[string]*sync.Mutex
	workload       *chaos.Workload

	// buyers and feedReader track the goroutines that send requests and that follow the feed of events.
	buyers, feedReader         sync.WaitGroup
	stopBuyers, stopFeedReader context.CancelFunc

	// historyMu guards history while faults are being injected.
	historyMu sync.Mutex
	history   chaos.History
}

func (t *trial) prepareChaos(ctx context.Context) (preparedRun, error) {
	s := &chaosRun{
		trial:          t,
		plan:           *t.chaosPlan,
		history:        chaos.History{Plan: *t.chaosPlan, Bounds: t.Bounds},
		databaseLinks:  map[string]*cluster.Link{},
		lockLinks:      map[string]*cluster.Link{},
		barrierMutexes: map[string]*sync.Mutex{},
	}
	err := s.startCluster(ctx)
	if missing, ok := errors.AsType[*stack.MissingError](err); ok {
		return preparedRun{}, &lab.SkipError{Why: missing.Error()}
	}
	if err != nil {
		return preparedRun{}, err
	}
	return preparedRun{
		system:   s,
		workload: lab.Workload{Begin: s.begin, Finish: s.finish},
		faults:   s.plannedFaultActions(),
		save:     s.save,
	}, nil
}

// Stock creates the products of the plan. The returned Sale records no attempts, since chaos.Workload sends the buyers.
func (s *chaosRun) Stock(ctx context.Context, _ workload.Shape, seed uint64, _ int64) (_ *traffic.Sale, err error) {
	urls := map[string]string{}
	for _, instance := range s.plan.Instances {
		urls[instance.Name] = s.fleet.Instance(instance.Name).URL()
	}
	s.fleet.Trace.Follow(s.plan.SKUs()...)
	s.workload, err = chaos.NewWorkload(ctx, s.plan, s.fleet.Client, urls)
	return s.fleet.Client.NewShopSale(workload.Hot, seed), err
}

// URLs lists the instances that are running.
func (s *chaosRun) URLs() []string { return s.fleet.URLs() }

// Inspect adds the ledgers, the calls and the feed to the chaos history. It stops the instances once it has read the
// ledgers.
func (s *chaosRun) Inspect(ctx context.Context, _ *traffic.Sale) (seen lab.Inspection, err error) {
	err = s.readLedgers(ctx)
	for _, name := range s.fleet.ServingNames() {
		err = errors.Join(err, s.recordExit(s.fleet.Stop(ctx, name)))
	}
	s.history.Calls, s.history.Feed = s.workload.Recorded()
	seen.Counters, seen.HasAllCounters = s.fleet.Counters(ctx)
	return seen, err
}

func (s *chaosRun) startCluster(ctx context.Context) (err error) {
	var wanted []cluster.Server
	for _, instance := range s.plan.Instances {
		wanted = append(wanted, cluster.Server(instance.Server))
	}
	s.servers, err = cluster.StartServers(ctx, s.fleet.Stack, nil, wanted...)
	if err != nil {
		return err
	}
	for server, description := range s.servers.Descriptions {
		s.runner.Servers.SetDescription(server, description)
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
	s.barrierMutexes[name] = new(sync.Mutex)
	s.databaseLinks[name], err = s.fleet.NewLink(ctx, s.servers, cluster.Postgres)
	if err != nil {
		return err
	}
	settings := mergeSettings(s.databaseLinks[name].Settings, stack.Settings{"LOCK_STRATEGY": instance.Strategy})
	if instance.Server != "" {
		s.lockLinks[name], err = s.fleet.NewLink(ctx, s.servers, cluster.Server(instance.Server))
		if err != nil {
			return err
		}
		maps.Copy(settings, s.lockLinks[name].Settings)
	}
	return s.fleet.Start(ctx, name, settings)
}

// begin starts the feed's reader, injects the plan's opening fault, and then starts the buyers. The opening fault drops
// PostgreSQL's reply to a commit.
func (s *chaosRun) begin(ctx context.Context, r *lab.Recording) error {
	r.Chaos = &s.history
	var readerCtx, buyersCtx context.Context
	readerCtx, s.stopFeedReader = context.WithCancel(ctx)
	s.feedReader.Go(func() { s.workload.FollowFeed(readerCtx) })

	s.history.Began = chaos.Now()
	if err := s.injectAndHeal(ctx, s.plan.OpeningFault); err != nil {
		return err
	}
	// The order whose reply was lost must get its answer before another fault can interfere.
	s.buyers.Wait()

	buyersCtx, s.stopBuyers = context.WithCancel(ctx)
	s.buyers.Go(func() { s.workload.RunBuyers(ctx, buyersCtx) })
	return nil
}

// finish keeps sending buyers until each instance has recovered, or the resume bound has expired.
func (s *chaosRun) finish(ctx context.Context, _ *lab.Recording) error {
	probeCtx, stopProbing := context.WithTimeout(ctx, s.Bounds.Resume)
	defer stopProbing()
	s.workload.Probe(probeCtx)
	s.history.Ended = chaos.Now()

	s.stopBuyers()
	s.buyers.Wait()
	s.stopFeedReader()
	s.feedReader.Wait()
	return nil
}

// readLedgers waits for the last reservations to expire, and then reads a consistent snapshot of the ledger and the
// feed.
func (s *chaosRun) readLedgers(ctx context.Context) error {
	// Reservations last two seconds at most. The judge reports any that is still there after the deadline.
	deadline := time.Now().Add(2*time.Second + s.history.Bounds.Resume)
	tries := 0 // ReadFeed uses this count to rotate through the instances.
	return stack.Await(ctx, "the ledger and the feed to stop changing", func(ctx context.Context) error {
		reserved, err := s.countReservations(ctx)
		if err != nil {
			return err
		}
		if reserved > 0 && time.Now().Before(deadline) {
			clock.Sleep(ctx, 100*time.Millisecond)
			return fmt.Errorf("%d orders are still reserved", reserved)
		}

		// The list of SKUs comes from the feed as read so far. It may still have a deleted product, and reading the
		// ledger can then fail. So the feed is read even after an error, which updates the list for the next try.
		var ledgerErr error
		s.history.Ledgers, ledgerErr = check.ReadLedgersWithParcels(ctx, s.fleet.Schema.URL, s.workload.SKUs()...)
		// If the feed has no new events now, then its last event came before the ledger was read.
		tries++
		events, err := s.workload.ReadFeed(ctx, tries)
		if events > 0 {
			return errors.New("the feed has new events")
		}
		return errors.Join(ledgerErr, err)
	})
}

func (s *chaosRun) countReservations(ctx context.Context) (n int, err error) {
	conn, err := stack.Connect(ctx, s.fleet.Schema.URL)
	if err != nil {
		return 0, err
	}
	defer conn.Close(ctx)
	err = conn.QueryRow(ctx, `SELECT count(*) FROM orders WHERE status = 'reserved'`).Scan(&n)
	return n, err
}
