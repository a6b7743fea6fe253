package lab

import (
	"fmt"
	"math"
	"strings"
	"time"

	"shop/loadtest/internal/check"
	"shop/loadtest/internal/trace"
	"shop/loadtest/internal/traffic"
)

// A Case is what was run. Repeats of one case are equal.
type Case struct {
	Scenario string `json:"scenario"`
	Strategy string `json:"strategy"`
	// Seed is set in a chaos run, where it decides the strategies, the buyers and the faults.
	Seed *uint64 `json:"seed,omitempty"`
	// Shape names the shape of the traffic.
	Shape string `json:"shape"`
	// Kind is the strategy's way of keeping writers apart, as `shop strategies` names it. It is empty for a mix.
	Kind string `json:"kind,omitempty"`
	// Unbatched says that the strategy serves each request alone, side by side with the others.
	Unbatched bool `json:"never_batches,omitempty"`
	// Lease says that Fencing and Renew apply to the strategy.
	Lease    bool `json:"lease"`
	Fencing  bool `json:"fencing"`
	Renew    bool `json:"renew"`
	BatchMax int  `json:"batch_max"`
	// Expected is written down before the run.
	Expected check.Verdict `json:"expected"`
	// Recipe says that the strategy is a built-in recipe of `shop check`, and ExpectedHarm how the recipe should fail.
	Recipe       bool       `json:"recipe,omitempty"`
	ExpectedHarm check.Harm `json:"expected_harm,omitempty"`
	// MustExclude is set with one strategy and no fault, where the fencing check must have nothing to do.
	MustExclude bool `json:"must_exclude"`
}

// Label names the case within its scenario.
func (c Case) Label() string {
	parts := []string{c.Strategy}
	if c.Seed != nil {
		parts = append(parts, fmt.Sprint("seed ", *c.Seed))
	}
	if c.Lease && !c.Fencing {
		parts = append(parts, "fencing off")
	}
	if c.Lease && !c.Renew {
		parts = append(parts, "watchdog off")
	}
	if c.BatchMax == 1 && !c.Unbatched {
		parts = append(parts, "unbatched")
	}
	return strings.Join(parts, ", ")
}

// A Result is one run's verdict, and the figures behind it. It is an entry of results.json.
type Result struct {
	Case
	Verdict    check.Verdict     `json:"verdict"`
	Violations []check.Violation `json:"violations,omitempty"`
	// Harm says in a word or two what went wrong, in a run of `shop check`.
	Harm check.Harm `json:"harm,omitempty"`
	// Broken and Unchecked are numbers of invariants. The verdict says nothing of an unchecked invariant.
	Broken    []int `json:"broken"`
	Unchecked []int `json:"unchecked"`
	// LockExcluded is false if the fencing check had to step in or an update was lost, and nil if that is not known.
	LockExcluded *bool `json:"lock_excluded"`
	// LockUntried says that instances seldom sold one product at the same time, so that any lock might have passed.
	LockUntried bool `json:"lock_untried,omitempty"`
	// CouldNotOversell, if set, is why the run's count of 0 oversold says nothing.
	CouldNotOversell string `json:"could_not_oversell,omitempty"`
	// Note says why the run is inconclusive or skipped, or what its verdict alone would hide.
	Note string `json:"note,omitempty"`
	// Misses is only read from stored results. It has the note of each earlier try whose fault did not land.
	Misses []string `json:"misses,omitempty"`
	// History is the folder that keeps all of a chaos run.
	History string `json:"history,omitempty"`
	// GeneratorLimit says how the load generator, and not the service, limited the run.
	GeneratorLimit string `json:"generator_limit,omitempty"`

	// Sold is the units in stored orders, and Acknowledged the units for which buyers were told yes.
	Stocked      int64 `json:"stocked"`
	Sold         int64 `json:"sold"`
	Acknowledged int64 `json:"promised,omitempty"`
	Oversold     int64 `json:"oversold"`
	// LostOrders were granted, and are not in the ledger.
	LostOrders int `json:"lost_orders,omitempty"`
	traffic.Counters

	OrdersPerS float64 `json:"orders_per_s"`
	P50        float64 `json:"p50_ms"`
	P99        float64 `json:"p99_ms"`
	// Stall is the longest time in which buyers were waiting and none was served.
	// A run with a fault has that time in Fault.Outage instead.
	Stall float64 `json:"stall_ms,omitempty"`
	// OfferedPerS is 0 for a load sent as fast as possible. AchievedPerS counts all requests, over OrdersPerS's time.
	OfferedPerS  float64 `json:"offered_per_s"`
	AchievedPerS float64 `json:"achieved_per_s"`
	// KeptUp is nil without an offered rate. It says whether the run served at least SustainedShare of that rate.
	KeptUp *bool `json:"kept_up,omitempty"`

	Requests Requests       `json:"requests"`
	Fault    *Fault         `json:"fault,omitempty"`
	Timeline []Point        `json:"timeline,omitempty"`
	Overlap  *trace.Overlap `json:"overlap,omitempty"`
	// Account explains the units oversold, if the trace has stale writes.
	Account *trace.Account `json:"account,omitempty"`
	// Steps explain a run of `shop check` that failed. Tried says what one that passed has covered.
	Steps []StoryLine `json:"steps,omitempty"`
	Tried string      `json:"tried,omitempty"`
}

// A StoryLine is a step of an order. If Step is 0, the line tells what happened between two steps.
type StoryLine struct {
	Step     int    `json:"step,omitempty"`
	Instance string `json:"instance,omitempty"`
	Server   string `json:"server,omitempty"`
	Text     string `json:"text"`
}

// SustainedShare is the share of the offered rate that a run must serve to sustain its throughput.
// A buyer is served by a sale or by the answer "sold out".
const SustainedShare = 0.95

// LockFailed reports whether the lock let two writers in, though there was no fault.
func (r Result) LockFailed() bool { return r.MustExclude && r.LockExcluded != nil && !*r.LockExcluded }

// IsUnexpected reports whether the verdict is not the expected one, or the lock failed where it must not.
func (r Result) IsUnexpected() bool {
	otherHarm := r.ExpectedHarm != "" && r.Harm != r.ExpectedHarm
	return (r.Verdict != r.Expected || otherHarm) && r.Verdict != check.Skipped || r.LockFailed()
}

// Requests are counted by answer, retries included. Total is the sum of the next four.
type Requests struct {
	Total        int `json:"total"`
	Granted      int `json:"granted"`
	SoldOut      int `json:"sold_out"`
	OtherRefused int `json:"other_refused"`
	Unknown      int `json:"unknown"`
	// Repeated counts the granted retries whose buyer had already been told of the order.
	Repeated int `json:"repeated,omitempty"`
	// Unsent never left the load generator, and count in nothing else.
	Unsent int `json:"unsent,omitempty"`
}

// Orders counts each granted order once.
func (r Requests) Orders() int { return r.Granted - r.Repeated }

// A Fault is what was done to a run, in seconds from its first request.
type Fault struct {
	Start float64 `json:"start_s"`
	End   float64 `json:"end_s"`
	// Evidence is how the run knows that the fault landed.
	Evidence string `json:"evidence"`
	// Recovery is the time from End to the next sale.
	Recovery float64 `json:"recovery_ms"`
	// Outage is the longest time, in the whole run, in which buyers were waiting and none was served.
	Outage  float64 `json:"outage_ms,omitempty"`
	LockTTL float64 `json:"lock_ttl_ms"`
	// OthersLatency is the median latency, during the fault, of buyers who needed nothing that it targeted.
	OthersLatency float64 `json:"bystander_wait_ms,omitempty"`
	// SoldWhileFrozen is the units that other instances sold during a freeze.
	SoldWhileFrozen int64 `json:"sold_while_frozen,omitempty"`
	// EndedSessions counts the stalled database sessions that instances ended.
	// It is nil unless every instance showed its counters.
	EndedSessions *int64 `json:"ended_sessions,omitempty"`
}

// A Point is the units sold by a time, in seconds.
type Point struct {
	Seconds float64 `json:"t"`
	Sold    int64   `json:"sold"`
}

// Millis rounds to a tenth of a millisecond.
func Millis(d time.Duration) float64 { return math.Round(d.Seconds()*1e4) / 10 }

// Seconds rounds to a millisecond.
func Seconds(d time.Duration) float64 { return math.Round(d.Seconds()*1e3) / 1e3 }
