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

func TestSentinelTakesTheDocumentedACL(t *testing.T) {
	t.Parallel()
	own := stacktest.New(t)
	master := stacktest.Must(own.Redis(t.Context()))(t)
	redistest.AllowUser(t, redistest.DocumentedACL(t), master)
	monitor := stacktest.Must(own.RedisMonitor(t.Context(), master, documentedSentinelUser(t)))(t)

	url := "redis://shop:secret@" + monitor.Addr + "?master_name=shop"
	server := redisconn.Server{URL: url, Mode: redisconn.Sentinel}
	handOver(t, newLockers(t, server, time.Hour), newLockers(t, server, time.Hour))
	stacktest.Eventually(t, "the user listens for a new master", func() bool {
		return regexp.MustCompile(` sub=2 .* user=shop\b`).MatchString(redistest.Do(t, monitor, "CLIENT", "LIST"))
	})
	if denied := redistest.Do(t, monitor, "ACL", "LOG"); strings.Contains(denied, "sentinel") {
		t.Errorf("Sentinel denied %s", denied)
	}
}

// A new user of Redis 6.2 has all channels, and may be given no pattern beside them.
// This setting makes Redis 7 do the same.
func TestTheDocumentedACLsSuitRedis62(t *testing.T) {
	t.Parallel()
	own := stacktest.New(t)
	master := stacktest.Must(own.Redis(t.Context(), "--acl-pubsub-default", "allchannels"))(t)
	redistest.Do(t, master, append([]string{"ACL", "SETUSER", "shop"}, redistest.DocumentedACL(t)...)...)
	stacktest.Must(own.RedisMonitor(t.Context(), master, "acl-pubsub-default allchannels",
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
