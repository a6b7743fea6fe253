// Package stack runs real servers (PostgreSQL, Redis, etcd and ZooKeeper) and instances of shop as child processes that
// listen on loopback addresses. Its Proxy injects network faults. The lab and the tests both use the package.
package stack

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

// A Stack owns a folder and every process started through it.
type Stack struct {
	dir         string
	shopBinary  string
	isTemporary bool

	// redisCount is the number of Redis folders made so far. It gives each of them a different name.
	redisCount atomic.Int32
	mu         sync.Mutex
	processes  []*Process
}

// New returns a stack that keeps its data in dir. shop is the path of the
// shop binary, which has etcd built in.
func New(dir, shop string) *Stack {
	return &Stack{dir: dir, shopBinary: shop}
}

// NewTemp returns a stack whose data is removed by Close.
func NewTemp(shop string) (*Stack, error) {
	dir, err := os.MkdirTemp("", "shop-")
	if err != nil {
		return nil, err
	}
	return &Stack{dir: dir, shopBinary: shop, isTemporary: true}, nil
}

// Close stops the processes in the reverse order of their start, so that clients stop before their servers.
func (s *Stack) Close() {
	s.mu.Lock()
	processes := s.processes
	s.processes = nil
	s.mu.Unlock()
	for _, p := range slices.Backward(processes) {
		p.Stop()
	}
	if s.isTemporary {
		_ = os.RemoveAll(s.dir)
	}
}

// makeServerDir creates a folder for one server. In a temporary stack the folder is always new. Otherwise its path
// depends only on name, so that the server finds its data again in a later run.
func (s *Stack) makeServerDir(name string) (string, error) {
	if s.isTemporary {
		return os.MkdirTemp(s.dir, name+"-")
	}
	dir, err := filepath.Abs(filepath.Join(s.dir, name))
	if err != nil {
		return "", err
	}
	return dir, os.MkdirAll(dir, 0o700)
}

// triedAddrs is the set of addresses that FreeAddr has tried, so that it never returns the same address twice.
var triedAddrs sync.Map

// FreeAddr returns an unused loopback address. The port lies below the kernel's ephemeral range, so no outgoing
// connection can take the port while a server starts or restarts on it.
func FreeAddr() string {
	for range 1000 {
		addr := net.JoinHostPort("127.0.0.1", strconv.Itoa(12000+rand.IntN(20000)))
		_, wasTried := triedAddrs.LoadOrStore(addr, true)
		if !wasTried && CheckFree(addr) == nil {
			return addr
		}
	}
	panic("stack: no free loopback port between 12000 and 32000")
}

// CheckFree returns an error if it cannot listen on addr.
func CheckFree(addr string) error {
	l, err := new(net.ListenConfig).Listen(context.Background(), "tcp", addr)
	if err != nil {
		return err
	}
	return l.Close()
}

// Port returns the port of a host:port address.
func Port(addr string) string {
	_, p, _ := net.SplitHostPort(addr)
	return p
}

// Await polls check until it returns nil, for at most a minute. Each call of check gets a context with a timeout of 2
// seconds. The parameter what names the awaited event in the error.
func Await(ctx context.Context, what string, check func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for {
		attemptCtx, cancelAttempt := context.WithTimeout(ctx, 2*time.Second)
		err := check(attemptCtx)
		cancelAttempt()
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("waiting for %s: %w (last error: %w)", what, context.Cause(ctx), err)
		case <-time.After(25 * time.Millisecond):
		}
	}
}
