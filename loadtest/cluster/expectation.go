package cluster

import (
	"shop/loadtest/internal/check"
	"shop/loadtest/internal/lab"
)

// Expectation returns the expected outcome of a run under the strategy, with no fault and with fencing on.
func (s Strategy) Expectation(instances int) lab.Expectation {
	want := lab.Expectation{
		Case: lab.Case{
			Strategy:     s.Name,
			Kind:         string(s.Kind),
			NeverBatches: s.NeverBatches,
			Lease:        s.IsLease(),
			Fencing:      s.IsSafe(),
			Renew:        true,
			Expected:     check.Passed,
			MustExclude:  s.IsSafe(),
		},
		Requirements:   check.Requirements{Undisturbed: true},
		WritesSubtract: s.Kind == Conditional,
	}
	if s.IsSafe() {
		return want
	}

	// The strategy "none", which never batches, oversells even with one instance. The strategy "local" oversells only
	// with several instances.
	if s.NeverBatches || instances > 1 {
		want.Expected = check.Failed
	} else {
		want.WhyCannotOversell = "it could not have oversold: there was only one instance, so its mutex was enough"
	}
	return want
}
