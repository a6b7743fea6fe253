package check

import (
	"fmt"
	"strings"
	"time"

	"shop/loadtest/internal/traffic"
)

// A Harm names what went wrong in a black-box run. It is shown to the user in place of the broken invariant.
type Harm string

// The harms. Unsold means that the service sold again after the fault, but then refused buyers with units left.
// StoppedSelling means that it sold nothing after the fault, with units left.
const (
	Oversold       Harm = "oversold"
	OrdersLost     Harm = "orders lost"
	Unsold         Harm = "unsold"
	StoppedSelling Harm = "stopped selling"
)

// And combines two harms into a comma-separated list. h may be empty.
func (h Harm) And(other Harm) Harm {
	return Harm(strings.TrimPrefix(string(h)+", "+string(other), ", "))
}

// A BlackBoxRecord is everything that was recorded of a sale by a service whose ledger the lab cannot read. The sale
// has one product, and buyers kept arriving until it was sold out or the service stopped selling.
type BlackBoxRecord struct {
	Stocked  int64
	Attempts []traffic.Attempt
	// Stored is the number of orders that the service says it has stored, or nil if the service cannot be asked.
	Stored *int64
	// FaultEnded is when the fault ended, if there was one.
	FaultEnded time.Time
	// RecoveryLimit is how long a service may take to sell again after the fault.
	RecoveryLimit time.Duration
	// WhyInconclusive, if set, is why the run proves nothing.
	WhyInconclusive string
}

// An AnswerSummary summarizes the responses that a sale's buyers received.
type AnswerSummary struct {
	// Granted counts the accepted orders, and Unknown the attempts whose outcome is unknown.
	Granted, Unknown int64
	// HasResumed says that the service granted an attempt that started after the fault had ended.
	HasResumed bool
	// LastProgress is the end of the last granted attempt, or the end of the fault if that is later.
	LastProgress time.Time
}

// Summarize counts the attempts so far by their outcome.
func (r BlackBoxRecord) Summarize() AnswerSummary {
	answers := AnswerSummary{LastProgress: r.FaultEnded}
	for _, a := range r.Attempts {
		switch a.Outcome() {
		case traffic.Granted:
			answers.Granted++
			answers.HasResumed = answers.HasResumed || !a.Start.Before(r.FaultEnded)
			if a.End.After(answers.LastProgress) {
				answers.LastProgress = a.End
			}
		case traffic.Unknown:
			answers.Unknown++
		default:
		}
	}
	return answers
}

// minUnitsLeft returns the number of units that certainly were not sold. If Stored is nil, it assumes that every
// attempt with an unknown outcome bought a unit.
func (r BlackBoxRecord) minUnitsLeft() int64 {
	answers := r.Summarize()
	if r.Stored == nil {
		return r.Stocked - answers.Granted - answers.Unknown
	}
	return r.Stocked - max(answers.Granted, *r.Stored)
}

// ExamineBlackBox checks a sale against the invariants. It reports a violation only if the evidence is certain.
func ExamineBlackBox(r BlackBoxRecord) Finding {
	j := blackBoxJudge{record: r, answers: r.Summarize()}
	j.stored = j.answers.Granted
	if r.Stored != nil {
		j.stored = *r.Stored
	}
	j.checkSafety()
	if r.WhyInconclusive != "" || len(r.Attempts) == 0 {
		return j.Conclude(r.WhyInconclusive)
	}
	whyInconclusive := j.checkUnitsLeft()
	return j.Conclude(whyInconclusive)
}

// A blackBoxJudge holds the state of one call of ExamineBlackBox.
type blackBoxJudge struct {
	Checklist
	record  BlackBoxRecord
	answers AnswerSummary
	// stored is the service's count of its orders, or the number of granted attempts if there is no such count.
	stored int64
}

func (j *blackBoxJudge) reportHarm(harm Harm, i Invariant, format string, args ...any) {
	j.Finding.Harm = j.Finding.Harm.And(harm)
	j.Violate(i, format, args...)
}

// checkSafety looks for oversold units and lost orders.
func (j *blackBoxJudge) checkSafety() {
	stocked, accepted := j.record.Stocked, j.answers.Granted
	j.AddToTotals(stocked, max(accepted, j.stored))

	j.MarkCheckedIf(NoOversell, int64(len(j.record.Attempts)) > stocked)
	if accepted > stocked {
		j.reportHarm(Oversold, NoOversell, "%d buyers were told yes for %d units", accepted, stocked)
	} else if j.stored > stocked {
		j.reportHarm(Oversold, NoOversell, "%d orders were stored for %d units", j.stored, stocked)
	}

	j.MarkCheckedIf(TrueAnswers, j.record.Stored != nil)
	if j.stored < accepted {
		j.Finding.LostOrders = int(accepted - j.stored)
		j.reportHarm(OrdersLost, TrueAnswers, "%d of %d buyers who were told yes have an order", j.stored, accepted)
	}
}

// checkUnitsLeft looks for units that the service failed to sell.
// If the evidence cannot decide whether there are any, it returns the reason.
func (j *blackBoxJudge) checkUnitsLeft() (whyInconclusive string) {
	r, answers := j.record, j.answers
	j.MarkCheckedIf(NoUndersell, r.Stored != nil || answers.Granted >= r.Stocked)
	j.MarkCheckedIf(Recovers, !r.FaultEnded.IsZero() && answers.HasResumed)

	left := r.minUnitsLeft()
	timeWithoutSale := r.Attempts[len(r.Attempts)-1].End.Sub(answers.LastProgress)
	switch {
	case left > 0 && timeWithoutSale < r.RecoveryLimit:
		return "the buyers gave up with units left"
	case left > 0 && !answers.HasResumed:
		j.reportHarm(StoppedSelling, Recovers,
			"nobody was told yes in the %s after the fault, with %d of %d units left", r.RecoveryLimit, left, r.Stocked)
	case left > 0 && r.Stored == nil: // The service may have stored an order and still refused its buyer.
		return fmt.Sprintf("only %d buyers were told yes for %d units; give --count to learn where the rest went",
			answers.Granted, r.Stocked)
	case left > 0:
		j.reportHarm(Unsold, NoUndersell,
			"%d of %d units went to nobody, and buyers were refused for %s", left, r.Stocked, r.RecoveryLimit)
	case !answers.HasResumed && j.stored < r.Stocked:
		return fmt.Sprintf("nobody was told yes after the fault, and %d buyers got a 5xx or no answer; "+
			"give --count to learn whether they bought", answers.Unknown)
	}
	return ""
}
