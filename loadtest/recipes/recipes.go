// Package recipes implements the common ways to sell limited stock, both correct and incorrect. `make recipes` shows
// what breaks each.
//
// Each recipe is one file, whose first comment says what the recipe does, what breaks it, and how to repair it. Each
// recipe has its own SQL, so that it can be read and copied alone. This file has the tables and clients that the
// recipes share, and the list of recipes.
package recipes

import (
	"context"
	"errors"
	"time"

	"github.com/go-zookeeper/zk"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/redis/go-redis/v9"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// schema creates the tables. The stock is the column goods.units. Only skip_locked.go uses the table named units.
const schema = `
	CREATE TABLE IF NOT EXISTS goods (
		sku     bigint PRIMARY KEY,
		units   bigint NOT NULL,
		token   bigint NOT NULL DEFAULT 0,
		version bigint NOT NULL DEFAULT 0
	);
	CREATE TABLE IF NOT EXISTS orders (sku bigint, buyer bigint, PRIMARY KEY (sku, buyer));
	CREATE TABLE IF NOT EXISTS units (sku bigint, number bigint, PRIMARY KEY (sku, number))`

// Lease is how long a lock lasts unless it is renewed. It is short, so that a brief fault is enough to make a lock
// expire. A longer lease would only make the same failures rarer.
const Lease = 2 * time.Second

// Each of these errors means that nothing was sold.
var (
	ErrSoldOut  = errors.New("sold out")
	ErrTryAgain = errors.New("the order conflicted with another buyer's; try again")
)

// A Shop holds the clients that the recipes use. Etcd and ZooKeeper are nil unless the recipe needs them.
type Shop struct {
	DB        *pgxpool.Pool
	Redis     *redis.Client
	Etcd      *clientv3.Client
	ZooKeeper *zk.Conn
}

// A Recipe is one way to sell.
type Recipe struct {
	Name string
	// Sell sells one unit, and stores the order.
	Sell func(s *Shop, ctx context.Context, sku, buyer int64) error
	// Restock, if set, writes the recipe's own copy of the stock, such as a count in Redis. It is called after the
	// goods table has been restocked.
	Restock func(s *Shop, ctx context.Context, sku, units int64) error
	// RunWorker, if set, runs in the background until ctx ends. name identifies the instance, and stays the same
	// across restarts.
	RunWorker func(s *Shop, ctx context.Context, name string)

	// NeedsEtcd and NeedsZooKeeper say which of Shop's optional clients the recipe uses. At most one may be true.
	NeedsEtcd, NeedsZooKeeper bool
}

// All lists the recipes in five groups: common mistakes, lock libraries, fencing, the database alone, stock in Redis.
var All = []Recipe{
	{Name: "read-then-write", Sell: (*Shop).readThenWrite},
	{Name: "read-then-write-in-transaction", Sell: (*Shop).readThenWriteInTransaction},
	{Name: "unlock-before-commit", Sell: (*Shop).unlockBeforeCommit},
	{Name: "setnx-then-expire", Sell: (*Shop).setNXThenExpire},
	{Name: "token-at-write", Sell: (*Shop).tokenAtWrite},

	{Name: "redsync", Sell: (*Shop).underRedsync},
	{Name: "redsync-watchdog", Sell: (*Shop).underRedsyncWithWatchdog},
	{Name: "redislock", Sell: (*Shop).underRedislock},
	{Name: "etcd-mutex", Sell: (*Shop).underEtcdMutex, NeedsEtcd: true},
	{Name: "zookeeper-lock", Sell: (*Shop).underZooKeeperLock, NeedsZooKeeper: true},

	{Name: "redsync-fenced", Sell: (*Shop).fencedUnderRedsync},
	{Name: "etcd-fenced", Sell: (*Shop).fencedUnderEtcdMutex, NeedsEtcd: true},

	{Name: "conditional-update", Sell: (*Shop).conditionalUpdate},
	{Name: "for-update", Sell: (*Shop).selectForUpdate},
	{Name: "version-check", Sell: (*Shop).versionCheck},
	{Name: "serializable", Sell: (*Shop).serializable},
	{Name: "skip-locked", Sell: (*Shop).skipLocked, Restock: (*Shop).restockRows},

	{Name: "redis-script", Sell: (*Shop).scriptThenInsert, Restock: (*Shop).restockRedis},
	{
		Name: "redis-stream", Sell: (*Shop).scriptAndStream,
		Restock: (*Shop).restockRedis, RunWorker: (*Shop).storeQueuedOrders,
	},
	{Name: "redis-gate", Sell: (*Shop).gateThenUpdate, Restock: (*Shop).restockRedis},
}
