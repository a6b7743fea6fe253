package check

import (
	"fmt"
	"slices"
	"time"
)

// A Verdict is the result of a run. Its value is what results.json stores, and String what a reader is shown.
type Verdict string

// A run that sold nothing, or whose fault did not land, is Inconclusive.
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

// An Invariant is one of the six that the service keeps. Its value is what results.json stores.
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

// Invariants has them in the order of their numbers.
var Invariants = []Invariant{NoOversell, LedgerAddsUp, TrueAnswers, NoUndersell, Recovers, KeepsSelling}

// Number is how results.json lists the invariant. It counts from 1.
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
	// Stocked, Sold and Oversold are units of the fault's target product, or of all products if there is no target.
	Stocked, Sold, Oversold int64
	// LostOrders counts the buyers who were told of an order that is not in the ledger.
	LostOrders int
	Violations []Violation
	// Broken and Unchecked are numbers of invariants.
	// An unchecked invariant had no chance to break, or could not be fully observed.
	Broken, Unchecked []int
	WhyInconclusive   string
	// CouldNotOversell, if set, is why NoOversell is unchecked.
	CouldNotOversell string
	// Harm is set by ExamineCount alone.
	Harm Harm
	// Recovery is the time from the end of the fault to the next sale.
	Recovery time.Duration
	// OthersLatency is the median latency, during the fault, of the slowest cart of other products.
	OthersLatency time.Duration
}

// LostUpdate reports whether two writers were seen to overwrite each other.
func (f Finding) LostUpdate() bool { return f.Broke(NoOversell) || f.Broke(LedgerAddsUp) }

// Broke reports whether the run broke an invariant.
func (f Finding) Broke(i Invariant) bool {
	return slices.ContainsFunc(f.Violations, func(v Violation) bool { return v.Invariant == i })
}

// A Checklist gathers a Finding. The zero value is ready.
type Checklist struct {
	Found   Finding
	checked []Invariant
}

// Checked marks an invariant as checked if did is true. did says that the run gave the invariant a chance to break.
func (c *Checklist) Checked(i Invariant, did bool) {
	if did {
		c.checked = append(c.checked, i)
	}
}

func (c *Checklist) wasChecked(i Invariant) bool { return slices.Contains(c.checked, i) }

// Violate keeps the first evidence against each invariant, since one wrong step makes many later ones look wrong.
func (c *Checklist) Violate(i Invariant, format string, args ...any) {
	if !c.Found.Broke(i) {
		c.Found.Violations = append(c.Found.Violations, Violation{Invariant: i, Detail: fmt.Sprintf(format, args...)})
	}
}

// CheckLedger judges a product's ledger. stocked is the units that are known to have been stocked.
func (c *Checklist) CheckLedger(sku string, l *Ledger, stocked int64) {
	sold := l.Sold()
	c.checkOversell(sku, stocked, sold)
	switch {
	case l.Stocked != stocked:
		c.Violate(LedgerAddsUp, "%d units of %s were stocked, but the ledger says %d", stocked, sku, l.Stocked)
	case l.Available+sold != l.Stocked:
		c.Violate(LedgerAddsUp, "%d available and %d sold do not make the %d stocked of %s",
			l.Available, sold, l.Stocked, sku)
	case l.Movement != l.Available:
		c.Violate(LedgerAddsUp, "%d of %s are available, but the movements add up to %d", l.Available, sku, l.Movement)
	}
}

func (c *Checklist) checkOversell(sku string, stocked, sold int64) {
	if sold > stocked {
		c.Violate(NoOversell, "%d units were sold of the %d of %s", sold, stocked, sku)
	}
}

// Count adds a product to the finding's totals.
func (c *Checklist) Count(stocked, sold int64) {
	c.Found.Stocked += stocked
	c.Found.Sold += sold
	c.Found.Oversold += max(0, sold-stocked)
}

// Conclude gives the verdict. whyInconclusive, if set, is why a run that broke nothing still proves nothing.
func (c *Checklist) Conclude(whyInconclusive string) Finding {
	f := c.Found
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
