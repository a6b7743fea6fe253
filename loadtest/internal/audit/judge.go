// Package audit judges a finished run against the service's five promises.
// Judge is a pure function of the buyers' history and the books.
package audit

import (
	"fmt"
	"slices"
	"time"

	"shop/loadtest/internal/traffic"
)

// A Verdict is the result of a run.
type Verdict string

// A run that sold nothing, or whose fault did not land, is Inconclusive. Judge never says Skipped.
const (
	Held         Verdict = "held"
	Violated     Verdict = "violated"
	Inconclusive Verdict = "inconclusive"
	Skipped      Verdict = "skipped"
)

// A Promise is one of the five.
type Promise string

// The promises.
const (
	NoOversell  Promise = "no oversell"
	BooksAddUp  Promise = "the books add up"
	TrueAnswers Promise = "answers are true"
	NoUndersell Promise = "no undersell"
	Recovers    Promise = "it recovers alone"
)

// A Record is all that is known of a run. Every attempt asks for one unit.
type Record struct {
	Stocked  int64
	Attempts []traffic.Attempt
	// Books is nil if only the buyers' side was seen.
	Books *Books
	// Healthy is when the run's fault ended; zero if it had none.
	Healthy time.Time
	// Stuck describes each instance that could not decide a request at the end.
	Stuck []string
	// Doubt, if set, is why the run proves nothing.
	Doubt string
}

// A Violation is a broken promise, with the first evidence of it.
type Violation struct {
	Promise Promise `json:"promise"`
	Detail  string  `json:"detail"`
}

// A Finding is the judgement.
type Finding struct {
	Verdict        Verdict
	Sold, Oversold int64
	Violations     []Violation
	Doubt          string
	// Recovery is the time from Healthy to the next sale.
	Recovery time.Duration
}

// A buyer is the attempts made with one key, and the orders that they left.
type buyer struct {
	attempts []traffic.Attempt
	orders   []Order
}

func (b *buyer) was(outcome traffic.Outcome) bool {
	return slices.ContainsFunc(b.attempts, func(a traffic.Attempt) bool { return a.Outcome() == outcome })
}

type judge struct {
	Record
	Finding
	buyers map[string]*buyer
}

// Judge gives the verdict.
func Judge(r Record) Finding {
	j := judge{Record: r, buyers: make(map[string]*buyer, len(r.Attempts))}
	for _, a := range r.Attempts {
		if j.buyers[a.Key] == nil {
			j.buyers[a.Key] = &buyer{}
		}
		j.buyers[a.Key].attempts = append(j.buyers[a.Key].attempts, a)
	}
	j.countSold()
	j.checkAnswers()
	j.checkUndersell()
	j.checkRecovery()

	switch unsettled := j.unsettled(); {
	case len(j.Violations) > 0:
		j.Verdict, j.Finding.Doubt = Violated, r.Doubt
	case r.Doubt != "":
		j.Verdict, j.Finding.Doubt = Inconclusive, r.Doubt
	case !slices.ContainsFunc(r.Attempts, func(a traffic.Attempt) bool { return a.Outcome() == traffic.Granted }):
		j.Verdict, j.Finding.Doubt = Inconclusive, "nothing was sold"
	case r.Books == nil && unsettled > 0:
		j.Verdict, j.Finding.Doubt = Inconclusive, fmt.Sprintf("%d buyers never learnt their outcome, and the books were not read", unsettled)
	default:
		j.Verdict = Held
	}
	return j.Finding
}

func (j *judge) unsettled() (n int) {
	for _, b := range j.buyers {
		if b.was(traffic.Unknown) && !slices.ContainsFunc(b.attempts, traffic.Attempt.Settles) {
			n++
		}
	}
	return n
}

// LostUpdate reports whether two writers were seen to overwrite each other.
func (f Finding) LostUpdate() bool {
	return slices.ContainsFunc(f.Violations, func(v Violation) bool { return v.Promise == NoOversell || v.Promise == BooksAddUp })
}

func (j *judge) violate(promise Promise, detail string) {
	if !slices.ContainsFunc(j.Violations, func(v Violation) bool { return v.Promise == promise }) {
		j.Violations = append(j.Violations, Violation{promise, detail})
	}
}

// countSold counts order rows. A lost update leaves the counter positive, so the counter shows nothing.
func (j *judge) countSold() {
	if j.Books == nil {
		for _, b := range j.buyers {
			if b.was(traffic.Granted) {
				j.Sold++
			}
		}
	} else {
		j.Sold = j.Books.Decremented
		for _, o := range j.Books.Orders {
			if o.Live {
				j.Sold += o.Units
			}
		}
	}
	if j.Oversold = max(0, j.Sold-j.Stocked); j.Oversold > 0 {
		j.violate(NoOversell, fmt.Sprintf("%d units were sold of %d", j.Sold, j.Stocked))
	}
	switch b := j.Books; {
	case b == nil:
	case b.Stocked != j.Stocked:
		j.violate(BooksAddUp, fmt.Sprintf("%d units were stocked, but the books say %d", j.Stocked, b.Stocked))
	case b.Available+j.Sold != b.Stocked:
		j.violate(BooksAddUp, fmt.Sprintf("%d available and %d sold do not make the %d stocked", b.Available, j.Sold, b.Stocked))
	case b.Movement != b.Available:
		j.violate(BooksAddUp, fmt.Sprintf("%d are available, but the movements add up to %d", b.Available, b.Movement))
	}
}

func (j *judge) checkAnswers() {
	if j.Books != nil {
		for _, o := range j.Books.Orders {
			if b := j.buyers[o.Customer]; b != nil {
				b.orders = append(b.orders, o)
			} else {
				j.violate(TrueAnswers, fmt.Sprintf("nobody asked for order %s", o.ID))
			}
		}
	}
	owners := make(map[string]string, len(j.buyers))
	for _, a := range j.Attempts {
		if a.Outcome() == traffic.Granted {
			if owner, ok := owners[a.OrderID]; ok && owner != a.Key {
				j.violate(TrueAnswers, fmt.Sprintf("buyers %s and %s were both given order %s", owner, a.Key, a.OrderID))
			}
			owners[a.OrderID] = a.Key
		}
		if j.Books != nil {
			j.checkAnswer(a, j.buyers[a.Key])
		}
	}
}

func (j *judge) checkAnswer(a traffic.Attempt, b *buyer) {
	ordered := len(b.orders) > 0
	switch outcome := a.Outcome(); {
	case len(b.orders) > 1:
		j.violate(TrueAnswers, fmt.Sprintf("buyer %s has %d orders for one key", a.Key, len(b.orders)))
	case outcome == traffic.Granted && (!ordered || b.orders[0].ID != a.OrderID || b.orders[0].Units != 1):
		j.violate(TrueAnswers, fmt.Sprintf("buyer %s was given order %s, which is not in the books as asked", a.Key, a.OrderID))
	case ordered && b.orders[0].ClosedEarly:
		j.violate(TrueAnswers, fmt.Sprintf("buyer %s's order %s was closed before its time", a.Key, b.orders[0].ID))
	// A 503 speaks only for its own attempt. A 409 also settles an earlier unknown one.
	case outcome == traffic.Refused && ordered && !b.was(traffic.Granted) && (a.Settles() || !b.was(traffic.Unknown)):
		j.violate(TrueAnswers, fmt.Sprintf("buyer %s was told %s, but has order %s", a.Key, a.Code, b.orders[0].ID))
	}
}

// checkUndersell gives the service every benefit: a unit counts as gone from the moment its buyer first asked.
func (j *judge) checkUndersell() {
	var gone []time.Time
	for _, b := range j.buyers {
		if len(b.orders) > 0 || j.Books == nil && (b.was(traffic.Granted) || b.was(traffic.Unknown)) {
			gone = append(gone, b.attempts[0].Start)
		}
	}
	slices.SortFunc(gone, time.Time.Compare)
	left := j.Stocked
	if j.Books != nil {
		left -= j.Books.Decremented
	}
	for _, a := range j.Attempts {
		if a.Code != "sold_out" {
			continue
		}
		if taken, _ := slices.BinarySearchFunc(gone, a.End.Add(1), time.Time.Compare); int64(taken) < left {
			j.violate(NoUndersell, fmt.Sprintf("buyer %s was told sold out while at least %d units were left", a.Key, left-int64(taken)))
			return
		}
	}
}

func (j *judge) checkRecovery() {
	if len(j.Stuck) > 0 {
		j.violate(Recovers, j.Stuck[0])
	}
	if j.Healthy.IsZero() {
		return
	}
	for _, a := range j.Attempts {
		// A retry may be the replay of an older sale.
		if a.Outcome() == traffic.Granted && a.End.After(j.Healthy) && len(j.buyers[a.Key].attempts) == 1 {
			j.Recovery = a.End.Sub(j.Healthy)
			return
		}
	}
	j.violate(Recovers, "nothing was sold after the fault ended")
}
