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

func numbered(count int) []string {
	names := make([]string, count)
	for i := range names {
		names[i] = fmt.Sprint("sku-", i)
	}
	return names
}

func (s *suite) take(c *client, timeout time.Duration, names ...string) *lock.Lease {
	s.Helper()
	lease := stacktest.Must(c.Take(s.patient(), names, timeout))(s.T)
	s.Cleanup(func() { _ = lease.Release() })
	return lease
}

func (s *suite) mustHold(lease *lock.Lease, names ...string) {
	s.Helper()
	got := slices.Sorted(maps.Keys(lease.Tokens()))
	want := slices.Sorted(slices.Values(names))
	if !slices.Equal(got, want) {
		s.Fatalf("the lease holds %q, not %q", got, want)
	}
}

// awaitTry waits until a try for names wins exactly the keys in want.
// It must wait because a server learns a moment late that a waiter has come or gone.
func (s *suite) awaitTry(c *client, names []string, want ...string) {
	s.Helper()
	s.eventually(fmt.Sprintf("a try for %q wins %q", names, want), func() bool {
		lease := s.take(c, 0, names...)
		defer s.release(lease)
		return slices.Equal(slices.Sorted(maps.Keys(lease.Tokens())), slices.Sorted(slices.Values(want)))
	})
}

func (s *suite) takesTheNamesOfTheLargestBatch() {
	a, b := s.client(long), s.client(long)
	for _, names := range [][]string{numbered(100), numbered(1500)} { // a batch of expiries can have over 1,100
		first := s.take(a, 0, names...)
		s.mustHold(first, names...)
		s.mustHold(s.take(b, 0, names...))
		waiter := s.waitFor(s.patient(), b, names...)
		time.Sleep(100 * time.Millisecond) // so that it most likely has to wait; it must win either way
		s.release(first)
		second := s.won(waiter)
		s.mustHold(second, names...)
		for name, token := range second.Tokens() {
			if token <= first.Tokens()[name] {
				s.Fatalf("%s had token %d, then %d", name, first.Tokens()[name], token)
			}
		}
		s.release(second)
		s.awaitNothingStored()
	}
}

func (s *suite) tryTakesWhatIsFree() {
	a, b, c := s.client(long), s.client(long), s.client(long)
	holder := s.take(a, 0, "b", "d")
	partial := s.take(b, 0, "a", "b", "c", "d")
	s.mustHold(partial, "a", "c")
	empty := s.take(c, 0, "a", "b", "c", "d")
	s.mustHold(empty)
	s.release(empty)
	s.mustHold(s.take(c, lock.Forever))

	s.release(holder)
	s.awaitTry(c, []string{"a", "b", "c", "d"}, "b", "d") // neither try waits for what it missed
	s.mustBeLive(partial)
	s.release(partial)
	s.awaitNothingStored()
}

func (s *suite) tryDoesNotJumpAWaiter() {
	a, b, c := s.client(long), s.client(long), s.client(long)
	holder := s.acquire(a, "a")
	waiter := s.waitFor(s.patient(), b, "a", "b")
	s.awaitTry(c, []string{"b", "c"}, "c") // nobody had b, so now the server knows of the waiter
	s.release(holder)
	s.mustHold(s.take(a, 0, "a", "b"))
	s.mustHold(s.won(waiter), "a", "b")
}

func (s *suite) deadlineLeavesOutAStuckName() {
	const timeout = 2 * time.Second
	a, b, c := s.client(long), s.client(long), s.client(long)
	stuck, busy := s.acquire(a, "sku-3"), s.acquire(a, "sku-7")
	names := numbered(10)
	time.AfterFunc(timeout/10, func() { _ = busy.Release() })
	began := time.Now()
	lease := s.take(b, timeout, names...)
	if waited := time.Since(began); waited < timeout {
		s.Fatalf("Take gave up after %v of %v", waited, timeout)
	}
	s.mustHold(lease, slices.Delete(slices.Clone(names), 3, 4)...)
	s.mustHold(s.take(b, 50*time.Millisecond, "sku-3"))

	s.release(stuck)
	s.awaitTry(c, names, "sku-3") // b has stopped waiting for sku-3, and kept the rest
	s.mustBeLive(lease)
	s.release(lease)
	s.awaitNothingStored()
}

// When a waiter gives up a key, the next waiter for that key must not have to wait for the first waiter's lease.
func (s *suite) givingUpLetsTheNextIn() {
	a, b, c := s.client(long), s.client(long), s.client(long)
	stuck := s.acquire(a, "a")
	impatient := s.background(func() (*lock.Lease, error) {
		return b.Take(s.patient(), []string{"a", "b"}, time.Second)
	})
	s.awaitTry(c, []string{"b"})
	next := s.wait(s.patient(), c)
	s.mustHold(s.won(impatient), "b")
	s.release(stuck)
	s.won(next)
}

// Half of the callers list their keys in reverse. A deadlock would hang the callers that have no timeout.
func (s *suite) overlappingSetsExclude(timeouts ...time.Duration) {
	var h history
	var workers sync.WaitGroup
	all := []*client{s.client(long), s.client(long), s.client(long)}
	for i := range 6 {
		workers.Go(func() {
			random := rand.New(rand.NewPCG(1, uint64(i)))
			for range 20 {
				names := slices.DeleteFunc(numbered(6), func(string) bool { return random.IntN(2) == 0 })
				if i%2 == 1 {
					slices.Reverse(names)
				}
				timeout := timeouts[random.IntN(len(timeouts))]
				err := h.hold(func() (*lock.Lease, error) {
					lease, err := all[i%len(all)].Take(s.patient(), names, timeout)
					if err == nil && timeout == lock.Forever && len(lease.Tokens()) != len(names) {
						s.Errorf("a wait for %q ended with %v", names, lease.Tokens())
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
	s.check(&h)
	s.awaitNothingStored()
}

// A wide caller wants all the keys, and a narrow caller wants one.
// The narrow callers ask again as soon as they have released, so the keys are hardly ever all free at once.
func (s *suite) wideWaiterIsNotStarved(width, callersEach int, work time.Duration) {
	names := numbered(width)
	narrow := []*client{s.client(long), s.client(long)}
	wide := s.client(long)
	var holds atomic.Int64
	var done atomic.Bool
	var workers sync.WaitGroup
	defer workers.Wait()
	defer done.Store(true)
	for i := range callersEach * width {
		workers.Go(func() {
			for !done.Load() {
				lease, err := narrow[i%2].Acquire(s.patient(), names[i/callersEach])
				if err != nil {
					s.Error(err)
					return
				}
				holds.Add(1)
				time.Sleep(work)
				_ = lease.Release()
			}
		})
	}
	s.eventually("the narrow callers are busy", func() bool { return holds.Load() > int64(max(10, width)) })
	for range 5 {
		before := holds.Load()
		lease := s.take(wide, lock.Forever, names...)
		passed := holds.Load() - before
		s.mustHold(lease, names...)
		s.release(lease)
		if passed > int64(2*width+194) { // up to two were ahead for each name; the rest is room for a slow request
			s.Fatalf("%d narrow callers went before the wide one", passed)
		}
	}
}

// The lease gets only some of the requested keys, after a wait that is longer than its TTL.
func (s *suite) renewalCoversEveryName() {
	a := s.client(short)
	b := s.client(long)
	names := numbered(100)
	stuck := s.acquire(b, names[0])
	lease := s.take(a, short*5/4, names...)
	s.mustHold(lease, names[1:]...)
	time.Sleep(lease.TTL() * 5 / 4)
	s.mustBeLive(lease)
	s.mustHold(s.take(b, 0, names...))
	s.release(stuck)
	s.release(lease)
	s.awaitNothingStored()
}

func (s *suite) lossCoversEveryName() {
	lease := s.take(s.client(short), 0, numbered(100)...)
	s.Erase(s.T, s.prefix)
	stacktest.Receive(s.T, "the loss signal", lease.Lost())
}
