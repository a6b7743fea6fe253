package lab

import (
	"time"

	"shop/loadtest/internal/chaos"
	"shop/loadtest/internal/check"
	"shop/loadtest/internal/trace"
	"shop/loadtest/internal/traffic"
)

// A History is everything that was observed during a run.
type History struct {
	// Err, if set, is the error that prevented the run or cut it short.
	Err error

	// SKUs lists the run's products, and Stock is the initial stock of each.
	SKUs     []string
	Stock    int64
	Attempts []traffic.Attempt
	Inspection

	// OfferedPerS is the requested rate of buyers, or 0 if none was set. GeneratorLimit, if set, says how the load
	// generator, and not the service, limited the run.
	OfferedPerS    int
	GeneratorLimit string
	// Measured, if set, is the part of the run over which throughput and latency are computed.
	Measured Window
	// LabPaused is the longest time for which the lab's own process was suspended.
	LabPaused time.Duration

	Fault FaultRecord
	// Disturbed says that something was done to the system which Fault does not describe, such as a fault injected by
	// hand.
	Disturbed bool
	// StuckInstances describes each instance that gave no final response to a request at the end of the run.
	StuckInstances []string

	// Chaos is set in a chaos run. It has every fault and every request, including those that are not new orders.
	Chaos *chaos.History
}

// An Inspection is the data that is read from the system after a sale.
type Inspection struct {
	// Ledgers is nil if the ledgers could not be read.
	Ledgers check.Ledgers
	// Counters has the increase of the instances' counters during the sale.
	Counters traffic.Counters
	// HasAllCounters says that the counters of every instance were read. InstanceLost says that an instance stopped
	// responding or was restarted.
	HasAllCounters, InstanceLost bool
	// Trace is the instances' reads and writes, in order of time.
	Trace []trace.Entry
	// Count is set for a service that has no ledger to read. Such a service is judged by counting its orders.
	Count *OrderCount
	// WhyIncomplete, if set, says what could not be read.
	WhyIncomplete string
}

// An OrderCount is the number of orders that a service reports for a sale's only product.
type OrderCount struct {
	// Stored is nil if the system has no way to count.
	Stored *int64
}

// A Window is an interval of time within a run.
type Window struct {
	From, To time.Time
	// WholeBatches aligns both ends with the end of a batch, as traffic.MeasureBatches explains. It matters if the
	// window has only a few batches.
	WholeBatches bool
}

// A FaultRecord describes a run's fault and its effect. It is zero if there was no fault.
type FaultRecord struct {
	check.Fault
	// Evidence describes how the fault is known to have taken effect. WhyMissed, if set, says why the fault did not
	// have its intended effect.
	Evidence, WhyMissed string
	// SoldWhileFrozen is the units that other instances sold during a freeze.
	SoldWhileFrozen int64
	// Story is set by `shop check`. It lists the steps of the order that the fault interrupted.
	Story []StoryLine
}
