package locktest

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"shop/internal/clock"
	"shop/internal/lock"
	"shop/loadtest/stack/stacktest"
)

// CheckLockingResumes keeps the lockers contending for one key, and then calls fault. The fault should be permanent.
// The test fails unless every locker holds the key again within limit.
func CheckLockingResumes(t *testing.T, lockers []*lock.Locker, fault func(), limit time.Duration) {
	t.Helper()
	ctx, stop := context.WithCancel(t.Context())
	var workers sync.WaitGroup
	defer workers.Wait()
	defer stop()
	holds := make([]atomic.Int64, len(lockers))
	for i, l := range lockers {
		workers.Go(func() {
			for clock.Sleep(ctx, 20*time.Millisecond) {
				lease, err := l.Acquire(ctx, "a")
				if err == nil && lease.Release() == nil {
					holds[i].Add(1)
				}
			}
		})
	}
	awaitHolds := func(what string) {
		t.Helper()
		for i := range holds {
			holds[i].Store(0)
		}
		for i := range holds { // Wait for two holds, because the first may have begun before the reset.
			stacktest.Eventually(t, what, func() bool { return holds[i].Load() >= 2 })
		}
	}
	awaitHolds("every client has had the lock")
	fault()
	began := time.Now()
	awaitHolds("every client has had the lock again")
	took := time.Since(began).Round(time.Millisecond)
	t.Logf("all %d clients held the lock again %v after the fault", len(lockers), took)
	if took > limit {
		t.Errorf("locking resumed after %v, and the limit is %v", took, limit)
	}
}
