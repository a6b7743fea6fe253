package api

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestReadyzPingsAServerOncePerProbeTTL(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var pings atomic.Int64
		server := Dependency{
			Name: "counted",
			Ping: func(ctx context.Context) error {
				pings.Add(1)
				return ctx.Err()
			},
		}
		a := &api{Config: Config{Log: slog.New(slog.DiscardHandler), Dependencies: []Dependency{server}}}

		cancelledCtx, cancel := context.WithCancel(t.Context())
		cancel()
		for range 100 {
			var callers sync.WaitGroup
			for range 10 {
				callers.Go(func() {
					if !a.cachedProbe(cancelledCtx).IsReady() {
						t.Error("one caller's cancelled context failed the shared probe")
					}
				})
			}
			callers.Wait()
			time.Sleep(probeTTL / 25)
		}
		if pings.Load() != 4 {
			t.Errorf("1,000 calls in 4 × probeTTL pinged the server %d times, want 4", pings.Load())
		}
	})
}
