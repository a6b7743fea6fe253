package redlock

import (
	"fmt"
	"slices"

	"shop/internal/lock"
	"shop/internal/lock/keylock"
)

// anyToken is the token to pass when the servers' counters do not matter. Every counter is at least this value.
const anyToken lock.Token = 0

// A tally counts the servers' responses in one vote, key by key.
type tally struct {
	keys     []string
	majority int             // how many servers make a majority
	replies  []keylock.Reply // the responses that were not errors
	pending  []*node         // the servers that have not responded yet
}

func newTally(nodes []*node, keys []string) *tally {
	return &tally{keys: keys, majority: len(nodes)/2 + 1, pending: slices.Clone(nodes)}
}

// add counts one response. It fails once too few servers are left to make a majority.
func (t *tally) add(resp response) error {
	t.pending = slices.DeleteFunc(t.pending, func(n *node) bool { return n == resp.node })
	if resp.err == nil {
		t.replies = append(t.replies, resp.Reply)
	} else if len(t.replies)+len(t.pending) < t.majority {
		return fmt.Errorf("fewer than %d Redlock servers answer: %w", t.majority, resp.err)
	}
	return nil
}

// grantCount returns the number of servers that granted key, and whose counter is at least token.
func (t *tally) grantCount(key string, token lock.Token) (n int) {
	for _, reply := range t.replies {
		if reply.Token < token {
			continue
		}
		if len(reply.Acquired) == len(t.keys) {
			n++
		} else if _, granted := slices.BinarySearch(reply.Acquired, key); granted {
			n++
		}
	}
	return n
}

// hasMajority reports whether a majority of the servers both granted key and have a counter of at least token.
//
// The same servers must meet both conditions, which guarantees that tokens rise. The next holder's majority includes
// at least one of these servers. That server grants the key again only after this holder's key is gone, and it then
// increments a counter that is already at least token. So the next holder's token is higher.
func (t *tally) hasMajority(key string, token lock.Token) bool {
	return t.grantCount(key, token) >= t.majority
}

// keysWithMajority returns the keys for which hasMajority is true. Pass anyToken to ignore the counters.
func (t *tally) keysWithMajority(token lock.Token) (keys []string) {
	for _, key := range t.keys {
		if t.hasMajority(key, token) {
			keys = append(keys, key)
		}
	}
	return keys
}

// anyGranted reports whether any server granted a key.
func (t *tally) anyGranted() bool {
	return slices.ContainsFunc(t.replies, func(reply keylock.Reply) bool { return len(reply.Acquired) > 0 })
}

// onlySlowArePending reports whether every server that has not responded yet is flagged as slow.
func (t *tally) onlySlowArePending() bool {
	return !slices.ContainsFunc(t.pending, func(n *node) bool { return !n.isSlow.Load() })
}

// isDecided reports whether the pending responses cannot change whether any key has a majority.
func (t *tally) isDecided() bool {
	return !slices.ContainsFunc(t.keys, func(key string) bool {
		grants := t.grantCount(key, anyToken)
		return grants < t.majority && grants+len(t.pending) >= t.majority
	})
}

// majorityRefused reports whether a majority of the servers has refused the same key.
func (t *tally) majorityRefused() bool {
	return slices.ContainsFunc(t.keys, func(key string) bool {
		refusals := len(t.replies) - t.grantCount(key, anyToken)
		return refusals >= t.majority
	})
}

// summary merges the servers' replies: the keys that a majority granted, the highest token and the earliest expiry of a
// blocking key. WaitingSince is the median, so that one server's wrong clock does not make a waiter the oldest or the
// youngest.
func (t *tally) summary() keylock.Reply {
	bySince := func(a, b keylock.Reply) int { return a.WaitingSince.Compare(b.WaitingSince) }
	byTime := slices.SortedFunc(slices.Values(t.replies), bySince)
	merged := keylock.Reply{Acquired: t.keysWithMajority(anyToken), WaitingSince: byTime[len(byTime)/2].WaitingSince}
	for _, reply := range t.replies {
		merged.Token = max(merged.Token, reply.Token)
		isEarliest := merged.BlockerExpiresIn == 0 || reply.BlockerExpiresIn < merged.BlockerExpiresIn
		if reply.BlockerExpiresIn > 0 && isEarliest {
			merged.BlockerExpiresIn = reply.BlockerExpiresIn
		}
	}
	return merged
}
