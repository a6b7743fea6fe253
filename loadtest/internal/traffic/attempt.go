// Package traffic plays buyers with vegeta, and records what each was told.
package traffic

import (
	"encoding/json"
	"net/http"
	"path"
	"slices"
	"time"
)

// An Outcome is what a buyer knows after an attempt.
type Outcome int

// A 504, or no answer at all, leaves the outcome Unknown.
const (
	Unknown Outcome = iota
	Granted
	Refused
)

// An Attempt is one request for one unit. Its key is also its customer id, so its order can be found in the books.
type Attempt struct {
	Key        string
	Start, End time.Time
	// Status is 0 if no answer came.
	Status int
	// Code is the problem's, for a refusal.
	Code    string
	OrderID string
}

// Outcome classifies the attempt. vegeta would count a refusal as a failure.
func (a Attempt) Outcome() Outcome {
	switch {
	case a.Status == http.StatusCreated:
		return Granted
	case a.Status/100 == 4 || a.Status == http.StatusServiceUnavailable && a.Code != "":
		return Refused
	}
	return Unknown
}

// Settles reports whether this answer is final for its key, whatever earlier attempts did.
func (a Attempt) Settles() bool {
	return a.Status == http.StatusCreated || a.Status == http.StatusConflict
}

func (a *Attempt) read(status int, header http.Header, body []byte) {
	if a.Status = status; status == http.StatusCreated {
		a.OrderID = path.Base(header.Get("Location"))
		return
	}
	var problem struct{ Code string }
	_ = json.Unmarshal(body, &problem) // a gateway's page has no code
	a.Code = problem.Code
}

// A Speed is the pace of some attempts.
type Speed struct {
	PerSecond float64
	P50, P99  time.Duration
}

// Measure covers the attempts with the given outcome that ended from one moment to another.
func Measure(attempts []Attempt, outcome Outcome, from, to time.Time) Speed {
	var latencies []time.Duration
	for _, a := range attempts {
		if a.Outcome() == outcome && !a.End.Before(from) && !a.End.After(to) {
			latencies = append(latencies, a.End.Sub(a.Start))
		}
	}
	n := len(latencies)
	if n == 0 || !to.After(from) {
		return Speed{}
	}
	slices.Sort(latencies)
	return Speed{float64(n) / to.Sub(from).Seconds(), latencies[n/2], latencies[n*99/100]}
}
