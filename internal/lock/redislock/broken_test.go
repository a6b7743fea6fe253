package redislock_test

import (
	"context"
	"crypto/rand"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"shop/internal/lock"
	"shop/internal/lock/locktest"
)

// broken is a real Redis lock with one flaw.
type broken struct {
	lock.Backend
	flaw string
}

func (b broken) Contender(names []string) lock.Contender {
	c := brokenContender{flaw: b.flaw}
	if b.flaw == "excludes nobody" {
		c.suffix = rand.Text()
	}
	var asked []string
	for _, name := range names {
		asked = append(asked, name+c.suffix)
	}
	c.Contender = b.Backend.Contender(asked)
	return c
}

var attempts atomic.Int64

type brokenContender struct {
	lock.Contender
	flaw, suffix string
}

func (c brokenContender) Acquire(ctx context.Context, timeout time.Duration) (lock.Grant, error) {
	if c.flaw == "ignores its timeout" && timeout != lock.Forever {
		timeout = 0
	}
	if c.flaw == "times out two times in three" && attempts.Add(1)%3 != 0 {
		return lock.Grant{}, context.DeadlineExceeded
	}
	grant, err := c.Contender.Acquire(ctx, timeout)
	tokens := map[string]lock.Token{}
	for name, token := range grant.Tokens {
		if c.flaw == "repeats tokens" {
			token = 7
		}
		tokens[strings.TrimSuffix(name, c.suffix)] = token
	}
	grant.Tokens = tokens
	return grant, err
}

func (c brokenContender) Renew(ctx context.Context) error {
	if c.flaw == "pretends to renew" {
		return nil
	}
	return c.Contender.Renew(ctx)
}

// The suite must fail, so each flaw gets a run of this test in a process of its own.
func TestSuiteFailsABrokenLock(t *testing.T) {
	if flaw := os.Getenv("LOCK_FLAW"); flaw != "" {
		target := kind.Single(t)
		sound := target.Open
		target.Open = func(t *testing.T, servers []string, config lock.Config) lock.Backend {
			t.Helper()
			return broken{sound(t, servers, config), flaw}
		}
		locktest.Run(t, target)
		return
	}
	for flaw, promise := range map[string]string{
		"excludes nobody":              "ExcludesOtherClients",
		"repeats tokens":               "TokensRise",
		"ignores its timeout":          "DeadlineLeavesOutAStuckName",
		"pretends to renew":            "WatchdogKeepsTheLease",
		"times out two times in three": "WatchdogKeepsTheLease",
	} {
		cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run", t.Name()+"/"+promise)
		cmd.Env = append(os.Environ(), "LOCK_FLAW="+flaw)
		if out, _ := cmd.CombinedOutput(); !strings.Contains(string(out), "--- FAIL: "+t.Name()+"/"+promise) {
			t.Errorf("a lock that %s passed %s:\n%s", flaw, promise, out)
		}
	}
}
