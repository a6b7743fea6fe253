// Package stacktest gives tests real servers. A server that is missing fails the test.
// Under -short, a test that asks for a server or for the shop binary is skipped.
package stacktest

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"shop/loadtest/stack"
)

var (
	sharedStack *stack.Stack
	binary      string
)

// Main runs a package's tests and then stops the servers that they shared. SHOP_TEST_BINARY names a shop binary. If the
// variable is unset, Main builds a binary. Each prepare function receives the binary's path before the tests run. Under
// -short, Main only runs the tests.
func Main(m *testing.M, prepare ...func(shop string) error) {
	code, err := run(m, prepare)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

func run(m *testing.M, prepare []func(shop string) error) (code int, err error) {
	flag.Parse()
	if testing.Short() {
		return m.Run(), nil
	}
	buildDir, err := os.MkdirTemp("", "shop-build-")
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(buildDir)

	binary = os.Getenv("SHOP_TEST_BINARY")
	if binary == "" {
		binary = filepath.Join(buildDir, "shop")
		build := exec.CommandContext(context.Background(), "go", "build", "-o", binary, "shop/cmd/shop")
		if out, err := build.CombinedOutput(); err != nil {
			return 0, fmt.Errorf("building shop: %w\n%s", err, out)
		}
		_ = os.Setenv("SHOP_TEST_BINARY", binary) // for tests that run the test binary as a subprocess
	}
	for _, prepareFunc := range prepare {
		if err := prepareFunc(binary); err != nil {
			return 0, err
		}
	}

	sharedStack, err = stack.NewTemp(binary)
	if err != nil {
		return 0, err
	}
	defer sharedStack.Close()
	return m.Run(), nil
}

// SkipIfShort skips the test under -short, and says what it needs.
func SkipIfShort(tb testing.TB, needs string) {
	tb.Helper()
	if testing.Short() {
		tb.Skipf("skipped under -short, because it needs %s", needs)
	}
}

// Binary returns the path of the shop binary under test.
func Binary(tb testing.TB) string {
	tb.Helper()
	SkipIfShort(tb, "the shop binary")
	return binary
}

// New returns a stack that is closed when the test ends. Use it for servers that the test freezes, kills or
// reconfigures.
func New(tb testing.TB) *stack.Stack {
	tb.Helper()
	SkipIfShort(tb, "a server")
	s := Must(stack.NewTemp(binary))(tb)
	tb.Cleanup(s.Close)
	return s
}

// Must takes the value and error that a call returns, and returns a function that fails the test on the error and
// otherwise returns the value. For example:
//
//	data := Must(os.ReadFile(name))(t)
func Must[T any](value T, err error) func(testing.TB) T {
	return func(tb testing.TB) T {
		tb.Helper()
		Check(tb, err)
		return value
	}
}

// Check fails the test on an error.
func Check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// WaitTimeout is how long a test waits for something that should happen soon. It is generous, because its purpose is
// to detect a hang and not to check speed.
const WaitTimeout = 30 * time.Second

// Eventually polls ok until it returns true, and fails the test after WaitTimeout.
func Eventually(tb testing.TB, what string, ok func() bool) {
	tb.Helper()
	EventuallyWithin(tb, WaitTimeout, what, ok)
}

// EventuallyWithin is Eventually with a given timeout. Use it for work that may take longer than WaitTimeout on a busy
// machine.
func EventuallyWithin(tb testing.TB, timeout time.Duration, what string, ok func() bool) {
	tb.Helper()
	// Calling ok may open a connection, so a long wait polls less often, to leave the CPU to other tests.
	began := time.Now()
	for !ok() {
		waited := time.Since(began)
		if waited > timeout {
			tb.Fatalf("gave up waiting until %s", what)
		}
		time.Sleep(min(5*time.Millisecond+waited/4, 250*time.Millisecond))
	}
}

// Receive returns the next value from ch, and fails the test after WaitTimeout.
func Receive[T any](tb testing.TB, what string, ch <-chan T) T {
	tb.Helper()
	select {
	case value := <-ch:
		return value
	case <-time.After(WaitTimeout):
		tb.Fatalf("gave up waiting for %s", what)
		panic("unreachable")
	}
}

// sharedServer returns a function that starts a server when it is first called, and gives that same server to every
// test.
func sharedServer[T any](start func(context.Context) (T, error)) func(testing.TB) T {
	startOnce := sync.OnceValues(func() (T, error) { return start(context.Background()) })
	return func(tb testing.TB) T {
		tb.Helper()
		SkipIfShort(tb, "a server")
		return Must(startOnce())(tb)
	}
}

// Servers that a package's tests share. Each starts on first use.
var (
	Postgres = sharedServer(func(ctx context.Context) (*stack.Postgres, error) {
		return sharedStack.Postgres(ctx)
	})
	Redis = sharedServer(func(ctx context.Context) (*stack.Process, error) {
		return sharedStack.Redis(ctx)
	})
	Redlock = sharedServer(func(ctx context.Context) (stack.Group, error) {
		return sharedStack.RedisNodes(ctx, 5)
	})
	Etcd = sharedServer(func(ctx context.Context) (*stack.Etcd, error) {
		return sharedStack.Etcd(ctx, 1, nil)
	})
	ZooKeeper = sharedServer(func(ctx context.Context) (*stack.ZooKeeper, error) {
		return sharedStack.ZooKeeper(ctx, 1)
	})
)

// Schema gives the test an empty schema of its own in the shared PostgreSQL.
func Schema(tb testing.TB) *stack.Schema {
	tb.Helper()
	return Must(stack.NewSchema(tb.Context(), Postgres(tb).URL()))(tb)
}

// Proxy returns a proxy to addr. The proxy is closed when the test ends.
func Proxy(tb testing.TB, addr string) *stack.Proxy {
	tb.Helper()
	proxy := Must(stack.NewProxy(tb.Context(), addr))(tb)
	tb.Cleanup(proxy.Close)
	return proxy
}

// QueryInt runs a query that returns one number, on a connection of its own.
func QueryInt(tb testing.TB, schema *stack.Schema, sql string) (n int64) {
	tb.Helper()
	conn := Must(stack.Connect(tb.Context(), schema.URL))(tb)
	defer conn.Close(tb.Context())
	Check(tb, conn.QueryRow(tb.Context(), sql).Scan(&n))
	return n
}
