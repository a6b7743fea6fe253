// Package trace follows the instances' TRACE_HOLDS, to aim faults and to explain an oversell.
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
}

// EndsHold reports whether the step is a write, committed or refused.
func (s Step) EndsHold() bool { return s.Event == "write" || s.Refused == "write" }

// A Log gathers the steps on some products. The zero value follows none.
type Log struct {
	mu      sync.Mutex
	skus    map[string]bool
	steps   []Step
	changed chan struct{}
}

// Follow forgets all steps, and keeps those on the given products from now on.
func (l *Log) Follow(skus ...string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.skus, l.steps = make(map[string]bool, len(skus)), nil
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
		if step := (Step{Instance: w.instance}); json.Unmarshal(line, &step) == nil {
			w.log.add(step)
		}
	}
}

func (l *Log) add(step Step) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.skus[step.SKU] {
		return
	}
	l.steps = append(l.steps, step)
	if l.changed != nil {
		close(l.changed)
		l.changed = nil
	}
}

// Steps returns all steps, by the instances' clock.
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
		steps, changed := l.steps, l.changed
		l.mu.Unlock()
		for ; seen < len(steps); seen++ {
			if step := steps[seen]; step.Time.After(since) && match(step) {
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
