package locktest

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"shop/internal/lock"
	"shop/loadtest/stack/stacktest"
)

func numberedKeys(count int) []string {
	keys := make([]string, count)
	for i := range keys {
		keys[i] = fmt.Sprint("sku-", i)
	}
	return keys
}

func (s *suite) acquireMany(c *client, timeout time.Duration, keys ...string) *lock.Lease {
	s.Helper()
	lease := stacktest.Must(c.AcquireMany(s.testContext(), keys, timeout))(s.T)
	s.Cleanup(func() { _ = lease.Release() })
	return lease
}

// mustHold checks that the lease holds exactly the given keys.
func (s *suite) mustHold(lease *lock.Lease, keys ...string) {
	s.Helper()
	got := slices.Sorted(maps.Keys(lease.Tokens()))
	want := slices.Sorted(slices.Values(keys))
	if !slices.Equal(got, want) {
		s.Fatalf("the lease holds %q, not %q", got, want)
	}
}

func (s *suite) mustHoldNothing(lease *lock.Lease) {
	s.Helper()
	s.mustHold(lease)
}

// awaitTry waits until a try for keys acquires exactly the keys in want. In this package, a try is a call that
// does not wait: TryAcquire, or AcquireMany with a timeout of 0.
// awaitTry polls because waiters start and stop in the background.
func (s *suite) awaitTry(c *client, keys []string, want ...string) {
	s.Helper()
	s.eventually(fmt.Sprintf("a try for %q acquires %q", keys, want), func() bool {
		lease := s.acquireMany(c, 0, keys...)
		defer s.release(lease)
		return slices.Equal(slices.Sorted(maps.Keys(lease.Tokens())), slices.Sorted(slices.Values(want)))
	})
}

// awaitRefusal waits until a try for key is refused. If nobody holds key, the refusal shows that the server has
// registered a waiter for it.
func (s *suite) awaitRefusal(c *client, key string) {
	s.Helper()
	s.awaitTry(c, []string{key})
}

func (s *suite) acquiresTheKeysOfTheLargestBatch() {
	a, b := s.newClient(longTTL), s.newClient(longTTL)
	// A batch locks up to 256 keys for requests, and 2,048 for expiries. With that many keys, pglock's release notice
	// is too long for a NOTIFY.
	const largestBatch = 256 + 2048
	for _, keys := range [][]string{numberedKeys(100), numberedKeys(largestBatch)} {
		first := s.acquireMany(a, 0, keys...)
		s.mustHold(first, keys...)
		s.mustHoldNothing(s.acquireMany(b, 0, keys...))
		waiter := s.startAcquireMany(s.testContext(), b, keys...)
		time.Sleep(100 * time.Millisecond) // The waiter is now probably waiting. The test is valid either way.
		s.release(first)
		second := s.awaitLease(waiter)
		s.mustHold(second, keys...)
		for key, token := range second.Tokens() {
			if token <= first.Tokens()[key] {
				s.Fatalf("%s had token %d, then %d", key, first.Tokens()[key], token)
			}
		}
		s.release(second)
		s.awaitNothingStored()
	}
}

func (s *suite) tryTakesWhatIsFree() {
	a, b, c := s.newClient(longTTL), s.newClient(longTTL), s.newClient(longTTL)
	holder := s.acquireMany(a, 0, "b", "d")
	partial := s.acquireMany(b, 0, "a", "b", "c", "d")
	s.mustHold(partial, "a", "c")
	empty := s.acquireMany(c, 0, "a", "b", "c", "d")
	s.mustHoldNothing(empty)
	s.release(empty)
	s.mustHoldNothing(s.acquireMany(c, lock.Forever)) // A call with no keys returns at once.

	s.release(holder)
	// Neither earlier try is still waiting for "b" and "d".
	s.awaitTry(c, []string{"a", "b", "c", "d"}, "b", "d")
	s.mustBeLive(partial)
	s.release(partial)
	s.awaitNothingStored()
}

func (s *suite) tryDoesNotOvertakeAWaiter() {
	a, b, c := s.newClient(longTTL), s.newClient(longTTL), s.newClient(longTTL)
	holder := s.acquire(a, "a")
	waiter := s.startAcquireMany(s.testContext(), b, "a", "b")
	// Nobody holds "b", so a try that does not get it shows that the server has registered the waiter.
	s.awaitTry(c, []string{"b", "c"}, "c")
	s.release(holder)
	s.mustHoldNothing(s.acquireMany(a, 0, "a", "b"))
	s.mustHold(s.awaitLease(waiter), "a", "b")
}

func (s *suite) timeoutOmitsAHeldKey() {
	const timeout = 2 * time.Second
	a, b, c := s.newClient(longTTL), s.newClient(longTTL), s.newClient(longTTL)
	blocker, briefBlocker := s.acquire(a, "sku-3"), s.acquire(a, "sku-7")
	keys := numberedKeys(10)
	time.AfterFunc(timeout/10, func() { _ = briefBlocker.Release() })
	began := time.Now()
	lease := s.acquireMany(b, timeout, keys...)
	if waited := time.Since(began); waited < timeout {
		s.Fatalf("AcquireMany gave up after %v of %v", waited, timeout)
	}
	s.mustHold(lease, slices.Delete(slices.Clone(keys), 3, 4)...)
	s.mustHoldNothing(s.acquireMany(b, 50*time.Millisecond, "sku-3"))

	s.release(blocker)
	s.awaitTry(c, keys, "sku-3") // b has stopped waiting for sku-3, and kept the rest
	s.mustBeLive(lease)
	s.release(lease)
	s.awaitNothingStored()
}

// When a waiter gives up a key, the next waiter for that key must not have to wait until the first waiter's lease ends.
func (s *suite) givingUpUnblocksTheNextWaiter() {
	a, b, c := s.newClient(longTTL), s.newClient(longTTL), s.newClient(longTTL)
	blocker := s.acquire(a, "a")
	impatient := s.inBackground(func() (*lock.Lease, error) {
		return b.AcquireMany(s.testContext(), []string{"a", "b"}, time.Second)
	})
	s.awaitRefusal(c, "b")
	next := s.startAcquire(s.testContext(), c)
	s.mustHold(s.awaitLease(impatient), "b")
	s.release(blocker)
	s.awaitLease(next)
}

// Half of the callers list their keys in reverse. A deadlock would hang the callers that have no timeout.
func (s *suite) overlappingSetsExclude(timeouts ...time.Duration) {
	var h history
	var workers sync.WaitGroup
	all := []*client{s.newClient(longTTL), s.newClient(longTTL), s.newClient(longTTL)}
	for i := range 6 {
		workers.Go(func() {
			random := rand.New(rand.NewPCG(1, uint64(i)))
			for range 20 {
				keys := slices.DeleteFunc(numberedKeys(6), func(string) bool { return random.IntN(2) == 0 })
				if i%2 == 1 {
					slices.Reverse(keys)
				}
				timeout := timeouts[random.IntN(len(timeouts))]
				err := h.hold(func() (*lock.Lease, error) {
					lease, err := all[i%len(all)].AcquireMany(s.testContext(), keys, timeout)
					if err == nil && timeout == lock.Forever && len(lease.Tokens()) != len(keys) {
						s.Errorf("a wait for %q ended with %v", keys, lease.Tokens())
					}
					return lease, err
				})
				if err != nil {
					s.Error(err)
					return
				}
			}
		})
	}
	workers.Wait()
	s.checkHistory(&h)
	s.awaitNothingStored()
}

// A singleKeyLoad describes callers that each lock one key again and again.
type singleKeyLoad struct {
	keys          int // the number of keys
	callersPerKey int
	holdTime      time.Duration
}

// One caller wants all the keys. The single-key callers acquire their keys again as soon as they have released them,
// so the keys are hardly ever all free at once.
func (s *suite) multiKeyWaiterIsNotStarved(load singleKeyLoad) {
	keys := numberedKeys(load.keys)
	singleKeyClients := []*client{s.newClient(longTTL), s.newClient(longTTL)}
	multiKeyClient := s.newClient(longTTL)
	var holds atomic.Int64
	var done atomic.Bool
	var workers sync.WaitGroup
	defer workers.Wait()
	defer done.Store(true)
	for i := range load.callersPerKey * load.keys {
		workers.Go(func() {
			for !done.Load() {
				lease, err := singleKeyClients[i%2].Acquire(s.testContext(), keys[i/load.callersPerKey])
				if err != nil {
					s.Error(err)
					return
				}
				holds.Add(1)
				time.Sleep(load.holdTime)
				_ = lease.Release()
			}
		})
	}
	s.eventually("the single-key callers are busy", func() bool { return holds.Load() > int64(max(10, load.keys)) })
	// Up to two callers for each key may already be ahead. The slack allows for a request that is slow to arrive.
	// Its exact value is not important. With three keys, it makes the limit 200.
	const slack = 194
	maxOvertakes := int64(2*load.keys + slack)
	for range 5 {
		before := holds.Load()
		lease := s.acquireMany(multiKeyClient, lock.Forever, keys...)
		overtakes := holds.Load() - before
		s.mustHold(lease, keys...)
		s.release(lease)
		if overtakes > maxOvertakes {
			s.Fatalf("%d single-key callers overtook the caller that wanted all the keys", overtakes)
		}
	}
}

// The lease gets only some of the requested keys, after a wait that is longer than its TTL.
func (s *suite) renewalCoversEveryKey() {
	a := s.newClient(shortTTL)
	b := s.newClient(longTTL)
	keys := numberedKeys(100)
	blocker := s.acquire(b, keys[0])
	lease := s.acquireMany(a, shortTTL*5/4, keys...)
	s.mustHold(lease, keys[1:]...)
	time.Sleep(lease.TTL() * 5 / 4)
	s.mustBeLive(lease)
	s.mustHoldNothing(s.acquireMany(b, 0, keys...))
	s.release(blocker)
	s.release(lease)
	s.awaitNothingStored()
}

func (s *suite) lossCoversEveryKey() {
	lease := s.acquireMany(s.newClient(shortTTL), 0, numberedKeys(100)...)
	s.Erase(s.T, s.prefix)
	stacktest.Receive(s.T, "the loss signal", lease.Lost())
}
