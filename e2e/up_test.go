package e2e_test

import (
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"shop/loadtest/stack"
	"shop/loadtest/stack/stacktest"
)

// A shopUp runs the command `shop up`. It keeps the same data folder and ports through restarts.
type shopUp struct {
	*testing.T
	args               []string
	dataDir, dashboard string
	cmd                *exec.Cmd
	printed            *output
}

func portOf(addr string) string {
	_, port, _ := net.SplitHostPort(addr)
	return port
}

// newShopUp finds two consecutive free ports for the instances, and a third for the dashboard.
func newShopUp(t *testing.T, dataDir string) *shopUp {
	t.Helper()
	for {
		first, dashboardAddr := stack.FreeAddr(), stack.FreeAddr()
		next := stacktest.Must(net.ResolveTCPAddr("tcp", first))(t)
		next.Port++
		if next.String() != dashboardAddr && stack.CheckFree(next.String()) == nil {
			args := []string{
				"up", "--data-dir", dataDir, "--port", portOf(first), "--dashboard-port", portOf(dashboardAddr),
			}
			return &shopUp{T: t, dataDir: dataDir, dashboard: "http://" + dashboardAddr, args: args}
		}
	}
}

func (p *shopUp) start(env stack.Settings) {
	p.Helper()
	printed := &output{}
	cmd := shopCommand(p, env, p.args...)
	cmd.Stdout, cmd.Stderr = printed, printed
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	stacktest.Check(p, cmd.Start())
	p.Cleanup(func() {
		_ = cmd.Wait()
		if p.Failed() {
			p.Log(printed)
		}
	})
	p.cmd, p.printed = cmd, printed
	ready := func() bool { return strings.Contains(printed.String(), "Ready.") }
	stacktest.EventuallyWithin(p, 4*stacktest.WaitTimeout, "shop up has started its servers and instances", ready)
}

func (p *shopUp) stop(signal os.Signal) (exitCode int) {
	p.Helper()
	stacktest.Check(p, p.cmd.Process.Signal(signal))
	_ = p.cmd.Wait()
	return p.cmd.ProcessState.ExitCode()
}

// runPrinted finds the first line of shop up's output that contains word, runs it in a shell, and returns its output.
// replaced alternates old and new text, which is replaced in the command first.
func (p *shopUp) runPrinted(word string, replaced ...string) string {
	p.Helper()
	command := regexp.MustCompile(`(?m)^.*` + word + ` .*$`).FindString(p.printed.String())
	cmd := exec.CommandContext(p.Context(), "sh", "-c", strings.NewReplacer(replaced...).Replace(command))
	cmd.Dir = p.TempDir()
	cmd.Env = []string{"PATH=" + os.Getenv("PATH")}
	return string(stacktest.Must(cmd.Output())(p))
}

func (p *shopUp) database() *deployment {
	p.Helper()
	url := stacktest.Must(os.ReadFile(filepath.Join(p.dataDir, "database-url")))(p)
	return &deployment{TB: p, schema: &stack.Schema{URL: strings.TrimSpace(string(url))}}
}

func TestUpKeepsItsDataThroughStopsAndKills(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "my shop's data")
	p := newShopUp(t, dir)
	p.start(stack.Settings{"LOCK_STRATEGY": " Etcd "})
	contains(t, p.runPrinted("curl"), `"status":"reserved"`)

	printed, code := runShop(t, nil, p.args...)
	equal(t, "exit status on a taken port", code, 1)
	contains(t, printed, "--dashboard-port", "another shop up")
	printed, code = runShop(t, nil, newShopUp(t, dir).args...)
	equal(t, "exit status on the same data", code, 1)
	contains(t, printed, "in use by another shop up")
	contains(t, p.runPrinted("curl"), `"status":"reserved"`)

	p.stop(syscall.SIGKILL)
	p.start(stack.Settings{"LOCK_STRATEGY": "etcd"})
	contains(t, p.runPrinted("curl"), `"status":"reserved"`)
	equal(t, "exit status after Ctrl-C", p.stop(os.Interrupt), 0)

	p.start(stack.Settings{"LOCK_STRATEGY": "zookeeper"})
	contains(t, p.runPrinted("curl"), `"status":"reserved"`)
	equal(t, "orders kept", p.database().count(`SELECT count(*) FROM orders`), 4)
	contains(t, p.runPrinted("loadtest", " --data-dir", " --stock 50 --data-dir"),
		"zookeeper sold 50 of 50 units: passed")
}

// shopIn runs a command in a folder, as a user does in another terminal.
func shopIn(t *testing.T, dir string, env stack.Settings, args ...string) (printed string, exitCode int) {
	t.Helper()
	cmd := shopCommand(t, env, args...)
	cmd.Dir = dir
	out, _ := cmd.CombinedOutput() // a failure shows in the exit code
	return string(out), cmd.ProcessState.ExitCode()
}

func TestLoadtestFindsShopUpOnlyWhileItRuns(t *testing.T) {
	t.Parallel()
	home := t.TempDir()
	expectRefusal := func(when string) {
		printed, code := shopIn(t, home, nil, "loadtest")
		equal(t, "exit status "+when, code, 2)
		contains(t, printed, "nothing was sent", "make up", "--url")
	}
	expectRefusal("before any shop up")
	equal(t, "files that the refusal left", len(stacktest.Must(os.ReadDir(home))(t)), 0)

	p := newShopUp(t, filepath.Join(home, "shop-data"))
	p.start(stack.Settings{"LOCK_STRATEGY": "etcd", "API_TOKEN": "secret-a", "ADMIN_TOKEN": "secret-b"})
	var printed string
	for _, env := range []stack.Settings{nil, {"API_TOKEN": "of-another-shop", "ADMIN_TOKEN": "of-another-shop"}} {
		var code int
		printed, code = shopIn(t, home, env, "loadtest", "--stock", "20")
		contains(t, printed, "etcd sold 20 of 20 units: passed")
		equal(t, "exit status", code, 0)
	}
	stored := stacktest.Must(filepath.Glob(filepath.Join(home, "results/loadtest-etcd-*/results.json")))(t)
	equal(t, "load tests kept", len(stored), 2)
	for _, path := range stored {
		text := string(stacktest.Must(os.ReadFile(path))(t))
		contains(t, text, "checked against the ledger")
		equal(t, "a token is stored", strings.Contains(text, "secret-"), false)
	}
	offered := regexp.MustCompile(`(?m)^.* report results/.*$`).FindString(printed)
	comparison := exec.CommandContext(t.Context(), "sh", "-c", offered)
	comparison.Dir = home
	compared := stacktest.Must(comparison.Output())(t)
	rows := regexp.MustCompile(`(?m)^.*etcd.* lowest revision `).FindAll(compared, -1)
	equal(t, "rows that the offered command compares", len(rows), 2)

	// A killed stack leaves its files, and another program takes its port.
	addr := regexp.MustCompile(`Instances +http://(\S+)`).FindStringSubmatch(p.printed.String())[1]
	p.stop(syscall.SIGKILL)
	stacktest.Eventually(t, "the port is free", func() bool { return stack.CheckFree(addr) == nil })
	var requests atomic.Int64
	other := &http.Server{Handler: http.HandlerFunc(func(http.ResponseWriter, *http.Request) { requests.Add(1) })}
	listener := stacktest.Must(new(net.ListenConfig).Listen(t.Context(), "tcp", addr))(t)
	go func() { _ = other.Serve(listener) }()
	defer other.Close()
	expectRefusal("after shop up was killed")
	equal(t, "requests to the other program", requests.Load(), 0)
}
