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
	serveSettings `embed:""`
}

// ballastBytes is the size of a heap ballast. An instance keeps little in memory, so in a sale the garbage collector
// would run every few milliseconds. The collector counts the ballast as in use, and so runs less often.
// The ballast is never written, and so takes no physical memory.
const ballastBytes = 10 << 20

// An instance holds the state of `shop serve` that is set up before the database is migrated.
type instance struct {
	*serveSettings
	strategies   chosenStrategies
	db           postgres.Database
	store        *store.Store
	engineConfig engine.Config
	server       *httpServer
	// election is the locker whose lease makes an instance the leader.
	election *lock.Locker
}

func (c *serveCmd) Run(ctx context.Context) error {
	chosen, err := c.validate()
	if err != nil {
		return err
	}
	inst := &instance{serveSettings: &c.serveSettings, strategies: chosen}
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

	var productLocker *lock.Locker
	if chosen.forProducts.isLease() {
		productLocker, err = inst.openLocker(chosen.forProducts, bool(c.LockRenew))
		if err != nil {
			return err
		}
		defer productLocker.Close()
	}
	inst.engineConfig = inst.newEngineConfig(productLocker)

	const alwaysRenew = true // LOCK_RENEW does not apply to the leader's lease.
	inst.election, err = inst.openLocker(chosen.forElection, alwaysRenew)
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
	if err := postgres.AdvanceSequences(ctx, inst.store.BackgroundPool); err != nil && ctx.Err() == nil {
		log.Warn("could not check whether the id sequences are ahead of the stored ids", "error", err)
	}

	return inst.serve(ctx)
}

// serve runs the API and the background tasks. The stop signal ends signalCtx, and serve stops SHUTDOWN_DELAY later.
func (inst *instance) serve(signalCtx context.Context) error {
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

	dependencies := inst.dependencies()
	overdueGauge := metrics.RegisterOverdueGauges(inst.store.BackgroundPool)

	var background sync.WaitGroup
	defer background.Wait()
	servingCtx, stopServing := inst.withShutdownDelay(signalCtx, log)
	defer stopServing()
	// The readiness gauge drops to 0 at the stop signal. The other tasks continue until SHUTDOWN_DELAY has passed.
	probingCtx, stopProbing := context.WithCancel(signalCtx)
	defer stopProbing()

	background.Go(func() { watchReadiness(probingCtx, dependencies, metrics.Ready, log) })
	background.Go(func() { postgres.WatchClock(servingCtx, inst.store.BackgroundPool, shop.RedateReservations) })
	background.Go(func() { runElection(servingCtx, inst.election, shop, inst.store) })
	background.Go(func() { overdueGauge.Watch(servingCtx) })

	log.Info("listening",
		"addr", inst.server.Addr,
		"strategy", inst.strategies.forProducts.Name,
		"fencing", inst.Fencing,
		"version", version,
	)
	return inst.server.run(servingCtx, api.New(api.Config{
		Shop:               shop,
		Feed:               events,
		Importer:           importer,
		Metrics:            metrics,
		Log:                log,
		Dependencies:       dependencies,
		APIToken:           inst.APIToken,
		AdminToken:         inst.AdminToken,
		PreviousAPIToken:   inst.APITokenPrevious,
		PreviousAdminToken: inst.AdminTokenPrevious,
		Stopping:           signalCtx.Done(),
	}))
}

// migrate brings the schema up to date. It checks the database's configuration first. If this version of shop refuses
// the configuration, the schema is unchanged, and the previous version can still use the database.
func (inst *instance) migrate(ctx context.Context) error {
	if err := inst.db.CheckSetup(ctx, inst.store.Log); err != nil {
		return err
	}
	_, err := inst.db.Migrate(ctx, inst.store.Log)
	return err
}

// newEngineConfig returns the engine's configuration. productLocker is nil unless LOCK_STRATEGY names a lease strategy.
func (inst *instance) newEngineConfig(productLocker *lock.Locker) engine.Config {
	productStrategy := inst.strategies.forProducts
	config := engine.Config{
		NeverBatches:          productStrategy.NeverBatches,
		BatchMax:              inst.BatchMax,
		QueueMax:              inst.QueueMax,
		LockWait:              inst.LockWait,
		SimulatedWork:         inst.SimulatedWork,
		SimulatedWorkPerOrder: inst.SimulatedWorkPerOrder,
		Reservations:          order.ReservationPolicy{TTL: inst.ReservationTTL, MaxTTL: inst.reservationMax()},
	}
	if inst.TraceBarrier {
		config.Barrier = engine.NewBarrier(os.Stdin, inst.store.Trace)
	}

	if !productStrategy.isLease() {
		config.Guard = productStrategy.newGuard()
		return config
	}
	config.PingLock = productLocker.Ping
	if inst.Fencing {
		config.Guard = guard.Lease(productLocker)
	} else {
		config.Guard = guard.UnfencedLease(productLocker)
	}
	return config
}

// dependencies lists the servers that /readyz reports on. A server that only the election uses is optional.
func (inst *instance) dependencies() []api.Dependency {
	productServer := inst.strategies.forProducts.serverName()
	leaderServer := inst.strategies.forElection.serverName()

	dependencies := []api.Dependency{{Name: "postgres", Ping: inst.store.BackgroundPool.CheckCommit}}
	if inst.strategies.forProducts.isLease() && productServer != "postgres" {
		dependencies = append(dependencies, api.Dependency{Name: productServer, Ping: inst.engineConfig.PingLock})
	}
	if leaderServer != "postgres" && leaderServer != productServer {
		electionServer := api.Dependency{Name: leaderServer, Ping: inst.election.Ping, Optional: true}
		dependencies = append(dependencies, electionServer)
	}
	return dependencies
}

func (inst *instance) openStore() (*store.Store, error) {
	config := store.Config{
		LockTTL:     inst.LockTTL,
		ListTimeout: inst.LockWait,
		Metrics:     telemetry.NewMetrics(inst.strategies.forProducts.Name),
		Log:         telemetry.NewLogger(os.Stderr),
	}
	config.Metrics.RegisterSettingGauges(bool(inst.Fencing), inst.BatchMax, inst.reservationMax())
	if inst.TraceHolds {
		config.Trace = telemetry.NewTrace(os.Stdout)
	}
	return store.Open(inst.db, config)
}

func (inst *instance) openLocker(s strategy, renew bool) (*lock.Locker, error) {
	config := lock.Config{Prefix: inst.LockPrefix, TTL: inst.LockTTL}
	backend, err := s.openBackend(&inst.lockServerSettings, inst.db, config)
	if err != nil {
		return nil, err
	}

	onLost := func(lockKey string) {
		inst.store.Metrics.LostLeases.Inc()
		inst.store.Log.Warn("a lease was lost", "name", lockKey)
	}
	return lock.New(backend, lock.Options{Config: config, Renew: renew, OnLost: onLost}), nil
}
