package redlock

import (
	"fmt"
	"slices"

	"shop/internal/lock"
	"shop/internal/lock/keylock"
)

// A tally counts the servers' votes, key by key.
type tally struct {
	keys     []string
	majority int
	replies  []keylock.Reply
	pending  []*node // the servers that have yet to answer
}

func newTally(nodes []*node, keys []string) *tally {
	return &tally{keys: keys, majority: len(nodes)/2 + 1, pending: slices.Clone(nodes)}
}

// add counts one answer. It fails once too few servers are left to make a majority.
func (t *tally) add(a answer) error {
	t.pending = slices.DeleteFunc(t.pending, func(n *node) bool { return n == a.node })
	if a.err == nil {
		t.replies = append(t.replies, a.Reply)
	} else if len(t.replies)+len(t.pending) < t.majority {
		return fmt.Errorf("fewer than %d Redlock servers answer: %w", t.majority, a.err)
	}
	return nil
}

// votes is the number of servers that gave a key, and whose counter has reached token.
func (t *tally) votes(key string, token lock.Token) (n int) {
	for _, reply := range t.replies {
		if reply.Token < token {
			continue
		}
		if len(reply.Won) == len(t.keys) {
			n++
		} else if _, won := slices.BinarySearch(reply.Won, key); won {
			n++
		}
	}
	return n
}

// won reports whether a majority of the servers gave key and have a counter that has reached token.
//
// A server counts only if it meets both conditions. The next holder's majority includes at least one such server.
// That server grants the key again only after this holder's key has gone, so the next holder's token is higher.
func (t *tally) won(key string, token lock.Token) bool { return t.votes(key, token) >= t.majority }

// wonWith returns the keys for which won is true. With a token of 0, the counters do not matter.
func (t *tally) wonWith(token lock.Token) (won []string) {
	for _, key := range t.keys {
		if t.won(key, token) {
			won = append(won, key)
		}
	}
	return won
}

// someGave reports whether any server gave a key.
func (t *tally) someGave() bool {
	return slices.ContainsFunc(t.replies, func(reply keylock.Reply) bool { return len(reply.Won) > 0 })
}

// onlyLateArePending reports whether every server that has yet to answer was late in an earlier vote.
func (t *tally) onlyLateArePending() bool {
	return !slices.ContainsFunc(t.pending, func(n *node) bool { return !n.late.Load() })
}

// decided reports whether the servers that have yet to answer can make no difference to any key.
func (t *tally) decided() bool {
	return !slices.ContainsFunc(t.keys, func(key string) bool {
		votes := t.votes(key, 0)
		return votes < t.majority && votes+len(t.pending) >= t.majority
	})
}

// refused reports whether a majority of the servers has refused any one key.
func (t *tally) refused() bool {
	return slices.ContainsFunc(t.keys, func(key string) bool { return len(t.replies)-t.votes(key, 0) >= t.majority })
}

// summary merges the servers' replies: the keys that a majority gave, the highest token and the earliest expiry.
// Since is the median, so that one wrong clock does not put a waiter first or last.
func (t *tally) summary() keylock.Reply {
	bySince := func(a, b keylock.Reply) int { return a.Since.Compare(b.Since) }
	byTime := slices.SortedFunc(slices.Values(t.replies), bySince)
	sum := keylock.Reply{Won: t.wonWith(0), Since: byTime[len(byTime)/2].Since}
	for _, reply := range t.replies {
		sum.Token = max(sum.Token, reply.Token)
		if reply.Expiry > 0 && (sum.Expiry == 0 || reply.Expiry < sum.Expiry) {
			sum.Expiry = reply.Expiry
		}
	}
	return sum
}
