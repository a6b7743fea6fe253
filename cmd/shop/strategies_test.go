package main

import (
	"encoding/json"
	"log/slog"
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9/logging"

	"shop/internal/lock"
	"shop/internal/lock/locktest"
	"shop/internal/postgres"
	"shop/loadtest/cluster"
	"shop/loadtest/stack"
	"shop/loadtest/stack/stacktest"
)

func TestMain(m *testing.M) {
	logging.Disable()
	stacktest.Main(m)
}

// The service and the lab have separate types for a strategy, so the compiler cannot detect a field, kind or server
// that only one of them knows.
func TestTheLabUnderstandsEveryStrategy(t *testing.T) {
	converted := labStrategies(strategyNames(anyStrategy))
	printed := stacktest.Must(json.Marshal(strategies))(t)
	roundTripped := stacktest.Must(json.Marshal(converted))(t)
	if string(printed) != string(roundTripped) {
		t.Errorf("the service printed\n%s\nand the lab understood\n%s", printed, roundTripped)
	}

	kinds := []cluster.Kind{
		cluster.Control,
		cluster.Conditional,
		cluster.Optimistic,
		cluster.Transaction,
		cluster.Lease,
	}
	for _, s := range converted {
		knowsServer := !s.HasLockServer() || slices.Contains(cluster.LockServers, s.Server)
		if !slices.Contains(kinds, s.Kind) || !knowsServer {
			t.Errorf("the lab does not know the kind or the server of %+v", s)
		}
	}
}

// Every lease strategy in the table runs the conformance suite here.
// Tests that inspect the lock server's data are in the lock's own package.
func TestEveryLeaseConforms(t *testing.T) {
	for _, s := range strategies {
		if s.isLease() {
			t.Run(s.Name, func(t *testing.T) { locktest.RunBlackBox(t, conformanceTarget(t, s)) })
		}
	}
}

// conformanceTarget starts the servers of a lease strategy, and tells the conformance suite how to open its backend.
func conformanceTarget(t *testing.T, s strategy) locktest.Target {
	t.Helper()
	target := locktest.Target{UsesSession: s.UsesSession}
	databaseAt := func(string) postgres.Database { return postgres.Database{} }
	if s.LockServer != "" {
		members, _, err := cluster.Server(s.LockServer).Start(t.Context(), stacktest.New(t))
		stacktest.Check(t, err)
		target.Servers = members.Addrs()
	} else {
		pg, schema := stacktest.Postgres(t), stacktest.Schema(t)
		databaseAt = func(addr string) postgres.Database {
			return stacktest.Must(postgres.Parse(stack.WithParam(pg.URLVia(addr), "search_path", schema.Name)))(t)
		}
		stacktest.Must(databaseAt(pg.Addr).Migrate(t.Context(), slog.New(slog.DiscardHandler)))(t)
		target.Servers = []string{pg.Addr}
	}

	target.Open = func(t *testing.T, addrs []string, config lock.Config) lock.Backend {
		t.Helper()
		urls := cluster.Redis.Settings(addrs...)["REDIS_URL"] // a URL for each address, separated by commas
		hosts := strings.Join(addrs, ",")
		// Every setting gets the addresses, and the strategy reads only its own.
		servers := &lockServerSettings{
			RedisURL:         urls,
			RedisMode:        "single",
			RedlockURLs:      urls,
			EtcdEndpoints:    hosts,
			ZookeeperServers: hosts,
		}
		return stacktest.Must(s.openBackend(servers, databaseAt(addrs[0]), config))(t)
	}
	return target
}
