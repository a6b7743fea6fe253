package keylock

import (
	"hash/crc32"
	"strconv"
	"strings"
)

// WakeAll is the notice that wakes every waiter. pglock sends it in place of a notice that is too long.
const WakeAll = "*"

// Notice returns the message that tells waiters that the request's keys were released.
// Its form is "sender tag tag ...".
//
// A tag is a 32-bit checksum of a key. Tags are used instead of keys so that about 1,000 of them fit in the 8,000 bytes
// of a PostgreSQL NOTIFY. If two keys have the same tag, the only cost is an unnecessary try or wait.
//
// A notice does not wake its sender. After an ordinary release, the sender is the process's lock.OwnerIDs.ClientID,
// because attempt.Release wakes that process's waiters directly. A waiter that acquired only some of its keys also
// releases them before it retries. The sender is then that waiter's id, so the notice can wake the process's other
// waiters.
func (r Request) Notice() string {
	sender := r.WaiterID
	if !r.WillRetry {
		sender, _, _ = strings.Cut(sender, ".")
	}
	notice := []byte(sender)
	for _, tag := range tagsOf(r.Keys) {
		notice = strconv.AppendUint(append(notice, ' '), uint64(tag), 36)
	}
	return string(notice)
}

// HandleNotice wakes the oldest waiter of this process for each key in a notice.
//
// The server appends a semicolon to the notice, followed by the ids of the waiters that are blocked by an earlier
// waiter's mark. HandleNotice does not wake those waiters. Their tries would fail, and with many instances the failed
// tries would slow down the holder's own requests.
func (c *Client) HandleNotice(notice string) {
	if notice == WakeAll {
		c.waiters.wakeAll()
		return
	}

	notice, blockedWaiters, _ := strings.Cut(notice, ";")
	sender, list, _ := strings.Cut(notice, " ")
	if sender == c.ownerIDs.ClientID {
		return
	}

	var tags []uint32
	for word := range strings.FieldsSeq(list) {
		tag, err := strconv.ParseUint(word, 36, 32)
		if err == nil {
			tags = append(tags, uint32(tag))
		}
	}
	skipped := append(strings.Fields(blockedWaiters), sender)
	c.waiters.wakeOldest(tags, skipped...)
}

// SetListening records whether the process is subscribed to notices, and wakes every waiter, in case a notice was
// missed. Call it with true whenever a subscription begins.
//
// A call with false makes the waiters poll more often until the next subscription. Such a call is optional. Only
// pglock, which cannot subscribe at all behind a pooler, makes one. Repeated calls with false wake the waiters only
// once.
func (c *Client) SetListening(listening bool) {
	wasPolling := c.waiters.mustPoll.Swap(!listening)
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
