package batch

import "time"

// Each retry of a blocked request locks its products, and so briefly delays other requests. The retries therefore back
// off: the pause is as long as the request has already waited, within these bounds.
const (
	minBlockedPause = 100 * time.Millisecond
	maxBlockedPause = time.Second
)

// IsSuspect reports whether the request was in a write that failed, and may have caused the failure.
func (w *Waiter[R]) IsSuspect() bool { return w.class == suspect || w.class == blocked }

// split makes the batch's requests suspects, and divides them into two retry groups, which are retried separately.
// Repeated splits isolate the request that causes the failure.
func (b *Batcher[R]) split(batch *Batch[R]) {
	firstGroup := b.lastRetryGroup + 1
	b.lastRetryGroup += 2
	for i, w := range batch.Waiters {
		if w.isQueued() {
			b.moveToQueue(w, suspect)
			w.retryGroup = firstGroup
			if 2*i >= len(batch.Waiters) {
				w.retryGroup = firstGroup + 1
			}
		}
	}
}

// Block records that a request's write needs a row that another transaction has locked, such as its order's row. The
// request is skipped for a while, and is then retried together with all other blocked requests.
func (b *Batcher[R]) Block(now time.Time, w *Waiter[R]) {
	if !w.isQueued() {
		return
	}
	pause := min(max(now.Sub(w.arrivedAt), minBlockedPause), maxBlockedPause)
	retryAt := now.Add(pause)
	b.retryBlockedAt = earlier(b.retryBlockedAt, retryAt)
	b.moveToQueue(w, blocked)
}

func (b *Batcher[R]) retryBlockedIfDue(now time.Time) {
	if !isDue(b.retryBlockedAt, now) {
		return
	}
	b.retryBlockedAt = time.Time{}
	b.lastRetryGroup++
	for w := range b.waitersIn(blocked) {
		b.moveToQueue(w, suspect)
		w.retryGroup = b.lastRetryGroup
	}
	b.needsScan = true
}
