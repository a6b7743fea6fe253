package main_test

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"shop/internal/stack"
	"shop/internal/stack/stacktest"
)

// A playground is one data folder and set of ports for `shop up`.
type playground struct {
	*testing.T
	args      []string
	dashboard string
	cmd       *exec.Cmd
	printed   *output
}

func portOf(addr string) string {
	_, port, _ := net.SplitHostPort(addr)
	return port
}

func newPlayground(t *testing.T, dataDir string) *playground {
	t.Helper()
	for {
		first, board := stack.FreeAddr(), stack.FreeAddr()
		next := stacktest.Must(net.ResolveTCPAddr("tcp", first))(t)
		if next.Port++; next.String() != board && stack.CheckFree(next.String()) == nil {
			return &playground{T: t, dashboard: "http://" + board, args: []string{"up", "--data-dir", dataDir, "--port", portOf(first), "--dashboard-port", portOf(board)}}
		}
	}
}

func (p *playground) start(env stack.Settings) {
	p.Helper()
	cmd, printed := shopCommand(p, env, p.args...), &output{}
	cmd.Stdout, cmd.Stderr, cmd.Cancel = printed, printed, func() error { return cmd.Process.Signal(os.Interrupt) }
	stacktest.Check(p, cmd.Start())
	p.Cleanup(func() {
		if _ = cmd.Wait(); p.Failed() {
			p.Log(printed)
		}
	})
	p.cmd, p.printed = cmd, printed
	printed.await(p, "Ready.")
}

func (p *playground) stop(signal os.Signal) (exitCode int) {
	p.Helper()
	stacktest.Check(p, p.cmd.Process.Signal(signal))
	_ = p.cmd.Wait()
	return p.cmd.ProcessState.ExitCode()
}

// paste runs the printed command that contains word.
func (p *playground) paste(word string) string {
	p.Helper()
	cmd := exec.CommandContext(p.Context(), "sh", "-c", regexp.MustCompile(`(?m)^.*`+word+` .*$`).FindString(p.printed.String()))
	cmd.Dir, cmd.Env = p.TempDir(), []string{"PATH=" + os.Getenv("PATH")}
	return string(stacktest.Must(cmd.Output())(p))
}

func TestUpKeepsItsDataThroughStopsAndKills(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "my shop's data")
	p := newPlayground(t, dir)
	p.start(stack.Settings{"LOCK_STRATEGY": " Etcd "})
	contains(t, p.paste("curl"), `"status":"reserved"`)

	printed, code := runShop(t, nil, p.args...)
	equal(t, "exit status on a taken port", code, 1)
	contains(t, printed, "--dashboard-port", "another shop up")
	printed, code = runShop(t, nil, newPlayground(t, dir).args...)
	equal(t, "exit status on the same data", code, 1)
	contains(t, printed, "in use by another shop up")
	contains(t, p.paste("curl"), `"status":"reserved"`)

	p.stop(syscall.SIGKILL)
	p.start(stack.Settings{"LOCK_STRATEGY": "etcd"})
	contains(t, p.paste("curl"), `"status":"reserved"`)
	equal(t, "exit status after Ctrl-C", p.stop(os.Interrupt), 0)

	p.start(stack.Settings{"LOCK_STRATEGY": "zookeeper"})
	contains(t, p.paste("curl"), `"status":"reserved"`)
	url := strings.TrimSpace(string(stacktest.Must(os.ReadFile(filepath.Join(dir, "database-url")))(t)))
	equal(t, "orders kept", (&deployment{TB: t, schema: &stack.Schema{URL: url}}).count(`SELECT count(*) FROM orders`), 4)
	contains(t, p.paste("loadtest"), "zookeeper sold 1,000 of 1,000 units: held")
}

func TestDashboard(t *testing.T) {
	p := newPlayground(t, t.TempDir())
	p.start(stack.Settings{"LOCK_TTL": "2s"})
	for _, header := range [][2]string{{"Origin", "http://127.0.0.1:1"}, {"Sec-Fetch-Site", "cross-site"}, {"Host", "shop.invalid"}} {
		req := stacktest.Must(http.NewRequestWithContext(t.Context(), "POST", p.dashboard+"/stop", nil))(t)
		req.Header.Set(header[0], header[1])
		req.Host = req.Header.Get("Host")
		res, err := client.Do(req)
		stacktest.Check(t, err)
		res.Body.Close()
		equal(t, "status for a foreign "+header[0], res.StatusCode, http.StatusForbidden)
	}

	page, sales := openTab(t, p.dashboard+"/"), 0
	start := func(strategy string) {
		page.click("input[value=" + strategy + "]")
		page.click("#start")
		sales++
		page.await("#title", fmt.Sprintf("Sale %d: %s", sales, strategy))
	}
	// The row's cells are: number, strategy, verdict, stocked, sold, oversold, fenced.
	row := func() []string {
		page.await("#finished tr:first-child td:first-child", fmt.Sprint(sales))
		return strings.Split(page.text("#finished tr:first-child td"), "|")
	}
	page.await("#instances", "pg-row")
	page.look("dashboard-empty")
	const note = `<img src=x onerror="throw 1"> 商品`
	for selector, text := range map[string]string{"#stock": "100", "#buyers": "300", "#note": note} {
		page.enter(selector, text)
	}
	start("none")
	cells := row()
	equal(t, "none", fmt.Sprint(cells[1:4], cells[5] != "0"), "[none violated 100] true")
	equal(t, "the note", cells[len(cells)-1], note)
	start("redis")
	equal(t, "redis", fmt.Sprint(row()[1:7]), "[redis held 100 100 0 0]")

	for selector, text := range map[string]string{"#stock": "600", "#buyers": "900", "#work": "200", "#note": "frozen"} {
		page.enter(selector, text)
	}
	for _, want := range []string{"[redis, fence off violated] false", "[redis held] true"} {
		page.click("#fencing")
		start("redis")
		page.click("#freeze")
		page.await("#story", "was let go")
		cells = row()
		equal(t, "after a freeze", fmt.Sprint(cells[1:3], cells[6] != "0"), want)
		page.look(fmt.Sprint("dashboard-", sales))
	}

	page.enter("#buyers", "40000")
	start("etcd")
	page.click("input[value=atomic]")
	page.click("#switch")
	page.await("#title", "etcd → atomic")
	page.click("#stop")
	equal(t, "after a switch", fmt.Sprint(row()[1:3]), "[etcd → atomic held]")

	page.enter("#buyers", "999999")
	page.click("#start")
	page.await("#error", "5 minutes")
}
