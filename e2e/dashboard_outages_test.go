package e2e_test

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/chromedp/chromedp"

	"shop/loadtest/stack"
	"shop/loadtest/stack/browsertest"
	"shop/loadtest/stack/stacktest"
)

// killRedis kills one of the Redis servers that shop up has listed under a name.
func (p *shopUp) killRedis(name string, member int) {
	p.Helper()
	listing := regexp.MustCompile(`(?m)^ +` + name + ` +(.+)$`)
	addrs := strings.Fields(listing.FindStringSubmatch(p.printed.String())[1])

	info := stacktest.Must(stack.RedisDo(p.Context(), addrs[member], "INFO", "server"))(p)
	digits := regexp.MustCompile(`process_id:(\d+)`).FindStringSubmatch(info)[1]
	pid := stacktest.Must(strconv.Atoi(digits))(p)
	stacktest.Check(p, syscall.Kill(pid, syscall.SIGKILL))
}

func showsADeadServer(t *testing.T, b dashboardTab, p *shopUp) {
	t.Helper()
	b.fill(map[string]string{"stock": "9000", "buyers": "9000", "rate": "50", "work": "0"})
	b.start("redis")
	b.WaitUntil("something is sold", func() bool { return b.Text("#sold") != "0" })
	p.killRedis("Redis", 0)

	b.AwaitText("#outages", "Redis does not answer")
	b.AwaitText("#instances", "cannot sell")
	b.AwaitText("#story", "Unserved buyers")
	b.Click("#stop")
	b.AwaitText("#verdict", "stop")
	equal(t, "the verdict", b.result()["verdict"],
		"passed, but could not have oversold, and buyers went unserved (stopped)")
	equal(t, "orders/s is averaged over the outage too", b.number(newestSale+`[data-label="orders/s"]`) < 25, true)
	b.ExpectText(newestSale+".story-row", "Redis stopped answering", "Unserved buyers", "restart what is down")
	b.CheckLayout("dashboard-outage")

	b.Click("input[value=pg-row]")
	b.Click("#switch")
	b.AwaitText("#instances", "B pg-row")
	b.Click("input[value=redis]")
	b.Click("#switch")
	b.AwaitText("#error", "redis cannot be used: Redis does not answer. Press “Restart Redis” first.")
	b.Click("#outages button")
	b.WaitUntil("Redis is back", func() bool { return b.Text("#outages") == "" })
	b.fill(map[string]string{"stock": "10", "buyers": "20"})
	b.start("redis")
	row := b.result()
	equal(t, "after the restart", row["verdict"]+", "+row["sold"], "passed, 10 of 10")
}

// Redis is restarted while there is stock, and killed again after the sell-out.
func namesATokenReset(t *testing.T, b dashboardTab, p *shopUp) {
	t.Helper()
	b.fill(map[string]string{"stock": "9000", "buyers": "9000", "rate": "50"})
	b.start("redis")
	b.WaitUntil("a few tokens are used", func() bool { return b.number("#sold") > 10 })
	p.killRedis("Redis", 0)
	b.Click("#outages button")
	b.AwaitText("#story", "That is a token reset")
	b.Click("#stop")
	contains(t, b.result()["verdict"], "passed")
	lacks(t, b.Text("#sale"), "the lock failed", "did not keep writers apart")

	b.Fill("#stock", "5")
	b.start("redis")
	b.AwaitText("#status", "Sold out")
	p.killRedis("Redis", 0)
	b.AwaitText("#story", "Redis stopped answering. The sale had sold out by then.")
	b.Click("#outages button")
	b.AwaitText("#story", "Then it came back")
	b.Click("#stop")
	contains(t, b.result()["verdict"], "passed")
	b.CheckLayout("dashboard-reset")
}

func followsAnOutage(t *testing.T, b dashboardTab, p *shopUp) {
	t.Helper()
	b.fill(map[string]string{"stock": "9000", "buyers": "9000", "rate": "30"})
	p.killRedis("Redlock", 0)
	b.start("redlock")
	b.AwaitText("#story", "A majority was left")
	b.Click("#stop")
	b.result()

	b.start("redlock")
	b.AwaitText("#story", "A majority was left") // the outage began before this sale
	p.killRedis("Redlock", 1)
	p.killRedis("Redlock", 2)
	p.killRedis("Redis", 0)
	b.AwaitText("#story", "no majority")
	b.AwaitText("#outages", "Redis does not answer")
	const height = 568
	b.Do(chromedp.EmulateViewport(browsertest.SmallPhone, height))
	b.Eval("scrollTo(0, 200)")
	equal(t, "both alarms fit in the top quarter of a small phone's screen",
		b.EvalEach("#alerts .alarm:not([hidden])",
			fmt.Sprint("e.getBoundingClientRect().bottom < ", height/4)), "true|true")
	b.CheckLayout("dashboard-alarms")
	b.Click("#outages p:last-child button")
	b.AwaitText("#story", "Then it came back")
	b.Click("#outages button")
	b.WaitUntil("Redis is back", func() bool { return b.Text("#outages") == "" })
	b.Click("#stop")
	b.result()
}
