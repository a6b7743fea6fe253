package chaos

import (
	"slices"
	"time"

	"shop/loadtest/internal/check"
)

// This file checks that the service recovers after the faults, and that unaffected instances keep selling during them.

// tookEffect reports whether a call was granted and made a change, as opposed to repeating an earlier call's result.
func (j *judge) tookEffect(c Call) bool {
	effect := j.effects[c.IdempotencyKey]
	return c.Op != CloseIdempotencyKey && c.Granted() && effect != nil && !effect.At.Before(c.Start)
}

// isSale reports whether the call placed a new order.
func (j *judge) isSale(c Call) bool { return c.Op == Place && j.tookEffect(c) }

// checkRecovery checks that no instance exited unexpectedly, and that soon after the last fault each instance sells and
// can change each product. It also checks that no reservation is left, since each had a TTL of a few seconds.
func (j *judge) checkRecovery() {
	for _, exit := range j.Exits {
		j.Violate(check.Recovers, "%s", exit)
	}
	faultsEnded := j.LastFaultEnd()
	if faultsEnded.IsZero() {
		return
	}
	for _, instance := range j.Plan.Instances {
		for _, p := range j.Plan.Products {
			wait, ok := j.timeToFirstGrant(faultsEnded, func(c Call) bool {
				return c.Instance == instance.Name && bySKU(c.Lines)[p.SKU].Quantity > 0 &&
					(p.SKU != ampleSKU || c.Op == Place)
			})
			if !ok || wait > j.Bounds.Resume {
				j.Violate(check.Recovers, "%s granted no request for %s within %s of the last fault's end",
					instance.Name, p.SKU, j.Bounds.Resume)
			}
		}
	}
	j.Finding.Recovery, _ = j.timeToFirstGrant(faultsEnded, j.isSale)
	for _, o := range j.placedOrders {
		if o.last().status == Reserved {
			j.Violate(check.Recovers, "order %s never expired", o.id)
		}
	}
}

// timeToFirstGrant returns the time from a moment to the end of the first matching call that was granted. A call counts
// only if its change took effect after that moment.
func (j *judge) timeToFirstGrant(moment time.Time, matches func(Call) bool) (wait time.Duration, found bool) {
	for _, c := range j.Calls {
		effect := j.effects[c.IdempotencyKey]
		qualifies := c.Granted() && effect != nil && effect.At.After(moment) && matches(c)
		if qualifies && (!found || c.End.Sub(moment) < wait) {
			wait, found = c.End.Sub(moment), true
		}
	}
	return wait, found
}

// checkSelling checks that the gap between two sales of an instance never exceeds Bounds.Outage. Time in which a fault
// affected the instance does not count.
func (j *judge) checkSelling() {
	for _, instance := range j.Plan.Instances {
		j.MarkCheckedIf(check.KeepsSelling, j.faultFreeTime(instance, j.Began, j.LastFaultEnd()) > j.Bounds.Outage)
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
					"%s sold nothing from %s for %s, not counting the time of faults that affected it; the bound is %s",
					instance.Name, from.Format(timeOfDay), idle.Round(time.Millisecond), j.Bounds.Outage)
			}
		}
	}
}

// gracePeriod is how long an instance may take after a fault to notice that the fault has ended, and to reconnect.
const gracePeriod = 2 * time.Second

// faultFreeTime returns the part of a period in which no fault affected the instance, its lock server or PostgreSQL. It
// treats each fault as lasting for a further gracePeriod.
func (j *judge) faultFreeTime(instance Instance, from, to time.Time) (total time.Duration) {
	byStart := func(a, b InjectedFault) int { return a.Start.Compare(b.Start) }
	for _, fault := range slices.SortedFunc(slices.Values(j.Injected), byStart) {
		graceEnd := fault.End.Add(gracePeriod)
		if fault.affects(instance) && fault.Start.Before(to) && graceEnd.After(from) {
			total += max(0, fault.Start.Sub(from))
			from = graceEnd
		}
	}
	return total + max(0, to.Sub(from))
}
