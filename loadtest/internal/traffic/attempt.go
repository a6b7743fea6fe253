// Package traffic sends the requests of simulated buyers with vegeta, and records the response to each. A Sale, with a
// capital, is a whole flash sale. In the measurements, "a sale" is one granted attempt.
package traffic

import (
	"net/http"
	"slices"
	"strings"
	"syscall"
	"time"
)

// An Outcome is what a buyer knows after an attempt.
type Outcome int

// The outcomes. The outcome is Unknown if no response came, or if the response neither grants nor refuses the order, as
// with a 504. An Unsent request never left this machine.
const (
	Unknown Outcome = iota
	Granted
	Refused
	Unsent
)

// An Attempt is one request for one unit of each product in its cart.
type Attempt struct {
	// IdempotencyKey is also the buyer's name and customer id, so that the order can be found in the ledger. The
	// retries of a request share it.
	IdempotencyKey string
	Cart           []string
	// URL is the instance's base URL.
	URL        string
	Start, End time.Time
	// Status is 0 if no answer came.
	Status int
	// Code is the error code in the response, if it has one.
	Code    string
	OrderID string
	// ExhaustedResource is what this machine had run out of, if it could not send the request.
	ExhaustedResource string
	// Reply is the original response of a service other than shop. Status is then the status that shop would have used.
	Reply *Reply
}

// Outcome classifies the attempt. vegeta's own classification is not used, since it counts a refusal as a failure.
func (a Attempt) Outcome() Outcome {
	switch {
	case a.ExhaustedResource != "":
		return Unsent
	case a.Status == http.StatusCreated:
		return Granted
	case a.Status/100 == 4:
		return Refused
	case a.Status == http.StatusServiceUnavailable && a.Code != "": // A 503 without a code is not from shop.
		return Refused
	}
	return Unknown
}

// IsFinal reports whether the response settles the outcome of its idempotency key, even if an earlier attempt's outcome
// is unknown. That is true of 201 and 409.
func (a Attempt) IsFinal() bool {
	return a.Status == http.StatusCreated || a.Status == http.StatusConflict
}

// IsUndecided reports whether the service answered without deciding, as when it is busy.
func (a Attempt) IsUndecided() bool { return a.Status != 0 && !a.IsFinal() }

// exhaustedResource returns the name of the resource whose lack caused an error, or "" for any other error.
// It takes the error's text, since that is all that vegeta keeps.
func exhaustedResource(failure string) string {
	switch {
	case strings.Contains(failure, syscall.EMFILE.Error()):
		return "open files (see ulimit -n)"
	case strings.Contains(failure, syscall.EADDRNOTAVAIL.Error()):
		return "local ports"
	}
	return ""
}

// A Speed is the throughput and latency of some attempts.
type Speed struct {
	PerSecond float64
	P50, P99  time.Duration
	// AllPerSecond counts the requests of every outcome, over the same time.
	AllPerSecond float64
	// ServedPerSecond counts the requests that were granted, or told that the product is sold out.
	ServedPerSecond float64
}

// Measure returns the speed of the attempts that ended between from and to. PerSecond, P50 and P99 cover only the
// attempts with the given outcome.
func Measure(attempts []Attempt, outcome Outcome, from, to time.Time) Speed {
	var latencies []time.Duration
	all, served := 0, 0
	for _, a := range attempts {
		if a.Outcome() == Unsent || a.End.Before(from) || a.End.After(to) {
			continue
		}
		all++
		if a.Outcome() == Granted || a.Code == "sold_out" {
			served++
		}
		if a.Outcome() == outcome {
			latencies = append(latencies, a.End.Sub(a.Start))
		}
	}
	if !to.After(from) {
		return Speed{}
	}
	n, seconds := len(latencies), to.Sub(from).Seconds()
	speed := Speed{
		PerSecond:       float64(n) / seconds,
		AllPerSecond:    float64(all) / seconds,
		ServedPerSecond: float64(served) / seconds,
	}
	slices.Sort(latencies)
	if n > 0 {
		speed.P50, speed.P99 = latencies[n/2], latencies[n*99/100]
	}
	return speed
}

// MeasureBatches is like Measure for granted attempts, but first moves each end of the window back to the last sale
// before it. Sales come in batches, so a window with arbitrary ends could count one batch too many or too few. For
// example, with a batch every second, a window of 2.5 seconds has either two or three batches.
//
// The end is not moved if sales had stopped, since leaving that time out would overstate the rate. Sales count as
// stopped if the time since the last one is more than twice the longest gap between two sales.
func MeasureBatches(attempts []Attempt, from, to time.Time) Speed {
	var sales []time.Time
	for _, a := range attempts {
		if a.Outcome() == Granted && !a.End.After(to) {
			sales = append(sales, a.End)
		}
	}
	if len(sales) == 0 {
		return Speed{}
	}
	slices.SortFunc(sales, time.Time.Compare)
	start, longestGap := from, time.Duration(0)
	for i, sale := range sales {
		if !sale.After(from) {
			start = sale.Add(time.Nanosecond)
		} else if i > 0 {
			longestGap = max(longestGap, sale.Sub(sales[i-1]))
		}
	}
	if last := sales[len(sales)-1]; to.Sub(last) <= 2*longestGap {
		to = last
	}
	return Measure(attempts, Granted, start, to)
}

// OverlappingSales counts the sales that were concurrent with a sale of the same product at another instance. Only such
// sales test a lock. The attempts must be in the order of their responses, as Sale.Attempts returns them.
func OverlappingSales(attempts []Attempt) (n int) {
	lastSale := map[string]map[string]time.Time{} // by SKU and URL
	for _, a := range attempts {
		if a.Outcome() != Granted {
			continue
		}
		overlaps := false
		for _, sku := range a.Cart {
			if lastSale[sku] == nil {
				lastSale[sku] = map[string]time.Time{}
			}
			for url, end := range lastSale[sku] {
				overlaps = overlaps || (url != a.URL && end.After(a.Start))
			}
			lastSale[sku][a.URL] = a.End
		}
		if overlaps {
			n++
		}
	}
	return n
}

// LongestStall returns the longest time in which buyers were waiting or being told to retry, and none got a final
// response. The attempts must be in the order of their responses, as Sale.Attempts returns them.
func LongestStall(attempts []Attempt) (longest time.Duration) {
	// firstStartFrom[i] is the earliest start among attempts[i:].
	firstStartFrom := make([]time.Time, len(attempts))
	for i, a := range slices.Backward(attempts) {
		firstStartFrom[i] = a.Start
		if i+1 < len(attempts) && firstStartFrom[i+1].Before(a.Start) {
			firstStartFrom[i] = firstStartFrom[i+1]
		}
	}
	var lastDecision time.Time
	afterLastDecision := 0 // an index into attempts
	for i, a := range attempts {
		// A stall begins at the last final response, or when the next buyer arrives if nobody was waiting then.
		sinceDecision := a.End.Sub(lastDecision)
		sinceArrival := a.End.Sub(firstStartFrom[afterLastDecision])
		longest = max(longest, min(sinceDecision, sinceArrival))
		if a.IsFinal() {
			lastDecision, afterLastDecision = a.End, i+1
		}
	}
	return longest
}

// EarliestStart returns the time at which the first of the attempts was sent.
func EarliestStart(attempts []Attempt) (began time.Time) {
	for i, a := range attempts {
		if i == 0 || a.Start.Before(began) {
			began = a.Start
		}
	}
	return began
}
