// Package traffic plays buyers with vegeta, and records what each was told.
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

// A 504, or no answer at all, leaves the outcome Unknown. An Unsent request never left this machine.
const (
	Unknown Outcome = iota
	Granted
	Refused
	Unsent
)

// An Attempt is one request for one unit of each product in its cart.
// Its idempotency key is also its customer id, so its order can be found in the ledger.
type Attempt struct {
	Key  string
	Cart []string
	// URL is the instance's base URL.
	URL        string
	Start, End time.Time
	// Status is 0 if no answer came.
	Status int
	// Code is the error code of a refusal.
	Code    string
	OrderID string
	// ExhaustedResource is what this machine had run out of, if it could not send the request.
	ExhaustedResource string
	// Reply is set if a service other than shop has answered.
	Reply *Reply
}

// Outcome classifies the attempt. vegeta would count a refusal as a failure.
func (a Attempt) Outcome() Outcome {
	switch {
	case a.ExhaustedResource != "":
		return Unsent
	case a.Status == http.StatusCreated:
		return Granted
	case a.Status/100 == 4 || a.Status == http.StatusServiceUnavailable && a.Code != "":
		return Refused
	}
	return Unknown
}

// IsFinal reports whether this answer is final for its idempotency key, whatever earlier attempts did.
func (a Attempt) IsFinal() bool {
	return a.Status == http.StatusCreated || a.Status == http.StatusConflict
}

// IsUndecided reports whether the service answered without deciding, as when it is busy.
func (a Attempt) IsUndecided() bool { return a.Status != 0 && !a.IsFinal() }

// exhaustedResource names the resource that an error says has run out, or returns "".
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
	// ServedPerSecond counts those that were granted, or told that the product is sold out.
	ServedPerSecond float64
}

// Measure covers the attempts with the given outcome that ended from one moment to another.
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

// MeasureBatches is Measure for sales, with both ends moved back to the last sale before them.
// Sales come in batches, so a window with arbitrary ends could count one batch too many or too few.
// The end stays where it is if sales had stopped, since leaving that time out would overstate the rate.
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

// OverlappingSales counts the sales that were under way together with a sale of the same product at another
// instance. Only such sales put a lock to the test. The attempts must be in the order of their answers.
func OverlappingSales(attempts []Attempt) (n int) {
	lastSale := map[string]map[string]time.Time{} // by SKU and URL
	for _, a := range attempts {
		if a.Outcome() != Granted {
			continue
		}
		met := false
		for _, sku := range a.Cart {
			if lastSale[sku] == nil {
				lastSale[sku] = map[string]time.Time{}
			}
			for url, end := range lastSale[sku] {
				met = met || url != a.URL && end.After(a.Start)
			}
			lastSale[sku][a.URL] = a.End
		}
		if met {
			n++
		}
	}
	return n
}

// LongestStall is the longest time in which a buyer was waiting, or being turned away, and nobody got a decision.
// The attempts must be in the order of their answers.
func LongestStall(attempts []Attempt) (longest time.Duration) {
	// firstToCome[i] is the earliest start among attempts[i:].
	firstToCome := make([]time.Time, len(attempts))
	for i, a := range slices.Backward(attempts) {
		firstToCome[i] = a.Start
		if i+1 < len(attempts) && firstToCome[i+1].Before(a.Start) {
			firstToCome[i] = firstToCome[i+1]
		}
	}
	var lastDecision time.Time
	first := 0
	for i, a := range attempts {
		longest = max(longest, min(a.End.Sub(lastDecision), a.End.Sub(firstToCome[first])))
		if a.IsFinal() {
			lastDecision, first = a.End, i+1
		}
	}
	return longest
}

// Began is when the first of the attempts was sent.
func Began(attempts []Attempt) (began time.Time) {
	for i, a := range attempts {
		if i == 0 || a.Start.Before(began) {
			began = a.Start
		}
	}
	return began
}
