package dashboard

import (
	"strings"
	"testing"
	"time"

	"shop/loadtest/cluster"
	"shop/loadtest/internal/check"
	"shop/loadtest/internal/lab"
	"shop/loadtest/internal/trace"
	"shop/loadtest/internal/workload"
)

func TestASaleThatCouldNotHaveOversoldSaysSo(t *testing.T) {
	const why = "it could not have oversold: no product had more buyers than units"
	s := &sale{Unsafe: true, tally: newTally(10, workload.Hot)}

	s.conclude(lab.Result{Verdict: check.Passed, CouldNotOversell: why}, time.Minute)

	if s.Verdict != "passed" || strings.Join(s.Caveats, "|") != "could not have oversold" {
		t.Errorf("the verdict is %q, with the caveats %q", s.Verdict, s.Caveats)
	}
	remarks := strings.Join(s.Remarks, " ")
	if strings.Count(remarks, "no product had more buyers than units") != 1 {
		t.Errorf("the remarks should give the reason once: %s", remarks)
	}
}

func TestOneInstanceIsSafeOnlyUntilItsMutexIsSwitchedAway(t *testing.T) {
	mutex := cluster.Strategy{Kind: cluster.Control}
	s := &sale{}
	s.ranUnder("a mutex", false)
	if s.expectation(mutex, 1).CannotOversell == "" {
		t.Error("one instance with a mutex is taken to be able to oversell")
	}
	s.ranUnder("no lock", false)
	why := s.expectation(mutex, 1).CannotOversell
	if why != "" {
		t.Errorf("after the switch, %s", why)
	}
}

func TestTheTokenResetsOfManyProductsAreToldOnce(t *testing.T) {
	s := &sale{began: time.Now()}
	s.countFencing(trace.Fencing{Refusals: 1})
	if len(s.Faults) != 0 {
		t.Fatalf("a refusal alone is told as %+v", s.Faults)
	}
	s.countFencing(trace.Fencing{Refusals: 1, TokenResets: 1})
	s.countFencing(trace.Fencing{Refusals: 2, TokenResets: 2})
	if len(s.Faults) != 1 || s.Faults[0].Kind != resetMark {
		t.Errorf("the story is %+v", s.Faults)
	}
}

func TestATokenResetIsNoExcuseForItself(t *testing.T) {
	s := &sale{began: time.Now()}
	s.countFencing(trace.Fencing{Refusals: 1, TokenResets: 1})
	if s.metAFault() {
		t.Error("a token reset alone counts as a fault")
	}
	s.Faults = append(s.Faults, faultMark{Kind: outageMark})
	if !s.metAFault() {
		t.Error("an outage does not count as a fault")
	}
}

func TestAFreezeThatNoLeaseEndedGivesItsReason(t *testing.T) {
	const reason = "the lease, which was 30 s"
	for kind, wantsReason := range map[cluster.Kind]bool{cluster.Lease: true, cluster.Control: false} {
		text := whyNotOvertaken(cluster.Strategy{Kind: kind}, 30*time.Second, 13*time.Second, true)
		if strings.Contains(text, reason) != wantsReason {
			t.Errorf("under a %s: %s", kind, text)
		}
	}
}
