package dashboard

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"shop/internal/clock"
	"shop/loadtest/cluster"
	"shop/loadtest/internal/check"
	"shop/loadtest/internal/workload"
)

// A lesson is a step of the page's guide. One button runs the lesson's sale.
type lesson struct {
	Title string `json:"title"`
	About string `json:"about"`
	// Done is true once a finished sale has demonstrated the lesson.
	Done bool `json:"done"`

	strategy           string
	fencing, hasFreeze bool
	wantVerdict        check.Verdict
}

// guideLease is short, so that a frozen holder loses it early in the sale, whatever `shop up` was started with.
const guideLease milliseconds = 2000

// lessons returns the guide's steps. The steps with a freeze use the first lease strategy whose server is installed.
// The caller holds d.mu.
func (d *Dashboard) lessons() []lesson {
	isNoLock := func(s cluster.Strategy) bool { return s.Kind == cluster.Control && s.NeverBatches }
	isInstalledLease := func(s cluster.Strategy) bool { return s.IsLease() && d.missingServers[s.Server] == nil }
	noLock := d.strategies.Where(isNoLock)[0].Name
	lease := d.strategies.Where(isInstalledLease)[0].Name
	all := []lesson{
		{
			Title: "Sell with no lock", strategy: noLock, wantVerdict: check.Failed,
			About: "Two buyers read the same stock count, and each subtracts one and stores the result. " +
				"The shop oversells: it sells more units than it has.",
		},
		{
			Title: "Freeze the lock's holder", strategy: lease, hasFreeze: true, wantVerdict: check.Failed,
			About: fmt.Sprintf("With %s, the lock is a lease: it expires after %g s unless its holder renews it. "+
				"A frozen holder loses the lease, then resumes and writes a stale count.",
				lease, guideLease.duration().Seconds()),
		},
		{
			Title: "Freeze it with fencing on", strategy: lease, wantVerdict: check.Passed,
			fencing: true, hasFreeze: true,
			About: "Each holder gets a higher number, its fencing token. " +
				"PostgreSQL refuses the write of a holder whose token is no longer the latest.",
		},
	}
	for i, l := range all {
		all[i].Done = slices.ContainsFunc(d.finishedSales, l.wasShownBy)
	}
	return all
}

// wasShownBy reports whether a finished sale had the lesson's strategy and outcome.
func (l lesson) wasShownBy(s sale) bool {
	if s.Strategy != l.strategy || s.verdict != l.wantVerdict {
		return false
	}
	if !l.hasFreeze {
		return true
	}
	hadFreeze := slices.ContainsFunc(s.Events, func(e saleEvent) bool { return e.Kind == freezeEvent })
	hadRefusal := s.Fenced > 0
	return hadFreeze && s.Fencing == l.fencing && hadRefusal == l.fencing
}

// A lessonRequest is the body of POST /lesson.
type lessonRequest struct {
	// Number counts from 1.
	Number int `json:"number"`
}

// runLesson runs a lesson's sale. The sale is small, so that it ends soon. A lesson with a freeze has more stock and
// more buyers, so that the sale outlasts a lease.
func (d *Dashboard) runLesson(ctx context.Context, choice lessonRequest) error {
	var all []lesson
	d.withMutex(func() { all = d.lessons() })
	if choice.Number < 1 || choice.Number > len(all) {
		return errors.New("the guide has no such step")
	}
	l := all[choice.Number-1]
	p := plan{shapeFields: shapeFieldsOf(workload.Hot), Stock: 100, Buyers: 500, Rate: 150}
	p.setup = setup{Strategy: l.strategy, Fencing: true, LeaseMS: d.setup.LeaseMS, WorkMS: 20}
	if l.hasFreeze {
		p.Fencing = l.fencing
		p.LeaseMS = guideLease
		p.Stock, p.Buyers = 1000, 2000
	}
	err := d.switchAndSell(ctx, p)
	if err != nil || !l.hasFreeze {
		return err
	}
	clock.Sleep(ctx, 5*sampleInterval) // so that the chart shows normal selling before the freeze
	return d.freezeHolder(ctx, struct{}{})
}
