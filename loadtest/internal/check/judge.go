// Package check has the service's six invariants, and examines a finished sale against them.
// Examine is a pure function of the buyers' attempts and the ledger.
package check

import (
	"fmt"
	"slices"
	"time"

	"shop/loadtest/internal/traffic"
)

// A Record is all that is known of a sale.
type Record struct {
	Requirements
	Fault
	// Stocked is the units that each product began with.
	Stocked  int64
	Attempts []traffic.Attempt
	// Ledgers is nil if only the buyers' side was seen.
	Ledgers Ledgers
	// Stuck describes each instance that could not decide a request at the end.
	Stuck []string
	// AllowedStall is how much longer sales may stop, because a holder was seen to lose its lease.
	// If AllowedStall is set, the throughput is not judged.
	AllowedStall time.Duration
	// LabPaused is the longest time for which the lab itself did not run.
	LabPaused time.Duration
	// WhyInconclusive, if set, is why the run proves nothing.
	WhyInconclusive string
}

// Requirements are what a run asks of the service, besides that it stores and says nothing wrong.
type Requirements struct {
	// Undisturbed says that nothing is done to the service, so it must sustain its throughput.
	Undisturbed bool
	Bounds      Bounds
	// AddedToBatch is roughly the time that the run's own work and round trips add to a batch.
	// It explains a run that sells little.
	AddedToBatch time.Duration
	// TestedInvariant, if set, is the invariant that the run is there to check.
	// The run is inconclusive if that invariant stays unchecked.
	TestedInvariant Invariant
	// CannotOversell, if set, is why no load could make this set-up oversell, though its strategy is not safe.
	CannotOversell string
}

// A Fault is the target and the time of a run's fault. It is zero if the run had no fault.
type Fault struct {
	// TargetSKU, if set, is the product that the fault targeted.
	TargetSKU string
	// Holder, if set, is the URL of the instance that the fault targeted.
	Holder string
	// Began and Ended enclose the fault.
	Began, Ended time.Time
}

// WantsOtherProducts reports whether the attempt needed nothing that the fault targeted.
func (f Fault) WantsOtherProducts(a traffic.Attempt) bool {
	return f.TargetSKU != "" && !slices.Contains(a.Cart, f.TargetSKU)
}

// ShowsSelling reports whether the attempt is a sale that the fault could have prevented.
// A sale of other products does not count. Nor does a sale that the holder had under way when the fault ended.
func (f Fault) ShowsSelling(a traffic.Attempt) bool {
	underWay := f.Holder != "" && a.URL == f.Holder && a.Start.Before(f.Ended)
	return granted(a) && !f.WantsOtherProducts(a) && !underWay
}

// WhyPauseIsInconclusive is empty unless the lab was stopped for so long that its times say nothing of the service.
func WhyPauseIsInconclusive(labPaused time.Duration) string {
	if labPaused < 2*time.Second {
		return ""
	}
	const format = "the lab itself was stopped for %.1f s, so its times say nothing of the service"
	return fmt.Sprintf(format, labPaused.Seconds())
}

// A buyer is the attempts made with one idempotency key, and the order lines that they left.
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
	Checklist
	buyers map[string]*buyer
	// whySellingUnproven, if set, is why the run does not show a service that sells.
	whySellingUnproven string
}

// Examine finds the invariants that a sale broke, and those that it did not put to the test.
func Examine(r Record) Finding {
	j := judge{Record: r, buyers: make(map[string]*buyer, len(r.Attempts))}
	unsent := func(a traffic.Attempt) bool { return a.Outcome() == traffic.Unsent }
	j.Attempts = slices.DeleteFunc(slices.Clone(r.Attempts), unsent)
	for _, a := range j.Attempts {
		if j.buyers[a.Key] == nil {
			j.buyers[a.Key] = &buyer{}
		}
		j.buyers[a.Key].attempts = append(j.buyers[a.Key].attempts, a)
	}
	j.checkStock()
	j.checkAnswers()
	j.checkUndersell()
	j.whySellingUnproven = WhyPauseIsInconclusive(j.LabPaused)
	if j.whySellingUnproven == "" {
		j.checkRecovery()
		j.checkSelling()
	}
	return j.Conclude(j.whyInconclusive())
}

// whyInconclusive says why the run proves nothing, even if it broke no invariant.
func (j *judge) whyInconclusive() string {
	switch unsettled := j.unsettled(); {
	case j.WhyInconclusive != "" || len(j.Found.Violations) > 0:
		return j.WhyInconclusive
	case !slices.ContainsFunc(j.Attempts, granted):
		return "nothing was sold"
	case j.Ledgers.anyExpired():
		return "orders expired during the sale and gave their units back, which could hide an oversell; " +
			"raise RESERVATION_TTL, or let the lab read /metrics, which says how long an order may last"
	case j.whySellingUnproven != "":
		return j.whySellingUnproven
	case j.Ledgers == nil && unsettled > 0:
		return fmt.Sprintf("%d buyers never learnt their outcome, and the ledger was not read", unsettled)
	case j.TestedInvariant != "" && !j.wasChecked(j.TestedInvariant):
		return fmt.Sprintf("too little was sold to check that %s", j.TestedInvariant)
	}
	return ""
}

func granted(a traffic.Attempt) bool { return a.Outcome() == traffic.Granted }

func soldOut(a traffic.Attempt) bool { return a.Code == "sold_out" }

func (j *judge) unsettled() (n int) {
	for _, b := range j.buyers {
		if b.was(traffic.Unknown) && !slices.ContainsFunc(b.attempts, traffic.Attempt.IsFinal) {
			n++
		}
	}
	return n
}
