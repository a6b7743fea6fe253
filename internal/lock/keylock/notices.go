package keylock

import (
	"hash/crc32"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// WakeAll is the notice that a server sends in place of one that is too long for it.
const WakeAll = "*"

// Notice is the message that tells waiters of a release: its sender, and a short tag for each key.
// Tags let about 1,000 keys fit in PostgreSQL's 8,000 bytes. Two keys with one tag only cost a needless try or wait.
//
// The sender is not woken by its own notice. Normally it is the process, since Leave wakes that one's waiters directly.
// When a waiter gives back keys because it did not get them all, the sender is that waiter alone.
func (r Request) Notice() string {
	sender := r.Waiter
	if !r.Waiting {
		sender, _, _ = strings.Cut(sender, ".")
	}
	notice := []byte(sender)
	for _, tag := range tagsOf(r.Keys) {
		notice = strconv.AppendUint(append(notice, ' '), uint64(tag), 36)
	}
	return string(notice)
}

// HandleNotice wakes those who wait for the keys in a notice. After a semicolon, the server lists the waiters who are behind
// an earlier mark. They are not woken: with eight instances, their useless tries would slow the holder's requests.
func (c *Client) HandleNotice(notice string) {
	if notice == WakeAll {
		c.waiters.wakeAll()
		return
	}
	notice, notNext, _ := strings.Cut(notice, ";")
	sender, list, _ := strings.Cut(notice, " ")
	if sender == c.owners.Client {
		return
	}
	var tags []uint32
	for word := range strings.FieldsSeq(list) {
		if tag, err := strconv.ParseUint(word, 36, 32); err == nil {
			tags = append(tags, uint32(tag))
		}
	}
	c.waiters.wake(tags, append(strings.Fields(notNext), sender)...)
}

// SetListening says whether notices arrive. Call it whenever a subscription begins, since some may have been missed.
func (c *Client) SetListening(listening bool) {
	if wasPolling := c.waiters.pollOnly.Swap(!listening); listening || !wasPolling {
		c.waiters.wakeAll()
	}
}

func tagsOf(keys []string) []uint32 {
	tags := make([]uint32, len(keys))
	for i, key := range keys {
		tags[i] = crc32.ChecksumIEEE([]byte(key))
	}
	return tags
}

// waiters are the callers of one process that are in Acquire. The zero value is ready.
type waiters struct {
	pollOnly atomic.Bool

	mu  sync.Mutex
	all []*waiter
}

type waiter struct {
	tags []uint32 // sorted
	wake chan struct{}
	// id and since are set by its first refusal.
	id    string
	since time.Time
}

// add must come before the first try, or a notice can be missed.
func (ws *waiters) add(keys []string) *waiter {
	w := &waiter{tags: tagsOf(keys), wake: make(chan struct{}, 1)}
	slices.Sort(w.tags)
	ws.mu.Lock()
	defer ws.mu.Unlock()
	ws.all = append(ws.all, w)
	return w
}

func (ws *waiters) refused(w *waiter, id string, since time.Time) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	w.id, w.since = id, since
}

// isFirst reports whether no older waiter wants one of w's keys.
func (ws *waiters) isFirst(w *waiter) bool {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	return !slices.ContainsFunc(ws.all, func(other *waiter) bool {
		return !other.since.IsZero() && other.since.Before(w.since) && slices.ContainsFunc(other.tags, w.wants)
	})
}

// remove wakes those behind w, who must now mark the keys and poll instead of it.
func (ws *waiters) remove(w *waiter) {
	ws.mu.Lock()
	ws.all = slices.DeleteFunc(ws.all, func(other *waiter) bool { return other == w })
	ws.mu.Unlock()
	ws.wake(w.tags)
}

// wake wakes only the oldest waiter for each key, since its mark blocks the others.
// One whose first try is under way has no since yet, and is woken too.
func (ws *waiters) wake(tags []uint32, except ...string) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for _, tag := range tags {
		var oldest *waiter
		for _, w := range ws.all {
			switch {
			case !w.wants(tag):
			case w.since.IsZero():
				w.signal()
			case oldest == nil || w.since.Before(oldest.since):
				oldest = w
			}
		}
		if oldest != nil && !slices.Contains(except, oldest.id) {
			oldest.signal()
		}
	}
}

func (ws *waiters) wakeAll() {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for _, w := range ws.all {
		w.signal()
	}
}

func (w *waiter) wants(tag uint32) bool {
	_, found := slices.BinarySearch(w.tags, tag)
	return found
}

func (w *waiter) signal() {
	select {
	case w.wake <- struct{}{}:
	default:
	}
}
