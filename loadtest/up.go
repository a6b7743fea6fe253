package loadtest

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"

	"shop/loadtest/cluster"
	"shop/loadtest/internal/dashboard"
	"shop/loadtest/internal/traffic"
	"shop/loadtest/stack"
)

// UpOptions are the flags of `shop up`.
type UpOptions struct {
	// Shop is the path of the binary.
	Shop string
	// ProgramName is the name by which the user invoked the program, for use in printed commands.
	ProgramName string
	DataDir     string
	// Port is the first instance's port. The other instances take the ports that follow it.
	Port          int
	DashboardPort int
	Instances     int
	// Settings go to every instance.
	Settings   stack.Settings
	Strategies cluster.Strategies
	Out        io.Writer
}

// sampleSKU is the product that the printed curl command buys.
const sampleSKU = "ticket"

// Up runs the local stack and its dashboard until ctx ends.
func Up(ctx context.Context, o UpOptions) error {
	listener, err := listen(ctx, o.DashboardPort, "--dashboard-port")
	if err != nil {
		return err
	}
	defer listener.Close()
	addrs, err := o.instanceAddrs(ctx)
	if err != nil {
		return err
	}

	fmt.Fprintf(o.Out, "Starting the servers, with their data in %s.\n", o.DataDir)
	local := stack.New(o.DataDir, o.Shop)
	defer local.Close()
	servers, err := cluster.StartServers(ctx, local, nil, cluster.LockServers...)
	if err != nil {
		return orInterrupted(ctx, err)
	}
	chosen := o.Strategies.Named(o.Settings["LOCK_STRATEGY"])
	leaderStrategy := o.Strategies.Named(o.Settings["LEADER_STRATEGY"])
	err = cmp.Or(servers.Missing[chosen.Server], servers.Missing[leaderStrategy.Server])
	if err != nil {
		return err
	}
	// The URL goes into a file, because it has a password and its port changes at each start.
	err = os.WriteFile(o.databaseURLFile(), []byte(servers.Settings["DATABASE_URL"]+"\n"), 0o600)
	if err != nil {
		return err
	}

	dashboardServer, err := dashboard.Start(ctx, dashboard.Config{
		Stack:       local,
		Servers:     servers,
		Addrs:       addrs,
		Settings:    o.Settings,
		Strategies:  o.Strategies,
		LongestSale: 5 * time.Minute,
		Log:         o.Out,
	})
	if err != nil {
		return orInterrupted(ctx, err)
	}
	target := Target{
		APIToken:    o.Settings["API_TOKEN"],
		AdminToken:  o.Settings["ADMIN_TOKEN"],
		DatabaseURL: servers.Settings["DATABASE_URL"],
	}
	for _, addr := range addrs {
		target.URLs = append(target.URLs, "http://"+addr)
	}
	err = createSampleProduct(ctx, target)
	if err != nil {
		return orInterrupted(ctx, err)
	}
	unpublish, err := publishTarget(o.DataDir, target)
	if err != nil {
		return err
	}
	defer unpublish()

	o.printSummary(chosen, listener.Addr(), target, servers)
	defer fmt.Fprintln(o.Out, "\nStopping. The data is kept.")
	return dashboardServer.Serve(ctx, listener)
}

// instanceAddrs returns an address for each instance, after checking that its port is free.
func (o UpOptions) instanceAddrs(ctx context.Context) (addrs []string, err error) {
	for i := range o.Instances {
		probe, err := listen(ctx, o.Port+i, "--port")
		if err != nil {
			return nil, err
		}
		addrs = append(addrs, probe.Addr().String())
		_ = probe.Close()
	}
	return addrs, nil
}

// listen listens on a loopback port, and its error suggests changing the given flag. It retries for a second, since the
// children of a killed `shop up` may still have the port.
func listen(ctx context.Context, port int, flag string) (listener net.Listener, err error) {
	for range 10 {
		listener, err = new(net.ListenConfig).Listen(ctx, "tcp", fmt.Sprint("127.0.0.1:", port))
		if err == nil {
			return listener, nil
		}
		time.Sleep(100 * time.Millisecond)
	}
	return nil, fmt.Errorf("port %d cannot be used; stop the program that listens on it (another shop up?) "+
		"or choose another %s: %w",
		port, flag, err)
}

func (o UpOptions) databaseURLFile() string { return filepath.Join(o.DataDir, "database-url") }

func createSampleProduct(ctx context.Context, target Target) error {
	client := traffic.NewClient(target.APIToken, target.AdminToken)
	defer client.Close()
	if client.CheckProductExists(ctx, target.URLs[0], sampleSKU) == nil {
		return nil
	}
	return client.CreateProduct(ctx, target.URLs[0], sampleSKU, 1_000_000)
}

func (o UpOptions) printSummary(
	chosen cluster.Strategy, dashboardAddr net.Addr, target Target, servers *cluster.Servers,
) {
	strategy := chosen.Name
	isUnfencedLease := chosen.IsLease() && o.Settings["FENCING"] == "false"
	if !chosen.IsSafe() || isUnfencedLease {
		strategy += " (set up so that it can oversell)"
	}
	fmt.Fprintf(o.Out,
		"\n  Dashboard   http://%s\n  Instances   %s\n  Strategy    %s\n  PostgreSQL  its URL is in %s\n",
		dashboardAddr, strings.Join(target.URLs, "  "), strategy, o.databaseURLFile())
	for _, kind := range cluster.LockServers {
		where := strings.Join(servers.Local[kind].Addrs(), "  ")
		if err := servers.Missing[kind]; err != nil {
			where = err.Error()
		}
		fmt.Fprintf(o.Out, "  %-11s %s\n", kind, where)
	}

	var token, dataDir string
	if target.APIToken != "" {
		token = ` -H "Authorization: Bearer $API_TOKEN"`
	}
	if o.DataDir != DefaultDataDir {
		dataDir = " --data-dir " + ShellQuote(o.DataDir)
	}
	fmt.Fprintf(o.Out, `
Buy something:
  curl %s/v1/orders%s -d '{"customer_id":"me","items":[{"sku":%q,"quantity":1}]}'

Run a load test, from this folder in another terminal:
  %s loadtest%s

Ready. Ctrl-C stops it.
`, target.URLs[0], token, sampleSKU, ShellQuote(o.ProgramName), dataDir)
}
