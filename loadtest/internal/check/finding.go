package check

import (
	"fmt"
	"slices"
	"time"
)

// A Verdict is the result of a run. Its value is stored in results.json, and String returns the word that users see.
type Verdict string

// The verdicts. A run is Inconclusive if, for example, it sold nothing or its fault had no effect.
const (
	Passed       Verdict = "held"
	Failed       Verdict = "violated"
	Inconclusive Verdict = "inconclusive"
	Skipped      Verdict = "skipped"
)

func (v Verdict) String() string {
	switch v {
	case Passed:
		return "passed"
	case Failed:
		return "failed"
	default:
		return string(v)
	}
}

// An Invariant is one of the six properties that the service guarantees. Its value is stored in results.json.
type Invariant string

// The invariants.
const (
	NoOversell   Invariant = "no oversell"
	LedgerAddsUp Invariant = "the books add up"
	TrueAnswers  Invariant = "answers are true"
	NoUndersell  Invariant = "no undersell"
	Recovers     Invariant = "it recovers alone"
	KeepsSelling Invariant = "it keeps selling"
)

// Invariants lists the invariants in the order of their numbers.
var Invariants = []Invariant{NoOversell, LedgerAddsUp, TrueAnswers, NoUndersell, Recovers, KeepsSelling}

// Number returns the invariant's number in results.json and in the manual. The numbers start at 1.
func (i Invariant) Number() int { return slices.Index(Invariants, i) + 1 }

func (i Invariant) String() string {
	if i == LedgerAddsUp {
		return "the ledger adds up"
	}
	return string(i)
}

// A Violation is a broken invariant, with the first evidence of it.
type Violation struct {
	Invariant Invariant `json:"promise"`
	Detail    string    `json:"detail"`
}

// A Finding is a run's verdict, with the evidence and the counts behind it.
type Finding struct {
	Verdict Verdict
	// Stocked, Sold and Oversold are units of the fault's target product, or of all products if there is no target or
	// the ledger was not read.
	Stocked, Sold, Oversold int64
	// LostOrders counts the orders that were acknowledged to a buyer but are not in the ledger.
	LostOrders int
	Violations []Violation
	// Broken and Unchecked list invariants by their numbers. An invariant is unchecked if the run could not have broken
	// it, or could not observe it fully.
	Broken, Unchecked []int
	WhyInconclusive   string
	// WhyCouldNotOversell, if set, is why NoOversell is unchecked. It is Requirements.WhyCannotOversell, or else says
	// that there were too few buyers.
	WhyCouldNotOversell string
	// Harm is set only by ExamineBlackBox.
	Harm Harm
	// Recovery is the time from the end of the fault to the next sale.
	Recovery time.Duration
	// OthersLatency is the median latency of the buyers who did not want the fault's target product, from the start of
	// the fault until sales resumed. Each distinct cart has its own median, and this is the highest.
	OthersLatency time.Duration
}

// ShowsLostUpdate reports whether the run broke an invariant that breaks when one write overwrites another.
func (f Finding) ShowsLostUpdate() bool { return f.Broke(NoOversell) || f.Broke(LedgerAddsUp) }

// Broke reports whether the run broke an invariant.
func (f Finding) Broke(i Invariant) bool {
	return slices.ContainsFunc(f.Violations, func(v Violation) bool { return v.Invariant == i })
}

// A Checklist accumulates the results of checks into a Finding. The zero value is ready to use.
type Checklist struct {
	Finding Finding
	checked []Invariant
}

// MarkCheckedIf marks an invariant as checked if the run could have broken it.
func (c *Checklist) MarkCheckedIf(i Invariant, couldBreak bool) {
	if couldBreak {
		c.checked = append(c.checked, i)
	}
}

func (c *Checklist) wasChecked(i Invariant) bool { return slices.Contains(c.checked, i) }

// Violate records a violation. It keeps only the first for each invariant, since one error often causes many more.
func (c *Checklist) Violate(i Invariant, format string, args ...any) {
	if !c.Finding.Broke(i) {
		violation := Violation{Invariant: i, Detail: fmt.Sprintf(format, args...)}
		c.Finding.Violations = append(c.Finding.Violations, violation)
	}
}

// CheckLedger checks that a product was not oversold, and that its ledger adds up. stocked is the number of units that
// the caller knows to have been stocked.
func (c *Checklist) CheckLedger(sku string, l *Ledger, stocked int64) {
	sold := l.Sold()
	c.checkOversell(sku, stocked, sold)
	switch {
	case l.Stocked != stocked:
		c.Violate(LedgerAddsUp, "%d units of %s were stocked, but the ledger says %d", stocked, sku, l.Stocked)
	case l.Available+sold != l.Stocked:
		c.Violate(LedgerAddsUp, "for %s, %d available and %d sold do not add up to the %d stocked",
			sku, l.Available, sold, l.Stocked)
	case l.MovementSum != l.Available:
		c.Violate(LedgerAddsUp, "%d of %s are available, but the movements add up to %d",
			l.Available, sku, l.MovementSum)
	}
}

func (c *Checklist) checkOversell(sku string, stocked, sold int64) {
	if sold > stocked {
		c.Violate(NoOversell, "%d units of %s were sold, but only %d were stocked", sold, sku, stocked)
	}
}

// AddToTotals adds one product's units to the finding's totals.
func (c *Checklist) AddToTotals(stocked, sold int64) {
	c.Finding.Stocked += stocked
	c.Finding.Sold += sold
	c.Finding.Oversold += max(0, sold-stocked)
}

// Conclude returns the finding with its verdict. If whyInconclusive is set, a run with no violation is Inconclusive.
func (c *Checklist) Conclude(whyInconclusive string) Finding {
	f := c.Finding
	f.Broken, f.Unchecked, f.WhyInconclusive = []int{}, []int{}, whyInconclusive
	for _, i := range Invariants {
		if f.Broke(i) {
			f.Broken = append(f.Broken, i.Number())
		} else if !c.wasChecked(i) {
			f.Unchecked = append(f.Unchecked, i.Number())
		}
	}
	switch {
	case len(f.Violations) > 0:
		f.Verdict = Failed
	case whyInconclusive != "":
		f.Verdict = Inconclusive
	default:
		f.Verdict = Passed
	}
	return f
}
