package chaos

import (
	"slices"
	"time"

	"shop/loadtest/internal/check"
)

// This file judges that the service recovers, and meanwhile sells where it can.

// changed reports whether a call was granted, and is no replay of what had happened before it began.
func (j *judge) changed(c Call) bool {
	effect := j.effects[c.Key]
	return c.Op != CloseKey && c.Granted() && effect != nil && !effect.At.Before(c.Start)
}

func (j *judge) isSale(c Call) bool { return c.Op == Place && j.changed(c) }

// checkRecovery asks that, once the faults have ended, each instance soon sells and can change each product,
// and that no reservation is left, since each was for a few seconds.
func (j *judge) checkRecovery() {
	for _, exit := range j.Exits {
		j.Violate(check.Recovers, "%s", exit)
	}
	healthy := j.LastFaultEnd()
	if healthy.IsZero() {
		return
	}
	for _, instance := range j.Plan.Instances {
		for _, p := range j.Plan.Products {
			wait, ok := j.firstAfter(healthy, func(c Call) bool {
				return c.Instance == instance.Name && bySKU(c.Lines)[p.SKU].Quantity > 0 &&
					(p.SKU != ample || c.Op == Place)
			})
			if !ok || wait > j.Bounds.Resume {
				j.Violate(check.Recovers, "%s granted nothing of %s within %s of the last fault's end",
					instance.Name, p.SKU, j.Bounds.Resume)
			}
		}
	}
	j.Found.Recovery, _ = j.firstAfter(healthy, j.isSale)
	for _, o := range j.placed {
		if o.last().status == Reserved {
			j.Violate(check.Recovers, "order %s never expired", o.id)
		}
	}
}

// firstAfter is the time from a moment to the first granted call that fits.
// A call counts only if its change took effect after that moment.
func (j *judge) firstAfter(moment time.Time, fits func(Call) bool) (wait time.Duration, found bool) {
	for _, c := range j.Calls {
		effect := j.effects[c.Key]
		if c.Granted() && effect != nil && effect.At.After(moment) && fits(c) && (!found || c.End.Sub(moment) < wait) {
			wait, found = c.End.Sub(moment), true
		}
	}
	return wait, found
}

// checkSelling bounds the time between two sales of an instance.
// Time in which a fault affected the instance does not count.
func (j *judge) checkSelling() {
	for _, instance := range j.Plan.Instances {
		j.Checked(check.KeepsSelling, j.faultFreeTime(instance, j.Began, j.LastFaultEnd()) > j.Bounds.Outage)
		sales := []time.Time{j.Began, j.Ended}
		for _, c := range j.Calls {
			if c.Instance == instance.Name && j.isSale(c) && c.End.Before(j.Ended) {
				sales = append(sales, c.End)
			}
		}
		slices.SortFunc(sales, time.Time.Compare)
		for i, from := range sales[:len(sales)-1] {
			if idle := j.faultFreeTime(instance, from, sales[i+1]); idle > j.Bounds.Outage {
				j.Violate(check.KeepsSelling,
					"%s sold nothing from %s on, for %s in which no fault touched it, and the bound is %s",
					instance.Name, from.Format(timeOfDay), idle.Round(time.Millisecond), j.Bounds.Outage)
			}
		}
	}
}

// gracePeriod is how long an instance is still excused after a fault, to notice its end and to connect again.
const gracePeriod = 2 * time.Second

// faultFreeTime is the part of a period in which no fault touched the instance, its lock server or PostgreSQL.
func (j *judge) faultFreeTime(instance Instance, from, to time.Time) (total time.Duration) {
	byStart := func(a, b InjectedFault) int { return a.Start.Compare(b.Start) }
	for _, fault := range slices.SortedFunc(slices.Values(j.Injected), byStart) {
		over := fault.End.Add(gracePeriod)
		if fault.touches(instance) && fault.Start.Before(to) && over.After(from) {
			total += max(0, fault.Start.Sub(from))
			from = over
		}
	}
	return total + max(0, to.Sub(from))
}
