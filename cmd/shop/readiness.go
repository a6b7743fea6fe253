package main

import (
	"context"
	"log/slog"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"shop/internal/api"
	"shop/internal/clock"
)

// probeEvery is long because a probe commits a transaction and takes a lock. The interval is short enough for alerts.
const probeEvery = 5 * time.Second

// watchReadiness keeps the gauge up to date until ctx ends, whether or not anybody calls /readyz.
// The first probe logs a wrong address or password as soon as the instance starts.
// The instance keeps running, and becomes ready once the server answers.
func watchReadiness(ctx context.Context, servers []api.Server, gauge prometheus.Gauge, log *slog.Logger) {
	defer gauge.Set(0)
	for ctx.Err() == nil {
		if api.ProbeServers(ctx, servers, log).Ready() {
			gauge.Set(1)
		} else {
			gauge.Set(0)
		}
		clock.Sleep(ctx, probeEvery)
	}
}
