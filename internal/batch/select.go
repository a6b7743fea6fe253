package batch

import (
	"container/list"
	"iter"
	"math/bits"
	"time"
)

const (
	// maxKeys bounds the keys that a batch takes for customers, and so what one frozen instance can block.
	// A single request may have more.
	maxKeys = 256
	// One instance expires the orders of all, and gets no more batches than another. So its batches have
	// this much more room for expiries: enough for eight instances, even if no product is in two carts.
	maxExpiryKeys = 8 * maxKeys
	maxExpiries   = 2048
)

// A selection is the requests that a batch could serve.
type selection[R any] struct {
	*Batcher[R]
	batch *Batch[R]
	now   time.Time
	// grow allows keys that the batch does not have yet, if they are free.
	grow bool

	waiters []*Waiter[R]
	// newKeys are those that the waiters need and the batch lacks. usedKeys counts all that they need.
	newKeys  []*keyState[R]
	usedKeys int
	// full says that a limit kept the selection from growing.
	full bool
}

// selectFor takes either one half of some suspects, or expiries and then the customers' requests.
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

// fill adds up to most of the candidates.
func (s *selection[R]) fill(candidates iter.Seq[*Waiter[R]], most, mostKeys int) {
	most += len(s.waiters)
	for w := range candidates {
		s.offer(w, mostKeys)
		if len(s.waiters) == most {
			s.full = true
			return
		}
	}
}

func (s *selection[R]) has(k *keyState[R]) bool { return k.batch == s.batch || k.picked == s.scans }

func (s *selection[R]) usable(k *keyState[R]) bool {
	return k.setAside != s.scans && (s.has(k) || s.grow && k.isAvailable())
}

// offer adds a waiter if its keys can be had.
func (s *selection[R]) offer(w *Waiter[R], mostKeys int) (added bool) {
	if w.batch != nil {
		return false
	}
	if !w.needsOnly(s.usable) {
		if s.grow && s.now.Sub(w.arrived) > s.pace.lockTimeout() {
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
	if len(s.newKeys) > before && len(s.batch.keys)+len(s.newKeys) > mostKeys && len(s.waiters) > 0 {
		s.newKeys, s.full = s.newKeys[:before], true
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

// setKeysAside keeps younger requests off an old waiter's available keys, if it is next for a key of
// another batch. Without this, some product of a long cart could be in use at every moment.
func (s *selection[R]) setKeysAside(w *Waiter[R]) {
	if !w.needsOnly((*keyState[R]).isFree) {
		return
	}
	next := false
	for _, k := range w.keys {
		if k.batch != nil && k.batch != s.batch && k.queuedFor != s.scans {
			k.queuedFor, next = s.scans, true
		}
	}
	for _, k := range w.keys {
		if next && k.isAvailable() && k.picked != s.scans {
			k.setAside = s.scans
		}
	}
}

// customers yields purchases and settlements, each oldest first. It changes queues whenever the selection has
// gained one. Those that would probably give up before their write come last: under overload the oldest
// is always about to, and serving it first would waste every batch.
func (s *selection[R]) customers() iter.Seq[*Waiter[R]] {
	return func(yield func(*Waiter[R]) bool) {
		// The queue to begin with follows a pattern that never repeats. With odd and
		// even, one of two products that sell in step would always get the same queue.
		start, expiries := bits.OnesCount64(s.batch.number), len(s.waiters)
		tooOld := s.now.Add(-s.pace.usefulAge(s.now, s.config.Wait))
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
