package check

import (
	"fmt"
	"strings"
	"time"

	"shop/loadtest/internal/traffic"
)

// A Harm is what went wrong in a sale of a service whose ledger cannot be read.
type Harm string

// The harms.
const (
	Oversold       Harm = "oversold"
	OrdersLost     Harm = "orders lost"
	Unsold         Harm = "unsold"
	StoppedSelling Harm = "stopped selling"
)

// And names two harms of one sale.
func (h Harm) And(other Harm) Harm {
	return Harm(strings.TrimPrefix(string(h)+", "+string(other), ", "))
}

// A Count is all that is known of a sale whose ledger cannot be read.
// The sale has one product.
// Buyers came until the product was sold out or the service stopped selling.
type Count struct {
	Stocked  int64
	Attempts []traffic.Attempt
	// Stored is the service's own count of its orders, or nil if it gave none.
	Stored *int64
	// FaultEnded is when the fault ended, if there was one.
	FaultEnded time.Time
	// RecoveryLimit is how long a service may take to sell again.
	RecoveryLimit time.Duration
	// WhyInconclusive, if set, is why the run proves nothing.
	WhyInconclusive string
}

// Answers are a sale's attempts, by what the buyers know.
type Answers struct {
	Yes, InDoubt int64
	// Resumed says that a buyer who came after the fault was told yes.
	Resumed bool
	// LastProgress is the last yes, or the fault's end if that is later.
	LastProgress time.Time
}

// Answers counts the attempts so far by their outcome.
func (c Count) Answers() Answers {
	answers := Answers{LastProgress: c.FaultEnded}
	for _, a := range c.Attempts {
		switch a.Outcome() {
		case traffic.Granted:
			answers.Yes++
			answers.Resumed = answers.Resumed || !a.Start.Before(c.FaultEnded)
			if a.End.After(answers.LastProgress) {
				answers.LastProgress = a.End
			}
		case traffic.Unknown:
			answers.InDoubt++
		default:
		}
	}
	return answers
}

// SurelyLeft is the units that nobody can have bought. If Stored is nil, every buyer in doubt may have bought a unit.
func (c Count) SurelyLeft() int64 {
	answers := c.Answers()
	if c.Stored == nil {
		return c.Stocked - answers.Yes - answers.InDoubt
	}
	return c.Stocked - max(answers.Yes, *c.Stored)
}

// ExamineCount blames the service only for what is certain.
func ExamineCount(c Count) Finding {
	var list Checklist
	answers := c.Answers()
	stored := answers.Yes
	if c.Stored != nil {
		stored = *c.Stored
	}
	list.Count(c.Stocked, max(answers.Yes, stored))
	blame := func(harm Harm, i Invariant, detail string) {
		list.Found.Harm = list.Found.Harm.And(harm)
		list.Violate(i, "%s", detail)
	}

	list.Checked(NoOversell, int64(len(c.Attempts)) > c.Stocked)
	if answers.Yes > c.Stocked {
		blame(Oversold, NoOversell, fmt.Sprintf("%d buyers were told yes for %d units", answers.Yes, c.Stocked))
	} else if stored > c.Stocked {
		blame(Oversold, NoOversell, fmt.Sprintf("%d orders were stored for %d units", stored, c.Stocked))
	}

	list.Checked(TrueAnswers, c.Stored != nil)
	if stored < answers.Yes {
		list.Found.LostOrders = int(answers.Yes - stored)
		const detail = "%d of %d buyers who were told yes have an order"
		blame(OrdersLost, TrueAnswers, fmt.Sprintf(detail, stored, answers.Yes))
	}

	if c.WhyInconclusive != "" || len(c.Attempts) == 0 {
		return list.Conclude(c.WhyInconclusive)
	}
	list.Checked(NoUndersell, c.Stored != nil || answers.Yes >= c.Stocked)
	list.Checked(Recovers, !c.FaultEnded.IsZero() && answers.Resumed)
	left := c.SurelyLeft()
	triedFor := c.Attempts[len(c.Attempts)-1].End.Sub(answers.LastProgress)
	whyInconclusive := ""
	switch {
	case left > 0 && triedFor < c.RecoveryLimit:
		whyInconclusive = "the buyers gave up with units left"
	case left > 0 && !answers.Resumed:
		const detail = "nobody was told yes in the %s after the fault, with %d of %d units left"
		blame(StoppedSelling, Recovers, fmt.Sprintf(detail, c.RecoveryLimit, left, c.Stocked))
	case left > 0 && c.Stored == nil: // a service may answer a failure with a no, and have stored the order
		whyInconclusive = fmt.Sprintf(
			"only %d buyers were told yes for %d units; give --count to learn where the rest went",
			answers.Yes, c.Stocked)
	case left > 0:
		blame(Unsold, NoUndersell, fmt.Sprintf("%d of %d units went to nobody, and buyers were refused for %s",
			left, c.Stocked, c.RecoveryLimit))
	case !answers.Resumed && stored < c.Stocked:
		whyInconclusive = fmt.Sprintf("nobody was told yes after the fault, and %d buyers got a 5xx or no answer; "+
			"give --count to learn whether they bought", answers.InDoubt)
	}
	return list.Conclude(whyInconclusive)
}
