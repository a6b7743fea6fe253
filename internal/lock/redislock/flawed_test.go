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
	"shop/loadtest/stack/stacktest"
)

// A flawedBackend is a real Redis lock with one flaw.
type flawedBackend struct {
	lock.Backend
	flaw string
}

func (b flawedBackend) NewAttempt(keys []string) lock.Attempt {
	a := flawedAttempt{flaw: b.flaw}
	if b.flaw == "excludes nobody" {
		a.suffix = rand.Text()
	}
	var suffixedKeys []string
	for _, key := range keys {
		suffixedKeys = append(suffixedKeys, key+a.suffix)
	}
	a.Attempt = b.Backend.NewAttempt(suffixedKeys)
	return a
}

var acquireCalls atomic.Int64

type flawedAttempt struct {
	lock.Attempt
	flaw, suffix string
}

func (a flawedAttempt) Acquire(ctx context.Context, timeout time.Duration) (lock.Grant, error) {
	if a.flaw == "ignores its timeout" && timeout != lock.Forever {
		timeout = 0
	}
	if a.flaw == "times out two times in three" && acquireCalls.Add(1)%3 != 0 {
		return lock.Grant{}, context.DeadlineExceeded
	}
	grant, err := a.Attempt.Acquire(ctx, timeout)
	tokens := map[string]lock.Token{}
	for key, token := range grant.Tokens {
		if a.flaw == "repeats tokens" {
			token = 7
		}
		tokens[strings.TrimSuffix(key, a.suffix)] = token
	}
	grant.Tokens = tokens
	return grant, err
}

func (a flawedAttempt) Renew(ctx context.Context) error {
	if a.flaw == "pretends to renew" {
		return nil
	}
	return a.Attempt.Renew(ctx)
}

// This test checks that the conformance suite detects flawed locks. A failing subtest would fail this test too, so the
// test runs itself in a child process for each flaw, with LOCK_FLAW set, and reads the child's output.
func TestSuiteFailsABrokenLock(t *testing.T) {
	stacktest.SkipIfShort(t, "a server")
	if flaw := os.Getenv("LOCK_FLAW"); flaw != "" {
		target := lockType.Single(t)
		openCorrect := target.Open
		target.Open = func(t *testing.T, servers []string, config lock.Config) lock.Backend {
			t.Helper()
			return flawedBackend{openCorrect(t, servers, config), flaw}
		}
		locktest.Run(t, target)
		return
	}
	for flaw, subtest := range map[string]string{
		"excludes nobody":              "ExcludesOtherClients",
		"repeats tokens":               "TokensRise",
		"ignores its timeout":          "TimeoutOmitsAHeldKey",
		"pretends to renew":            "WatchdogKeepsTheLease",
		"times out two times in three": "WatchdogKeepsTheLease",
	} {
		cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run", t.Name()+"/"+subtest)
		cmd.Env = append(os.Environ(), "LOCK_FLAW="+flaw)
		if out, _ := cmd.CombinedOutput(); !strings.Contains(string(out), "--- FAIL: "+t.Name()+"/"+subtest) {
			t.Errorf("a lock that %s passed %s:\n%s", flaw, subtest, out)
		}
	}
}
