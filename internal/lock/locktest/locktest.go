// Package locktest is the one suite that every lock backend must pass, against its real server.
package locktest

import (
	"crypto/rand"
	"testing"
	"time"

	"shop/internal/lock"
)

// A Target is a backend on a running deployment.
type Target struct {
	// Servers are the addresses that Open needs. The suite may put proxies in their place.
	Servers []string
	Open    func(t *testing.T, servers []string, config lock.Config) lock.Backend

	// Entries counts the records that holders and waiters have on the server. A Fair backend stores one for each.
	Entries func(t *testing.T, prefix string) int
	// Stored counts everything on the server except a fixed set of counters.
	Stored func(t *testing.T, prefix string) int
	// Erase removes every lock without telling its owner.
	Erase func(t *testing.T, prefix string)
	// PutClockBack changes every lock as if the server's clock had been put back.
	// It is nil for a backend whose expiry does not depend on that clock.
	PutClockBack func(t *testing.T, prefix string, by time.Duration)

	// Fair says that the backend serves waiters in order of arrival, and that each release wakes one waiter.
	Fair bool
	// Session says that the backend has no fixed lease, and treats a disconnect as the loss of the lock.
	Session bool
	// Discovers says that the client finds its servers by itself, so the suite cannot put a proxy in front of them.
	Discovers bool
	// Polls says that the server sends no notices, so a waiting client keeps sending requests.
	Polls bool
}

const (
	// short is the TTL for tests that wait for a lease to expire. etcd grants no shorter lease.
	short = 2 * time.Second
	// long outlasts stacktest.Patience, so that what happens in a test cannot be due to expiry.
	long = 5 * time.Minute
)

// Run runs the suite on an additional deployment of a lock, such as a replicated deployment.
// On a lock's usual deployment, the tests of the strategy table call RunFromOutside,
// and the tests of the lock's own package call RunFromInside.
func Run(t *testing.T, target Target) {
	t.Helper()
	RunFromOutside(t, target)
	runFromInside(t, target)
}

// These are the values of a runner's parallel argument.
// Tests that keep the processors busy go first and alone, so as not to starve a watchdog.
const alone, together = false, true

// runner returns a function that runs one test as a subtest with a prefix of its own, if the test applies to target.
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
	run := runner(t, target)
	proxied := !target.Discovers
	run("ExcludesOtherClients", true, alone, func(s *suite) { s.checkHistory(5, 2, 15) })
	goroutines := 100
	if len(target.Servers) > 1 && target.Fair {
		// Each goroutine reads the whole queue. Three members on a small machine cannot answer a hundred in time.
		goroutines = 25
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
	run("CartOfFortyBusyNamesIsServed", !target.Fair, alone, func(s *suite) {
		s.wideWaiterIsNotStarved(40, 1, 400*time.Millisecond)
	})
	run("RandomCancellationsLeaveNothing", true, alone, (*suite).randomCancellationsLeaveNothing)
	run("ManyNamesLeaveNothing", true, alone, (*suite).manyNamesLeaveNothing)
	run("ReleaseWakesOneOfFifty", target.Fair, alone, (*suite).releaseWakesOneOfFifty)
	run("FiftyDeadWaitersCostOneTimeout", target.Fair, alone, (*suite).deadWaitersCostOneTimeout)
	runFromInside(t, target)
}

func runFromInside(t *testing.T, target Target) {
	t.Helper()
	run := runner(t, target)
	proxied := !target.Discovers
	run("ReleaseWakesAWaiter", !target.Fair, alone, (*suite).releaseWakesAWaiter)
	run("OverlappingSetsNeverDeadlock", true, alone, func(s *suite) { s.overlappingSetsExclude(lock.Forever) })
	run("PartlyWonSetsExclude", true, alone, func(s *suite) {
		s.overlappingSetsExclude(0, 3*time.Millisecond, lock.Forever)
	})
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

	usesClock := target.PutClockBack != nil
	run("DeadHolderIsReplacedAfterTheClockIsPutBack", proxied && usesClock, together, (*suite).clockIsPutBack)
	run("DeadWaiterIsPassedOver", proxied && !target.Fair, together, (*suite).deadWaiterIsPassedOver)
	run("SilentServerDoesNotHoldTheCaller", proxied, together, (*suite).silentServerDoesNotHoldTheCaller)
	run("LostAcquireReplyLeavesNoOrphan", proxied, together, (*suite).lostAcquireReply)
	run("MissedWakeUpIsMadeGood", proxied && !target.Polls, together, (*suite).missedWakeUp)
}
