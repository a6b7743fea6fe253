package report

import (
	"fmt"
	"slices"

	"shop/loadtest/internal/audit"
	"shop/loadtest/internal/trace"
)

// A story is one oversell, beside the same case with the fence on if that was run.
type story struct {
	About string
	Sides []side
}

type side struct {
	Run
	Title string
	Lines []line
}

type line struct {
	At, Instance, Text string
	Decisive           bool
}

func (r Results) story() *story {
	oversold := func(run Run) bool { return run.Oversold > 0 && run.Overlap != nil && run.Strategy != "none" }
	// A later write can overwrite the stale one in turn, and then the steps do not explain the total.
	explained := func(run Run) bool { return run.Oversold >= run.Overlap.Read.Stock-run.Overlap.RivalWrite.Stock }
	i := slices.IndexFunc(r.Runs, func(run Run) bool { return oversold(run) && run.Lease && explained(run) })
	if i < 0 {
		i = slices.IndexFunc(r.Runs, oversold)
	}
	if i < 0 {
		return nil
	}
	broken := r.Runs[i]
	s := &story{Sides: []side{{broken, broken.Label(), tell(*broken.Overlap, broken.Lease)}}}
	if !explained(broken) {
		s.Sides[0].Lines = append(s.Sides[0].Lines, line{At: "later", Text: "Another write overwrote this one in turn, so not all of those units were sold twice."})
	}
	for _, scenario := range r.Scenarios {
		if scenario.Name == broken.Scenario {
			s.About = scenario.About
		}
	}
	twin := broken.Case
	twin.Fencing, twin.Expected = true, audit.Held
	if j := slices.IndexFunc(r.Runs, func(run Run) bool { return run.Case == twin && run.Overlap != nil }); j >= 0 {
		s.Sides = append(s.Sides, side{r.Runs[j], twin.Strategy + ", fence on", tell(*r.Runs[j].Overlap, true)})
	}
	return s
}

func tell(o trace.Overlap, lease bool) []line {
	at := func(step trace.Step, decisive bool, text string) line {
		return line{fmt.Sprintf("%+.3f s", step.Time.Sub(o.Read.Time).Seconds()), step.Instance, text, decisive}
	}
	reads := func(step trace.Step) string {
		if lease {
			return fmt.Sprintf("gets the lock with token %d, and reads %s available.", step.Token, count(step.Stock))
		}
		return fmt.Sprintf("reads %s available.", count(step.Stock))
	}
	lines := []line{at(o.Read, false, reads(o.Read)), at(o.RivalRead, false, reads(o.RivalRead))}
	if o.RivalRead.Time.Before(o.Read.Time) {
		slices.Reverse(lines)
	}
	sold := o.Read.Stock - o.RivalWrite.Stock
	lines = append(lines, at(o.RivalWrite, false, fmt.Sprintf("has sold %s, and writes %s available.", count(sold), count(o.RivalWrite.Stock))))
	stale := fmt.Sprintf("%s available from its old read", count(o.End.Stock))
	if lease {
		stale += fmt.Sprintf(", with token %d", o.End.Token)
	}
	if o.End.Event == "refusal" {
		return append(lines, at(o.End, true, "tries to write "+stale+". Its claim no longer stands, so PostgreSQL refuses. It must read again."))
	}
	return append(lines, at(o.End, true, fmt.Sprintf("writes %s. The %s that %s sold are on sale again.", stale, count(sold), o.RivalWrite.Instance)))
}
