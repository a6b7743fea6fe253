// Package audit judges a finished run against the service's six promises.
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

// A Promise is one of the six.
type Promise string

// The promises.
const (
	NoOversell   Promise = "no oversell"
	BooksAddUp   Promise = "the books add up"
	TrueAnswers  Promise = "answers are true"
	NoUndersell  Promise = "no undersell"
	Recovers     Promise = "it recovers alone"
	KeepsSelling Promise = "it keeps selling"
)

// Promises has them in the order of their numbers.
var Promises = []Promise{NoOversell, BooksAddUp, TrueAnswers, NoUndersell, Recovers, KeepsSelling}

// Number counts from 1.
func (p Promise) Number() int { return slices.Index(Promises, p) + 1 }

// A Record is all that is known of a run.
type Record struct {
	// Stocked is the units that each product began with.
	Stocked  int64
	Attempts []traffic.Attempt
	// Books is nil if only the buyers' side was seen.
	Books Books

	// Undisturbed says that nothing was done to the service, so its sales must keep their pace.
	Undisturbed bool
	// AddedToHold is about what the run's own work and round trips add to a hold. It explains a run that sells little.
	AddedToHold time.Duration
	// Struck, if set, is the product that the run's fault was aimed at. Buyers who did not ask for it are bystanders.
	Struck string
	// Victim, if set, is the URL of the instance that the fault was aimed at.
	Victim string
	// Hit is when the fault began, and Healthy when it ended. They are zero if there was none.
	Hit, Healthy time.Time
	Bounds       Bounds
	// Stuck describes each instance that could not decide a request at the end.
	Stuck []string

	// Shows, if set, is the promise that the run is there to check. If that stays unchecked, the run is inconclusive.
	Shows Promise
	// Doubt, if set, is why the run proves nothing.
	Doubt string
}

// IsBystander reports whether the attempt needed nothing that the fault was aimed at.
func (r Record) IsBystander(a traffic.Attempt) bool {
	return r.Struck != "" && !slices.Contains(a.Cart, r.Struck)
}

// ShowsSelling reports whether the attempt is a sale that the fault could have prevented.
// A bystander's is not, nor one that the victim had under way when the fault ended.
func (r Record) ShowsSelling(a traffic.Attempt) bool {
	underWay := r.Victim != "" && a.URL == r.Victim && a.Start.Before(r.Healthy)
	return granted(a) && !r.IsBystander(a) && !underWay
}

// A Violation is a broken promise, with the first evidence of it.
type Violation struct {
	Promise Promise `json:"promise"`
	Detail  string  `json:"detail"`
}

// A Finding is the judgement.
type Finding struct {
	Verdict Verdict
	// Stocked, Sold and Oversold are units of the struck product, or without one of all products.
	Stocked, Sold, Oversold int64
	// LostOrders counts the buyers who were told of an order that is not in the books.
	LostOrders int
	Violations []Violation
	// Broken and Unchecked are numbers of promises. An unchecked one had no chance to break, or was not seen whole.
	Broken, Unchecked []int
	Doubt             string
	// Recovery is the time from Healthy to the next sale.
	Recovery time.Duration
	// BystanderWait is the median wait of the bystanders who fared worst during the fault.
	BystanderWait time.Duration
}

// LostUpdate reports whether two writers were seen to overwrite each other.
func (f Finding) LostUpdate() bool { return f.Broke(NoOversell) || f.Broke(BooksAddUp) }

// Broke reports whether the run broke a promise.
func (f Finding) Broke(p Promise) bool {
	return slices.ContainsFunc(f.Violations, func(v Violation) bool { return v.Promise == p })
}

// A buyer is the attempts made with one key, and the order lines that they left.
type buyer struct {
	attempts []traffic.Attempt
	lines    []line
}

type line struct {
	Order
	sku string
}

func (b *buyer) was(outcome traffic.Outcome) bool {
	return slices.ContainsFunc(b.attempts, func(a traffic.Attempt) bool { return a.Outcome() == outcome })
}

type judge struct {
	Record
	found   Finding
	buyers  map[string]*buyer
	checked map[Promise]bool
	// sellingDoubt, if set, is why an undisturbed run does not show a service that sells.
	sellingDoubt string
}

// Judge gives the verdict.
func Judge(r Record) Finding {
	j := judge{Record: r, buyers: make(map[string]*buyer, len(r.Attempts)), checked: map[Promise]bool{}}
	j.Attempts = slices.DeleteFunc(slices.Clone(r.Attempts), func(a traffic.Attempt) bool { return a.Outcome() == traffic.Unsent })
	for _, a := range j.Attempts {
		if j.buyers[a.Key] == nil {
			j.buyers[a.Key] = &buyer{}
		}
		j.buyers[a.Key].attempts = append(j.buyers[a.Key].attempts, a)
	}
	j.checkStock()
	j.checkAnswers()
	j.checkUndersell()
	j.checkRecovery()
	j.checkSelling()

	f := j.found
	f.Broken, f.Unchecked, f.Doubt = []int{}, []int{}, r.Doubt
	for _, p := range Promises {
		if f.Broke(p) {
			f.Broken = append(f.Broken, p.Number())
		} else if !j.checked[p] {
			f.Unchecked = append(f.Unchecked, p.Number())
		}
	}
	switch unsettled := j.unsettled(); {
	case len(f.Violations) > 0:
		f.Verdict = Violated
	case r.Doubt != "":
		f.Verdict = Inconclusive
	case !slices.ContainsFunc(j.Attempts, granted):
		f.Verdict, f.Doubt = Inconclusive, "nothing was sold"
	case j.sellingDoubt != "":
		f.Verdict, f.Doubt = Inconclusive, j.sellingDoubt
	case r.Books == nil && unsettled > 0:
		f.Verdict, f.Doubt = Inconclusive, fmt.Sprintf("%d buyers never learnt their outcome, and the books were not read", unsettled)
	case r.Shows != "" && !j.checked[r.Shows]:
		f.Verdict, f.Doubt = Inconclusive, fmt.Sprintf("too little was sold to check that %s", r.Shows)
	default:
		f.Verdict = Held
	}
	return f
}

func granted(a traffic.Attempt) bool { return a.Outcome() == traffic.Granted }

func soldOut(a traffic.Attempt) bool { return a.Code == "sold_out" }

func (j *judge) unsettled() (n int) {
	for _, b := range j.buyers {
		if b.was(traffic.Unknown) && !slices.ContainsFunc(b.attempts, traffic.Attempt.Settles) {
			n++
		}
	}
	return n
}

func (j *judge) violate(promise Promise, detail string) {
	if !j.found.Broke(promise) {
		j.found.Violations = append(j.found.Violations, Violation{promise, detail})
	}
}
