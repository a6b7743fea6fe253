// Package redislock has three locks on Redis: a plain one, a fair one and Redlock.
//
// Exclusion: each name has a line of attempts, and the first in line holds it.
// One script joins the lines of all an attempt's names, so any two attempts
// stand in the same order in every line, and cannot deadlock. An attempt has a
// deadline by the server's clock, after which any other may remove it. Every
// script is idempotent for its owner, because go-redis resends after a lost reply.
// Token: the attempt's ticket, drawn from one counter as it joins.
// Breaks when: the holder stalls past its lease, a replica that lacks the
// attempt is promoted, Redis restarts empty or evicts a key, or its clock jumps.
//
// All the lines of a prefix are fields of one hash, so the number of commands
// does not grow with the number of names. The hash, the counter and the
// channels share ONE hash tag: a Cluster keeps a prefix's locks on one shard,
// and gives them failover but no more capacity.
package redislock
