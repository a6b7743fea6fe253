package e2e_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"shop/loadtest/stack"
)

// wrappedShopEnv names an environment variable, whose value is the path of a shop binary.
// If it is set, the test binary runs no tests, and calls serveWithFalseRefusals with that path.
const wrappedShopEnv = "SHOP_TEST_WRAPPED_SHOP"

// forwardCommands passes this process's standard input on to the instance.
// The lab sends the barrier's commands, "stop" and "go", that way.
func forwardCommands(instance *stack.Instance) {
	command := make([]byte, 256)
	for {
		n, err := os.Stdin.Read(command)
		instance.WriteStdin(strings.TrimSuffix(string(command[:n]), "\n"))
		if err != nil {
			return
		}
	}
}

// serveWithFalseRefusals runs a real instance behind a proxy that changes every 504 to 503.
// So for a write of unknown outcome, the proxy answers that nothing happened.
func serveWithFalseRefusals(shop string) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	settings := stack.Settings{}
	for _, pair := range os.Environ() {
		name, value, _ := strings.Cut(pair, "=")
		settings[name] = value
	}
	delete(settings, "LISTEN_ADDR")

	own := stack.New(os.Getenv("TMPDIR"), shop)
	defer own.Close()
	instance, err := own.Serve(ctx, settings, os.Stdout)
	if err != nil {
		return err
	}
	go forwardCommands(instance)

	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: instance.Addr})
	proxy.ErrorLog = log.New(io.Discard, "", 0)
	proxy.ErrorHandler = func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) }
	proxy.ModifyResponse = func(res *http.Response) error {
		if res.StatusCode == http.StatusGatewayTimeout {
			res.StatusCode = http.StatusServiceUnavailable
		}
		return nil
	}
	go func() { fmt.Fprintln(os.Stderr, http.ListenAndServe(os.Getenv("LISTEN_ADDR"), proxy)) }()
	<-ctx.Done()
	return nil
}
