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
	shared *stack.Stack
	binary string
)

// Main runs a package's tests and then stops the servers that they shared.
// SHOP_TEST_BINARY names a shop binary. If the variable is unset, Main builds a binary.
// Each prepare function receives the binary's path before the tests run.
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
	scratch, err := os.MkdirTemp("", "shop-build-")
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(scratch)

	binary = os.Getenv("SHOP_TEST_BINARY")
	if binary == "" {
		binary = filepath.Join(scratch, "shop")
		build := exec.CommandContext(context.Background(), "go", "build", "-o", binary, "shop/cmd/shop")
		if out, err := build.CombinedOutput(); err != nil {
			return 0, fmt.Errorf("building shop: %w\n%s", err, out)
		}
		_ = os.Setenv("SHOP_TEST_BINARY", binary) // for tests that run themselves again
	}
	for _, step := range prepare {
		if err := step(binary); err != nil {
			return 0, err
		}
	}

	shared, err = stack.NewTemp(binary)
	if err != nil {
		return 0, err
	}
	defer shared.Close()
	return m.Run(), nil
}

// SkipIfShort skips the test under -short, and says what it needs.
func SkipIfShort(tb testing.TB, needs string) {
	tb.Helper()
	if testing.Short() {
		tb.Skipf("needs %s, which -short leaves out", needs)
	}
}

// Binary is the path of the shop binary under test.
func Binary(tb testing.TB) string {
	tb.Helper()
	SkipIfShort(tb, "the shop binary")
	return binary
}

// New returns a stack that ends with the test, for servers that the test may harm.
func New(tb testing.TB) *stack.Stack {
	tb.Helper()
	SkipIfShort(tb, "a server")
	s := Must(stack.NewTemp(binary))(tb)
	tb.Cleanup(s.Close)
	return s
}

// Must takes a call's two results and fails the test on its error: Must(f())(t).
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

// Patience is how long a test waits for what should happen soon. It detects a hang, and says nothing of speed.
const Patience = 30 * time.Second

// Eventually waits until ok is true.
func Eventually(tb testing.TB, what string, ok func() bool) {
	tb.Helper()
	Within(tb, Patience, what, ok)
}

// Within is Eventually for what takes many steps, and so may take longer than Patience on a busy machine.
func Within(tb testing.TB, patience time.Duration, what string, ok func() bool) {
	tb.Helper()
	// Calling ok may open a connection, so a long wait polls less often, to leave the CPU to other tests.
	for began := time.Now(); !ok(); time.Sleep(min(5*time.Millisecond+time.Since(began)/4, 250*time.Millisecond)) {
		if time.Since(began) > patience {
			tb.Fatalf("gave up waiting until %s", what)
		}
	}
}

// Receive waits for a value.
func Receive[T any](tb testing.TB, what string, ch <-chan T) T {
	tb.Helper()
	select {
	case value := <-ch:
		return value
	case <-time.After(Patience):
		tb.Fatalf("gave up waiting for %s", what)
		panic("unreachable")
	}
}

func once[T any](start func(context.Context) (T, error)) func(testing.TB) T {
	get := sync.OnceValues(func() (T, error) { return start(context.Background()) })
	return func(tb testing.TB) T {
		tb.Helper()
		SkipIfShort(tb, "a server")
		return Must(get())(tb)
	}
}

// Servers that a package's tests share. Each starts on first use.
var (
	Postgres  = once(func(ctx context.Context) (*stack.Postgres, error) { return shared.Postgres(ctx) })
	Redis     = once(func(ctx context.Context) (*stack.Process, error) { return shared.Redis(ctx) })
	Redlock   = once(func(ctx context.Context) (stack.Group, error) { return shared.RedisNodes(ctx, 5) })
	Etcd      = once(func(ctx context.Context) (*stack.Etcd, error) { return shared.Etcd(ctx, 1, nil) })
	ZooKeeper = once(func(ctx context.Context) (*stack.ZooKeeper, error) { return shared.ZooKeeper(ctx, 1) })
)

// Schema gives the test an empty schema of its own in the shared PostgreSQL.
func Schema(tb testing.TB) *stack.Schema {
	tb.Helper()
	return Must(stack.NewSchema(tb.Context(), Postgres(tb).URL()))(tb)
}

// Proxy returns a proxy to addr that ends with the test.
func Proxy(tb testing.TB, addr string) *stack.Proxy {
	tb.Helper()
	proxy := Must(stack.NewProxy(tb.Context(), addr))(tb)
	tb.Cleanup(proxy.Close)
	return proxy
}

// Count runs a query that returns one number, on a connection of its own.
func Count(tb testing.TB, schema *stack.Schema, sql string) (n int64) {
	tb.Helper()
	conn := Must(stack.Connect(tb.Context(), schema.URL))(tb)
	defer conn.Close(tb.Context())
	Check(tb, conn.QueryRow(tb.Context(), sql).Scan(&n))
	return n
}
