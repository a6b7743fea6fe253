// Package trace reads the trace that instances print under TRACE_HOLDS.
// The lab uses the trace to time faults and to explain an oversell.
package trace

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"slices"
	"sync"
	"time"
)

// A Step is one line of one instance's trace.
type Step struct {
	Instance string    `json:"instance"`
	Time     time.Time `json:"time"`
	Event    string    `json:"event"`
	SKU      string    `json:"sku"`
	Token    int64     `json:"token"`
	Stock    int64     `json:"stock"`
	// Version rises with every write of the product, so it gives the order in which writes took effect.
	Version int64  `json:"version,omitempty"`
	Refused string `json:"refused,omitempty"`
	// Reset marks a claim whose lower token was accepted, as the start of a new sequence.
	Reset bool `json:"reset,omitempty"`
	// SKUs are the products that a batch was about to write when the barrier stopped it.
	SKUs []string `json:"skus,omitempty"`
}

// IsWrite reports whether the step is a write, committed or refused.
func (s Step) IsWrite() bool { return s.Event == "write" || s.Refused == "write" }

// A Log gathers the steps on some products. The zero value follows no product.
type Log struct {
	mu      sync.Mutex
	skus    map[string]bool
	steps   []Step
	changed chan struct{}
	// dropped counts the steps that Trim has taken from the front.
	dropped int
	fencing Fencing
}

// Fencing counts what the fencing check did.
type Fencing struct {
	// Refusals are of claims and of writes.
	Refusals, TokenResets int64
}

// Follow forgets all steps, and keeps those on the given products from now on.
func (l *Log) Follow(skus ...string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.dropped += len(l.steps)
	l.skus = make(map[string]bool, len(skus))
	l.steps = nil
	l.fencing = Fencing{}
	for _, sku := range skus {
		l.skus[sku] = true
	}
}

// Writer returns the standard output for an instance.
func (l *Log) Writer(instance string) io.Writer { return &lines{log: l, instance: instance} }

type lines struct {
	log      *Log
	instance string
	pending  []byte
}

func (w *lines) Write(p []byte) (int, error) {
	w.pending = append(w.pending, p...)
	for {
		line, rest, whole := bytes.Cut(w.pending, []byte("\n"))
		if !whole {
			return len(p), nil
		}
		w.pending = rest
		step := Step{Instance: w.instance}
		err := json.Unmarshal(line, &step)
		if err == nil && step.Event != "" {
			w.log.add(step)
		}
	}
}

func (l *Log) add(step Step) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if step.SKU != "" && !l.skus[step.SKU] { // the barrier's steps concern no one product
		return
	}
	if step.Event == "refusal" {
		l.fencing.Refusals++
	}
	if step.Reset {
		l.fencing.TokenResets++
	}
	l.steps = append(l.steps, step)
	if l.changed != nil {
		close(l.changed)
		l.changed = nil
	}
}

// Trim keeps only the latest steps, so that a long sale does not fill the memory.
func (l *Log) Trim(keep int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	n := max(0, len(l.steps)-keep)
	l.steps = l.steps[n:]
	l.dropped += n
}

// Fencing returns the counts for the followed products. The counts include the steps that Trim has dropped.
func (l *Log) Fencing() Fencing {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.fencing
}

// Steps returns all steps, sorted by the times that the instances gave them.
func (l *Log) Steps() []Step {
	l.mu.Lock()
	defer l.mu.Unlock()
	steps := slices.Clone(l.steps)
	slices.SortStableFunc(steps, func(a, b Step) int { return a.Time.Compare(b.Time) })
	return steps
}

// Await returns the first matching step after since, as soon as it is logged.
func (l *Log) Await(ctx context.Context, since time.Time, match func(Step) bool) (Step, error) {
	for seen := 0; ; {
		l.mu.Lock()
		if l.changed == nil {
			l.changed = make(chan struct{})
		}
		unseen, changed := l.steps[max(0, seen-l.dropped):], l.changed
		seen = l.dropped + len(l.steps)
		l.mu.Unlock()
		for _, step := range unseen {
			if step.Time.After(since) && match(step) {
				return step, nil
			}
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return Step{}, ctx.Err()
		}
	}
}
