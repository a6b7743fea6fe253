package check

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"shop/loadtest/internal/traffic"
)

// This file checks the liveness invariants: the service recovers after a fault, and it keeps selling.

// Bounds limit the disruption that a scenario's fault may cause. A bound of zero is not checked.
type Bounds struct {
	// Resume limits the time from the end of the fault to the next sale.
	Resume time.Duration
	// Outage limits the time without a sale during the fault. It is set if other instances must keep selling.
	Outage time.Duration
	// OthersLatency limits the median latency of each cart that lacks the fault's target product. It applies from the
	// start of the fault until sales resume.
	OthersLatency time.Duration
}

func (j *judge) checkRecovery() {
	if len(j.StuckInstances) > 0 {
		j.Violate(Recovers, "%s", j.StuckInstances[0])
	}
	if j.Ended.IsZero() {
		return
	}
	j.MarkCheckedIf(Recovers, true)
	recovery, resumed := j.timeToNextSale(j.Ended)
	j.Finding.Recovery = recovery
	switch {
	case !resumed:
		j.Violate(Recovers, "nothing was sold after the fault ended")
	case j.Bounds.Resume > 0 && recovery > j.Bounds.Resume:
		j.Violate(Recovers, "sales resumed %s after the fault ended, and the bound is %s",
			rounded(recovery), j.Bounds.Resume)
	}
}

// timeToNextSale returns the time from a moment to the next sale that the fault could have prevented.
func (j *judge) timeToNextSale(from time.Time) (wait time.Duration, found bool) {
	for _, a := range j.Attempts {
		if a.End.After(from) && j.isSale(a) {
			return a.End.Sub(from), true
		}
	}
	return 0, false
}

// isSale is like ShowsSelling, but excludes a retry whose response may only repeat an earlier attempt's sale.
func (j *judge) isSale(a traffic.Attempt) bool {
	mayHaveSoldEarlier := func(other traffic.Attempt) bool {
		return other.Start.Before(a.Start) && other.Outcome() != traffic.Refused
	}
	return j.ShowsSelling(a) && !slices.ContainsFunc(j.buyers[a.IdempotencyKey].attempts, mayHaveSoldEarlier)
}

func rounded(d time.Duration) time.Duration { return d.Round(time.Millisecond) }

func (j *judge) checkSelling() {
	switch {
	case j.Undisturbed && j.WhyInconclusive != "" && j.Ended.IsZero():
		// The run was cut short, and the service may have been stopped, so there is nothing to check.
	case j.Undisturbed:
		// An overload run is checked here even if it is inconclusive, because it sets Ended. Such a run is
		// inconclusive if its load was too low to overload the service, but the service must still have served that
		// load.
		j.checkUndisturbedSelling()
	case !j.Ended.IsZero():
		j.checkOutage()
		j.checkOtherProducts()
	}
}

// checkUndisturbedSelling checks a run that has no fault, or only an overload. It considers only the attempts before
// the first sold_out.
func (j *judge) checkUndisturbedSelling() {
	inStock := j.Attempts
	if i := slices.IndexFunc(inStock, isSoldOut); i >= 0 {
		inStock = inStock[:i]
	}
	if !j.Ended.IsZero() { // Buyers who arrive after an overload only test the recovery.
		cameLater := func(a traffic.Attempt) bool { return a.Start.After(j.Ended) }
		inStock = slices.DeleteFunc(slices.Clone(inStock), cameLater)
	}

	j.checkStall(inStock)
	if len(inStock) > 0 && j.AllowedStall == 0 {
		j.checkEarlyCollapse(inStock)
		j.checkThroughput(inStock)
		j.whySellingUnproven = j.whySalesProveNothing(inStock)
	}
}

// checkOutage checks the longest time without a sale during the fault against Bounds.Outage.
func (j *judge) checkOutage() {
	if j.Bounds.Outage == 0 {
		return
	}
	j.MarkCheckedIf(KeepsSelling, true)
	lastSale, outage := j.Began, time.Duration(0)
	for _, a := range j.Attempts {
		if a.End.After(lastSale) && a.End.Before(j.Ended) && j.isSale(a) {
			outage = max(outage, a.End.Sub(lastSale))
			lastSale = a.End
		}
	}
	outage = max(outage, j.Ended.Sub(lastSale))
	if outage > j.Bounds.Outage {
		j.Violate(KeepsSelling, "no other instance sold for %s, though only one had failed, and the bound is %s",
			rounded(outage), j.Bounds.Outage)
	}
}

// minSamplesForMedian is the smallest number of latencies whose median is checked.
const minSamplesForMedian = 5

// checkOtherProducts checks the latency of carts without the fault's target product against Bounds.OthersLatency.
func (j *judge) checkOtherProducts() {
	if j.Bounds.OthersLatency == 0 {
		return
	}
	until := j.Ended.Add(j.Finding.Recovery)
	waits := map[string][]time.Duration{}
	for _, b := range j.buyers {
		a := b.attempts[0]
		if !j.SparesCartOf(a) || a.Start.Before(j.Began) || a.Start.After(until) {
			continue
		}
		wait := a.End.Sub(a.Start)
		if !a.IsFinal() { // A quick "busy" did not serve the buyer, so it counts as a wait that exceeds the bound.
			wait = max(wait, until.Sub(a.Start), 2*j.Bounds.OthersLatency)
		}
		cart := strings.Join(a.Cart, ", ")
		waits[cart] = append(waits[cart], wait)
	}
	for _, cart := range slices.Sorted(maps.Keys(waits)) {
		if len(waits[cart]) < minSamplesForMedian {
			continue
		}
		slices.Sort(waits[cart])
		median := waits[cart][len(waits[cart])/2]
		j.MarkCheckedIf(KeepsSelling, true)
		j.Finding.OthersLatency = max(j.Finding.OthersLatency, median)
		if median > j.Bounds.OthersLatency {
			j.Violate(KeepsSelling,
				"buyers of %s, which the fault did not touch, went unserved for a median of %s, and the bound is %s",
				cart, rounded(median), j.Bounds.OthersLatency)
		}
	}
}

const (
	// minLoadDuration is the duration of the shortest load whose throughput is checked. In a shorter load, a brief
	// pause of a busy machine would look like a collapse.
	minLoadDuration = 4 * time.Second
	// minStall is the shortest pause in sales that counts as a stall. A busy machine can cause shorter pauses.
	minStall = 3500 * time.Millisecond
	// minBuyersForRate is the smallest number of buyers from which a rate, a stall or a collapse is judged.
	minBuyersForRate = 12
	// minShareOfBestRate is the fraction of its best throughput that a run must sustain.
	minShareOfBestRate = 0.25
)

// ThroughputRule describes to the user the main requirements of checkThroughput and checkStall.
const ThroughputRule = "If buyers arrive for 4 s or more while units are in stock, " +
	"the last quarter of that time must sell at least a fourth as much as the best quarter, " +
	"and sales must never stop for 3.5 s."

// checkStall looks for a long pause between two sales. Slow batches also leave gaps between sales, so a pause counts
// only if it also lasts at least four times the 10th percentile of the latency, and at least four times AddedBatchTime.
func (j *judge) checkStall(attempts []traffic.Attempt) {
	var latencies []time.Duration
	for _, a := range attempts {
		if isGranted(a) {
			latencies = append(latencies, a.End.Sub(a.Start))
		}
	}
	if len(latencies) < minBuyersForRate {
		return
	}
	slices.Sort(latencies)

	p10 := latencies[len(latencies)/10]
	limit := j.AllowedStall + max(minStall, 4*p10, 4*j.AddedBatchTime)
	if stall := traffic.LongestStall(attempts); stall >= limit {
		j.Violate(KeepsSelling, "nothing was sold for %s, with units in stock and buyers waiting", rounded(stall))
	}
}

// checkEarlyCollapse looks for a run that sold at first, and then failed to serve nearly every buyer in its second
// half. Such a run may have sold too briefly for checkThroughput to measure its best rate.
func (j *judge) checkEarlyCollapse(attempts []traffic.Attempt) {
	began := traffic.EarliestStart(attempts)
	half := attempts[len(attempts)-1].End.Sub(began) / 2
	var early, late tally
	for _, a := range attempts {
		if a.End.Sub(began) < half {
			early.add(a)
		} else {
			late.add(a)
		}
	}
	if half >= minLoadDuration && late.isMostlyUnserved() && 3*late.sold < early.sold {
		j.Violate(KeepsSelling,
			"%d buyers were served in the first half (%s) and %d in the second, "+
				"while %d were turned away with units in stock",
			early.sold, half.Round(100*time.Millisecond), late.sold, late.unserved)
	}
}

// A tally counts the attempts that were granted, and those that were answered without a decision, such as "busy". It
// does not count an attempt that got no response.
type tally struct{ sold, unserved int }

func (t *tally) add(a traffic.Attempt) {
	if isGranted(a) {
		t.sold++
	} else if a.IsUndecided() {
		t.unserved++
	}
}

// isMostlyUnserved reports whether a significant number of attempts went unserved, and at least ten for each sale.
func (t tally) isMostlyUnserved() bool { return t.unserved >= max(minBuyersForRate, 10*t.sold) }

// whySalesProveNothing returns the reason why a run that met every bound still does not prove that the service keeps
// selling, or "".
func (j *judge) whySalesProveNothing(attempts []traffic.Attempt) string {
	var all tally
	byURL := map[string]tally{}
	for _, a := range attempts {
		instance := byURL[a.URL]
		instance.add(a)
		byURL[a.URL] = instance
		all.add(a)
	}
	soldLittle := all.sold < 4*minBuyersForRate
	length := attempts[len(attempts)-1].End.Sub(traffic.EarliestStart(attempts))
	if soldLittle && time.Duration(all.sold)*j.AddedBatchTime > length/4 {
		return "" // The simulated work and latency explain the low sales.
	}
	for _, url := range slices.Sorted(maps.Keys(byURL)) {
		if instance := byURL[url]; instance.sold == 0 && instance.isMostlyUnserved() && all.sold > 0 {
			return fmt.Sprintf("%s turned away all its %d buyers, with units in stock; see its /readyz and its log",
				url, instance.unserved)
		}
	}
	if !j.wasChecked(KeepsSelling) && all.isMostlyUnserved() && all.sold > 0 && soldLittle {
		return fmt.Sprintf("only %d buyers were served, and %d were turned away with units in stock",
			all.sold, all.unserved)
	}
	return ""
}

// checkThroughput divides the time in which buyers arrived into quarters, and compares the sales of the last quarter
// with those of the best quarter.
func (j *judge) checkThroughput(attempts []traffic.Attempt) {
	const quarters, slotsPerQuarter = 4, 10
	began, lastArrival := traffic.EarliestStart(attempts), time.Time{}
	for _, a := range attempts {
		// Only first attempts count as arrivals, because retries continue after the load has ended.
		if a.Start.After(lastArrival) && a.Start.Equal(j.buyers[a.IdempotencyKey].attempts[0].Start) {
			lastArrival = a.Start
		}
	}
	length := lastArrival.Sub(began)
	if length < minLoadDuration {
		return
	}
	var sales [quarters][slotsPerQuarter]int
	slotLength := length / (quarters * slotsPerQuarter)
	for _, a := range attempts {
		slot := int(a.End.Sub(began) / slotLength)
		if isGranted(a) && slot < quarters*slotsPerQuarter {
			sales[slot/slotsPerQuarter][slot%slotsPerQuarter]++
		}
	}
	best, last := 0, 0
	for _, quarter := range sales {
		sold, slotsWithSales := 0, 0
		for _, n := range quarter {
			sold += n
			slotsWithSales += min(n, 1)
		}
		last = sold
		// A quarter whose sales came in a few large batches does not count as the best. Batches that far apart could
		// leave the last quarter with no sale, although the service is working.
		if slotsWithSales >= slotsPerQuarter/2 {
			best = max(best, sold)
		}
	}
	if best < minBuyersForRate {
		return
	}
	j.MarkCheckedIf(KeepsSelling, true)
	if float64(last) < minShareOfBestRate*float64(best) {
		seconds := length.Seconds() / quarters
		j.Violate(KeepsSelling, "sales fell from %.0f a second to %.1f, with units in stock and buyers waiting",
			float64(best)/seconds, float64(last)/seconds)
	}
}
