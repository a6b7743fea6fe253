package main

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"shop/internal/clock"
	"shop/internal/engine"
	"shop/internal/lock"
	"shop/internal/store"
)

const (
	checkEvery = time.Second
	// checkTimeout allows for a connection that proves dead, a search for the primary, and a new connection.
	checkTimeout = 5 * time.Second
)

// expireOrders stands for election until ctx ends, and expires orders while it leads.
//
// The election may have another server than the sales do. So an instance could keep the
// lead while unable to expire anything, and stands only for as long as its own servers work.
func expireOrders(ctx context.Context, election *lock.Locker, shop *engine.Engine, store *store.Store) {
	whileWorking(ctx, shop.Ping, store.Log, func(ctx context.Context) {
		election.Lead(ctx, "leader", func(term context.Context) {
			store.Log.Info("elected to expire orders")
			store.Metrics.Leader.Set(1)
			var duties sync.WaitGroup
			duties.Go(func() { shop.ExpireOverdueOrders(term) })
			duties.Go(func() { shop.MoveRegroupedHoldings(term) })
			duties.Wait()
			store.Metrics.Leader.Set(0)
			store.Log.Info("stepped down")
		}, func(err error) {
			store.Log.Warn("the election failed", "error", err)
			store.EndStalledSessions(ctx) // pg-lease's row, like a product's, can be held by a session that was cut off
		})
	})
}

// whileWorking runs stand whenever ping passes, until ctx ends. The context of stand ends when ping fails.
func whileWorking(ctx context.Context, ping func(context.Context) error, log *slog.Logger, stand func(context.Context)) {
	check := func() error {
		ctx, cancel := context.WithTimeout(ctx, checkTimeout)
		defer cancel()
		return ping(ctx)
	}
	for ; ctx.Err() == nil; clock.Sleep(ctx, checkEvery/4) {
		err := check()
		if err != nil {
			continue
		}
		working, stop := context.WithCancel(ctx)
		var standing sync.WaitGroup
		standing.Go(func() { stand(working) })
		for err == nil && clock.Sleep(ctx, checkEvery) {
			err = check()
		}
		if ctx.Err() == nil {
			log.Warn("leaving the election until this instance's servers work again", "error", err)
		}
		stop()
		standing.Wait()
	}
}
