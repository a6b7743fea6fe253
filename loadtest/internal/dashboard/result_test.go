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
	s := &sale{IsUnsafe: true, tally: newTally(10, workload.Hot)}

	s.setResult(lab.Result{Verdict: check.Passed, CouldNotOversell: why}, time.Minute)

	if s.Verdict != "passed" || strings.Join(s.Caveats, "|") != "could not have oversold" {
		t.Errorf("the verdict is %q, with the caveats %q", s.Verdict, s.Caveats)
	}
	remarks := strings.Join(s.Remarks, " ")
	if strings.Count(remarks, "no product had more buyers than units") != 1 {
		t.Errorf("the remarks should give the reason once: %s", remarks)
	}
}

func TestOneInstanceWithAMutexIsSafeOnlyUntilTheStrategyChanges(t *testing.T) {
	mutex := cluster.Strategy{Kind: cluster.Control}
	s := &sale{}
	s.recordStrategy("a mutex", false)
	if s.expectation(mutex, 1).WhyCannotOversell == "" {
		t.Error("WhyCannotOversell is empty for one instance with a mutex")
	}
	s.recordStrategy("no lock", false)
	why := s.expectation(mutex, 1).WhyCannotOversell
	if why != "" {
		t.Errorf("WhyCannotOversell = %q after the switch, want it empty", why)
	}
}

func TestTheTokenResetsOfManyProductsAreOneEvent(t *testing.T) {
	s := &sale{began: time.Now()}
	s.countFencing(trace.FencingCounts{Refusals: 1})
	if len(s.Events) != 0 {
		t.Fatalf("a refusal without a token reset added the events %+v", s.Events)
	}
	s.countFencing(trace.FencingCounts{Refusals: 1, TokenResets: 1})
	s.countFencing(trace.FencingCounts{Refusals: 2, TokenResets: 2})
	if len(s.Events) != 1 || s.Events[0].Kind != tokenResetEvent {
		t.Errorf("the events are %+v, want one token reset", s.Events)
	}
}

func TestATokenResetDoesNotCountAsAFault(t *testing.T) {
	s := &sale{began: time.Now()}
	s.countFencing(trace.FencingCounts{Refusals: 1, TokenResets: 1})
	if s.hadFault() {
		t.Error("a token reset alone counts as a fault")
	}
	s.Events = append(s.Events, saleEvent{Kind: outageEvent})
	if !s.hadFault() {
		t.Error("an outage does not count as a fault")
	}
}

func TestAFreezeShorterThanTheLeaseMentionsTheLease(t *testing.T) {
	const reason = "the lease, which was 30 s"
	for kind, wantsReason := range map[cluster.Kind]bool{cluster.Lease: true, cluster.Control: false} {
		text := whyNoOtherWrite(cluster.Strategy{Kind: kind}, 30*time.Second, 13*time.Second, true)
		if strings.Contains(text, reason) != wantsReason {
			t.Errorf("under a %s: %s", kind, text)
		}
	}
}
