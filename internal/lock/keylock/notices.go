package keylock

import (
	"hash/crc32"
	"strconv"
	"strings"
)

// WakeAll is the notice that wakes every waiter. A server sends it in place of a notice that is too long.
const WakeAll = "*"

// Notice returns the message that tells waiters of a release. Its form is "sender tag tag ...".
//
// A tag is a short hash of a key, so that about 1,000 keys fit in the 8,000 bytes of PostgreSQL's NOTIFY.
// If two keys have the same tag, the only cost is a needless try or wait.
//
// A notice does not wake its sender. Normally the sender is the whole process, because Leave wakes the process's
// waiters directly. When a waiter gives back keys because it did not get them all, the sender is that waiter alone.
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

// HandleNotice wakes the waiters for the keys in a notice.
//
// The server appends a semicolon to the notice, and then the ids of the waiters that are behind an earlier mark.
// HandleNotice does not wake the listed waiters. With eight instances, their failed tries would slow the holder.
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
		tag, err := strconv.ParseUint(word, 36, 32)
		if err == nil {
			tags = append(tags, uint32(tag))
		}
	}
	c.waiters.wake(tags, append(strings.Fields(notNext), sender)...)
}

// SetListening records whether notices arrive.
// Call SetListening whenever a subscription begins. The call wakes every waiter, in case a notice was missed.
func (c *Client) SetListening(listening bool) {
	wasPolling := c.waiters.pollOnly.Swap(!listening)
	if listening || !wasPolling {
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
