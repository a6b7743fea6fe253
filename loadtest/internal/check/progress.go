package check

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"shop/loadtest/internal/traffic"
)

// This file judges that the service resumes after a fault, and goes on selling.

// Bounds are what a scenario allows its fault to cost. A zero bound is not judged.
type Bounds struct {
	// Resume is the time from the end of the fault to the next sale.
	Resume time.Duration
	// Outage is the longest time without a sale, where other instances must sell while the fault lasts.
	Outage time.Duration
	// OthersLatency is the median latency of any one cart of other products, from the fault's start until sales resume.
	OthersLatency time.Duration
}

func (j *judge) checkRecovery() {
	if len(j.Stuck) > 0 {
		j.Violate(Recovers, "%s", j.Stuck[0])
	}
	if j.Ended.IsZero() {
		return
	}
	j.Checked(Recovers, true)
	recovery, resumed := j.nextSale(j.Ended)
	j.Found.Recovery = recovery
	switch {
	case !resumed:
		j.Violate(Recovers, "nothing was sold after the fault ended")
	case j.Bounds.Resume > 0 && recovery > j.Bounds.Resume:
		j.Violate(Recovers, "sales resumed %s after the fault ended, and the bound is %s",
			rounded(recovery), j.Bounds.Resume)
	}
}

// nextSale is the time from a moment to the next sale that the fault could have prevented.
func (j *judge) nextSale(from time.Time) (wait time.Duration, found bool) {
	for _, a := range j.Attempts {
		if a.End.After(from) && j.isSale(a) {
			return a.End.Sub(from), true
		}
	}
	return 0, false
}

// isSale is ShowsSelling, except for a retry that may be the replay of an older sale.
func (j *judge) isSale(a traffic.Attempt) bool {
	mayRepeat := func(other traffic.Attempt) bool {
		return other.Start.Before(a.Start) && other.Outcome() != traffic.Refused
	}
	return j.ShowsSelling(a) && !slices.ContainsFunc(j.buyers[a.Key].attempts, mayRepeat)
}

func rounded(d time.Duration) time.Duration { return d.Round(time.Millisecond) }

func (j *judge) checkSelling() {
	switch {
	case j.Undisturbed && j.WhyInconclusive != "" && j.Ended.IsZero():
	// The service may be gone, so nothing is judged. A flood sets Ended, and is judged even if it fell short.
	case j.Undisturbed:
		j.checkUndisturbedSelling()
	case !j.Ended.IsZero():
		j.checkOutage()
		j.checkOtherProducts()
	}
}

// checkUndisturbedSelling judges the attempts that were made while there was stock.
func (j *judge) checkUndisturbedSelling() {
	inStock := j.Attempts
	if i := slices.IndexFunc(inStock, soldOut); i >= 0 {
		inStock = inStock[:i]
	}
	if !j.Ended.IsZero() { // Buyers who come after a flood only show the recovery.
		cameLater := func(a traffic.Attempt) bool { return a.Start.After(j.Ended) }
		inStock = slices.DeleteFunc(slices.Clone(inStock), cameLater)
	}

	j.checkStall(inStock)
	if len(inStock) > 0 && j.AllowedStall == 0 {
		j.checkStandstill(inStock)
		j.checkThroughput(inStock)
		j.whySellingUnproven = j.explainLowSales(inStock)
	}
}

func (j *judge) checkOutage() {
	if j.Bounds.Outage == 0 {
		return
	}
	j.Checked(KeepsSelling, true)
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

// fewestForMedian is the fewest latencies whose median is judged.
const fewestForMedian = 5

func (j *judge) checkOtherProducts() {
	if j.Bounds.OthersLatency == 0 {
		return
	}
	until := j.Ended.Add(j.Found.Recovery)
	waits := map[string][]time.Duration{}
	for _, b := range j.buyers {
		a := b.attempts[0]
		if !j.WantsOtherProducts(a) || a.Start.Before(j.Began) || a.Start.After(until) {
			continue
		}
		wait := a.End.Sub(a.Start)
		if !a.IsFinal() { // a quick "busy" is no better than a long wait
			wait = max(wait, until.Sub(a.Start), 2*j.Bounds.OthersLatency)
		}
		cart := strings.Join(a.Cart, ", ")
		waits[cart] = append(waits[cart], wait)
	}
	for _, cart := range slices.Sorted(maps.Keys(waits)) {
		if len(waits[cart]) < fewestForMedian {
			continue
		}
		slices.Sort(waits[cart])
		median := waits[cart][len(waits[cart])/2]
		j.Checked(KeepsSelling, true)
		j.Found.OthersLatency = max(j.Found.OthersLatency, median)
		if median > j.Bounds.OthersLatency {
			j.Violate(KeepsSelling,
				"buyers of %s, which the fault did not touch, went unserved for a median of %s, and the bound is %s",
				cart, rounded(median), j.Bounds.OthersLatency)
		}
	}
}

const (
	// shortestLoad is the shortest load whose throughput is judged.
	// In a shorter load, a brief pause of a busy machine would look like a collapse.
	shortestLoad = 4 * time.Second
	// shortestStall is the shortest pause that is not put down to a busy machine.
	shortestStall = 3500 * time.Millisecond
	// fewestBuyers is the fewest buyers from whom a rate is worked out.
	fewestBuyers = 12
	// collapse is the share of its best rate under which a sale has not kept selling.
	collapse = 0.25
)

// ThroughputRule says what checkThroughput, checkStall and checkStandstill ask.
const ThroughputRule = "If buyers come for 4 s or more with units in stock, " +
	"the last quarter of that time must sell at least a quarter of what the best did, " +
	"and sales must never stop for 3.5 s."

// checkStall finds a pause after which sales went on. Slow work also leaves gaps between batches.
// So a pause counts only if it is also long compared with the latency of the quickest sales.
func (j *judge) checkStall(attempts []traffic.Attempt) {
	var latencies []time.Duration
	for _, a := range attempts {
		if granted(a) {
			latencies = append(latencies, a.End.Sub(a.Start))
		}
	}
	if len(latencies) < fewestBuyers {
		return
	}
	slices.Sort(latencies)

	limit := j.AllowedStall + max(shortestStall, 4*latencies[len(latencies)/10], 4*j.AddedToBatch)
	if stall := traffic.LongestStall(attempts); stall >= limit {
		j.Violate(KeepsSelling, "nothing was sold for %s, with units in stock and buyers waiting", rounded(stall))
	}
}

// checkStandstill finds a run that sold something, and then turned nearly everyone away for half its time.
// Such a run may have sold too briefly for checkThroughput to know its best rate.
func (j *judge) checkStandstill(attempts []traffic.Attempt) {
	began := traffic.Began(attempts)
	half := attempts[len(attempts)-1].End.Sub(began) / 2
	var early, late tally
	for _, a := range attempts {
		if a.End.Sub(began) < half {
			early.add(a)
		} else {
			late.add(a)
		}
	}
	if half >= shortestLoad && late.isShutOut() && 3*late.sold < early.sold {
		j.Violate(KeepsSelling,
			"%d were served in the first %s and %d in the last, while %d buyers were turned away with units in stock",
			early.sold, half.Round(100*time.Millisecond), late.sold, late.turnedAway)
	}
}

// A tally counts buyers who came while there was stock.
type tally struct{ sold, turnedAway int }

func (t *tally) add(a traffic.Attempt) {
	if granted(a) {
		t.sold++
	} else if a.IsUndecided() {
		t.turnedAway++
	}
}

// isShutOut reports whether nearly all buyers were turned away.
func (t tally) isShutOut() bool { return t.turnedAway >= max(fewestBuyers, 10*t.sold) }

// explainLowSales says why a run that broke no bound still does not show that the service sells, or returns "".
func (j *judge) explainLowSales(attempts []traffic.Attempt) string {
	var all tally
	byURL := map[string]tally{}
	for _, a := range attempts {
		instance := byURL[a.URL]
		instance.add(a)
		byURL[a.URL] = instance
		all.add(a)
	}
	soldLittle := all.sold < 4*fewestBuyers
	length := attempts[len(attempts)-1].End.Sub(traffic.Began(attempts))
	if soldLittle && time.Duration(all.sold)*j.AddedToBatch > length/4 {
		return "" // batches that were asked to be this slow could not have sold much more
	}
	for _, url := range slices.Sorted(maps.Keys(byURL)) {
		if instance := byURL[url]; instance.sold == 0 && instance.isShutOut() && all.sold > 0 {
			return fmt.Sprintf("%s turned away all its %d buyers, with units in stock; see its /readyz and its log",
				url, instance.turnedAway)
		}
	}
	if !j.wasChecked(KeepsSelling) && all.isShutOut() && all.sold > 0 && soldLittle {
		return fmt.Sprintf("only %d were served, and %d buyers were turned away with units in stock",
			all.sold, all.turnedAway)
	}
	return ""
}

// checkThroughput compares the last quarter of the time in which buyers came with the best quarter.
func (j *judge) checkThroughput(attempts []traffic.Attempt) {
	const quarters, moments = 4, 10
	began, lastArrival := traffic.Began(attempts), time.Time{}
	for _, a := range attempts {
		// Retries come after the load, at a rate of their own.
		if a.Start.After(lastArrival) && a.Start.Equal(j.buyers[a.Key].attempts[0].Start) {
			lastArrival = a.Start
		}
	}
	length := lastArrival.Sub(began)
	if length < shortestLoad {
		return
	}
	var sales [quarters][moments]int
	for _, a := range attempts {
		if moment := int(a.End.Sub(began) / (length / (quarters * moments))); granted(a) && moment < quarters*moments {
			sales[moment/moments][moment%moments]++
		}
	}
	best, last := 0, 0
	for _, quarter := range sales {
		sold, busy := 0, 0
		for _, n := range quarter {
			sold += n
			busy += min(n, 1)
		}
		last = sold
		// A quarter with a few large batches has no rate: the next quarter may fall between two batches.
		if busy >= moments/2 {
			best = max(best, sold)
		}
	}
	if best < fewestBuyers {
		return
	}
	j.Checked(KeepsSelling, true)
	if seconds := length.Seconds() / quarters; float64(last) < collapse*float64(best) {
		j.Violate(KeepsSelling, "sales fell from %.0f a second to %.1f, with units in stock and buyers waiting",
			float64(best)/seconds, float64(last)/seconds)
	}
}
