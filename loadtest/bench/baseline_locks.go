package main

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/go-redsync/redsync/v4"
	redsyncredis "github.com/go-redsync/redsync/v4/redis"
	"github.com/go-redsync/redsync/v4/redis/goredis/v9"
	"github.com/go-zookeeper/zk"
	"github.com/redis/go-redis/v9"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"
)

// baselineTTL is how long a baseline's lock or session lasts without renewal.
const baselineTTL = 5 * time.Second

// withLocalMutex makes an instance's buyers of a product queue on an in-process mutex, so that only one of them at a
// time sends requests to the lock server.
func withLocalMutex(sell seller) seller {
	var mutexes sync.Map
	return func(ctx context.Context, o *order) error {
		entry, _ := mutexes.LoadOrStore(o.Items[0].SKU, make(chan struct{}, 1))
		localMutex := entry.(chan struct{})
		localMutex <- struct{}{}
		defer func() { <-localMutex }()
		return sell(ctx, o)
	}
}

func (c *serveCmd) redsyncSeller(db shopDB, urls ...string) (seller, error) {
	var pools []redsyncredis.Pool
	for _, url := range urls {
		options, err := redis.ParseURL(url)
		if err != nil {
			return nil, err
		}
		pools = append(pools, goredis.NewPool(redis.NewClient(options)))
	}
	locks := redsync.New(pools...)
	return withLocalMutex(func(ctx context.Context, o *order) error {
		// The default retry delay of 50 to 250 ms would leave the lock idle.
		retryDelay := func(int) time.Duration { return time.Millisecond + rand.N(9*time.Millisecond) }
		mutex := locks.NewMutex(c.LockPrefix+o.Items[0].SKU,
			redsync.WithExpiry(baselineTTL), redsync.WithTries(math.MaxInt),
			redsync.WithRetryDelayFunc(retryDelay))
		if err := mutex.LockContext(ctx); err != nil {
			return err
		}
		err := db.readThenWrite(ctx, o)
		_, unlockErr := mutex.UnlockContext(ctx)
		return errors.Join(err, unlockErr)
	}), nil
}

// etcdSessions is how many of an instance's buyers may wait for a lock in etcd at once. Each waiter needs its own
// session, because Mutexes that share a session do not exclude each other.
//
// This baseline does not use withLocalMutex, because it is faster with a long queue in etcd. A waiter watches the
// waiter ahead of it, and etcd may take up to 100 ms to start that watch. In a short queue, the lock can be idle
// meanwhile. In a long queue, the watch has started before the waiter's turn comes.
const etcdSessions = 64

func (c *serveCmd) etcdMutexSeller(db shopDB) (seller, error) {
	client, err := clientv3.New(clientv3.Config{Endpoints: c.EtcdEndpoints})
	if err != nil {
		return nil, err
	}
	sessions := make(chan *concurrency.Session, etcdSessions)
	for range etcdSessions {
		session, err := concurrency.NewSession(client, concurrency.WithTTL(int(baselineTTL.Seconds())))
		if err != nil {
			return nil, err
		}
		sessions <- session
	}
	return func(ctx context.Context, o *order) error {
		session := <-sessions
		defer func() { sessions <- session }()
		mutex := concurrency.NewMutex(session, c.LockPrefix+o.Items[0].SKU)
		if err := mutex.Lock(ctx); err != nil {
			return err
		}
		return errors.Join(db.readThenWrite(ctx, o), mutex.Unlock(ctx))
	}, nil
}

func (c *serveCmd) zkLockSeller(db shopDB) (seller, error) {
	conn, _, err := zk.Connect(c.ZookeeperServers, baselineTTL)
	if err != nil {
		return nil, err
	}
	return withLocalMutex(func(ctx context.Context, o *order) error {
		lock := zk.NewLock(conn, "/"+c.LockPrefix+o.Items[0].SKU, zk.WorldACL(zk.PermAll))
		if err := lock.Lock(); err != nil {
			return err
		}
		return errors.Join(db.readThenWrite(ctx, o), lock.Unlock())
	}), nil
}

// sellScript sells from Redis alone, and returns 1 for a sale or a repeated request, and 0 if the product is sold out.
// KEYS[1] holds the number of units sold. KEYS[2] is named after the idempotency key, and holds the order's ID. ARGV
// holds the quantity ordered, the units stocked and the order's ID.
var sellScript = redis.NewScript(`
if redis.call('EXISTS', KEYS[2]) == 1 then return 1 end
if tonumber(redis.call('GET', KEYS[1]) or 0) + ARGV[1] > tonumber(ARGV[2]) then return 0 end
redis.call('INCRBY', KEYS[1], ARGV[1])
redis.call('SET', KEYS[2], ARGV[3])
return 1`)

func (c *serveCmd) redisScriptSeller() (seller, error) {
	options, err := redis.ParseURL(c.RedisURL)
	if err != nil {
		return nil, err
	}
	client := redis.NewClient(options)
	return func(ctx context.Context, o *order) error {
		line := o.Items[0]
		redisKeys := []string{c.LockPrefix + line.SKU, c.LockPrefix + o.idempotencyKey}
		sold, err := sellScript.Run(ctx, client, redisKeys, line.Quantity, ampleStock, o.ID[:]).Bool()
		if err == nil && !sold {
			return errSoldOut
		}
		return err
	}, nil
}
