package loadtest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"shop/loadtest/cluster"
	"shop/loadtest/internal/report"
	"shop/loadtest/internal/scenario"
	"shop/loadtest/stack"
)

// measureRoundTrips times a round trip to each server that is the user's own, or that the workload delays.
func (o DemoOptions) measureRoundTrips(
	ctx context.Context, servers *cluster.Servers, jobs []scenario.Job,
) (trips []report.RoundTrip, err error) {
	scratch, err := cluster.NewScratch(o.Shop, o.OwnServers)
	if err != nil {
		return nil, err
	}
	defer scratch.Close(ctx)
	if slices.ContainsFunc(jobs, takesWorkload) {
		err = scratch.AddLatency(ctx, servers, cluster.Postgres, o.Workload.DatabaseRTT)
		for _, server := range cluster.LockServers {
			err = errors.Join(err, scratch.AddLatency(ctx, servers, server, o.Workload.LockRTT))
		}
	}
	if err != nil {
		return nil, err
	}

	// The settings now have the addresses of exactly the servers to time: the user's own, and the proxies that add a
	// delay. No instance is started with these settings.
	settings := scratch.Settings
	if url := settings["DATABASE_URL"]; url != "" {
		trip, err := timeDatabase(ctx, url)
		if err != nil {
			return nil, err
		}
		trips = append(trips, trip)
	}
	for _, server := range cluster.LockServers {
		i := slices.IndexFunc(jobs, func(j scenario.Job) bool { return j.Strategy.Server == server })
		if i < 0 || settings[server.AddressVariable()] == "" || o.TimeLockServer == nil {
			continue
		}
		took, err := o.TimeLockServer(ctx, jobs[i].Strategy.Name, settings)
		if err != nil {
			return nil, fmt.Errorf("timing %s: %w", server, err)
		}
		trips = append(trips, report.NewRoundTrip(string(server), took))
	}
	return trips, nil
}

func timeDatabase(ctx context.Context, url string) (report.RoundTrip, error) {
	conn, err := stack.Connect(ctx, url)
	if err != nil {
		return report.RoundTrip{}, err
	}
	defer conn.Close(ctx)
	took, err := TimeRoundTrip(ctx, conn.Ping)
	return report.NewRoundTrip("PostgreSQL", took), err
}

// TimeRoundTrip returns the median time of several pings, so a first ping that has to connect does not count.
func TimeRoundTrip(ctx context.Context, ping func(context.Context) error) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	times := make([]time.Duration, 11)
	for i := range times {
		began := time.Now()
		if err := ping(ctx); err != nil {
			return 0, err
		}
		times[i] = time.Since(began)
	}
	slices.Sort(times)
	return times[len(times)/2], nil
}
