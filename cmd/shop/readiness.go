package main

import (
	"context"
	"log/slog"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"shop/internal/api"
	"shop/internal/clock"
)

// Asking commits and takes a lock, and an alert needs no fresher answer than this.
const watchReadyEvery = 5 * time.Second

// watchReadiness keeps the gauge true until ctx ends, whether or not anybody calls /readyz.
// Its first round reports a wrong address or password at the start. The instance runs on, and is ready once the server answers.
func watchReadiness(ctx context.Context, servers []api.Server, gauge prometheus.Gauge, log *slog.Logger) {
	defer gauge.Set(0)
	for ; ctx.Err() == nil; clock.Sleep(ctx, watchReadyEvery) {
		if api.ProbeServers(ctx, servers, log).Ready() {
			gauge.Set(1)
		} else {
			gauge.Set(0)
		}
	}
}
