package lab

import (
	"time"

	"shop/loadtest/internal/chaos"
	"shop/loadtest/internal/check"
	"shop/loadtest/internal/trace"
	"shop/loadtest/internal/traffic"
)

// A History is all that was seen of a run.
type History struct {
	// Err, if set, is why the run could not be made.
	Err error

	// Each of SKUs began with Stock units.
	SKUs     []string
	Stock    int64
	Attempts []traffic.Attempt
	Inspection

	// OfferedPerS is the buyers' rate, if a rate was set. GeneratorLimit says why fewer were sent.
	OfferedPerS    int
	GeneratorLimit string
	// Measured, if set, is the part of the run that its throughput and latency are to cover.
	Measured Window
	// LabPaused is the longest time for which the lab itself did not run.
	LabPaused time.Duration

	Fault FaultRecord
	// Disturbed says that something was done to the system which Fault does not describe, such as a fault injected by
	// hand.
	Disturbed bool
	// Stuck describes each instance that could not decide a request at the end.
	Stuck []string

	// Chaos, if set, has every call and fault of a chaos run, whose buyers do more than order.
	Chaos *chaos.History
}

// An Inspection is what a system itself recorded of a sale.
type Inspection struct {
	// Ledgers is nil if they could not be read.
	Ledgers check.Ledgers
	// Counters are what the fencing check did during the sale.
	Counters traffic.Counters
	// AllCounted says that every instance showed its counters, and InstanceLost that one went away or restarted.
	AllCounted, InstanceLost bool
	// Trace is the instances' reads and writes, in order of time.
	Trace []trace.Step
	// Count is set for a system whose ledger cannot be read at all, and which is judged by counting.
	Count *Count
	// Incomplete, if set, says what could not be read.
	Incomplete string
}

// A Count is a system's own count of the orders of a sale's one product.
type Count struct {
	// Stored is nil if the system has no way to count.
	Stored *int64
}

// A Window is a part of a run.
type Window struct {
	From, To time.Time
	// WholeBatches moves both ends to the edge of a batch. It is for a window that holds few batches.
	WholeBatches bool
}

// A FaultRecord is what a run's fault did. It is zero if there was none.
type FaultRecord struct {
	check.Fault
	// Evidence is how the run knows that the fault landed, and Missed why it did not.
	Evidence, Missed string
	// SoldWhileFrozen is the units that other instances sold during a freeze.
	SoldWhileFrozen int64
	// Story is what the proxies saw of an order, if the proxies triggered the fault.
	Story []StoryLine
}
