package batch

import (
	"container/list"
	"maps"
	"time"

	"shop/internal/stock"
)

// Requests can name locked keys faster than waiting finds them, as when an import has locked the whole catalogue.
// So after a miss the batcher is cautious: it waits only for keys that it has just had, and first tries the others.
const (
	cautionLasts = time.Second
	// The stuck keys that no batch waits for are tried again this often, up to maxRetriedKeys of them at a time.
	retryStuckEvery = 100 * time.Millisecond
	maxRetriedKeys  = 1024
)

type caution struct {
	until time.Time
	// lockedAt is keyState.lockedAt of the keys that nobody wants any more. It is nil unless the batcher is cautious.
	lockedAt map[stock.LockKey]time.Time
}

func (c *caution) remember(key stock.LockKey, lockedAt time.Time) {
	if c.lockedAt != nil && !lockedAt.IsZero() {
		c.lockedAt[key] = lockedAt
	}
}

// becomeCautious has every waiting key tried, unless a batch has just had it.
func (b *Batcher[R]) becomeCautious(now time.Time) {
	b.stayCautious(now)
	b.changed = true
	for class := range classes {
		for w := range b.queue(class) {
			for _, k := range w.keys {
				b.doubtIfCautious(now, k)
			}
		}
	}
}

func (b *Batcher[R]) stayCautious(now time.Time) {
	b.caution.until = now.Add(cautionLasts)
	if b.caution.lockedAt == nil {
		b.caution.lockedAt = map[stock.LockKey]time.Time{}
	}
	maps.DeleteFunc(b.caution.lockedAt, func(_ stock.LockKey, at time.Time) bool { return !b.isRecent(at, now) })
}

func (b *Batcher[R]) isRecent(lockedAt, now time.Time) bool {
	return now.Sub(lockedAt) <= b.pace.lockTimeout()
}

func (b *Batcher[R]) doubtIfCautious(now time.Time, k *keyState[R]) {
	if !now.Before(b.caution.until) {
		b.caution.lockedAt = nil
	} else if k.isAvailable() && !b.isRecent(k.lockedAt, now) {
		b.setStatus(k, untried)
	}
}

// startTry starts a batch that tries the oldest untried keys, and stuck keys if it is time. One runs at a time.
func (b *Batcher[R]) startTry(now time.Time) {
	if b.stuck.Len() == 0 {
		b.retryStuckAt = time.Time{}
	} else if b.retryStuckAt.IsZero() {
		b.retryStuckAt = now.Add(retryStuckEvery)
	}
	if b.count(tryKeys) > 0 {
		return
	}
	keys := firstKeys[R](&b.untried, maxKeys)
	if isDue(b.retryStuckAt, now) {
		b.retryStuckAt = now.Add(retryStuckEvery)
		for _, batch := range b.longWaits(now, longestWaitForOne) {
			b.cancel(batch) // so that other stuck keys have their turn
		}
		keys = append(keys, firstKeys[R](&b.stuck, maxRetriedKeys)...)
	}
	if len(keys) > 0 {
		b.start(now, &Batch[R]{purpose: tryKeys, CheckRows: true, MayGrow: true}, keys)
	}
}

func firstKeys[R any](from *list.List, most int) (keys []*keyState[R]) {
	for k := range elements[*keyState[R]](from) {
		if len(keys) == most {
			break
		}
		keys = append(keys, k)
	}
	return keys
}

// learnFromTry looks at what became of the stuck keys that a batch has tried. Those that it missed have left it.
func (b *Batcher[R]) learnFromTry(now time.Time, batch *Batch[R]) {
	came, stayed, newAndStayed := 0, 0, 0
	for _, k := range batch.keys {
		switch {
		case k.batch == batch && k.status == stuck:
			came++
		case k.batch != batch && k.failedTries == 2:
			stayed++
			newAndStayed++
		case k.batch != batch && k.failedTries > 2:
			stayed++
		}
	}
	if came > stayed {
		// Their holder has probably let go of the others too.
		b.retryStuckAt = now
	}
	if newAndStayed > came && len(b.longWaits(now, cautionLasts/2)) > 0 {
		// Requests go on naming keys that are stuck, and not only in demand.
		b.stayCautious(now)
	}
}
