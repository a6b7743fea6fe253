package redisconn_test

import (
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"shop/internal/lock/redisconn"
	"shop/internal/lock/redisconn/redistest"
	"shop/loadtest/stack/stacktest"
)

func TestSentinelAcceptsTheDocumentedACL(t *testing.T) {
	t.Parallel()
	testStack := stacktest.New(t)
	master := stacktest.Must(testStack.Redis(t.Context()))(t)
	redistest.AllowUser(t, redistest.DocumentedACL(t), master)
	sentinel := stacktest.Must(testStack.SentinelFor(t.Context(), master, documentedSentinelUser(t)))(t)

	url := "redis://shop:secret@" + sentinel.Addr + "?master_name=shop"
	server := redisconn.Server{URL: url, Mode: redisconn.Sentinel}
	checkHandOver(t, newLockers(t, server, time.Hour), newLockers(t, server, time.Hour))
	stacktest.Eventually(t, "the user listens for a new master", func() bool {
		return regexp.MustCompile(` sub=2 .* user=shop\b`).MatchString(redistest.Do(t, sentinel, "CLIENT", "LIST"))
	})
	if denied := redistest.Do(t, sentinel, "ACL", "LOG"); strings.Contains(denied, "sentinel") {
		t.Errorf("Sentinel denied %s", denied)
	}
}

// In Redis 6.2, a new user may use all channels, and adding a channel pattern is an error unless resetchannels comes
// first. The setting acl-pubsub-default makes Redis 7 behave the same way.
func TestTheDocumentedACLsSuitRedis62(t *testing.T) {
	t.Parallel()
	testStack := stacktest.New(t)
	master := stacktest.Must(testStack.Redis(t.Context(), "--acl-pubsub-default", "allchannels"))(t)
	redistest.Do(t, master, append([]string{"ACL", "SETUSER", "shop"}, redistest.DocumentedACL(t)...)...)
	stacktest.Must(testStack.SentinelFor(t.Context(), master, "acl-pubsub-default allchannels",
		documentedSentinelUser(t)))(t)
}

func documentedSentinelUser(t *testing.T) string {
	t.Helper()
	page := stacktest.Must(os.ReadFile("../../../docs/3-operate/4-lock-servers.md"))(t)
	user := regexp.MustCompile(`(?m)^user shop .*$`).Find(page)
	if user == nil {
		t.Fatal("the manual has no ACL for Sentinel")
	}
	return string(user)
}
