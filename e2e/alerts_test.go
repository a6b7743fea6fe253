package e2e_test

import (
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"shop/loadtest/stack"
	"shop/loadtest/stack/stacktest"
)

func promtool(t *testing.T, input string, args ...string) {
	t.Helper()
	stacktest.SkipIfShort(t, "promtool")
	cmd := exec.CommandContext(t.Context(), "promtool", args...)
	cmd.Dir, cmd.Stdin = "../deploy", strings.NewReader(input)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("%s: %v\n%s", cmd, err, out)
	}
}

func TestAlertRulesPassTheirCases(t *testing.T) {
	t.Parallel()
	promtool(t, "", "check", "rules", "alerts.yaml")
	promtool(t, "", "test", "rules", "alerts_test.yaml")
	alerts := regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(readFile(t, "deploy/alerts.yaml"), -1)
	for _, alert := range alerts {
		contains(t, readFile(t, "deploy/alerts_test.yaml"), alert[1])
		contains(t, readFile(t, "docs/3-operate/2-production.md"), alert[1])
	}
}

func TestMetricsThatAlertsUseExistFromTheStart(t *testing.T) {
	metrics := serveOne(t, nil).call("GET", "/metrics", "").body
	promtool(t, metrics, "check", "metrics")
	for _, name := range regexp.MustCompile(`shop_\w+`).FindAllString(readFile(t, "deploy/alerts.yaml"), -1) {
		contains(t, metrics, "# TYPE "+name+" ")
	}
	outcomes := []string{"ok", "replayed", "abandoned", "sold_out", "busy", "unavailable", "outcome_unknown"}
	for _, outcome := range outcomes {
		contains(t, metrics, `shop_requests_total{outcome="`+outcome+`",route="POST /v1/orders"} 0`+"\n")
	}
}

func TestOverdueReservationsAreCountedWhileNobodyLeads(t *testing.T) {
	t.Parallel()
	d := deploy(t, stack.Settings{"RESERVATION_TTL": "1h"})
	follower := d.serve(stack.Settings{"LEADER_STRATEGY": "redis", "REDIS_URL": "redis://" + stack.FreeAddr()})
	follower.create("a", 10)
	follower.buy("a")
	follower.buy("a")
	follower.expect("200", follower.advance("confirm", follower.buy("a").ID))
	d.exec(`UPDATE orders SET expires_at = now() - interval '10 minutes'`)
	follower.expect("201", follower.buy("a"))

	follower.awaitMetric("shop_overdue_reservations", 2)
	if late := follower.metric("shop_oldest_overdue_seconds"); late < 600 || late > 900 {
		t.Errorf("the oldest is %v s late, want a little over 600", late)
	}
	d.serve(nil) // Unlike the follower, this instance can reach its election's server.
	follower.awaitMetric("shop_overdue_reservations", 0)
	follower.awaitMetric("shop_oldest_overdue_seconds", 0)
}

func TestOverdueReservationsAreNotGuessedWithoutTheDatabase(t *testing.T) {
	i := serveOne(t, nil)
	reported := func() bool {
		return strings.Contains(i.expect("200", i.call("GET", "/metrics", "")).body, "shop_overdue_reservations")
	}
	i.exec(`ALTER TABLE orders RENAME TO elsewhere`)
	stacktest.Eventually(t, "the gauge is absent", func() bool { return !reported() })
	i.exec(`ALTER TABLE elsewhere RENAME TO orders`)
	stacktest.Eventually(t, "the gauge is back", reported)
}
