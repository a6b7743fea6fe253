package e2e_test

import (
	"fmt"
	"net/http"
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

// A dashboardTab is the dashboard in one tab.
type dashboardTab struct {
	*browsertest.Tab
	t *testing.T
}

// newestSale is the start of a selector for the latest sale in the table of finished sales.
const newestSale = "#finished tbody:first-of-type "

func (b dashboardTab) fill(fields map[string]string) {
	for id, text := range fields {
		b.Fill("#"+id, text)
	}
}

// start starts a sale under the strategy, and returns once that sale is shown.
func (b dashboardTab) start(strategy string) {
	b.t.Helper()
	before := b.Text("#title")
	b.Click("input[value=" + strategy + "]")
	b.PressEnter("#start")
	b.WaitUntil("a new sale is shown", func() bool { return b.Text("#title") != before })
	equal(b.t, "Start has kept the focus", b.HasFocus("#start"), true)
}

// result waits for the end of the sale. It returns the cells of the sale's row in the table, by column heading.
func (b dashboardTab) result() map[string]string {
	b.t.Helper()
	b.WaitUntil("the sale is in the table", func() bool {
		return strings.HasPrefix(b.Text("#title"), "Sale "+b.Text(newestSale+".result td:first-child")+":")
	})

	row := map[string]string{}
	cells := strings.Split(b.Text(newestSale+".result td"), "|")
	for i, column := range strings.Split(b.EvalEach("#finished th", "e.textContent.trim()"), "|") {
		row[column] = cells[i]
	}
	return row
}

func (b dashboardTab) number(selector string) int {
	b.t.Helper()
	return stacktest.Must(strconv.Atoi(strings.ReplaceAll(b.Text(selector), ",", "")))(b.t)
}

// form returns the values of the form's fields, joined by "|".
func (b dashboardTab) form() string {
	b.AwaitText("#plan", "Strategy")
	return b.EvalEach("#plan input:not([type=radio]), #plan :checked", "e.type === 'checkbox' ? e.checked : e.value")
}

func (b dashboardTab) freeze() {
	b.t.Helper()
	b.PressEnter("#freeze")
	b.AwaitText("#story", "less than at the first read")
	equal(b.t, "Freeze has kept the focus", b.HasFocus("#freeze"), true)
}

// The subtests share one shop up and one browser, and run in order.
func testDashboard(t *testing.T) {
	t.Helper()
	p := newShopUp(t, t.TempDir())
	browser := browsertest.Start(t)
	// The dashboard must override two of these settings. A lease of 30 s would outlast a sale of the guide,
	// and a reservation of 1 s would expire during any sale.
	p.start(stack.Settings{"LOCK_TTL": "30s", "LOCK_WAIT": "6s", "RESERVATION_TTL": "1s"})
	open := func(t *testing.T) dashboardTab {
		t.Helper()
		b := dashboardTab{browser.Open(t, p.dashboard+"/"), t}
		b.AwaitText("#title", "ale") // matches both "Sale 1" and "No sale yet"
		return b
	}
	t.Run("AnswersOnlyItsOwnPage", func(t *testing.T) { answersOnlyItsOwnPage(t, p.dashboard) })
	t.Run("EachStepOfTheGuideRunsWithOneClick", func(t *testing.T) { guideShowsEachLesson(t, open(t)) })
	t.Run("StoppingTheGuideIsNoError", func(t *testing.T) { stoppingTheGuideIsNoError(t, open(t)) })
	t.Run("NoOrderExpiresDuringItsSale", func(t *testing.T) { noOrderExpires(t, open(t)) })
	t.Run("SellsWhatTheFormSays", func(t *testing.T) { sellsWhatTheFormSays(t, open(t)) })
	t.Run("TellsWhatAFreezeDid", func(t *testing.T) { tellsWhatAFreezeDid(t, open(t)) })
	t.Run("CountsOnlyItsOwnProducts", func(t *testing.T) { countsOnlyItsOwnProducts(t, open(t), p) })
	t.Run("ShowsADeadServerAndItsFailedBuyers", func(t *testing.T) { showsADeadServer(t, open(t), p) })
	t.Run("ReportsATokenResetAndAnOutageAfterTheSellOut", func(t *testing.T) { namesATokenReset(t, open(t), p) })
	t.Run("FollowsAnOutageThatLastsAndGrows", func(t *testing.T) { followsAnOutage(t, open(t), p) })
	t.Run("TabsShowOnlyTheServersCurrentState", func(t *testing.T) { showsTheServersState(t, open(t), open(t), p) })
}

func answersOnlyItsOwnPage(t *testing.T, url string) {
	t.Helper()
	foreignHeaders := [][2]string{
		{"Origin", "http://127.0.0.1:1"},
		{"Sec-Fetch-Site", "cross-site"},
		{"Host", "shop.invalid"},
	}
	for _, header := range foreignHeaders {
		req := stacktest.Must(http.NewRequestWithContext(t.Context(), "POST", url+"/stop", nil))(t)
		req.Header.Set(header[0], header[1])
		req.Host = req.Header.Get("Host")
		res, err := client.Do(req)
		stacktest.Check(t, err)
		res.Body.Close()
		equal(t, "status for a foreign "+header[0], res.StatusCode, http.StatusForbidden)
	}
}

func guideShowsEachLesson(t *testing.T, b dashboardTab) {
	t.Helper()
	b.Click("#workload summary")
	const unexplained = "#plan label:has(input:not([type=radio])):not(:has(small:not(:empty))), #plan [title]"
	equal(t, "the fields that do not say what they are", b.EvalEach(unexplained, "e.outerHTML"), "")
	b.CheckLayout("dashboard-empty")
	b.Click("#workload summary")
	equal(t, "the hint about settings on a first visit", b.Text("#draft"), "")
	b.Do(chromedp.EmulateViewport(browsertest.Phone, 800))
	b.PressEnter("#guide li:nth-child(1) button")
	b.AwaitText("#guide .done", "Sell with no lock")
	equal(t, "the step has kept the focus", b.HasFocus("#guide .done button"), true)
	equal(t, "it oversold", b.result()["oversold"] != "0", true)
	freezeStep := func(n int, story string) {
		b.Click(fmt.Sprintf("#guide li:nth-child(%d) button", n))
		b.AwaitText("#story", story)
		b.ExpectText("#story", "its lease runs out")
		equal(t, "the result is in sight on a phone", b.IsInViewport("#oversold") && b.IsInViewport("#story"), true)
	}

	freezeStep(2, "That stale write erases sales")
	b.WaitUntil("the buyers see an oversell", func() bool { return b.number("#oversold") > 0 })
	seen := b.number("#oversold")
	b.EvalEach("#stop", "e.click()") // the sale may have ended
	b.result()
	equal(t, "the ledger still has that oversell", b.number("#oversold") >= seen, true)

	freezeStep(3, "PostgreSQL refuses")
	b.Click("#stop")
	b.result()
	// The texts of the matches are joined by "|", so this text appears only once steps 2 and 3 are both done.
	b.AwaitText("#guide li:nth-child(2).done, #guide li:nth-child(3).done", "stale count.|3.")
	b.CheckLayout("dashboard-guide")
}

func stoppingTheGuideIsNoError(t *testing.T, b dashboardTab) {
	t.Helper()
	b.Click("#guide li:nth-child(2) button")
	b.Click("#stop")
	b.result()
	b.WaitUntil("the step has ended", func() bool { return b.EvalEach("#start", "e.ariaDisabled") == "false" })
	equal(t, "the error", b.Text("#error"), "")
	b.ExpectText("#story", "Stopped after")
}

// The sale outlasts RESERVATION_TTL. If an order expired, its unit would be sold a second time.
func noOrderExpires(t *testing.T, b dashboardTab) {
	t.Helper()
	b.Click("#fencing")
	b.fill(map[string]string{"stock": "10", "buyers": "60", "rate": "20"})
	b.start("etcd")
	row := b.result()
	equal(t, "the sale", row["verdict"]+", "+row["sold"]+", "+row["oversold"], "passed, 10 of 10, 0")
}

func sellsWhatTheFormSays(t *testing.T, b dashboardTab) {
	t.Helper()
	const note = `<img src=x onerror="throw 1"> 商品`
	b.fill(map[string]string{"stock": "20", "buyers": "300", "rate": "150", "note": note})
	b.Do(chromedp.EmulateViewport(browsertest.Phone, 800))
	b.start("none")
	b.AwaitText("#status", "Sold out")
	equal(t, "Freeze is disabled after the sell-out", b.EvalEach("#freeze", "e.ariaDisabled"), "true")
	row := b.result()
	equal(t, "none", fmt.Sprint(row["verdict"], " ", row["oversold"] != "0"), "failed true")
	equal(t, "the sale is in sight on a phone", b.IsInViewport("#oversold"), true)
	b.ExpectText(newestSale+".note", note)
	b.CheckLayout("dashboard-none")

	b.Click("#workload summary")
	b.Click("input[value=carts]")
	b.fill(map[string]string{
		"stock": "150", "buyers": "300", "products": "20", "cart-size": "21", "lock-rtt": "2", "db-rtt": "1",
	})
	b.Click("#start")
	b.AwaitText("#error", "cart size 21 needs at least as many products")
	b.Fill("#cart-size", " 3 ")
	equal(t, "the error, once its cause is fixed", b.Text("#error"), "")
	b.EvalEach("#products", "e.max = ''") // as if the browser had let it through
	b.Fill("#products", "1e21")
	b.Click("#start")
	b.AwaitText("#error", "products has a value that is too large")
	b.Fill("#products", "20")
	b.start("redis")
	row = b.result()
	equal(t, "carts of three", fmt.Sprint(row["verdict"], ", ", row["sold"]), "passed, 450 of 3,000")
	b.ExpectText(newestSale+".story-row",
		"the hot product and 2 of 19 others",
		"2 ms to the lock server, 1 ms to PostgreSQL",
		"the fencing check had nothing to refuse")
	b.CheckLayout("dashboard-carts")

	b.Click("input[value=hot]")
	b.fill(map[string]string{"stock": "9000", "buyers": "999999", "lock-rtt": "0", "db-rtt": "0", "note": " "})
	b.Do(chromedp.EmulateViewport(browsertest.Phone, 800))
	b.Click("#start")
	b.AwaitText("#error", "5 minutes")
	equal(t, "the error is in sight on a phone", b.IsInViewport("#error"), true)
	b.PressEnter("#dismiss")
	equal(t, "the focus has moved on from the error", b.HasFocus("#sale"), true)
	b.Fill("#buyers", "9000")
	b.start("etcd")
	b.Click("input[value=atomic]")
	b.Click("#switch")
	b.AwaitText("#title", "etcd, fencing on → atomic")
	b.Click("#stop")
	equal(t, "after a switch", b.result()["verdict"], "passed, but could not have oversold (stopped)")
	b.ExpectText(newestSale+"[data-label=oversold]", "not possible")
	lacks(t, b.Text("body"), jargonWords...)
}

func tellsWhatAFreezeDid(t *testing.T, b dashboardTab) {
	t.Helper()
	b.fill(map[string]string{"stock": "9000", "buyers": "9000", "rate": "50", "work": "0"})
	b.Do(chromedp.EmulateViewport(browsertest.Phone, 800))
	for strategy, story := range map[string]string{
		"pg-row": "cannot write from its old read",
		"atomic": "No sale is erased",
		// After several conflicts, the holder may have read under a row lock instead.
		"optimistic": "version has changed, so it writes nothing|drops its old read",
	} {
		b.start(strategy)
		b.freeze()
		equal(t, "the result is in sight on a phone", b.IsInViewport("#oversold") && b.IsInViewport("#story"), true)
		b.Click("#stop")
		row := b.result()
		contains(t, row["verdict"], "passed", "(stopped)")
		equal(t, "fenced under "+strategy, row["fenced"], "0")
		told := b.Text(newestSale + ".story-row")
		equal(t, told+" tells "+story, regexp.MustCompile(story).MatchString(told), true)
		contains(t, told, "Stopped after")
	}

	b.start("none")
	b.freeze()
	b.ExpectText("#story", "The first buyer's request sells 1 from its old read", "That stale write erases sales")
	b.Click("#stop")
	b.result()

	b.Click("#workload summary")
	b.Click("input[value=carts]")
	b.Fill("#products", "20")
	b.Click("input[value=redis]")
	b.Click("#fencing")
	b.start("redis")
	b.freeze()
	b.Click("#stop")
	contains(t, b.result()["verdict"], "failed")
	b.ExpectText("#story", "the sale ended before that led to an oversell")
	hot := regexp.MustCompile(`reads a stock of \S+ of (\S+)\.`).FindStringSubmatch(b.Text("#story"))
	// Every cart has the hot product, which is the last of the products numbered 0 to 19.
	equal(t, fmt.Sprint(hot, " names the hot product"), strings.HasSuffix(hot[1], "-19"), true)
	b.CheckLayout("dashboard-freezes")
}

// During a sale, someone buys a product that is not part of it. That product has stored a higher fencing token
// than any of the current strategy. The dashboard must not count the resulting refusal as part of the sale.
func countsOnlyItsOwnProducts(t *testing.T, b dashboardTab, p *shopUp) {
	t.Helper()
	b.Click("#workload summary")
	b.Click("input[value=hot]")
	b.Click("input[value=redis]")
	b.EvalEach("#fencing", "e.checked || e.click()")
	b.fill(map[string]string{"stock": "9000", "buyers": "9000", "rate": "30"})
	b.start("zookeeper")
	p.database().exec(`
		INSERT INTO products (sku, name, stocked, available, fencing_token)
		VALUES ('earlier', '', 1, 1, 1e15)`)
	contains(t, p.runPrinted("curl", "ticket", "earlier"), `"status":"reserved"`)
	b.WaitUntil("something is sold", func() bool { return b.Text("#sold") != "0" })
	b.Click("#stop")
	row := b.result()
	equal(t, "the verdict", row["verdict"], "passed, but could not have oversold (stopped)")
	equal(t, "fenced", row["fenced"], "0")
}

func showsTheServersState(t *testing.T, first, second dashboardTab, p *shopUp) {
	t.Helper()
	first.fill(map[string]string{"stock": "7777", "buyers": "8888", "rate": "33", "work": "7", "note": "mine"})
	first.start("pg-advisory")
	form := first.form()
	contains(t, form, "pg-advisory", "7777|8888|33|7|", "mine")
	second.AwaitText("#title", "pg-advisory")
	equal(t, "the form of a second tab", second.form(), form)
	second.Do(chromedp.Reload())
	equal(t, "the form after a reload", second.form(), form)

	second.Fill("#note", "half a thought")
	// This submits the form as if both tabs had pressed Start at the same time.
	second.Eval(`document.getElementById("plan").dispatchEvent(new Event("submit"))`)
	second.AwaitText("#error", "a sale is running")
	first.Click("#stop")
	first.result()
	second.WaitUntil("the error has gone with its cause", func() bool { return second.Text("#error") == "" })
	first.start("pg-row")
	second.AwaitText("#title", "pg-row")
	contains(t, second.form(), "pg-row", "half a thought")

	stacktest.Check(t, p.cmd.Process.Signal(syscall.SIGSTOP))
	resume := func() { _ = p.cmd.Process.Signal(syscall.SIGCONT) }
	defer resume()
	first.AwaitText("#offline", "does not answer")
	equal(t, "what is shown of a suspended shop up", first.Text("#live, #instances li"), "")
	resume()
	first.AwaitText("#verdict", "running")
	first.Click("#stop")
	equal(t, "the verdict of a suspended sale", first.result()["verdict"], "inconclusive (stopped)")
	first.ExpectText("#story", "itself was stopped")

	p.stop(syscall.SIGINT)
	p.start(stack.Settings{"LOCK_STRATEGY": "etcd"})
	first.AwaitText("#title", "No sale yet")
	equal(t, "what is left of the old sales", first.Text("#verdict .badge, #story li, #finished tbody"), "")
	equal(t, "the form's strategy", first.EvalEach("#strategies :checked", "e.value"), "etcd")
}
