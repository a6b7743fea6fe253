package redisconn

import (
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

// Ping checks that the server is able to grant a lock now.
// It takes one round trip, so a caller can also use it to measure the latency to the server.
//
// The PING command is not enough: PING succeeds on a Redis that is full or read-only, or whose ACL lacks a command.
func (c *Conn) Ping(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, c.config.RequestTimeout())
	defer cancel()
	scratch := []string{c.Key("probe")}
	// Test both commands, because the locks normally use EVALSHA, but need EVAL when the server has lost its scripts.
	_, err := c.client.Pipelined(ctx, func(pipe redis.Pipeliner) error {
		probeScript.Eval(ctx, pipe, scratch)
		probeScript.EvalSha(ctx, pipe, scratch)
		return nil
	})
	if redis.HasErrorPrefix(err, "Error running script") { // the wording of Redis 6 and older
		info := c.client.Info(ctx, "server").Val()
		if tooOld := checkVersion(info); tooOld != nil {
			return tooOld
		}
		return err
	}
	if err != nil {
		c.refreshClusterState(ctx)
		return err
	}
	if subscribeErr := c.subscribeErr.Load(); subscribeErr != nil {
		return *subscribeErr
	}
	return nil
}

// oldestVersion is the first major version of Redis in which every script may write after reading the clock.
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
