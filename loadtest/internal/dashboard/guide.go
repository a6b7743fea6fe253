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
	// Done says that a finished sale has shown what the lesson is about.
	Done bool `json:"done"`

	strategy        string
	fencing, freeze bool
	shows           check.Verdict
}

// guideLease is short, so that a frozen holder loses it early in the sale, whatever `shop up` was started with.
const guideLease milliseconds = 2000

// lessons returns the guide's steps. The steps with a freeze use the first lease strategy whose server is installed.
// The caller holds d.mu.
func (d *Dashboard) lessons() []lesson {
	isNoLock := func(s cluster.Strategy) bool { return s.Kind == cluster.Control && s.Unbatched }
	isLease := func(s cluster.Strategy) bool { return s.IsLease() && d.missing[s.Server] == nil }
	noLock, lease := d.strategies.Where(isNoLock)[0].Name, d.strategies.Where(isLease)[0].Name
	all := []lesson{
		{
			Title: "Sell with no lock", strategy: noLock, shows: check.Failed,
			About: "Two buyers read the same stock count, and each stores it less one. " +
				"The shop oversells: it sells more units than it has.",
		},
		{
			Title: "Freeze the lock's holder", strategy: lease, freeze: true, shows: check.Failed,
			About: fmt.Sprintf("With %s, the lock is a lease, here of %g s: it expires unless its holder renews it. "+
				"Frozen, the holder loses it, then wakes and writes a stale count.",
				lease, guideLease.duration().Seconds()),
		},
		{
			Title: "Freeze it with fencing on", strategy: lease, fencing: true, freeze: true, shows: check.Passed,
			About: "Each holder gets a higher number, its fencing token. " +
				"PostgreSQL refuses the write of a holder whose token has been overtaken.",
		},
	}
	for i, l := range all {
		all[i].Done = slices.ContainsFunc(d.finished, l.wasShownBy)
	}
	return all
}

func (l lesson) wasShownBy(s sale) bool {
	if s.Strategy != l.strategy || s.verdict != l.shows {
		return false
	}
	froze := slices.ContainsFunc(s.Faults, func(f faultMark) bool { return f.Kind == freezeMark })
	return !l.freeze || froze && s.Fencing == l.fencing && s.Fencing == (s.Fenced > 0)
}

// A lessonChoice is the body of POST /lesson.
type lessonChoice struct {
	// Number counts from 1.
	Number int `json:"number"`
}

// teach runs a lesson's sale. The stock is small, so that the sale ends soon. A lesson with a freeze has more stock, so
// that the sale outlasts a lease.
func (d *Dashboard) teach(ctx context.Context, choice lessonChoice) error {
	var all []lesson
	d.withMutex(func() { all = d.lessons() })
	if choice.Number < 1 || choice.Number > len(all) {
		return errors.New("the guide has no such step")
	}
	l := all[choice.Number-1]
	p := plan{shapeFields: fieldsOf(workload.Hot), Stock: 100, Buyers: 500, Rate: 150}
	p.setup = setup{Strategy: l.strategy, Fencing: true, LeaseMS: d.setup.LeaseMS, WorkMS: 20}
	if l.freeze {
		p.Fencing = l.fencing
		p.LeaseMS = guideLease
		p.Stock, p.Buyers = 1000, 2000
	}
	if err := d.sell(ctx, p); err != nil || !l.freeze {
		return err
	}
	clock.Sleep(ctx, 5*sampleEvery) // for the chart to show a healthy sale first
	return d.freeze(ctx, struct{}{})
}
