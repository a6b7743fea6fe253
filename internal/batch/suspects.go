package batch

import "time"

// Each retry of a blocked request keeps its products from other requests for a moment.
// So the pause before a retry is as long as the request has already waited, within these bounds.
const (
	minBlockedPause = 100 * time.Millisecond
	maxBlockedPause = time.Second
)

// IsSuspect reports whether the request was in a write that failed, and may have caused the failure.
func (w *Waiter[R]) IsSuspect() bool { return w.class == suspect || w.class == blocked }

// split divides the batch's requests into two halves, which are retried separately.
// Repeated splits isolate the request at fault.
func (b *Batcher[R]) split(batch *Batch[R]) {
	firstHalf := b.halves + 1
	b.halves += 2
	for i, w := range batch.Waiters {
		if w.element != nil {
			b.move(w, suspect)
			w.half = firstHalf + uint64(2*i/len(batch.Waiters))
		}
	}
}

// Block reports that a request of a failed write needs a locked row other than the row of a key.
// The request is skipped for a while, and then tried again together with all other blocked requests.
func (b *Batcher[R]) Block(now time.Time, w *Waiter[R]) {
	if w.element == nil {
		return
	}
	pause := min(max(now.Sub(w.arrived), minBlockedPause), maxBlockedPause)
	retryAt := now.Add(pause)
	b.retryBlockedAt = earlier(b.retryBlockedAt, retryAt)
	b.move(w, blocked)
}

func (b *Batcher[R]) retryBlockedIfDue(now time.Time) {
	if !isDue(b.retryBlockedAt, now) {
		return
	}
	b.retryBlockedAt = time.Time{}
	b.halves++
	for w := range b.queue(blocked) {
		b.move(w, suspect)
		w.half = b.halves
	}
	b.changed = true
}
