package batch

import (
	"container/list"
	"time"

	"shop/internal/stock"
)

// A status says whether a batch may wait for a key together with other keys.
type status int

const (
	// free keys are expected to be locked soon, so a batch waits for many at once.
	free status = iota
	// untried keys may be stuck. Each untried key is tried without waiting, and is then free or stuck.
	untried
	// stuck keys are held by someone else. A batch that waits for a stuck key holds nothing else.
	stuck
)

// A keyState is what the batcher knows of one lock key. It exists while a waiter needs the key or a batch has it.
type keyState[R any] struct {
	key stock.LockKey
	// wanted counts the waiters that need the key.
	wanted int
	// batch is the batch that holds the key or waits for it.
	batch  *Batch[R]
	status status
	// element is the key's place in the untried or the stuck list. A key that a batch has is in neither list.
	element *list.Element

	// lockedAt is when a batch last held the key. The next three fields describe the failures since then.
	lockedAt                 time.Time
	failedWaits, failedTries int
	// firstMissedBy is the number of the first batch whose wait for the key timed out.
	firstMissedBy uint64

	// The marks below hold the number of the scan that set them, so a new scan need not clear them.

	// picked marks a key that a selected waiter needs.
	picked uint64
	// queuedFor marks a key of another batch for which an old waiter is next in line.
	queuedFor uint64
	// setAside marks an available key that is reserved for such a waiter.
	setAside uint64
}

// markLocked records that a batch has held the key, and clears its failures.
func (k *keyState[R]) markLocked(now time.Time) {
	k.lockedAt = now
	k.failedWaits = 0
	k.failedTries = 0
	k.firstMissedBy = 0
}

func (k *keyState[R]) isFree() bool { return k.status == free }

// isAvailable reports whether a batch may add the key to those that it waits for.
func (k *keyState[R]) isAvailable() bool { return k.batch == nil && k.isFree() }

func keysOf[R any](states []*keyState[R]) []stock.LockKey {
	keys := make([]stock.LockKey, len(states))
	for i, k := range states {
		keys[i] = k.key
	}
	return stock.SortLockKeys(keys)
}

// want notes that one more waiter needs the key.
func (b *Batcher[R]) want(now time.Time, key stock.LockKey) *keyState[R] {
	k := b.keys[key]
	if k == nil {
		k = &keyState[R]{key: key, lockedAt: b.tryFirst.lockedAt[key]}
		b.keys[key] = k
		b.markUntriedIfTryFirst(now, k)
	}
	k.wanted++
	if b.hottest == nil || k.wanted > b.hottest.wanted {
		b.hottest = k
	}
	return k
}

func (b *Batcher[R]) unwant(keys []*keyState[R]) {
	for _, k := range keys {
		k.wanted--
		b.forgetIfUnused(k)
	}
}

func (b *Batcher[R]) forgetIfUnused(k *keyState[R]) {
	if k.wanted > 0 || k.batch != nil {
		return
	}
	b.unlist(k)
	delete(b.keys, k.key)
	b.tryFirst.remember(k.key, k.lockedAt)
}

// take gives keys to a batch, and makes them its ToLock.
func (b *Batcher[R]) take(batch *Batch[R], keys []*keyState[R]) {
	for _, k := range keys {
		b.unlist(k)
		k.batch = batch
	}
	batch.keys = append(batch.keys, keys...)
	batch.ToLock = keysOf(keys)
}

// giveBack takes a key from its batch, and leaves it with a status.
func (b *Batcher[R]) giveBack(k *keyState[R], s status) {
	k.batch = nil
	b.setStatus(k, s)
	b.forgetIfUnused(k)
}

// setStatus sets a key's status. If no batch has the key, the key also goes into the list for that status.
func (b *Batcher[R]) setStatus(k *keyState[R], s status) {
	b.unlist(k)
	k.status = s
	switch {
	case k.batch != nil || s == free:
	case s == untried:
		k.element = b.untried.PushBack(k)
	case k.failedTries <= k.wanted:
		// A try can miss a key that is merely busy. So a key gets one more early try for each of its waiters.
		k.element = b.stuck.PushFront(k)
	default:
		k.element = b.stuck.PushBack(k)
	}
}

func (b *Batcher[R]) unlist(k *keyState[R]) {
	if k.element == nil {
		return
	}
	if k.status == untried {
		b.untried.Remove(k.element)
	} else {
		b.stuck.Remove(k.element)
	}
	k.element = nil
}
