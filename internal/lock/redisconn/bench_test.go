package redisconn_test

import (
	"fmt"
	"regexp"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"shop/internal/lock"
	"shop/internal/lock/redisconn"
	"shop/internal/lock/redisfair"
	"shop/internal/lock/redislock"
	"shop/internal/lock/redlock"
	"shop/loadtest/stack"
	"shop/loadtest/stack/stacktest"
)

// BenchmarkHandOver makes four clients take turns on the same keys. Each releases the keys immediately. Besides the
// time of a turn, the benchmark reports how many scripts the first server ran for each turn, and how long they took.
func BenchmarkHandOver(b *testing.B) {
	var servers []redisconn.Server
	for _, addr := range stacktest.Redlock(b).Addrs() {
		servers = append(servers, redisconn.Server{URL: "redis://" + addr})
	}
	config := lock.Config{Prefix: "bench", TTL: time.Minute}
	for _, lockType := range []struct {
		name string
		open func() (lock.Backend, error)
	}{
		{"plain", func() (lock.Backend, error) { return redislock.New(servers[0], config) }},
		{"fair", func() (lock.Backend, error) { return redisfair.New(servers[0], config) }},
		{"redlock", func() (lock.Backend, error) { return redlock.New(servers, config) }},
	} {
		for _, keyCount := range []int{1, 16, 128} {
			b.Run(fmt.Sprint(lockType.name, "/", keyCount), func(b *testing.B) {
				takeTurns(b, config, lockType.open, keyCount)
			})
		}
	}
}

func takeTurns(b *testing.B, config lock.Config, open func() (lock.Backend, error), keyCount int) {
	b.Helper()
	keys := make([]string, keyCount)
	first := stacktest.Redlock(b)[0].Addr
	for i := range keys {
		keys[i] = fmt.Sprint("product:sku-", i)
	}
	stacktest.Must(stack.RedisDo(b.Context(), first, "CONFIG", "RESETSTAT"))(b)
	var turns atomic.Int64
	var clients sync.WaitGroup
	for range 4 {
		locker := lock.New(stacktest.Must(open())(b), lock.Options{Config: config, Renew: true})
		clients.Go(func() {
			defer locker.Close()
			for turns.Add(1) <= int64(b.N) {
				lease, err := locker.AcquireMany(b.Context(), keys, 100*time.Millisecond)
				if err == nil {
					err = lease.Release()
				}
				if err != nil {
					b.Error(err)
					return
				}
			}
		})
	}
	clients.Wait()
	stats := stacktest.Must(stack.RedisDo(b.Context(), first, "INFO", "commandstats"))(b)
	found := regexp.MustCompile(`cmdstat_evalsha:calls=(\d+),usec=(\d+)`).FindStringSubmatch(stats)
	for i, unit := range []string{"scripts/op", "script-µs/op"} {
		b.ReportMetric(stacktest.Must(strconv.ParseFloat(found[i+1], 64))(b)/float64(b.N), unit)
	}
}
