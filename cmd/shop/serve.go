package main

import (
	"context"
	"os"
	"runtime"
	"sync"

	"shop/internal/api"
	"shop/internal/catalog"
	"shop/internal/engine"
	"shop/internal/feed"
	"shop/internal/guard"
	"shop/internal/lock"
	"shop/internal/order"
	"shop/internal/postgres"
	"shop/internal/store"
	"shop/internal/telemetry"
)

type serveCmd struct {
	settings `embed:""`
}

// ballastBytes is the size of a heap ballast. An instance keeps little in memory, so in a sale the garbage collector
// would run every few milliseconds. The collector counts the ballast as in use, and so runs less often.
// The ballast is never written, and so takes no physical memory.
const ballastBytes = 10 << 20

// An instance has the parts of `shop serve` that are opened before the database is migrated.
type instance struct {
	*settings
	strategies   chosenStrategies
	db           postgres.Database
	store        *store.Store
	engineConfig engine.Config
	election     *lock.Locker
	server       *httpServer
}

func (c *serveCmd) Run(ctx context.Context) error {
	chosen, err := c.check()
	if err != nil {
		return err
	}
	inst := &instance{settings: &c.settings, strategies: chosen}
	inst.db, err = c.database()
	if err != nil {
		return err
	}
	defer runtime.KeepAlive(make([]byte, ballastBytes))

	inst.store, err = inst.openStore()
	if err != nil {
		return err
	}
	defer inst.store.Close()
	log := inst.store.Log

	var locker *lock.Locker
	if chosen.products.isLease() {
		locker, err = inst.openLocker(chosen.products, bool(c.LockRenew))
		if err != nil {
			return err
		}
		defer locker.Close()
	}
	inst.engineConfig = inst.newEngineConfig(locker)

	const alwaysRenew = true // LOCK_RENEW does not apply to the leader's lease.
	inst.election, err = inst.openLocker(chosen.leader, alwaysRenew)
	if err != nil {
		return err
	}
	defer inst.election.Close()

	inst.server, err = c.startHTTPServer(ctx, log)
	if err != nil {
		return err
	}
	defer inst.server.Close()

	err = inst.migrate(ctx)
	if ctx.Err() != nil {
		log.Info("stopping")
		return nil //nolint:nilerr // The next start resumes a migration that was cut short.
	}
	if err != nil {
		return err
	}
	if err := postgres.AdvanceSequences(ctx, inst.store.Background); err != nil && ctx.Err() == nil {
		log.Warn("the sequences could not be checked against their tables", "error", err)
	}

	return inst.serve(ctx)
}

// serve runs the API and the background tasks. It stops SHUTDOWN_DELAY after untilSignal ends.
func (inst *instance) serve(untilSignal context.Context) error {
	log, metrics := inst.store.Log, inst.store.Metrics

	shop := engine.New(inst.store, inst.engineConfig)
	defer shop.Close()

	events, err := feed.Open(inst.db, log)
	if err != nil {
		return err
	}
	defer events.Close()

	importer, err := catalog.Open(inst.db, inst.LockTTL, log)
	if err != nil {
		return err
	}
	defer importer.Close()

	servers := inst.serversToProbe()
	overdue := metrics.ReportOverdue(inst.store.Background)

	var background sync.WaitGroup
	defer background.Wait()
	serving, stopServing := inst.afterShutdownDelay(untilSignal, log)
	defer stopServing()
	// The readiness gauge drops to 0 at the stop signal. The other tasks continue until SHUTDOWN_DELAY has passed.
	probing, stopProbing := context.WithCancel(untilSignal)
	defer stopProbing()

	background.Go(func() { watchReadiness(probing, servers, metrics.Ready, log) })
	background.Go(func() { postgres.WatchClock(serving, inst.store.Background, shop.RedateReservations) })
	background.Go(func() { runElection(serving, inst.election, shop, inst.store) })
	background.Go(func() { overdue.Watch(serving) })

	log.Info("listening",
		"addr", inst.server.Addr,
		"strategy", inst.strategies.products.Name,
		"fencing", inst.Fencing,
		"version", version,
	)
	return inst.server.run(serving, api.New(api.Config{
		Shop:               shop,
		Feed:               events,
		Importer:           importer,
		Metrics:            metrics,
		Log:                log,
		Servers:            servers,
		APIToken:           inst.APIToken,
		AdminToken:         inst.AdminToken,
		PreviousAPIToken:   inst.APITokenPrevious,
		PreviousAdminToken: inst.AdminTokenPrevious,
		Stopping:           untilSignal.Done(),
	}))
}

// migrate brings the schema up to date.
// It checks the setup first, so that a database which this release refuses still works with the old release.
func (inst *instance) migrate(ctx context.Context) error {
	if err := inst.db.CheckSetup(ctx, inst.store.Log); err != nil {
		return err
	}
	_, err := inst.db.Migrate(ctx, inst.store.Log)
	return err
}

// newEngineConfig returns the engine's configuration. The locker is nil unless LOCK_STRATEGY names a lease strategy.
func (inst *instance) newEngineConfig(locker *lock.Locker) engine.Config {
	products := inst.strategies.products
	config := engine.Config{
		Unbatched:             products.Unbatched,
		BatchMax:              inst.BatchMax,
		QueueMax:              inst.QueueMax,
		LockWait:              inst.LockWait,
		SimulatedWork:         inst.SimulatedWork,
		SimulatedWorkPerOrder: inst.SimulatedWorkPerOrder,
		Reservations:          order.Policy{TTL: inst.ReservationTTL, MaxTTL: inst.reservationMax()},
	}
	if inst.TraceBarrier {
		config.Barrier = engine.NewBarrier(os.Stdin, inst.store.Trace)
	}

	if !products.isLease() {
		config.Guard = products.newGuard()
		return config
	}
	config.PingLock = locker.Ping
	if inst.Fencing {
		config.Guard = guard.Lease(locker)
	} else {
		config.Guard = guard.UnfencedLease(locker)
	}
	return config
}

// serversToProbe lists the servers that /readyz reports on. A server that only the election uses is optional.
func (inst *instance) serversToProbe() []api.Server {
	productServer := inst.strategies.products.server()
	leaderServer := inst.strategies.leader.server()

	servers := []api.Server{{Name: "postgres", Ping: inst.store.Background.CheckCommit}}
	if inst.strategies.products.isLease() && productServer != "postgres" {
		servers = append(servers, api.Server{Name: productServer, Ping: inst.engineConfig.PingLock})
	}
	if leaderServer != "postgres" && leaderServer != productServer {
		servers = append(servers, api.Server{Name: leaderServer, Ping: inst.election.Ping, Optional: true})
	}
	return servers
}

func (inst *instance) openStore() (*store.Store, error) {
	config := store.Config{
		LockTTL:     inst.LockTTL,
		ListTimeout: inst.LockWait,
		Metrics:     telemetry.NewMetrics(inst.strategies.products.Name),
		Log:         telemetry.NewLogger(os.Stderr),
	}
	config.Metrics.ReportSettings(bool(inst.Fencing), inst.BatchMax, inst.reservationMax())
	if inst.TraceHolds {
		config.Trace = telemetry.NewTrace(os.Stdout)
	}
	return store.Open(inst.db, config)
}

func (inst *instance) openLocker(s strategy, renew bool) (*lock.Locker, error) {
	config := lock.Config{Prefix: inst.LockPrefix, TTL: inst.LockTTL}
	backend, err := s.openBackend(&inst.lockServers, inst.db, config)
	if err != nil {
		return nil, err
	}

	onLost := func(name string) {
		inst.store.Metrics.LostLeases.Inc()
		inst.store.Log.Warn("a lease was lost", "name", name)
	}
	return lock.New(backend, lock.Options{Config: config, Renew: renew, OnLost: onLost}), nil
}
