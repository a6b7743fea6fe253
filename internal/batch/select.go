package batch

import (
	"container/list"
	"iter"
	"math/bits"
	"time"
)

const (
	// maxKeys bounds the keys that a batch takes for customers, and so bounds what one frozen instance can block.
	// A single request may have more keys.
	maxKeys = 256
	// One instance expires the orders of all instances, but gets no more batches than any other instance.
	// So batches have extra room for expiries: enough for eight instances, even if no two carts share a product.
	maxExpiryKeys = 8 * maxKeys
	maxExpiries   = 2048
)

// A selection is the requests that a batch could serve.
type selection[R any] struct {
	*Batcher[R]
	batch *Batch[R]
	now   time.Time
	// grow says that the selection may use free keys that the batch does not have yet.
	grow bool

	waiters []*Waiter[R]
	// newKeys has the keys that the waiters need and the batch lacks.
	// usedKeys counts all the keys that the waiters need.
	newKeys  []*keyState[R]
	usedKeys int
	// full says that a limit kept the selection from growing.
	full bool
}

// selectFor selects either the suspects of one half of a split batch, or expiries and then customers' requests.
func (b *Batcher[R]) selectFor(now time.Time, batch *Batch[R], grow bool) *selection[R] {
	b.scans++
	s := &selection[R]{Batcher: b, batch: batch, now: now, grow: grow}
	first, otherwise := s.takeSuspects, s.takeOthers
	if b.othersFirst {
		first, otherwise = otherwise, first
	}
	first()
	if len(s.waiters) == 0 {
		otherwise()
	}
	return s
}

func (s *selection[R]) takeSuspects() {
	customers, expiries := 0, 0
	for w := range s.queue(suspect) {
		if len(s.waiters) > 0 && w.half != s.waiters[0].half {
			continue
		}
		if w.isExpiry && expiries < maxExpiries && s.offer(w, maxKeys+maxExpiryKeys) {
			expiries++
		}
		if !w.isExpiry && customers < s.config.BatchMax && s.offer(w, maxKeys+maxExpiryKeys) {
			customers++
		}
	}
	s.full = len(s.waiters) > 0
}

func (s *selection[R]) takeOthers() {
	s.fill(s.queue(Expiry), maxExpiries, maxExpiryKeys)
	s.fill(s.customers(), s.config.BatchMax, s.usedKeys+maxKeys)
}

// fill adds at most limit candidates. keyLimit bounds the batch's keys.
func (s *selection[R]) fill(candidates iter.Seq[*Waiter[R]], limit, keyLimit int) {
	limit += len(s.waiters)
	for w := range candidates {
		s.offer(w, keyLimit)
		if len(s.waiters) == limit {
			s.full = true
			return
		}
	}
}

func (s *selection[R]) has(k *keyState[R]) bool { return k.batch == s.batch || k.picked == s.scans }

func (s *selection[R]) usable(k *keyState[R]) bool {
	return k.setAside != s.scans && (s.has(k) || s.grow && k.isAvailable())
}

// offer adds a waiter if all its keys are usable and fit within keyLimit. The first waiter may exceed the limit.
func (s *selection[R]) offer(w *Waiter[R], keyLimit int) (added bool) {
	if w.batch != nil {
		return false
	}
	if !w.needsOnly(s.usable) {
		if s.grow && s.now.Sub(w.arrived) > s.estimates.lockTimeout() {
			s.setKeysAside(w)
		}
		return false
	}
	before := len(s.newKeys)
	for _, k := range w.keys {
		if !s.has(k) {
			s.newKeys = append(s.newKeys, k)
		}
	}
	overLimit := len(s.newKeys) > before && len(s.batch.keys)+len(s.newKeys) > keyLimit
	if overLimit && len(s.waiters) > 0 {
		s.newKeys = s.newKeys[:before]
		s.full = true
		return false
	}
	for _, k := range w.keys {
		if k.picked != s.scans {
			k.picked = s.scans
			s.usedKeys++
		}
	}
	s.waiters = append(s.waiters, w)
	return true
}

// setKeysAside reserves an old waiter's available keys, if the waiter is next in line for a key of another batch.
// Without this, younger requests could keep some product of a long cart in use at every moment.
func (s *selection[R]) setKeysAside(w *Waiter[R]) {
	if !w.needsOnly((*keyState[R]).isFree) {
		return
	}
	next := false
	for _, k := range w.keys {
		if k.batch != nil && k.batch != s.batch && k.queuedFor != s.scans {
			k.queuedFor = s.scans
			next = true
		}
	}
	for _, k := range w.keys {
		if next && k.isAvailable() && k.picked != s.scans {
			k.setAside = s.scans
		}
	}
}

// customers yields purchases and settlements, each oldest first, and switches queues after each selected waiter.
// Requests that would probably give up before their write come last. Under overload the oldest request is
// always about to give up, so serving it first would waste every batch.
func (s *selection[R]) customers() iter.Seq[*Waiter[R]] {
	return func(yield func(*Waiter[R]) bool) {
		// The first queue is chosen by the parity of the batch number's bit count, which has no period.
		// With plain odd and even numbers, each of two products whose batches
		// alternate would always get the same queue.
		start := bits.OnesCount64(s.batch.number)
		expiries := len(s.waiters)
		tooOld := s.now.Add(-s.estimates.usefulAge(s.now, s.config.Wait))
		var tooLate []*Waiter[R]
		next := [2]*list.Element{s.queues[Purchase].Front(), s.queues[Settlement].Front()}
		for next[0] != nil || next[1] != nil {
			side := (start + len(s.waiters) - expiries) % 2
			if next[side] == nil {
				side = 1 - side
			}
			w := next[side].Value.(*Waiter[R])
			next[side] = next[side].Next()
			if w.arrived.Before(tooOld) {
				tooLate = append(tooLate, w)
			} else if !yield(w) {
				return
			}
		}
		for _, w := range tooLate {
			if !yield(w) {
				return
			}
		}
	}
}
