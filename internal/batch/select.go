package batch

import (
	"container/list"
	"iter"
	"math/bits"
	"time"
)

const (
	// maxKeys is the most keys that a batch locks for clients' requests. It limits how many products one frozen
	// instance can block. A single request may exceed it, and so may a batch of suspects.
	maxKeys = 256
	// maxExpiryKeys is the most keys that a batch locks for expiries. The leader expires the orders of all instances,
	// but gets the locks no more often than any other instance. This limit lets it keep up with eight instances, even
	// if no two orders share a product.
	maxExpiryKeys = 8 * maxKeys
	// maxExpiries is the most expiries in one batch.
	maxExpiries = 2048
)

// A selection collects the requests that a batch could serve, during one scan of the queues.
type selection[R any] struct {
	*Batcher[R]
	batch *Batch[R]
	now   time.Time
	// mayAddKeys says that the selection may use free keys that the batch does not have yet.
	mayAddKeys bool

	waiters []*Waiter[R]
	// newKeys has the keys that the selected waiters need and that are not yet assigned to the batch.
	newKeys []*keyState[R]
	// neededKeyCount counts all the keys that the selected waiters need.
	neededKeyCount int
	// reachedLimit says that the selection has reached a limit on its requests or keys.
	reachedLimit bool
}

// selectWaiters scans the queues for requests that the batch could serve. It selects either the suspects of one retry
// group, or else expiries followed by clients' requests.
func (b *Batcher[R]) selectWaiters(now time.Time, batch *Batch[R], mayAddKeys bool) *selection[R] {
	b.currentScan++
	s := &selection[R]{Batcher: b, batch: batch, now: now, mayAddKeys: mayAddKeys}
	addPreferred, addAlternative := s.addSuspects, s.addNonSuspects
	if b.lastBatchHadSuspects {
		addPreferred, addAlternative = addAlternative, addPreferred
	}
	addPreferred()
	if len(s.waiters) == 0 {
		addAlternative()
	}
	return s
}

// addSuspects adds suspects that are all in the same retry group.
func (s *selection[R]) addSuspects() {
	fromClients, expiries := 0, 0
	for w := range s.waitersIn(suspect) {
		if len(s.waiters) > 0 && w.retryGroup != s.waiters[0].retryGroup {
			continue
		}
		if w.isExpiry && expiries < maxExpiries && s.addIfPossible(w, maxKeys+maxExpiryKeys) {
			expiries++
		}
		if !w.isExpiry && fromClients < s.config.BatchMax && s.addIfPossible(w, maxKeys+maxExpiryKeys) {
			fromClients++
		}
	}
	// Suspects share their batch with no other requests, so the selection counts as full.
	s.reachedLimit = len(s.waiters) > 0
}

func (s *selection[R]) addNonSuspects() {
	s.addUpTo(s.waitersIn(Expiry), maxExpiries, maxExpiryKeys)
	s.addUpTo(s.clientRequests(), s.config.BatchMax, s.neededKeyCount+maxKeys)
}

// addUpTo adds at most limit of the candidates. keyLimit is the most keys that the batch may then have.
func (s *selection[R]) addUpTo(candidates iter.Seq[*Waiter[R]], limit, keyLimit int) {
	limit += len(s.waiters)
	for w := range candidates {
		s.addIfPossible(w, keyLimit)
		if len(s.waiters) == limit {
			s.reachedLimit = true
			return
		}
	}
}

// includesKey reports whether the key is assigned to the batch, or is needed by a waiter that is already selected.
func (s *selection[R]) includesKey(k *keyState[R]) bool {
	return k.batch == s.batch || k.selectedInScan == s.currentScan
}

func (s *selection[R]) canUseKey(k *keyState[R]) bool {
	if k.reservedInScan == s.currentScan {
		return false
	}
	return s.includesKey(k) || (s.mayAddKeys && k.isAvailable())
}

// addIfPossible adds a waiter if all its keys are usable and fit within keyLimit. The first waiter may exceed the
// limit.
func (s *selection[R]) addIfPossible(w *Waiter[R], keyLimit int) (added bool) {
	if w.batch != nil {
		return false
	}
	if !w.allKeysAre(s.canUseKey) {
		if s.mayAddKeys && s.now.Sub(w.arrivedAt) > s.estimates.lockTimeout() {
			s.reserveKeysFor(w)
		}
		return false
	}
	before := len(s.newKeys)
	for _, k := range w.keys {
		if !s.includesKey(k) {
			s.newKeys = append(s.newKeys, k)
		}
	}
	overLimit := len(s.newKeys) > before && len(s.batch.keys)+len(s.newKeys) > keyLimit
	if overLimit && len(s.waiters) > 0 {
		s.newKeys = s.newKeys[:before]
		s.reachedLimit = true
		return false
	}
	for _, k := range w.keys {
		if k.selectedInScan != s.currentScan {
			k.selectedInScan = s.currentScan
			s.neededKeyCount++
		}
	}
	s.waiters = append(s.waiters, w)
	return true
}

// reserveKeysFor prevents the starvation of an old waiter (older than the lock timeout) that needs many keys. If the
// waiter is first in line for a key that is assigned to another batch, the waiter's available keys are withheld from
// younger requests during this scan.
//
// For example, a cart needs A and B while another batch holds A. Without this rule, a younger request could lock B.
// When A was released, the next request could lock A, and A and B might never be available together.
func (s *selection[R]) reserveKeysFor(w *Waiter[R]) {
	if !w.allKeysAre((*keyState[R]).isFree) {
		return
	}
	isFirstInLine := false
	for _, k := range w.keys {
		if k.batch != nil && k.batch != s.batch && k.awaitedInScan != s.currentScan {
			k.awaitedInScan = s.currentScan
			isFirstInLine = true
		}
	}
	for _, k := range w.keys {
		if isFirstInLine && k.isAvailable() && k.selectedInScan != s.currentScan {
			k.reservedInScan = s.currentScan
		}
	}
}

// clientRequests yields purchases and settlements, each oldest first, and switches queues after each selected waiter.
// Requests that would probably time out before their write come last. Under overload the oldest request is always about
// to time out, so serving it first would waste every batch.
func (s *selection[R]) clientRequests() iter.Seq[*Waiter[R]] {
	return func(yield func(*Waiter[R]) bool) {
		// Which queue goes first must vary from batch to batch, since a batch may have room for only one request. The
		// parity of the batch number would not do: if the batches of two products alternated, one product would always
		// start with purchases and the other with settlements. The parity of the number's bit count has no such period.
		firstQueue := bits.OnesCount64(s.batch.number)
		selectedBefore := len(s.waiters)
		cutoff := s.now.Add(-s.estimates.maxServableAge(s.now, s.config.Wait))
		var likelyToTimeOut []*Waiter[R]
		next := [2]*list.Element{s.queues[Purchase].Front(), s.queues[Settlement].Front()}
		for next[0] != nil || next[1] != nil {
			selected := len(s.waiters) - selectedBefore
			queue := (firstQueue + selected) % 2
			if next[queue] == nil {
				queue = 1 - queue
			}
			w := next[queue].Value.(*Waiter[R])
			next[queue] = next[queue].Next()
			if w.arrivedAt.Before(cutoff) {
				likelyToTimeOut = append(likelyToTimeOut, w)
			} else if !yield(w) {
				return
			}
		}
		for _, w := range likelyToTimeOut {
			if !yield(w) {
				return
			}
		}
	}
}
