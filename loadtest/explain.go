package loadtest

import (
	"slices"
	"strings"

	"shop/loadtest/internal/audit"
	"shop/loadtest/internal/report"
	"shop/loadtest/internal/trace"
)

// This file gives the report what it needs to speak of the runs that were made, and of no others.

// explain keeps the steps of the trace that the run's story is told from.
func (t *trial) explain(run *report.Run) {
	steps, holding := t.trace.Steps(), trace.OneAtATime
	switch t.Strategy {
	case "atomic": // its holds overlap by design, and its writes subtract
		return
	case "none":
		holding = trace.SideBySide
	default:
		run.Overlap = trace.FirstOverlap(steps)
	}
	if run.Verdict == audit.Violated && !run.Fencing {
		run.Account = trace.Explain(steps, holding)
	}
}

// describeStrategies has a line and a lock for each strategy of the runs, also of one that was only part of a mix.
func describeStrategies(runs []report.Run) (lines, locks []report.Fact) {
	for _, s := range strategies {
		if slices.ContainsFunc(runs, func(run report.Run) bool { return slices.Contains(strings.Split(run.Strategy, " + "), s.name) }) {
			lines, locks = append(lines, report.Fact{Name: s.name, Value: s.about}), append(locks, report.Fact{Name: s.name, Value: s.lock})
		}
	}
	return lines, locks
}
