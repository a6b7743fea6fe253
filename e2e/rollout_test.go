package e2e_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"shop/loadtest/stack"
	"shop/loadtest/stack/stacktest"
)

func TestPreviousTokensKeepTheirRoles(t *testing.T) {
	t.Parallel()
	d := deploy(t, stack.Settings{"API_TOKEN": "api", "ADMIN_TOKEN": "admin"})
	changing := d.serve(stack.Settings{"API_TOKEN_PREVIOUS": "old-api\n", "ADMIN_TOKEN_PREVIOUS": "old-admin"})
	changed := d.serve(nil)
	changing.create("a", 100)
	// outcomes gives the answers to an ordinary request and to an admin's request.
	outcomes := func(i *instance, token string) string {
		post := func(path string) string {
			return i.call("POST", "/v1/products/a/"+path, `{"quantity":1}`, "Authorization", "Bearer "+token).outcome()
		}
		return post("decrement") + " " + post("restock")
	}
	const neither, ordinary, both = "unauthorized unauthorized", "200 forbidden", "200 200"
	for token, want := range map[string]string{
		"api":       ordinary,
		"old-api":   ordinary,
		"admin":     both,
		"old-admin": both,
		"other":     neither,
		"":          neither,
	} {
		equal(t, "during the change, token "+token, outcomes(changing, token), want)
	}
	for _, token := range []string{"old-api", "old-admin", ""} {
		equal(t, "after the change, token "+token, outcomes(changed, token), neither)
	}
}

func TestBadRolloutSettingsAreRefused(t *testing.T) {
	t.Parallel()
	const tokens = "--api-token hunter2-api --admin-token hunter2-admin "
	for flags, says := range map[string]string{
		"--api-token-previous hunter2":                                         "API_TOKEN_PREVIOUS needs",
		"--admin-token-previous hunter2":                                       "ADMIN_TOKEN_PREVIOUS needs",
		tokens + "--api-token-previous hunter2-admin":                          "API_TOKEN_PREVIOUS must differ",
		tokens + "--admin-token-previous hunter2-api":                          "ADMIN_TOKEN_PREVIOUS must differ",
		tokens + "--api-token-previous hunter2 --admin-token-previous hunter2": "API_TOKEN_PREVIOUS must differ",
		"--shutdown-delay=-1s":                                                 "SHUTDOWN_DELAY must be",
	} {
		out, code := runShop(t, nil, strings.Fields("serve "+flags)...)
		if code != 2 || !strings.Contains(out, says) || strings.Contains(out, "hunter2") {
			t.Errorf("%s: exit %d, %s", flags, code, out)
		}
	}
}

func TestADrainingInstanceSellsUntilASecondSignal(t *testing.T) {
	i := serveOne(t, stack.Settings{"SHUTDOWN_DELAY": "1h"})
	i.create("a", 1)
	stacktest.Check(t, syscall.Kill(i.PID(), syscall.SIGTERM))
	stacktest.Eventually(t, "/readyz says so", func() bool {
		return strings.Contains(i.call("GET", "/readyz", "").Detail, "stopping")
	})
	i.expect("200", i.call("GET", "/livez", ""))
	i.expect("201", i.buy("a"))
	stacktest.Check(t, syscall.Kill(i.PID(), syscall.SIGTERM))
	stacktest.Receive(t, "its end", later(i.ExitCode))
}

func TestSIGHUPStopsAnInstanceUnlessUnderNohup(t *testing.T) {
	t.Parallel()
	d := deploy(t, nil)
	detached := &instance{deployment: d, Instance: &stack.Instance{Process: &stack.Process{Addr: stack.FreeAddr()}}}
	nohup := exec.CommandContext(t.Context(), "nohup", stacktest.Binary(t),
		"serve", "--listen-addr", detached.Addr, "--database-url", d.schema.URL)
	stacktest.Check(t, nohup.Start())
	t.Cleanup(func() { _ = nohup.Wait() })
	detached.expect("200", retryUntilAnswered(func() answer { return detached.call("GET", "/readyz", "") }))
	stacktest.Check(t, nohup.Process.Signal(syscall.SIGHUP))

	// If this test itself runs under nohup, its children ignore SIGHUP too, unless the test handles the signal.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP)
	attached := d.serve(nil)
	signal.Reset(syscall.SIGHUP)
	stacktest.Check(t, syscall.Kill(attached.PID(), syscall.SIGHUP))
	equal(t, "exit status without nohup", stacktest.Receive(t, "its end", later(attached.ExitCode)), 0)
	detached.expect("200", detached.call("GET", "/readyz", ""))
}

// A balancer spreads connections over the instances whose last probe was good. It never moves an open
// connection and never repeats a request, so any gap in the service reaches its clients.
type balancer struct {
	addrs []string
	ready []atomic.Bool
	turn  atomic.Int64
}

func (b *balancer) probe(ctx context.Context, n int) {
	for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
		req, _ := http.NewRequestWithContext(ctx, "GET", "http://"+b.addrs[n]+"/readyz", nil)
		b.ready[n].Store(httpStatusOf(client.Do(req)) == "200 OK")
	}
}

func (b *balancer) dial(ctx context.Context, network, _ string) (net.Conn, error) {
	first := int(b.turn.Add(1))
	for offset := range b.addrs {
		if n := (first + offset) % len(b.addrs); b.ready[n].Load() {
			return new(net.Dialer).DialContext(ctx, network, b.addrs[n])
		}
	}
	return nil, errors.New("no instance is ready")
}

func httpStatusOf(res *http.Response, err error) string {
	if err != nil {
		return err.Error()
	}
	defer res.Body.Close()
	_, _ = io.Copy(io.Discard, res.Body)
	return res.Status
}

// orderAndRestock sends an order and a restock in turn on one persistent connection, until stop is closed.
// generation is the number at the end of the tokens that it sends.
// It returns the number of answers with each status.
func (b *balancer) orderAndRestock(ctx context.Context, stop <-chan struct{}, generation *atomic.Int64) map[string]int {
	answers := map[string]int{}
	transport := &http.Transport{DialContext: b.dial}

	defer transport.CloseIdleConnections()
	post := func(role, path, body string) {
		// Go would quietly resend a request whose body it can read again.
		req, _ := http.NewRequestWithContext(ctx, "POST", "http://shop"+path, io.NopCloser(strings.NewReader(body)))
		req.Header.Set("Authorization", fmt.Sprint("Bearer ", role, generation.Load()))
		answers[httpStatusOf(transport.RoundTrip(req))]++
	}
	for {
		select {
		case <-stop:
			return answers
		case <-time.After(10 * time.Millisecond):
			post("api", "/v1/orders", orderBody("c", line{"a", 1}))
			post("admin", "/v1/products/a/restock", `{"quantity":1}`)
		}
	}
}

// The steps are those of "Changing a token" in docs/3-operate/2-production.md.
func TestARollingRestartChangesTheTokensAndFailsNoRequest(t *testing.T) {
	t.Parallel()
	const buyers, stock = 4, 100
	d := deploy(t, stack.Settings{
		"LOCK_STRATEGY":  "redis",
		"SHUTDOWN_DELAY": "3s",
		"API_TOKEN":      "api0",
		"ADMIN_TOKEN":    "admin0",
	})
	instances := []*instance{d.serve(nil), d.serve(nil)}
	instances[0].create("a", stock)
	b := &balancer{addrs: []string{instances[0].Addr, instances[1].Addr}, ready: make([]atomic.Bool, 2)}
	for n := range instances {
		go b.probe(t.Context(), n)
		stacktest.Eventually(t, "the balancer sees the instance", b.ready[n].Load)
	}
	var generation atomic.Int64 // of the tokens that the buyers send
	stop := make(chan struct{})
	stopBuyers := sync.OnceFunc(func() { close(stop) })
	defer stopBuyers()
	answersByBuyer := later(func() []map[string]int {
		return atOnce(buyers, func(int) map[string]int { return b.orderAndRestock(t.Context(), stop, &generation) })
	})
	restartAll := func(settings stack.Settings) {
		for n, old := range instances {
			settings := maps.Clone(settings)
			settings["LISTEN_ADDR"] = old.Addr
			old.Stop()
			equal(t, "exit status", old.ExitCode(), 0)
			instances[n] = d.serve(settings)
			stacktest.Eventually(t, "the balancer sees the new instance", b.ready[n].Load)
		}
		stacktest.Eventually(t, "a new instance has sold", func() bool {
			return instances[0].metric(`shop_requests_total{outcome="ok",route="POST /v1/orders"}`) > 0
		})
	}

	restartAll(stack.Settings{
		"API_TOKEN":            "api1",
		"ADMIN_TOKEN":          "admin1",
		"API_TOKEN_PREVIOUS":   "api0",
		"ADMIN_TOKEN_PREVIOUS": "admin0",
	})
	generation.Store(1)
	restartAll(stack.Settings{"API_TOKEN": "api1", "ADMIN_TOKEN": "admin1"})
	stopBuyers()

	answers := map[string]int{}
	for _, counts := range stacktest.Receive(t, "the buyers", answersByBuyer) {
		for status, count := range counts {
			answers[status] += count
		}
	}
	t.Log(answers)
	orders := int(d.count(`SELECT count(*) FROM orders`))
	equal(t, "answers", fmt.Sprint(answers), fmt.Sprint(map[string]int{"201 Created": orders, "200 OK": orders}))
	for _, i := range instances {
		i.expect("unauthorized", i.call("GET", "/v1/products/a", "", "Authorization", "Bearer api0"))
	}
	d.audit()
}
