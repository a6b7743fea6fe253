package batch

import (
	"time"

	"shop/internal/stock"
)

// reportDelay is how long a key must stay stuck before it is reported, since a contended key is often stuck for a
// moment. It is also the minimum interval between reports.
const reportDelay = time.Second

// A missLog records the keys that a batch has missed and that no batch has locked since. It is separate from keyState,
// which is deleted as soon as the key's requests are abandoned.
type missLog struct {
	firstMissedAt map[stock.LockKey]time.Time
	reportedAt    time.Time
}

func (m *missLog) record(now time.Time, keys []stock.LockKey) {
	for _, key := range keys {
		if m.firstMissedAt[key].IsZero() {
			m.firstMissedAt[key] = now
		}
	}
}

func (b *Batcher[R]) updateMissLog(now time.Time, batch *Batch[R], outcome Outcome) {
	switch {
	case outcome.Failure == TimedOut || outcome.Failure == WriteBlocked:
		b.missLog.record(now, keysOf(batch.keys))
	case batch.hasLockResult && len(b.missLog.firstMissedAt) > 0:
		for _, k := range batch.keys {
			delete(b.missLog.firstMissedAt, k.key)
		}
	}
}

// StuckKeysToReport returns, in no order, the keys that were missed at least reportDelay ago and have not been locked
// since. A key is in every report while it is stuck. A key whose requests were all abandoned is reported once.
func (b *Batcher[R]) StuckKeysToReport(now time.Time) (keys []stock.LockKey) {
	if now.Sub(b.missLog.reportedAt) < reportDelay {
		return nil
	}
	for key, since := range b.missLog.firstMissedAt {
		if now.Sub(since) < reportDelay {
			continue
		}
		keys = append(keys, key)
		b.missLog.reportedAt = now
		if k := b.keys[key]; k == nil || k.isFree() {
			delete(b.missLog.firstMissedAt, key)
		}
	}
	return keys
}
