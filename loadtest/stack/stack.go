// Package stack runs real PostgreSQL, Redis, etcd and ZooKeeper servers as
// child processes on loopback, for the demo and the tests alike.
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
	dir  string
	shop string
	temp bool

	redisCount atomic.Int32
	mu         sync.Mutex
	processes  []*Process
}

// New returns a stack that keeps its data in dir. shop is the path of the
// shop binary, which has etcd built in.
func New(dir, shop string) *Stack {
	return &Stack{dir: dir, shop: shop}
}

// NewTemp returns a stack whose data is removed by Close.
func NewTemp(shop string) (*Stack, error) {
	dir, err := os.MkdirTemp("", "shop-")
	if err != nil {
		return nil, err
	}
	return &Stack{dir: dir, shop: shop, temp: true}, nil
}

// Close ends every process, clients before the servers that they use.
func (s *Stack) Close() {
	s.mu.Lock()
	processes := s.processes
	s.processes = nil
	s.mu.Unlock()
	for _, p := range slices.Backward(processes) {
		p.Stop()
	}
	if s.temp {
		_ = os.RemoveAll(s.dir)
	}
}

// folder makes a server's private folder. A stack that is not temporary finds its data again by name.
func (s *Stack) folder(name string) (string, error) {
	if s.temp {
		return os.MkdirTemp(s.dir, name+"-")
	}
	dir, err := filepath.Abs(filepath.Join(s.dir, name))
	if err != nil {
		return "", err
	}
	return dir, os.MkdirAll(dir, 0o700)
}

// handedOut is the set of addresses that FreeAddr has tried, so that it never returns the same address twice.
var handedOut sync.Map

// FreeAddr returns an unused loopback address. Its port lies below the
// kernel's ephemeral range, so no outgoing connection can take it while its
// server starts or restarts.
func FreeAddr() string {
	for range 1000 {
		addr := net.JoinHostPort("127.0.0.1", strconv.Itoa(12000+rand.IntN(20000)))
		if _, taken := handedOut.LoadOrStore(addr, true); !taken && CheckFree(addr) == nil {
			return addr
		}
	}
	panic("stack: no free loopback port between 12000 and 32000")
}

// CheckFree reports why addr cannot be listened on, or nil.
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

// Await polls check until it passes, for at most a minute.
func Await(ctx context.Context, what string, check func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for {
		try, done := context.WithTimeout(ctx, 2*time.Second)
		err := check(try)
		done()
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("waiting for %s: %w (last: %w)", what, context.Cause(ctx), err)
		case <-time.After(25 * time.Millisecond):
		}
	}
}
