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

func TestProbesAreCheapHoweverOftenTheyCome(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var asked atomic.Int64
		server := Server{
			Name: "counted",
			Ping: func(ctx context.Context) error {
				asked.Add(1)
				return ctx.Err()
			},
		}
		a := &api{Config: Config{Log: slog.New(slog.DiscardHandler), Servers: []Server{server}}}

		hungUp, hangUp := context.WithCancel(t.Context())
		hangUp()
		for range 100 {
			var callers sync.WaitGroup
			for range 10 {
				callers.Go(func() {
					if !a.probe(hungUp).Ready() {
						t.Error("a caller who hung up failed the probe of all")
					}
				})
			}
			callers.Wait()
			time.Sleep(probeTTL / 25)
		}
		if asked.Load() != 4 {
			t.Errorf("1,000 probes in four lifetimes asked the server %d times", asked.Load())
		}
	})
}
