package main

import (
	"context"
	"log/slog"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"shop/internal/api"
	"shop/internal/clock"
)

// probeInterval is the time between the probes of watchReadiness. It is long because a probe commits a transaction and
// tests the lock server, but is still short enough for alerts.
const probeInterval = 5 * time.Second

// watchReadiness keeps the gauge shop_ready up to date until ctx ends, whether or not anybody calls /readyz.
//
// If a server's address or password is wrong, the first probe logs an error as soon as the instance starts. The
// instance keeps running, and becomes ready once the server responds.
func watchReadiness(ctx context.Context, dependencies []api.Dependency, gauge prometheus.Gauge, log *slog.Logger) {
	defer gauge.Set(0)
	for ctx.Err() == nil {
		if api.ProbeDependencies(ctx, dependencies, log).IsReady() {
			gauge.Set(1)
		} else {
			gauge.Set(0)
		}
		clock.Sleep(ctx, probeInterval)
	}
}
