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

// These constants time the pings with which campaignWhileHealthy checks the instance's servers.
const (
	// pingInterval is the time between successful pings, and pingRetryDelay is the wait after a failed ping.
	pingInterval   = time.Second
	pingRetryDelay = pingInterval / 4
	// pingTimeout is long enough to detect a dead connection, find the primary and connect again.
	pingTimeout = 5 * time.Second
)

// runElection campaigns for leadership until ctx ends, and does the leader's work while this instance leads.
//
// The election may use a different server from the ones that a change of stock needs. An instance that can reach only
// the election's server could lead, but could not expire orders. So an instance campaigns only while shop.Ping
// succeeds.
func runElection(ctx context.Context, election *lock.Locker, shop *engine.Engine, store *store.Store) {
	campaign := func(ctx context.Context) {
		onElected := func(term context.Context) { runLeaderTasks(term, shop, store) }
		onError := func(err error) {
			store.Log.Warn("the election failed", "error", err)
			// With pg-lease, the election's lease is a row in a table. The PostgreSQL session of a disconnected
			// instance may still have that row locked, which would block every later election.
			store.EndStalledSessions(ctx)
		}
		election.RunAsLeader(ctx, "leader", onElected, onError)
	}
	campaignWhileHealthy(ctx, shop.Ping, store.Log, campaign)
}

// runLeaderTasks runs the leader's background tasks until its term ends.
func runLeaderTasks(term context.Context, shop *engine.Engine, store *store.Store) {
	store.Log.Info("elected to expire orders")
	store.Metrics.Leader.Set(1)

	var tasks sync.WaitGroup
	tasks.Go(func() { shop.ExpireOverdueOrders(term) })
	tasks.Go(func() { shop.MoveRegroupedHoldings(term) })
	tasks.Wait()

	store.Metrics.Leader.Set(0)
	store.Log.Info("stepped down")
}

// campaignWhileHealthy starts campaign when ping succeeds, and cancels it when ping fails. It repeats until ctx ends.
func campaignWhileHealthy(
	ctx context.Context,
	ping func(context.Context) error,
	log *slog.Logger,
	campaign func(context.Context),
) {
	checkHealth := func() error {
		ctx, cancel := context.WithTimeout(ctx, pingTimeout)
		defer cancel()
		return ping(ctx)
	}

	for ctx.Err() == nil {
		err := checkHealth()
		if err != nil {
			clock.Sleep(ctx, pingRetryDelay)
			continue
		}

		campaignCtx, stopCampaign := context.WithCancel(ctx)
		var running sync.WaitGroup
		running.Go(func() { campaign(campaignCtx) })
		for err == nil && clock.Sleep(ctx, pingInterval) {
			err = checkHealth()
		}

		if ctx.Err() == nil {
			log.Warn("leaving the election until this instance's servers work again", "error", err)
		}
		stopCampaign()
		running.Wait()
		clock.Sleep(ctx, pingRetryDelay)
	}
}
