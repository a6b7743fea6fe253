package dashboard_test

import (
	"context"
	"io"
	"net"
	"testing"
	"time"

	"shop/loadtest/cluster"
	"shop/loadtest/internal/dashboard"
	"shop/loadtest/stack"
	"shop/loadtest/stack/browsertest"
	"shop/loadtest/stack/stacktest"
)

func TestMain(m *testing.M) { stacktest.Main(m) }

// The page's other tests are in e2e and run `shop up`, whose limit of five minutes for a sale is too long to wait for.
func TestSaleThatIsCutOffSaysSo(t *testing.T) {
	local := stacktest.New(t)
	board := stacktest.Must(dashboard.Start(t.Context(), dashboard.Config{
		Stack:       local,
		Servers:     stacktest.Must(cluster.StartServers(t.Context(), local, nil))(t),
		Addrs:       []string{stack.FreeAddr()},
		Settings:    stack.Settings{"LOCK_STRATEGY": "pg-row", "FENCING": "true", "SIMULATED_WORK": "20ms"},
		Strategies:  stacktest.Must(cluster.ReadStrategies(t.Context(), stacktest.Binary(t)))(t),
		LongestSale: time.Second,
		Log:         io.Discard,
	}))(t)
	listener := stacktest.Must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))(t)
	ctx, stop := context.WithCancel(t.Context())
	served := make(chan error, 1)
	go func() { served <- board.Serve(ctx, listener) }()
	defer func() { stop(); stacktest.Check(t, <-served) }()

	page := browsertest.Start(t).Open(t, "http://"+listener.Addr().String()+"/")
	page.AwaitText("#title", "No sale yet")
	page.Fill("#stock", "1000000")
	page.Fill("#buyers", "1000000")
	page.Fill("#rate", "0")
	page.Click("#start")
	page.AwaitText("#verdict .inconclusive", "passed, but could not have oversold (cut off)")
	page.ExpectText("#story", "Cut off after", "of 1,000,000 buyers")
}
