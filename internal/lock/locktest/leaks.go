package locktest

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"strings"
	"sync"
	"time"

	"go.uber.org/goleak"

	"shop/internal/lock"
	"shop/loadtest/stack/stacktest"
)

func (s *suite) randomCancellationsLeaveNothing() {
	s.awaitEntries(0) // Open the test's own connections now, so that their goroutines do not count as leaks.
	ignoreExisting := goleak.IgnoreCurrent()
	config := lock.Config{Prefix: s.prefix, TTL: longTTL}
	var lockers []*lock.Locker
	for range 2 {
		backend := s.Open(s.T, s.Servers, config)
		lockers = append(lockers, lock.New(backend, lock.Options{Config: config, Renew: true}))
	}
	var workers sync.WaitGroup
	for i := range 4 {
		workers.Go(func() {
			for range 250 {
				ctx, cancel := context.WithTimeout(s.Context(), rand.N(10*time.Millisecond))
				first := rand.N(3)
				keys := numberedKeys(4)[first : first+1+rand.N(2)]
				timeout := []time.Duration{0, rand.N(10 * time.Millisecond), lock.Forever}[rand.N(3)]
				if lease, err := lockers[i%2].AcquireMany(ctx, keys, timeout); err == nil {
					_ = lease.Release()
				}
				cancel()
			}
		})
	}
	workers.Wait()
	s.awaitEntries(0) // Check before Close, which would end a session and so delete any orphaned entries.
	for _, l := range lockers {
		_ = l.Close()
	}
	for deadline := time.Now().Add(stacktest.WaitTimeout); goleak.Find(ignoreExisting) != nil; {
		if time.Now().After(deadline) {
			s.Fatal(goleak.Find(ignoreExisting))
		}
	}
}

// The keys are long, so that leaking them would show in the heap: 1,000 of them are 4 MB.
func (s *suite) manyKeysLeaveNothing() {
	c := s.newClient(longTTL)
	lockEach := func(round string, count int) {
		var workers sync.WaitGroup
		for worker := range 8 {
			workers.Go(func() {
				for i := range count / 8 {
					key := fmt.Sprint(round, worker, "-", i, strings.Repeat("x", 4000))
					lease, err := c.Acquire(s.Context(), key)
					if err == nil {
						err = lease.Release()
					}
					if err != nil {
						s.Error(err)
						return
					}
				}
			})
		}
		workers.Wait()
		s.awaitNothingStored()
	}
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC() // The second collection empties the sync.Pools.
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	// The heap may grow in the first rounds, while connection pools fill. A leak would make it grow in every round.
	lockEach("warm", 100)
	var grown int64
	for round := range 4 {
		before := heap()
		lockEach(fmt.Sprint("round", round), 1000)
		grown = heap() - before
		if grown < 2<<20 {
			return
		}
	}
	s.Fatalf("the last thousand keys left %d bytes in the process", grown)
}
