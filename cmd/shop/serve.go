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

func (c *serveCmd) Run(ctx context.Context) error {
	products, leader, err := c.check()
	if err != nil {
		return err
	}
	db, err := c.database()
	if err != nil {
		return err
	}
	// An instance keeps little in memory, so in a sale the collector would run every few milliseconds.
	// It counts this block as in use and waits longer. The block is never written, and so takes no memory.
	defer runtime.KeepAlive(make([]byte, 10<<20))
	store, err := c.openStore(db, products.Name)
	if err != nil {
		return err
	}
	defer store.Close()

	config := engine.Config{
		Unbatched: products.Unbatched, BatchMax: c.BatchMax, QueueMax: c.QueueMax, LockWait: c.LockWait,
		SimulatedWork: c.SimulatedWork, SimulatedWorkPerOrder: c.SimulatedWorkPerOrder,
		Reservations: order.Policy{TTL: c.ReservationTTL, MaxTTL: c.reservationMax()},
	}
	if c.TraceBarrier {
		config.Barrier = engine.NewBarrier(os.Stdin, store.Trace)
	}
	if products.isLease() {
		locker, err := c.locker(products, db, bool(c.LockRenew), store)
		if err != nil {
			return err
		}
		defer locker.Close()
		config.Guard, config.PingLock = guard.Lease(locker), locker.Ping
		if !c.Fencing {
			config.Guard = guard.UnfencedLease(locker)
		}
	} else {
		config.Guard = products.guard()
	}
	election, err := c.locker(leader, db, true, store)
	if err != nil {
		return err
	}
	defer election.Close()

	front, err := c.openFront(ctx, store.Log)
	if err != nil {
		return err
	}
	defer front.Close()
	// A refusal comes before any migration, after which the old release could not run either.
	if err = db.CheckSetup(ctx, store.Log); err == nil {
		_, err = db.Migrate(ctx, store.Log)
	}
	if ctx.Err() != nil {
		store.Log.Info("stopping")
		return nil //nolint:nilerr // a migration that was cut short is resumed by the next start
	} else if err != nil {
		return err
	}
	if err := postgres.AdvanceSequences(ctx, store.Background); err != nil && ctx.Err() == nil {
		store.Log.Warn("the sequences could not be checked against their tables", "error", err)
	}

	shop := engine.New(store, config)
	defer shop.Close()
	events, err := feed.Open(db, store.Log)
	if err != nil {
		return err
	}
	defer events.Close()
	importer, err := catalog.Open(db, c.LockTTL, store.Log)
	if err != nil {
		return err
	}
	defer importer.Close()

	servers := []api.Server{{Name: "postgres", Ping: store.Background.CheckCommit}}
	if products.isLease() && products.server() != "postgres" {
		servers = append(servers, api.Server{Name: products.server(), Ping: config.PingLock})
	}
	if leader.server() != "postgres" && leader.server() != products.server() {
		servers = append(servers, api.Server{Name: leader.server(), Ping: election.Ping, Optional: true})
	}

	overdue := store.Metrics.ReportOverdue(store.Background)

	var background sync.WaitGroup
	defer background.Wait()
	signalled := ctx
	ctx, cancel := c.afterShutdownDelay(ctx, store.Log)
	defer cancel()
	unsignalled, stopWatching := context.WithCancel(signalled)
	defer stopWatching()
	background.Go(func() { watchReadiness(unsignalled, servers, store.Metrics.Ready, store.Log) })
	background.Go(func() { postgres.WatchClock(ctx, store.Background, shop.RedateReservations) })
	background.Go(func() { expireOrders(ctx, election, shop, store) })
	background.Go(func() { overdue.Watch(ctx) })

	store.Log.Info("listening", "addr", front.Addr, "strategy", products.Name, "fencing", c.Fencing, "version", version)
	return front.run(ctx, api.New(api.Config{
		Shop: shop, Feed: events, Importer: importer,
		Metrics: store.Metrics, Log: store.Log, APIToken: c.APIToken, AdminToken: c.AdminToken, Servers: servers,
		PreviousAPIToken: c.APITokenPrevious, PreviousAdminToken: c.AdminTokenPrevious, Stopping: signalled.Done(),
	}))
}

func (c *serveCmd) openStore(db postgres.Database, strategy string) (*store.Store, error) {
	config := store.Config{LockTTL: c.LockTTL, ListTimeout: c.LockWait, Metrics: telemetry.NewMetrics(strategy), Log: telemetry.NewLogger(os.Stderr)}
	config.Metrics.ReportSettings(bool(c.Fencing), c.BatchMax, c.reservationMax())
	if c.TraceHolds {
		config.Trace = telemetry.NewTrace(os.Stdout)
	}
	return store.Open(db, config)
}

func (c *serveCmd) locker(s strategy, db postgres.Database, renew bool, store *store.Store) (*lock.Locker, error) {
	config := lock.Config{Prefix: c.LockPrefix, TTL: c.LockTTL}
	backend, err := s.backend(&c.lockServers, db, config)
	if err != nil {
		return nil, err
	}
	return lock.New(backend, lock.Options{Config: config, Renew: renew, OnLost: func(name string) {
		store.Metrics.LostLeases.Inc()
		store.Log.Warn("a lease was lost", "name", name)
	}}), nil
}
