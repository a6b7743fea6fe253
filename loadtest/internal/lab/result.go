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

// A Case is the configuration of a run. Repeats of a run have equal Cases.
type Case struct {
	Scenario string `json:"scenario"`
	Strategy string `json:"strategy"`
	// Seed is set in a chaos run, where it decides the strategies, the buyers and the faults.
	Seed *uint64 `json:"seed,omitempty"`
	// Shape names the shape of the traffic.
	Shape string `json:"shape"`
	// Kind is the strategy's way of preventing conflicting writes, as `shop strategies` names it. It is empty for a mix
	// of strategies.
	Kind string `json:"kind,omitempty"`
	// NeverBatches says that the strategy never batches, whatever BatchMax is: it serves all requests concurrently.
	NeverBatches bool `json:"never_batches,omitempty"`
	// Lease says that the strategy's lock is a lease. Fencing and Renew are then its settings FENCING and LOCK_RENEW.
	// For any other strategy, Fencing is true if the strategy is safe.
	Lease    bool `json:"lease"`
	Fencing  bool `json:"fencing"`
	Renew    bool `json:"renew"`
	BatchMax int  `json:"batch_max"`
	// Expected is the verdict that the run should have. It is fixed before the run.
	Expected check.Verdict `json:"expected"`
	// Recipe says that the strategy is a built-in recipe of `shop check`, and ExpectedHarm how the recipe should fail.
	Recipe       bool       `json:"recipe,omitempty"`
	ExpectedHarm check.Harm `json:"expected_harm,omitempty"`
	// MustExclude says that the lock alone must provide mutual exclusion, so the fencing check must refuse nothing. It
	// is set for a run with no fault and one strategy other than "none" and "local", even if fencing is off. The
	// dashboard differs: it sets MustExclude only for a lease with fencing on.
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
	if c.BatchMax == 1 && !c.NeverBatches {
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
	// BrokenInvariants and UncheckedInvariants list invariants by number. The verdict does not cover an unchecked
	// invariant.
	BrokenInvariants    []int `json:"broken"`
	UncheckedInvariants []int `json:"unchecked"`
	// LockWasExclusive says whether the lock provided mutual exclusion. It is false if the fencing check had to act or
	// an update was lost, and nil if that is not known.
	LockWasExclusive *bool `json:"lock_excluded"`
	// LockUntested says that the instances seldom sold one product concurrently, so even a broken lock might have
	// passed.
	LockUntested bool `json:"lock_untried,omitempty"`
	// CouldNotOversell, if set, says why an oversell was impossible in this run, for example because the buyers
	// wanted no more than the stock. An Oversold of 0 then proves nothing.
	CouldNotOversell string `json:"could_not_oversell,omitempty"`
	// Note says why the run is inconclusive or skipped, or adds a caveat to its verdict.
	Note string `json:"note,omitempty"`
	// MissedTries is set only in the results of earlier releases, which repeated a run if its fault had no effect. It
	// has the Note of each discarded run.
	MissedTries []string `json:"misses,omitempty"`
	// HistoryDir is the folder with the saved history, trace and logs of a chaos run.
	HistoryDir string `json:"history,omitempty"`
	// GeneratorLimit says how the load generator, and not the service, limited the run.
	GeneratorLimit string `json:"generator_limit,omitempty"`

	// Stocked is the initial stock plus any restocks and adjustments. Sold is the units in reserved or confirmed orders
	// and in decrements. Acknowledged is the units in orders that were granted to buyers.
	Stocked      int64 `json:"stocked"`
	Sold         int64 `json:"sold"`
	Acknowledged int64 `json:"promised,omitempty"`
	Oversold     int64 `json:"oversold"`
	// LostOrders counts the orders that were granted, but are not in the ledger.
	LostOrders int `json:"lost_orders,omitempty"`
	traffic.Counters

	// OrdersPerS, P50 and P99 cover only the granted requests. P50 and P99 are latencies in milliseconds.
	OrdersPerS float64 `json:"orders_per_s"`
	P50        float64 `json:"p50_ms"`
	P99        float64 `json:"p99_ms"`
	// Stall is the longest time, in milliseconds, in which buyers were waiting and none was served.
	// A run with a fault has that time in Fault.Outage instead.
	Stall float64 `json:"stall_ms,omitempty"`
	// OfferedPerS is the requested rate, or 0 for a load sent as fast as possible. AchievedPerS is the rate of requests
	// of every outcome, over the same window as OrdersPerS.
	OfferedPerS  float64 `json:"offered_per_s"`
	AchievedPerS float64 `json:"achieved_per_s"`
	// SustainedRate says whether the run served at least SustainedShare of OfferedPerS. It is nil if OfferedPerS is 0.
	SustainedRate *bool `json:"kept_up,omitempty"`

	Requests Requests      `json:"requests"`
	Fault    *FaultSummary `json:"fault,omitempty"`
	Timeline []Point       `json:"timeline,omitempty"`
	// Overlap shows the first stale write in the trace, whether or not that write was refused.
	Overlap *trace.Overlap `json:"overlap,omitempty"`
	// Explanation attributes the oversold units to stale writes, if the trace has any.
	Explanation *trace.Explanation `json:"account,omitempty"`
	// These two are set by `shop check`. OrderSteps shows how a failed run went wrong, and Coverage says which cases a
	// passed run tried.
	OrderSteps []StoryLine `json:"steps,omitempty"`
	Coverage   string      `json:"tried,omitempty"`
}

// A StoryLine is one line of the story of a failed `shop check` run. It shows a message that an order sent to a server,
// and Step is the number of that message. If Step is 0, the line tells what happened between two messages.
type StoryLine struct {
	Step     int    `json:"step,omitempty"`
	Instance string `json:"instance,omitempty"`
	Server   string `json:"server,omitempty"`
	Text     string `json:"text"`
}

// SustainedShare is the share of the offered rate that a run must serve for SustainedRate to be true. A buyer counts as
// served if the answer is an order or "sold out".
const SustainedShare = 0.95

// LockFailed reports whether the lock failed to provide mutual exclusion in a run with no fault.
func (r Result) LockFailed() bool {
	return r.MustExclude && r.LockWasExclusive != nil && !*r.LockWasExclusive
}

// IsUnexpected reports whether the verdict is not the expected one, or the lock failed where it must not. A skipped run
// is never unexpected.
func (r Result) IsUnexpected() bool {
	hasOtherHarm := r.ExpectedHarm != "" && r.Harm != r.ExpectedHarm
	hasOtherOutcome := r.Verdict != r.Expected || hasOtherHarm
	return (hasOtherOutcome && r.Verdict != check.Skipped) || r.LockFailed()
}

// Requests counts a run's requests by outcome, including retries. Total is the sum of Granted, SoldOut, OtherRefused
// and Unknown.
type Requests struct {
	Total        int `json:"total"`
	Granted      int `json:"granted"`
	SoldOut      int `json:"sold_out"`
	OtherRefused int `json:"other_refused"`
	Unknown      int `json:"unknown"`
	// Repeated counts the granted retries whose buyer had already been told of the order.
	Repeated int `json:"repeated,omitempty"`
	// Unsent counts the requests that the load generator could not send. No other field includes them.
	Unsent int `json:"unsent,omitempty"`
}

// Orders counts each granted order once.
func (r Requests) Orders() int { return r.Granted - r.Repeated }

// A FaultSummary has the figures of a run's fault. Start and End are in seconds from the run's first request, and the
// other times are in milliseconds.
type FaultSummary struct {
	Start float64 `json:"start_s"`
	End   float64 `json:"end_s"`
	// Evidence describes how the fault is known to have taken effect.
	Evidence string `json:"evidence"`
	// Recovery is the time from End to the next granted order, or 0 if there was none.
	Recovery float64 `json:"recovery_ms"`
	// Outage is the longest time, in the whole run, in which buyers were waiting and none was served.
	Outage  float64 `json:"outage_ms,omitempty"`
	LockTTL float64 `json:"lock_ttl_ms"`
	// OthersLatency is the median latency of the buyers of products that the fault did not target, from Start until
	// sales resumed. Each distinct cart has its own median, and this is the highest.
	OthersLatency float64 `json:"bystander_wait_ms,omitempty"`
	// SoldWhileFrozen is the units that other instances sold during a freeze.
	SoldWhileFrozen int64 `json:"sold_while_frozen,omitempty"`
	// EndedSessions counts the stalled database sessions that instances ended.
	// It is nil unless every instance showed its counters.
	EndedSessions *int64 `json:"ended_sessions,omitempty"`
}

// A Point is a point of a run's timeline: the total units sold after some seconds.
type Point struct {
	Seconds float64 `json:"t"`
	Sold    int64   `json:"sold"`
}

// Millis returns d in milliseconds, rounded to one decimal place.
func Millis(d time.Duration) float64 { return math.Round(d.Seconds()*1e4) / 10 }

// Seconds returns d in seconds, rounded to three decimal places.
func Seconds(d time.Duration) float64 { return math.Round(d.Seconds()*1e3) / 1e3 }
