package redislock

import (
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"regexp"
	"strconv"

	"github.com/redis/go-redis/v9"
)

var (
	//go:embed probe.lua
	probeSource string
	probeScript = redis.NewScript(probeSource)
)

// Ping implements lock.Backend. Redlock's passes while a majority does.
//
// PING itself would pass on a Redis that is full or read-only, or whose ACL lacks a command.
func (l *Lock) Ping(ctx context.Context) error {
	return newQuorum(l).confirm(ctx, func(limit context.Context, n *node, _ bool) answer {
		if deadline, ok := ctx.Deadline(); ok { // a probe leaves nothing, so it may be abandoned
			var cancel context.CancelFunc
			limit, cancel = context.WithDeadline(limit, deadline)
			defer cancel()
		}
		return answer{err: l.probe(limit, n)}
	})
}

// probe takes one round trip, so its time is also the way to the server.
func (l *Lock) probe(ctx context.Context, n *node) error {
	keys := []string{l.keys[0], l.stem + "probe"}
	// The scripts go by EVALSHA while the server knows them, and need EVAL after its restart.
	_, err := n.Pipelined(ctx, func(pipe redis.Pipeliner) error {
		probeScript.Eval(ctx, pipe, keys, l.channels)
		probeScript.EvalSha(ctx, pipe, keys, l.channels)
		return nil
	})
	if redis.HasErrorPrefix(err, "Error running script") { // as Redis 6 and older put it
		return cmp.Or(checkVersion(n.Info(ctx, "server").Val()), err)
	}
	if err != nil {
		n.doubt(ctx)
		return err
	}
	if refusal := n.deaf.Load(); refusal != nil {
		return *refusal
	}
	return nil
}

// oldestVersion is the first in which any script may write after reading the clock.
const oldestVersion = 5

var versionLine = regexp.MustCompile(`(?m)^redis_version:((\d+)\S*)`)

// checkVersion fails if the reply to INFO is that of a Redis which cannot run the scripts.
func checkVersion(info string) error {
	if found := versionLine.FindStringSubmatch(info); found != nil {
		if major, _ := strconv.Atoi(found[2]); major < oldestVersion {
			return fmt.Errorf("this is Redis %s, which is too old: shop needs %d.0 or later", found[1], oldestVersion)
		}
	}
	return nil
}
