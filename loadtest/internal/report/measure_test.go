package report_test

import (
	"strings"
	"testing"

	"shop/loadtest/internal/audit"
	"shop/loadtest/internal/report"
	"shop/loadtest/internal/traffic"
)

func TestOnlyALostUpdateIsTheExpectedViolation(t *testing.T) {
	lost := audit.Books{"p": {Stocked: 1, Available: 2}}
	for name, c := range map[string]struct {
		record   audit.Record
		surprise bool
	}{
		"a lost update":        {audit.Record{Stocked: 1, Books: lost}, false},
		"its fault was missed": {audit.Record{Stocked: 1, Books: lost, Doubt: "the fault did not land"}, true},
		"it only hung":         {audit.Record{Stocked: 1, Stuck: []string{"A still answers 503"}}, true},
	} {
		if run := report.Measure(report.Case{Expected: audit.Violated}, c.record); run.Surprise() != c.surprise {
			t.Errorf("%s: %s", name, run.Outcome())
		}
	}
}

func TestLowRateKeepsItsFraction(t *testing.T) {
	run := report.Run{Case: report.Case{Strategy: "pg-row", Expected: audit.Held}, Verdict: audit.Held}
	run.SetSpeed(traffic.Speed{PerSecond: 1 / 0.6})
	if said := (report.Results{Runs: []report.Run{run}}).Findings()[0]; run.OrdersPerS != 1.67 || !strings.Contains(said, "at 1.7 orders a second") {
		t.Errorf("%v a second, told as %q", run.OrdersPerS, said)
	}
}
