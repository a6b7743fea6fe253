package telemetry

import (
	"encoding/json"
	"io"
	"sync"
	"time"
)

// A TraceEntry is one event in a critical section. It is one line of the trace that TRACE_HOLDS turns on.
type TraceEntry struct {
	Time time.Time `json:"time"`
	// Event is claim, read, write, refusal (by the fencing check) or conflict (a write that lost a race, under a
	// strategy that takes no lock). With TRACE_BARRIER, Event may also be "armed" or "stopped".
	Event string `json:"event"`
	SKU   string `json:"sku"`
	// Token is a fencing token, and Version is the version of the product's row.
	Token   int64 `json:"token"`
	Version int64 `json:"version"`
	// Stock is the units available: as read, as written, or as a refused write would have left them.
	Stock int64 `json:"stock"`
	// Refused names the operation that failed in a refusal or a conflict: "claim" or "write".
	Refused string `json:"refused,omitempty"`
	// Reset marks a claim that accepted a lower fencing token.
	Reset bool `json:"reset,omitempty"`
	// SKUs are the products that a stopped batch is about to write.
	SKUs []string `json:"skus,omitempty"`
}

// A Trace writes entries as JSON lines. A nil Trace drops them.
type Trace struct {
	mu  sync.Mutex
	out *json.Encoder
}

// NewTrace returns a Trace that writes to w, unbuffered, so that a reader sees each entry as it happens.
func NewTrace(w io.Writer) *Trace { return &Trace{out: json.NewEncoder(w)} }

// Record sets the entry's time, and writes the entry.
func (t *Trace) Record(entry TraceEntry) {
	if t == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	entry.Time = time.Now()
	_ = t.out.Encode(entry)
}
