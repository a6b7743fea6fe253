// Package locktest is the one suite that every lock backend must pass, against its real server.
package locktest

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"testing"
	"time"

	"shop/internal/lock"
	"shop/loadtest/stack"
	"shop/loadtest/stack/stacktest"
)

// A Target is a backend on a running deployment.
type Target struct {
	// Servers are the addresses that Open needs. The suite may put proxies in their place.
	Servers []string
	Open    func(t *testing.T, servers []string, config lock.Config) lock.Backend

	// Entries counts what holders and waiters have on the server: for a Fair backend, one each.
	Entries func(t *testing.T, prefix string) int
	// Stored counts all that is on the server, but for a fixed set of counters.
	Stored func(t *testing.T, prefix string) int
	// Erase removes every lock behind its owner's back.
	Erase func(t *testing.T, prefix string)
	// PutClockBack leaves every lock as a server whose clock has gone back would have it. It is nil where no such clock is used.
	PutClockBack func(t *testing.T, prefix string, by time.Duration)

	// Fair backends serve in arrival order and wake one waiter a release.
	Fair bool
	// Session backends have no fixed lease, and take a disconnect as a loss.
	Session bool
	// Discovers says that the client finds its servers by itself, so no proxy can stand between.
	Discovers bool
	// Polls says that the server tells a waiting client nothing, so that it is never silent.
	Polls bool
}

const (
	// short is for tests that wait for a lease to run out. etcd grants no less.
	short = 2 * time.Second
	// long outlasts stacktest.Patience, so that what happens in a test cannot be due to expiry.
	long = 5 * time.Minute
)

// Run runs the suite on a further deployment of a lock, such as a replicated one. The table of strategies runs
// RunFromOutside on each lock's usual deployment, and the lock's own package RunFromInside.
func Run(t *testing.T, target Target) {
	t.Helper()
	RunFromOutside(t, target)
	runFromInside(t, target)
}

// Tests that keep the processors busy go first, alone, so as not to starve a watchdog.
const alone, together = false, true

func runner(t *testing.T, target Target) func(name string, applies, parallel bool, test func(*suite)) {
	t.Helper()
	return func(name string, applies, parallel bool, test func(*suite)) {
		if applies {
			t.Run(name, func(t *testing.T) {
				if parallel {
					t.Parallel()
				}
				test(&suite{T: t, Target: target, prefix: "t" + rand.Text()[:12]})
			})
		}
	}
}

// RunFromOutside runs the tests that see only what a caller sees. Of the target they need Servers, Open and Session.
func RunFromOutside(t *testing.T, target Target) {
	t.Helper()
	run, proxied := runner(t, target), !target.Discovers
	run("ExcludesOtherClients", true, alone, func(s *suite) { s.checkHistory(5, 2, 15) })
	goroutines := 100
	if len(target.Servers) > 1 && target.Fair {
		goroutines = 25 // each reads the whole queue, and three members on a small machine cannot answer a hundred at once in time
	}
	run("ExcludesOtherGoroutines", true, alone, func(s *suite) { s.checkHistory(1, goroutines, 200/goroutines) })
	run("EveryClientGetsTurns", true, alone, (*suite).everyClientGetsTurns)
	run("WideWaiterIsNotStarved", true, alone, func(s *suite) { s.wideWaiterIsNotStarved(3, 2, 10*time.Millisecond) })

	run("DistinctNamesNeverWait", true, together, (*suite).distinctNamesNeverWait)
	run("ReentryKeepsTheToken", true, together, (*suite).reentryKeepsTheToken)
	run("ReleaseOutlivesTheCallersContext", true, together, (*suite).releaseOutlivesContext)
	run("WatchdogKeepsTheLease", true, together, (*suite).watchdogKeepsTheLease)
	run("FixedLeaseRunsOut", !target.Session, together, (*suite).fixedLeaseRunsOut)
	run("TryDoesNotJumpAWaiter", true, together, (*suite).tryDoesNotJumpAWaiter)
	run("GivingUpLetsTheNextIn", true, together, (*suite).givingUpLetsTheNextIn)

	run("DeadHolderIsReplaced", proxied, together, (*suite).deadHolderIsReplaced)
	run("ShortOutageKeepsTheLease", proxied && !target.Session, together, (*suite).shortOutageKeepsTheLease)
	run("DisconnectIsALoss", proxied && target.Session, together, (*suite).disconnectIsALoss)
	run("LostReleaseReplyHarmsNobody", proxied, together, (*suite).lostReleaseReply)
}

// RunFromInside runs the tests that look at the server, or that depend on the recipe.
func RunFromInside(t *testing.T, target Target) {
	t.Helper()
	// These take thousands of requests, and concern the client more than the server. One deployment is enough for them.
	run := runner(t, target)
	run("CartOfFortyBusyNamesIsServed", !target.Fair, alone, func(s *suite) { s.wideWaiterIsNotStarved(40, 1, 400*time.Millisecond) })
	run("RandomCancellationsLeaveNothing", true, alone, (*suite).randomCancellationsLeaveNothing)
	run("ManyNamesLeaveNothing", true, alone, (*suite).manyNamesLeaveNothing)
	run("ReleaseWakesOneOfFifty", target.Fair, alone, (*suite).releaseWakesOneOfFifty)
	run("FiftyDeadWaitersCostOneTimeout", target.Fair, alone, (*suite).deadWaitersCostOneTimeout)
	runFromInside(t, target)
}

func runFromInside(t *testing.T, target Target) {
	t.Helper()
	run, proxied := runner(t, target), !target.Discovers
	run("ReleaseWakesAWaiter", !target.Fair, alone, (*suite).releaseWakesAWaiter)
	run("OverlappingSetsNeverDeadlock", true, alone, func(s *suite) { s.overlappingSetsExclude(lock.Forever) })
	run("PartlyWonSetsExclude", true, alone, func(s *suite) { s.overlappingSetsExclude(0, 3*time.Millisecond, lock.Forever) })
	run("TakesTheNamesOfTheLargestBatch", true, alone, (*suite).takesTheNamesOfTheLargestBatch)
	run("ServesInArrivalOrder", target.Fair, alone, (*suite).servesInArrivalOrder)

	run("TokensRise", true, together, (*suite).tokensRise)
	run("TryDoesNotWait", true, together, (*suite).tryDoesNotWait)
	run("CancelledWaiterLeavesNothing", true, together, (*suite).cancelledWaiterLeavesNothing)
	run("LateReleaseIsHarmless", true, together, (*suite).lateReleaseIsHarmless)
	run("ErasedLeaseIsSignalled", true, together, (*suite).erasedLeaseIsSignalled)
	run("WaiterKeepsItsPlace", target.Fair, together, (*suite).waiterKeepsItsPlace)
	run("WaitOutlastsTheTTL", !target.Fair, together, (*suite).waitOutlastsTheTTL)

	run("TryTakesWhatIsFree", true, together, (*suite).tryTakesWhatIsFree)
	run("DeadlineLeavesOutAStuckName", true, together, (*suite).deadlineLeavesOutAStuckName)
	run("RenewalCoversEveryName", true, together, (*suite).renewalCoversEveryName)
	run("LossCoversEveryName", true, together, (*suite).lossCoversEveryName)

	run("DeadHolderIsReplacedAfterTheClockIsPutBack", proxied && target.PutClockBack != nil, together, (*suite).clockIsPutBack)
	run("DeadWaiterIsPassedOver", proxied && !target.Fair, together, (*suite).deadWaiterIsPassedOver)
	run("SilentServerDoesNotHoldTheCaller", proxied, together, (*suite).silentServerDoesNotHoldTheCaller)
	run("LostAcquireReplyLeavesNoOrphan", proxied, together, (*suite).lostAcquireReply)
	run("MissedWakeUpIsMadeGood", proxied && !target.Polls, together, (*suite).missedWakeUp)
}

type suite struct {
	*testing.T
	Target
	prefix string
}

// A client is one process's view: a Locker, and perhaps the network in front of it.
type client struct {
	*lock.Locker
	ttl     time.Duration
	proxies []*stack.Proxy
}

func (s *suite) open(servers []string, ttl time.Duration, renew bool) *client {
	config := lock.Config{Prefix: s.prefix, TTL: ttl}
	c := &client{Locker: lock.New(s.Open(s.T, servers, config), lock.Options{Config: config, Renew: renew}), ttl: ttl}
	s.Cleanup(func() {
		c.set(stack.Up)
		_ = c.Close()
	})
	s.eventually("the server answers", func() bool { return c.Ping(s.patient()) == nil })
	return c
}

func (s *suite) client(ttl time.Duration) *client { return s.open(s.Servers, ttl, true) }

func (s *suite) proxied(ttl time.Duration) *client {
	proxies, addrs := make([]*stack.Proxy, len(s.Servers)), make([]string, len(s.Servers))
	for i, server := range s.Servers {
		proxies[i] = stacktest.Proxy(s.T, server)
		addrs[i] = proxies[i].Addr
	}
	c := s.open(addrs, ttl, true)
	c.proxies = proxies
	return c
}

func (c *client) set(link stack.Link) {
	for _, p := range c.proxies {
		p.Set(link)
	}
}

func (c *client) bytes() (n int64) {
	for _, p := range c.proxies {
		n += p.Bytes()
	}
	return n
}

func (s *suite) patient() context.Context {
	ctx, cancel := context.WithTimeout(s.Context(), stacktest.Patience)
	s.Cleanup(cancel)
	return ctx
}

func (s *suite) eventually(what string, ok func() bool) {
	s.Helper()
	stacktest.Eventually(s.T, what, ok)
}

func (s *suite) awaitEntries(n int) {
	s.Helper()
	s.eventually("the server has the expected holders and waiters", func() bool { return s.Entries(s.T, s.prefix) == n })
}

func (s *suite) awaitNothingStored() {
	s.Helper()
	s.eventually("the server keeps nothing", func() bool { return s.Stored(s.T, s.prefix) == 0 })
}

// mostTries allows a call one mishap, and no habit of them.
const mostTries = 2

// insist repeats a call that timed out under a short TTL. Each request then has a second or a few, which a server on a busy machine can miss.
func (s *suite) insist(c *client, acquire func(context.Context, string) (*lock.Lease, error), name string) (*lock.Lease, error) {
	for ctx, tries := s.patient(), 1; ; tries++ {
		lease, err := acquire(ctx, name)
		timedOut := errors.Is(err, context.DeadlineExceeded) || errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, context.Canceled)
		if !timedOut || c.ttl == long || ctx.Err() != nil || tries == mostTries {
			return lease, err
		}
	}
}

func (s *suite) acquire(c *client, name string) *lock.Lease {
	s.Helper()
	lease := stacktest.Must(s.insist(c, c.Acquire, name))(s.T)
	s.Cleanup(func() { c.set(stack.Up); _ = lease.Release() })
	return lease
}

func (s *suite) release(lease *lock.Lease) {
	s.Helper()
	stacktest.Check(s.T, lease.Release())
}

func (s *suite) mustBeHeld(c *client, name string) {
	s.Helper()
	lease, err := s.insist(c, c.TryAcquire, name)
	if err == nil {
		_ = lease.Release()
	}
	if !errors.Is(err, lock.ErrHeld) {
		s.Fatalf("a try on a held lock returned %v", err)
	}
}

func (s *suite) mustBeLive(lease *lock.Lease) {
	s.Helper()
	select {
	case <-lease.Lost():
		s.Fatal("the lease was signalled as lost")
	default:
	}
}

type outcome struct {
	lease *lock.Lease
	err   error
}

// wait acquires "a" in the background.
func (s *suite) wait(ctx context.Context, c *client) <-chan outcome {
	return s.background(func() (*lock.Lease, error) { return c.Acquire(ctx, "a") })
}

// waitFor takes all the names in the background.
func (s *suite) waitFor(ctx context.Context, c *client, names ...string) <-chan outcome {
	return s.background(func() (*lock.Lease, error) { return c.Take(ctx, names, lock.Forever) })
}

func (s *suite) background(take func() (*lock.Lease, error)) <-chan outcome {
	result, done := make(chan outcome, 1), make(chan *lock.Lease, 1)
	go func() {
		lease, err := take()
		result <- outcome{lease, err}
		done <- lease
	}()
	s.Cleanup(func() {
		if lease := <-done; lease != nil {
			_ = lease.Release()
		}
	})
	return result
}

func (s *suite) won(result <-chan outcome) *lock.Lease {
	s.Helper()
	o := stacktest.Receive(s.T, "the lock", result)
	stacktest.Check(s.T, o.err)
	return o.lease
}
