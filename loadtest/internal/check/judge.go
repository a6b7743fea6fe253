// Package check defines the service's six invariants, and checks a finished sale against them. Examine is a pure
// function of the buyers' attempts and the ledger. ExamineBlackBox is for a service whose ledger cannot be read. In the
// checks of recovery and throughput, "a sale" means a single granted order.
package check

import (
	"fmt"
	"slices"
	"time"

	"shop/loadtest/internal/traffic"
)

// A Record is everything that was recorded of a sale.
type Record struct {
	Requirements
	Fault
	// Stocked is the initial stock of each product.
	Stocked int64
	// Attempts are in the order in which they ended.
	Attempts []traffic.Attempt
	// Ledgers is nil if the ledger was not read.
	Ledgers Ledgers
	// StuckInstances has a message for each instance that could neither grant nor refuse a request after the sale.
	StuckInstances []string
	// AllowedStall extends the time for which sales may stop. It is set when a holder was seen to lose its lease, and
	// the throughput is then not checked.
	AllowedStall time.Duration
	// LabPaused is the longest time for which the lab's own process was suspended.
	LabPaused time.Duration
	// WhyInconclusive, if set, is why the run proves nothing.
	WhyInconclusive string
}

// Requirements are what a run demands of the service in addition to the safety invariants.
type Requirements struct {
	// Undisturbed says that no fault is injected into the service, so it must sustain its throughput.
	Undisturbed bool
	Bounds      Bounds
	// AddedBatchTime estimates the time that the run's simulated work and network latency add to each batch. Low sales
	// are acceptable if this time explains them.
	AddedBatchTime time.Duration
	// TestedInvariant, if set, is the invariant that the run is designed to test. The run is inconclusive if that
	// invariant stays unchecked.
	TestedInvariant Invariant
	// WhyCannotOversell, if set, is why no load could make this set-up oversell, though its strategy is not safe.
	WhyCannotOversell string
}

// A Fault is the target and the time of a run's fault. It is zero if the run had no fault. An overload counts as a
// fault here, although its run is Undisturbed.
type Fault struct {
	// TargetSKU, if set, is the product that the fault targeted.
	TargetSKU string
	// Holder, if set, is the URL of the lock holder that the fault targeted.
	Holder string
	// The fault lasted from Began until Ended.
	Began, Ended time.Time
}

// SparesCartOf reports whether the fault targeted a product, and the attempt's cart does not contain that product.
func (f Fault) SparesCartOf(a traffic.Attempt) bool {
	return f.TargetSKU != "" && !slices.Contains(a.Cart, f.TargetSKU)
}

// ShowsSelling reports whether the attempt is a sale that the fault could have prevented. A sale of other products does
// not count. Nor does a request that reached the targeted holder before the fault ended.
func (f Fault) ShowsSelling(a traffic.Attempt) bool {
	wasAtHolder := f.Holder != "" && a.URL == f.Holder && a.Start.Before(f.Ended)
	return isGranted(a) && !f.SparesCartOf(a) && !wasAtHolder
}

// WhyLabPauseIsInconclusive returns a reason if the lab's own process was suspended for so long that its timings are
// meaningless. Otherwise it returns "".
func WhyLabPauseIsInconclusive(labPaused time.Duration) string {
	if labPaused < 2*time.Second {
		return ""
	}
	const format = "the lab itself was stopped for %.1f s, so its timings say nothing about the service"
	return fmt.Sprintf(format, labPaused.Seconds())
}

// A buyer consists of the attempts that were made with one idempotency key, and their order lines in the ledger.
type buyer struct {
	attempts []traffic.Attempt
	lines    []line
}

type line struct {
	OrderLine
	sku string
}

func (b *buyer) hadOutcome(outcome traffic.Outcome) bool {
	return slices.ContainsFunc(b.attempts, func(a traffic.Attempt) bool { return a.Outcome() == outcome })
}

// A judge holds the state of one call of Examine.
type judge struct {
	Record
	Checklist
	buyers map[string]*buyer // by idempotency key
	// whySellingUnproven, if set, is why the run does not prove that the service keeps selling.
	whySellingUnproven string
}

// Examine checks a sale against the invariants. The finding lists those that broke and those that stayed unchecked.
func Examine(r Record) Finding {
	j := judge{Record: r, buyers: make(map[string]*buyer, len(r.Attempts))}
	unsent := func(a traffic.Attempt) bool { return a.Outcome() == traffic.Unsent }
	j.Attempts = slices.DeleteFunc(slices.Clone(r.Attempts), unsent)
	for _, a := range j.Attempts {
		if j.buyers[a.IdempotencyKey] == nil {
			j.buyers[a.IdempotencyKey] = &buyer{}
		}
		j.buyers[a.IdempotencyKey].attempts = append(j.buyers[a.IdempotencyKey].attempts, a)
	}
	j.checkStock()
	j.checkAnswers()
	j.checkUndersell()
	j.whySellingUnproven = WhyLabPauseIsInconclusive(j.LabPaused)
	if j.whySellingUnproven == "" {
		j.checkRecovery()
		j.checkSelling()
	}
	return j.Conclude(j.whyInconclusive())
}

// whyInconclusive returns the reason why the run proves nothing even if it broke no invariant, or "".
func (j *judge) whyInconclusive() string {
	unresolved := j.countUnresolvedBuyers()
	switch {
	case j.WhyInconclusive != "" || len(j.Finding.Violations) > 0:
		return j.WhyInconclusive
	case !slices.ContainsFunc(j.Attempts, isGranted):
		return "nothing was sold"
	case j.Ledgers.anyExpired():
		return "orders expired during the sale and gave their units back, which could hide an oversell; " +
			"raise RESERVATION_TTL, or let the lab read /metrics, which says how long an order may last"
	case j.whySellingUnproven != "":
		return j.whySellingUnproven
	case j.Ledgers == nil && unresolved > 0:
		return fmt.Sprintf("%d buyers never learnt their outcome, and the ledger was not read", unresolved)
	case j.TestedInvariant != "" && !j.wasChecked(j.TestedInvariant):
		return fmt.Sprintf("too little was sold to check the invariant %q", j.TestedInvariant)
	}
	return ""
}

func isGranted(a traffic.Attempt) bool { return a.Outcome() == traffic.Granted }

func isSoldOut(a traffic.Attempt) bool { return a.Code == "sold_out" }

// countUnresolvedBuyers counts the buyers who had an attempt with an unknown outcome, and never got a final response.
func (j *judge) countUnresolvedBuyers() (n int) {
	for _, b := range j.buyers {
		if b.hadOutcome(traffic.Unknown) && !slices.ContainsFunc(b.attempts, traffic.Attempt.IsFinal) {
			n++
		}
	}
	return n
}
