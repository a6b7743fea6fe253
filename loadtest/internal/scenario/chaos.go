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

	"shop/loadtest/cluster"
	"shop/loadtest/internal/chaos"
	"shop/loadtest/internal/check"
	"shop/loadtest/internal/report"
	"shop/loadtest/stack"
)

// chaosLength is the time for which faults strike in a run of chaos, unless a soak chooses another.
const chaosLength = 22 * time.Second

// chaosJobs has a job for each repeat, with the next seed. It has none if no chosen strategy is safe.
func (o Choices) chaosJobs(sc Scenario) (jobs []Job) {
	var candidates []chaos.Instance
	for _, s := range o.Strategies.Where(sc.Needs.MetBy) {
		candidates = append(candidates, chaos.Instance{Strategy: s.Name, Server: string(s.Server)})
	}
	if candidates == nil {
		return nil
	}
	for i := range uint64(o.Repeat) {
		plan := chaos.Draw(o.Workload.Seed+i, cmp.Or(o.ChaosLength, chaosLength), candidates)
		c := report.Case{
			Scenario: sc.Name, Seed: &plan.Seed, Shape: "custom", Fencing: true, Renew: true, BatchMax: defaultBatch, Expected: check.Passed,
		}
		var names []string
		for _, instance := range plan.Instances {
			names, c.Lease = append(names, instance.Strategy), c.Lease || o.Strategies.Named(instance.Strategy).IsLease()
		}
		c.Strategy = strings.Join(names, " + ")
		// The trial's own buyers stay at home, but need a shape.
		jobs = append(jobs, Job{Case: c, Scenario: sc, Workload: o.workloadsOf(sc)[0], chaos: &plan})
	}
	return jobs
}

// A storm is a run of chaos under way. It has servers of its own, and each instance reaches them by links of its own.
type storm struct {
	*trial
	plan    chaos.Plan
	servers *cluster.Servers
	// The links are by the instance's name.
	databaseLinks, lockLinks map[string]*cluster.Link
	// barriers keep two faults from using one instance's barrier at once.
	barriers map[string]*sync.Mutex
	shop     *chaos.Shop
	buying   sync.WaitGroup

	// noting guards the history while faults strike.
	noting  sync.Mutex
	history chaos.History
}

func (t *trial) runChaos(ctx context.Context) (report.Run, error) {
	s := &storm{
		trial: t, plan: *t.chaos, history: chaos.History{Plan: *t.chaos, Bounds: t.record.Bounds},
		databaseLinks: map[string]*cluster.Link{}, lockLinks: map[string]*cluster.Link{}, barriers: map[string]*sync.Mutex{},
	}
	err := s.start(ctx)
	if missing, ok := errors.AsType[*stack.MissingError](err); ok {
		return report.Unjudged(t.Case, check.Skipped, missing.Error()), nil
	} else if err != nil {
		return report.Run{}, err
	}
	err = errors.Join(s.play(ctx), s.readLedgers(ctx))
	for _, name := range s.fleet.Names() {
		err = errors.Join(err, s.noteExit(s.fleet.Stop(ctx, name)))
	}
	s.history.Calls, s.history.Feed = s.shop.Recorded()
	if ctx.Err() != nil && !errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return report.Run{}, ctx.Err()
	}
	var run report.Run
	if err != nil {
		run = report.Unjudged(t.Case, check.Inconclusive, err.Error())
	} else {
		run = s.measure(ctx, chaos.Judge(s.history))
	}
	if run.Verdict != check.Passed || s.lab.KeepAll {
		if run.History, err = s.keep(); err != nil {
			run.Note = strings.TrimPrefix(run.Note+"; the history could not be kept: "+err.Error(), "; ")
		}
	}
	return run, nil
}

func (s *storm) start(ctx context.Context) (err error) {
	var wanted []cluster.Server
	for _, instance := range s.plan.Instances {
		wanted = append(wanted, cluster.Server(instance.Server))
	}
	if s.servers, err = cluster.StartServers(ctx, s.stack, nil, wanted...); err != nil {
		return err
	}
	for server, about := range s.servers.Descriptions {
		s.shared.Describe(server, about)
	}
	maps.Copy(s.fleet.Settings, with(s.servers.Settings, stack.Settings{"LOCK_WAIT": chaos.LockWait.String(), "SIMULATED_WORK": s.plan.Work.String()}))
	if err := errors.Join(s.servers.Lacking(), s.fleet.UseScratchSchema(ctx)); err != nil {
		return err
	}
	urls := map[string]string{}
	for _, instance := range s.plan.Instances {
		if err := s.startInstance(ctx, instance); err != nil {
			return err
		}
		urls[instance.Name] = s.fleet.Instance(instance.Name).URL()
	}
	s.fleet.Trace.Follow(s.plan.SKUs()...)
	s.shop, err = chaos.Open(ctx, s.plan, s.fleet.Client, urls)
	return err
}

func (s *storm) startInstance(ctx context.Context, instance chaos.Instance) (err error) {
	name := instance.Name
	s.barriers[name] = new(sync.Mutex)
	if s.databaseLinks[name], err = s.link(ctx, s.servers, cluster.Postgres); err != nil {
		return err
	}
	settings := with(s.databaseLinks[name].Settings, stack.Settings{"LOCK_STRATEGY": instance.Strategy})
	if instance.Server != "" {
		if s.lockLinks[name], err = s.link(ctx, s.servers, cluster.Server(instance.Server)); err != nil {
			return err
		}
		maps.Copy(settings, s.lockLinks[name].Settings)
	}
	return s.fleet.Start(ctx, name, settings)
}

// play keeps buyers coming through all the faults, and until each instance has recovered or missed its bound.
func (s *storm) play(ctx context.Context) error {
	var reader sync.WaitGroup
	defer reader.Wait()
	reading, stopReading := context.WithCancel(ctx)
	defer stopReading()
	reader.Go(func() { s.shop.Follow(reading) })

	defer s.buying.Wait()
	open, closeDoors := context.WithCancel(ctx)
	defer closeDoors()
	s.history.Began = chaos.Now()
	if err := s.inject(ctx, s.plan.Prelude); err != nil {
		return err
	}
	s.buying.Wait() // for the answer to the commit whose reply was lost, before another fault can take it away
	s.buying.Go(func() { s.shop.Buy(ctx, open) })

	err := s.injectAll(ctx)
	probing, stopProbing := context.WithTimeout(ctx, s.history.Bounds.Resume)
	defer stopProbing()
	s.shop.Probe(probing)
	s.history.Ended = chaos.Now()
	return err
}

// readLedgers lets the last reservations expire, and then reads the ledger and the feed as of one moment.
func (s *storm) readLedgers(ctx context.Context) error {
	// Reservations last two seconds at most. It is for the judge to find one that outlives the bound as well.
	deadline, turn := time.Now().Add(2*time.Second+s.history.Bounds.Resume), 0
	return stack.Await(ctx, "the ledger and the feed to come to rest", func(ctx context.Context) (err error) {
		if left, err := s.reservations(ctx); err != nil {
			return err
		} else if left > 0 && time.Now().Before(deadline) {
			sleep(ctx, 100*time.Millisecond)
			return fmt.Errorf("%d orders are reserved", left)
		}
		var ledgerErr error // the feed may be yet to tell of a deletion
		s.history.Ledgers, ledgerErr = check.ReadLedgersWithParcels(ctx, s.fleet.Schema.URL, s.shop.SKUs()...)
		// If the feed has nothing new now, it had ended before the ledger was read.
		turn++
		events, err := s.shop.ReadFeed(ctx, turn)
		if events > 0 {
			return errors.New("the feed goes on")
		}
		return errors.Join(ledgerErr, err)
	})
}

func (s *storm) reservations(ctx context.Context) (n int, err error) {
	conn, err := stack.Connect(ctx, s.fleet.Schema.URL)
	if err != nil {
		return 0, err
	}
	defer conn.Close(ctx)
	err = conn.QueryRow(ctx, `SELECT count(*) FROM orders WHERE status = 'reserved'`).Scan(&n)
	return n, err
}
