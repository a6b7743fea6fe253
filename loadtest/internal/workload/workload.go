// Package workload defines the traffic that the demo, the load test, the dashboard and the benchmark send.
// What a buyer orders follows from the shape, the seed and the buyer's number, so a run can be repeated.
package workload

import (
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"
)

// A Workload describes what buyers order and at what rate, and the delays that are simulated in the service.
type Workload struct {
	Shape Shape  `json:"shape"`
	Seed  uint64 `json:"seed"`
	// Rate is requests a second, or 0 for as fast as possible.
	Rate int `json:"rate"`
	// Work is simulated work that is done once in each batch. WorkPerOrder is done for each order that the batch
	// grants.
	Work         time.Duration `json:"work_ns"`
	WorkPerOrder time.Duration `json:"work_per_order_ns"`
	// LockRTT and DatabaseRTT are added to each round trip to the lock server and to PostgreSQL.
	LockRTT     time.Duration `json:"lock_rtt_ns"`
	DatabaseRTT time.Duration `json:"db_rtt_ns"`
}

// AddedBatchTime estimates the time that the simulated delays add to a batch of one order. Such a batch makes two round
// trips to the lock server and two to PostgreSQL.
func (w Workload) AddedBatchTime() time.Duration {
	return w.Work + w.WorkPerOrder + 2*(w.LockRTT+w.DatabaseRTT)
}

// String describes the workload in a phrase.
func (w Workload) String() string {
	parts := []string{w.Shape.String(), "sent as fast as possible"}
	if w.Rate > 0 {
		parts[1] = english.Plural(w.Rate, "order", "") + " a second"
	}
	add := func(d time.Duration, what string) {
		if d > 0 {
			parts = append(parts, d.String()+" "+what)
		}
	}
	add(w.Work, "of work per batch")
	add(w.WorkPerOrder, "of work per order")
	add(w.LockRTT, "to the lock server")
	add(w.DatabaseRTT, "to PostgreSQL")
	return strings.Join(parts, "; ")
}
