// Package locktest is the conformance suite that every lock backend must pass, against a real server.
package locktest

import (
	"crypto/rand"
	"testing"
	"time"

	"shop/internal/lock"
)

// A Target describes the backend under test, and the running servers that it uses.
type Target struct {
	// Servers are the addresses that Open needs. The suite may put proxies in their place.
	Servers []string
	// Open returns a new backend that connects to servers.
	Open func(t *testing.T, servers []string, config lock.Config) lock.Backend

	// CountEntries counts the records that holders and waiters have on the server.
	// A fair backend stores one record for each holder or waiter.
	CountEntries func(t *testing.T, prefix string) int
	// CountStored counts everything that the backend has stored on the server, except its token counters.
	CountStored func(t *testing.T, prefix string) int
	// Erase removes every lock without telling its owner.
	Erase func(t *testing.T, prefix string)
	// SetClockBack changes every lock as if the server's clock had been set back.
	// It is nil for a backend whose expiry does not depend on that clock.
	SetClockBack func(t *testing.T, prefix string, by time.Duration)

	// IsFair says that the backend serves waiters in order of arrival, and that each release wakes one waiter.
	IsFair bool
	// UsesSession says that a lock lasts as long as the client's session, even without renewals, and that the backend
	// treats a disconnect as the loss of the lock.
	UsesSession bool
	// DiscoversServers says that the client finds its servers by itself,
	// so the suite cannot put a proxy in front of them.
	DiscoversServers bool
	// WaitersPoll says that the server sends no release notices, so a waiting client keeps sending requests.
	WaitersPoll bool
}

const (
	// shortTTL is the TTL for tests that wait for a lease to expire. etcd grants no shorter lease.
	shortTTL = 2 * time.Second
	// longTTL is longer than stacktest.WaitTimeout, so that no lease can expire during a test.
	longTTL = 5 * time.Minute
)

// Run runs the whole suite except its slowest tests.
//
// Each lock is tested in full on its usual deployment: the tests of cmd/shop call RunBlackBox, and those of the lock's
// own package call RunWhiteBox. Run is for the lock's other deployments, such as a replicated one.
func Run(t *testing.T, target Target) {
	t.Helper()
	RunBlackBox(t, target)
	runQuickWhiteBox(t, target)
}

// These are the values of the parallel argument of newRunner's function. Tests that keep the processors busy run
// serially, before the others, so that they cannot delay another test's renewals.
const inSeries, inParallel = false, true

// always is the applies argument of a test that every backend must pass.
const always = true

// newRunner returns a function that runs one test as a subtest, with its own key prefix, if applies is true.
func newRunner(t *testing.T, target Target) func(name string, applies, parallel bool, test func(*suite)) {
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

// RunBlackBox runs the tests that use only the Locker's methods. They never call the target's CountEntries,
// CountStored, Erase or SetClockBack, which may be nil.
func RunBlackBox(t *testing.T, target Target) {
	t.Helper()
	run := newRunner(t, target)
	canProxy := !target.DiscoversServers
	run("ExcludesOtherClients", always, inSeries, func(s *suite) {
		s.excludesOtherHolders(contention{clients: 5, goroutinesEach: 2, holdsEach: 15})
	})
	goroutines := 100
	if len(target.Servers) > 1 && target.IsFair {
		// Each goroutine reads the whole queue. Three servers on a small machine are too slow for 100 of them.
		goroutines = 25
	}
	run("ExcludesOtherGoroutines", always, inSeries, func(s *suite) {
		s.excludesOtherHolders(contention{clients: 1, goroutinesEach: goroutines, holdsEach: 200 / goroutines})
	})
	run("EveryClientGetsTurns", always, inSeries, (*suite).everyClientGetsTurns)
	run("MultiKeyWaiterIsNotStarved", always, inSeries, func(s *suite) {
		s.multiKeyWaiterIsNotStarved(singleKeyLoad{keys: 3, callersPerKey: 2, holdTime: 10 * time.Millisecond})
	})

	run("DistinctKeysNeverWait", always, inParallel, (*suite).distinctKeysNeverWait)
	run("ReentryKeepsTheToken", always, inParallel, (*suite).reentryKeepsTheToken)
	run("ReleaseOutlivesTheCallersContext", always, inParallel, (*suite).releaseOutlivesContext)
	run("WatchdogKeepsTheLease", always, inParallel, (*suite).watchdogKeepsTheLease)
	run("FixedLeaseExpires", !target.UsesSession, inParallel, (*suite).fixedLeaseExpires)
	run("TryDoesNotOvertakeAWaiter", always, inParallel, (*suite).tryDoesNotOvertakeAWaiter)
	run("GivingUpUnblocksTheNextWaiter", always, inParallel, (*suite).givingUpUnblocksTheNextWaiter)

	run("DeadHolderIsReplaced", canProxy, inParallel, (*suite).deadHolderIsReplaced)
	run("ShortOutageKeepsTheLease", canProxy && !target.UsesSession, inParallel, (*suite).shortOutageKeepsTheLease)
	run("DisconnectIsALoss", canProxy && target.UsesSession, inParallel, (*suite).disconnectIsALoss)
	run("LostReleaseReplyHarmsNobody", canProxy, inParallel, (*suite).lostReleaseReplyHarmsNobody)
}

// RunWhiteBox runs the tests that inspect the server, or that depend on the backend's algorithm.
func RunWhiteBox(t *testing.T, target Target) {
	t.Helper()
	// These tests send thousands of requests, and test the client more than the server, so Run omits them.
	run := newRunner(t, target)
	run("WaiterForFortyBusyKeysIsNotStarved", !target.IsFair, inSeries, func(s *suite) {
		s.multiKeyWaiterIsNotStarved(singleKeyLoad{keys: 40, callersPerKey: 1, holdTime: 400 * time.Millisecond})
	})
	run("RandomCancellationsLeaveNothing", always, inSeries, (*suite).randomCancellationsLeaveNothing)
	run("ManyKeysLeaveNothing", always, inSeries, (*suite).manyKeysLeaveNothing)
	run("ReleaseWakesOneOfFifty", target.IsFair, inSeries, (*suite).releaseWakesOneOfFifty)
	run("FiftyDeadWaitersCostOneTimeout", target.IsFair, inSeries, (*suite).deadWaitersCostOneTimeout)
	runQuickWhiteBox(t, target)
}

func runQuickWhiteBox(t *testing.T, target Target) {
	t.Helper()
	run := newRunner(t, target)
	canProxy := !target.DiscoversServers
	run("ReleaseWakesAWaiter", !target.IsFair, inSeries, (*suite).releaseWakesAWaiter)
	run("OverlappingSetsNeverDeadlock", always, inSeries, func(s *suite) {
		s.overlappingSetsExclude(lock.Forever)
	})
	run("PartlyAcquiredSetsExclude", always, inSeries, func(s *suite) {
		s.overlappingSetsExclude(0, 3*time.Millisecond, lock.Forever)
	})
	run("AcquiresTheKeysOfTheLargestBatch", always, inSeries, (*suite).acquiresTheKeysOfTheLargestBatch)
	run("ServesInArrivalOrder", target.IsFair, inSeries, (*suite).servesInArrivalOrder)

	run("TokensRise", always, inParallel, (*suite).tokensRise)
	run("TryDoesNotWait", always, inParallel, (*suite).tryDoesNotWait)
	run("CancelledWaiterLeavesNothing", always, inParallel, (*suite).cancelledWaiterLeavesNothing)
	run("LateReleaseIsHarmless", always, inParallel, (*suite).lateReleaseIsHarmless)
	run("ErasedLeaseIsSignalled", always, inParallel, (*suite).erasedLeaseIsSignalled)
	run("WaiterKeepsItsPlace", target.IsFair, inParallel, (*suite).waiterKeepsItsPlace)
	run("WaitOutlastsTheTTL", !target.IsFair, inParallel, (*suite).waitOutlastsTheTTL)

	run("TryTakesWhatIsFree", always, inParallel, (*suite).tryTakesWhatIsFree)
	run("TimeoutOmitsAHeldKey", always, inParallel, (*suite).timeoutOmitsAHeldKey)
	run("RenewalCoversEveryKey", always, inParallel, (*suite).renewalCoversEveryKey)
	run("LossCoversEveryKey", always, inParallel, (*suite).lossCoversEveryKey)

	canSetClock := canProxy && target.SetClockBack != nil
	run("LeaseExpiresAfterClockIsSetBack", canSetClock, inParallel, (*suite).leaseExpiresAfterClockIsSetBack)
	run("DeadWaiterIsSkipped", canProxy && !target.IsFair, inParallel, (*suite).deadWaiterIsSkipped)
	run("StalledServerDoesNotBlockTheCaller", canProxy, inParallel, (*suite).stalledServerDoesNotBlockTheCaller)
	run("LostAcquireReplyLeavesNoOrphan", canProxy, inParallel, (*suite).lostAcquireReplyLeavesNoOrphan)
	run("MissedNoticeIsHarmless", canProxy && !target.WaitersPoll, inParallel, (*suite).missedNoticeIsHarmless)
}
