// Package trace reads the trace that instances print under TRACE_HOLDS. The lab uses the trace to choose the moment of
// a fault, and to explain an oversell.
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

// An Entry is one line of an instance's trace. Its Event is "claim", "read", "write" (committed), "refusal" (by the
// fencing check), or "conflict" (with another write, under a strategy that takes no lock). For a refusal or a conflict,
// Refused names the operation that failed: "claim" or "write".
//
// The events "armed" and "stopped" come from the barrier, a test hook that stops an instance between its read and its
// write (see cluster.Holder).
type Entry struct {
	Instance string    `json:"instance"`
	Time     time.Time `json:"time"`
	Event    string    `json:"event"`
	SKU      string    `json:"sku"`
	Token    int64     `json:"token"`
	// Stock is the number of available units that a read found, or that a write left.
	Stock int64 `json:"stock"`
	// Version rises with every write of the product, so it gives the order in which writes took effect.
	Version int64  `json:"version,omitempty"`
	Refused string `json:"refused,omitempty"`
	// Reset marks a token reset: a claim that was accepted although its fencing token was lower than the stored one.
	Reset bool `json:"reset,omitempty"`
	// SKUs are the products that a batch was about to write when the barrier stopped it.
	SKUs []string `json:"skus,omitempty"`
}

// IsWrite reports whether the entry is a write, committed or refused.
func (e Entry) IsWrite() bool { return e.Event == "write" || e.Refused == "write" }

// A Log collects the instances' trace entries for a set of products. The zero value keeps no product's entries until
// Follow is called.
type Log struct {
	mu      sync.Mutex
	skus    map[string]bool
	entries []Entry
	// changed, if not nil, is closed when the next entry is added.
	changed chan struct{}
	// dropped counts the entries that Trim and Follow have discarded, so that Await can keep its position.
	dropped int
	fencing FencingCounts
}

// FencingCounts counts the actions of the fencing check.
type FencingCounts struct {
	// Refusals includes both refused claims and refused writes.
	Refusals, TokenResets int64
}

// Follow discards all entries, and resets the fencing counts. From then on, the log keeps the entries for the given
// products.
func (l *Log) Follow(skus ...string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.dropped += len(l.entries)
	l.skus = make(map[string]bool, len(skus))
	l.entries = nil
	l.fencing = FencingCounts{}
	for _, sku := range skus {
		l.skus[sku] = true
	}
}

// Writer returns a writer to use as an instance's standard output. It adds each line of the trace to the log.
func (l *Log) Writer(instance string) io.Writer { return &lineWriter{log: l, instance: instance} }

type lineWriter struct {
	log      *Log
	instance string
	pending  []byte
}

func (w *lineWriter) Write(p []byte) (int, error) {
	w.pending = append(w.pending, p...)
	for {
		line, rest, isComplete := bytes.Cut(w.pending, []byte("\n"))
		if !isComplete {
			return len(p), nil
		}
		w.pending = rest
		entry := Entry{Instance: w.instance}
		err := json.Unmarshal(line, &entry)
		if err == nil && entry.Event != "" {
			w.log.add(entry)
		}
	}
}

func (l *Log) add(entry Entry) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if entry.SKU != "" && !l.skus[entry.SKU] { // The barrier's entries have no SKU, and are always kept.
		return
	}
	if entry.Event == "refusal" {
		l.fencing.Refusals++
	}
	if entry.Reset {
		l.fencing.TokenResets++
	}
	l.entries = append(l.entries, entry)
	if l.changed != nil {
		close(l.changed)
		l.changed = nil
	}
}

// Trim keeps only the latest entries, so that a long sale does not fill the memory.
func (l *Log) Trim(keep int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	n := max(0, len(l.entries)-keep)
	l.entries = l.entries[n:]
	l.dropped += n
}

// Fencing returns the counts for the followed products. The counts include the entries that Trim has dropped.
func (l *Log) Fencing() FencingCounts {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.fencing
}

// Entries returns all entries, sorted by the times that the instances gave them.
func (l *Log) Entries() []Entry {
	l.mu.Lock()
	defer l.mu.Unlock()
	entries := slices.Clone(l.entries)
	slices.SortStableFunc(entries, func(a, b Entry) int { return a.Time.Compare(b.Time) })
	return entries
}

// Await returns the first matching entry after since, as soon as it is logged.
func (l *Log) Await(ctx context.Context, since time.Time, match func(Entry) bool) (Entry, error) {
	for seen := 0; ; {
		l.mu.Lock()
		if l.changed == nil {
			l.changed = make(chan struct{})
		}
		unseen, changed := l.entries[max(0, seen-l.dropped):], l.changed
		seen = l.dropped + len(l.entries)
		l.mu.Unlock()
		for _, entry := range unseen {
			if entry.Time.After(since) && match(entry) {
				return entry, nil
			}
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return Entry{}, ctx.Err()
		}
	}
}
