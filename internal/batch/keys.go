package batch

import (
	"container/list"
	"time"

	"shop/internal/stock"
)

// A status says whether a batch may wait for a key together with other keys.
type status int

const (
	// A free key is one that the batcher has no reason to think stuck. It need not be unlocked: another instance may
	// hold it for the moment. A wait for it is expected to be short, so a batch may wait for many free keys at once.
	free status = iota
	// An untried key may be stuck. It is tried without waiting, and then becomes free or stuck.
	untried
	// A stuck key was missed, because another process holds it.
	// A batch holds no other key while it waits for a stuck key.
	stuck
)

// A keyState is the batcher's record of one key. It exists while a waiter needs the key or the key is assigned to a
// batch.
type keyState[R any] struct {
	key stock.LockKey
	// waiterCount counts the waiters that need the key.
	waiterCount int
	// batch is the batch to which the key is assigned, or nil. That batch holds the key or is waiting for it.
	batch  *Batch[R]
	status status
	// element is the key's entry in Batcher.untriedKeys or Batcher.stuckKeys, or nil if it is in neither list.
	element *list.Element

	// lockedAt is when a batch last held the key. The next three fields describe the failures since then.
	lockedAt                 time.Time
	failedWaits, failedTries int
	// firstMissedBy is the number of the first batch whose wait for the key timed out.
	firstMissedBy uint64

	// The fields below are flags that last for one scan of the queues (see selectWaiters). A flag is set if it
	// equals Batcher.currentScan, so starting a new scan clears the flags of all keys at once.

	// selectedInScan marks a key that a selected waiter needs.
	selectedInScan uint64
	// awaitedInScan marks a key that is assigned to another batch, and that an old waiter is first in line for.
	awaitedInScan uint64
	// reservedInScan marks an available key that is reserved for that old waiter. See reserveKeysFor.
	reservedInScan uint64
}

// recordLocked records that a batch has held the key, and clears its failures.
func (k *keyState[R]) recordLocked(now time.Time) {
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

// referenceKey records that one more waiter needs the key, and creates the key's state if necessary.
func (b *Batcher[R]) referenceKey(now time.Time, key stock.LockKey) *keyState[R] {
	k := b.keys[key]
	if k == nil {
		k = &keyState[R]{key: key, lockedAt: b.tryFirst.lockedAt[key]}
		b.keys[key] = k
		b.markUntriedIfTryFirst(now, k)
	}
	k.waiterCount++
	if b.hottestKey == nil || k.waiterCount > b.hottestKey.waiterCount {
		b.hottestKey = k
	}
	return k
}

func (b *Batcher[R]) unreferenceKeys(keys []*keyState[R]) {
	for _, k := range keys {
		k.waiterCount--
		b.forgetIfUnused(k)
	}
}

func (b *Batcher[R]) forgetIfUnused(k *keyState[R]) {
	if k.waiterCount > 0 || k.batch != nil {
		return
	}
	b.removeFromStatusList(k)
	delete(b.keys, k.key)
	b.tryFirst.remember(k.key, k.lockedAt)
}

// assignKeys assigns keys to a batch, and sets the batch's ToLock to them.
func (b *Batcher[R]) assignKeys(batch *Batch[R], keys []*keyState[R]) {
	for _, k := range keys {
		b.removeFromStatusList(k)
		k.batch = batch
	}
	batch.keys = append(batch.keys, keys...)
	batch.ToLock = keysOf(keys)
}

// unassignKey detaches a key from its batch, and sets the key's status.
func (b *Batcher[R]) unassignKey(k *keyState[R], s status) {
	k.batch = nil
	b.setStatus(k, s)
	b.forgetIfUnused(k)
}

// setStatus sets a key's status. Unless the key is assigned to a batch, it is also put in the list for that status.
func (b *Batcher[R]) setStatus(k *keyState[R], s status) {
	b.removeFromStatusList(k)
	k.status = s
	switch {
	case k.batch != nil || s == free:
		// The key belongs in no list.
	case s == untried:
		k.element = b.untriedKeys.PushBack(k)
	case k.failedTries <= k.waiterCount:
		// A try can miss a key that another instance holds only briefly. So a key goes to the front of the
		// list until it has failed more tries than it has waiters, which retries popular keys first.
		k.element = b.stuckKeys.PushFront(k)
	default:
		k.element = b.stuckKeys.PushBack(k)
	}
}

func (b *Batcher[R]) removeFromStatusList(k *keyState[R]) {
	if k.element == nil {
		return
	}
	if k.status == untried {
		b.untriedKeys.Remove(k.element)
	} else {
		b.stuckKeys.Remove(k.element)
	}
	k.element = nil
}
