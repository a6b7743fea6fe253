package batch

import (
	"time"

	"shop/internal/stock"
)

// reportAfter is how long a key must stay stuck to be reported, since a busy key is often stuck for a moment.
// reportAfter is also the least time between reports.
const reportAfter = time.Second

// misses has the keys that a batch has missed, and that no batch has held since.
// The misses are kept apart from keyState, which is deleted as soon as a key's requests have given up.
type misses struct {
	since      map[stock.LockKey]time.Time
	reportedAt time.Time
}

func (m *misses) note(now time.Time, keys []stock.LockKey) {
	for _, key := range keys {
		if m.since[key].IsZero() {
			m.since[key] = now
		}
	}
}

func (b *Batcher[R]) noteOutcome(now time.Time, batch *Batch[R], outcome Outcome) {
	switch {
	case outcome.Failure == TimedOut || outcome.Failure == WriteBlocked:
		b.misses.note(now, keysOf(batch.keys))
	case batch.waited && len(b.misses.since) > 0:
		for _, k := range batch.keys {
			delete(b.misses.since, k.key)
		}
	}
}

// ReportStuck returns the keys that were missed a while ago and have not been locked since, in no order.
// A key is in every report while it is stuck. If a key's requests have given up, the key is still reported once.
func (b *Batcher[R]) ReportStuck(now time.Time) (keys []stock.LockKey) {
	if now.Sub(b.misses.reportedAt) < reportAfter {
		return nil
	}
	for key, since := range b.misses.since {
		if now.Sub(since) < reportAfter {
			continue
		}
		keys = append(keys, key)
		b.misses.reportedAt = now
		if k := b.keys[key]; k == nil || k.isFree() {
			delete(b.misses.since, key)
		}
	}
	return keys
}
