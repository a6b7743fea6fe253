// Package redislock has three locks on Redis: a plain one, a fair one and Redlock.
//
// Exclusion: SET NX PX of a key whose value is the owner; scripts compare that
// value before they renew or delete. Every script is idempotent for its owner,
// because go-redis resends after a lost reply.
// Token: INCR of a counter in the same script. Names share 64 counters, each
// under its own hash tag, so nothing grows and a Cluster spreads the load.
// Breaks when: the holder stalls past its lease, a replica that lacks the key
// is promoted, Redis restarts empty or evicts the key, or its clock jumps.
package redislock
