package e2e_test

import (
	"testing"

	"golang.org/x/sync/errgroup"
)

// On an overloaded machine, a run could exceed its time limits, or a lease could expire with no fault. So TestLab is
// not parallel, which makes it end before the parallel tests start, and it runs only two subtests at a time.
// They start in the order of the list, which has the long ones first so that none is left to run alone.
func TestLab(t *testing.T) {
	var running errgroup.Group
	running.SetLimit(2)
	for _, c := range []struct {
		name string
		test func(*testing.T)
	}{
		{"Dashboard", testDashboard},
		{"CheckFindsWhatBreaksRecipesOfEachKind", checkFindsWhatBreaksRecipes},
		{"DemoShowsWhoOversellsInAReport", demoShowsWhoOversells},
		{"LearnPagesOnRedisRun", runsLearnPages("[1-4]")},
		{"LaterLearnPagesRun", runsLearnPages("[5-9]")},
		// The pages in docs/1-learn run the other faults: crash, slow, failover and clock.
		{"DemoInjectsFaultsOfServers", demoWithFaults("redlock",
			"partition,wipe,db-crash,switch",
			"violated held  violated held  held held  violated held")},
		{"DemoInjectsFaultsOfTheDatabase", demoWithFaults("redis",
			"stuck,overload,db-partition,db-failover,db-failover-lagging",
			"held held held held violated")},
		{"ManualsCheckFailsShopOnlyWithFencingOff", manualsCheckFailsShopOnlyWithFencingOff},
		{"DemoLeavesUsersServersUnchanged", demoLeavesUsersServersUnchanged},
		{"OverloadProvesNothingIfTheGeneratorWasTheLimit", overloadIsInconclusiveIfGeneratorLimited},
		{"LoadtestSaysThatALeaseWasLost", loadtestSaysThatALeaseWasLost},
		{"ChaosPassesThroughACommitOfUnknownOutcome", chaosPassesThroughAnUnknownOutcome},
		{"ChaosFailsAShopThatCallsAnUnknownOutcomeARefusal", chaosDetectsFalseRefusals},
		{"ChaosFailsInstancesWithoutALockAndKeepsTheHistory", chaosFailsInstancesWithoutALock},
	} {
		running.Go(func() error {
			t.Run(c.name, c.test)
			return nil
		})
	}
	_ = running.Wait() // a failure has been reported through t
}
