package outside

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"net"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"shop/loadtest/cluster"
	"shop/loadtest/internal/wire"
	"shop/loadtest/stack"
)

// Shared are the servers that all the subjects of one command use.
type Shared struct {
	Stack *stack.Stack
	*cluster.Servers
}

// StartShared starts PostgreSQL, etcd and ZooKeeper. A lock server that is not installed is recorded in Missing.
func StartShared(ctx context.Context, on *stack.Stack) (Shared, error) {
	started, err := cluster.StartServers(ctx, on, nil, cluster.Etcd, cluster.ZooKeeper)
	return Shared{Stack: on, Servers: started}, err
}

// A server is a database or a lock server that a subject may use.
type server struct {
	name     string
	protocol wire.Protocol
	addr     string
}

// servers lists what one subject may use: its own database, its own two Redis servers, and the shared servers.
type servers struct {
	all []server
	// account names both the role and its database.
	account, password string
	// primary and replica change places with each failover.
	primary, replica *stack.Process
}

func newServers(ctx context.Context, shared Shared, own map[string]string) (*servers, error) {
	s := &servers{account: "check_" + strings.ToLower(rand.Text()[:8]), password: rand.Text()}
	var starting errgroup.Group
	starting.Go(func() error {
		// The lab's own role has a password that is hashed too few times for some drivers, such as Java's.
		role := fmt.Sprintf(`CREATE ROLE %s SUPERUSER LOGIN PASSWORD '%s'`, s.account, s.password)
		database := fmt.Sprintf(`CREATE DATABASE %[1]s OWNER %[1]s`, s.account)
		return errors.Join(shared.Database.Exec(ctx, role), shared.Database.Exec(ctx, database))
	})
	for _, member := range []**stack.Process{&s.primary, &s.replica} {
		starting.Go(func() (err error) {
			*member, err = shared.Stack.Redis(ctx, "--repl-diskless-sync", "no")
			return err
		})
	}
	err := starting.Wait()
	if err != nil {
		return nil, err
	}

	s.all = []server{
		{string(cluster.Postgres), wire.Postgres, shared.Database.Addr},
		{string(cluster.Redis), wire.Redis, s.primary.Addr},
	}
	if members := shared.Local[cluster.Etcd]; members != nil {
		s.all = append(s.all, server{string(cluster.Etcd), wire.Etcd, members[0].Addr})
	}
	if members := shared.Local[cluster.ZooKeeper]; members != nil {
		s.all = append(s.all, server{string(cluster.ZooKeeper), wire.ZooKeeper, members[0].Addr})
	}
	for _, name := range slices.Sorted(maps.Keys(own)) {
		s.all = append(s.all, server{name, wire.Opaque, own[name]})
	}
	return s, nil
}

func (s *servers) close() {
	s.primary.Kill()
	s.replica.Kill()
}

// directEnv returns the variables that address the servers with no proxy. They are valid until the next failover.
func (s *servers) directEnv() (env []string) {
	for _, to := range s.all {
		if to.protocol == wire.Redis {
			to.addr = s.primary.Addr
		}
		env = append(env, s.variables(to)...)
	}
	return env
}

// proxiedEnv adds a proxy for each server to a network, and returns the variables that address the proxies.
func (s *servers) proxiedEnv(ctx context.Context, through *wire.Network) (env []string, err error) {
	for _, to := range s.all {
		to.addr, err = through.Add(ctx, to.name, to.protocol, to.addr)
		if err != nil {
			return nil, err
		}
		env = append(env, s.variables(to)...)
	}
	return env, nil
}

func (s *servers) databaseURL(addr string) string {
	return fmt.Sprintf("postgres://%s:%s@%s/%[1]s?sslmode=disable", s.account, s.password, addr)
}

// variables returns the environment variables that address one server.
// It also sets libpq's PG variables, because inherited values could send psql to another database.
func (s *servers) variables(to server) []string {
	switch to.protocol {
	case wire.Postgres:
		host, port, _ := net.SplitHostPort(to.addr)
		return []string{
			"DATABASE_URL=" + s.databaseURL(to.addr), "POSTGRES_ADDR=" + to.addr,
			"PGHOST=" + host, "PGHOSTADDR=" + host, "PGPORT=" + port, "PGSSLMODE=disable",
			"PGDATABASE=" + s.account, "PGUSER=" + s.account, "PGPASSWORD=" + s.password,
		}
	case wire.Redis:
		return []string{"REDIS_URL=redis://" + to.addr, "REDIS_ADDR=" + to.addr}
	case wire.Etcd:
		return []string{"ETCD_ENDPOINTS=" + to.addr}
	case wire.ZooKeeper:
		return []string{"ZOOKEEPER_SERVERS=" + to.addr}
	default:
		return []string{AddrVariable(to.name) + "=" + to.addr}
	}
}

// AddrVariable names the environment variable that holds the address of a server given with --server.
func AddrVariable(name string) string {
	return strings.ToUpper(strings.ReplaceAll(name, "-", "_")) + "_ADDR"
}

// cutOffReplica copies the primary's current data to the replica, and then stops the replication.
func (s *servers) cutOffReplica(ctx context.Context) error {
	host, port, _ := net.SplitHostPort(s.primary.Addr)
	// Once the replica has this mark, it has every earlier write too.
	const markKey = "shop-check:replicated"
	mark := rand.Text()
	_, err := stack.RedisDo(ctx, s.primary.Addr, "SET", markKey, mark)
	if err != nil {
		return err
	}
	_, err = stack.RedisDo(ctx, s.replica.Addr, "REPLICAOF", host, port)
	if err != nil {
		return err
	}
	err = stack.AwaitRedis(ctx, s.replica.Addr, mark, "GET", markKey)
	if err != nil {
		return err
	}
	_, err = stack.RedisDo(ctx, s.replica.Addr, "REPLICAOF", "NO", "ONE")
	return err
}

// failOver makes the replica the primary, for the instances and for the commands.
func (s *servers) failOver(instances ...*instance) {
	s.primary, s.replica = s.replica, s.primary
	for _, i := range instances {
		i.network.Move(string(cluster.Redis), s.primary.Addr)
	}
}

// databaseIsLocked reports whether an idle session holds a row lock, an exclusive table lock or an advisory lock.
func (s *servers) databaseIsLocked(ctx context.Context) (locked bool, err error) {
	conn, err := stack.Connect(ctx, s.databaseURL(s.all[0].addr))
	if err != nil {
		return false, err
	}
	defer conn.Close(ctx)
	err = conn.QueryRow(ctx, `
		SELECT EXISTS (
			SELECT FROM pg_locks JOIN pg_stat_activity USING (pid)
			WHERE datname = current_database() AND state LIKE 'idle%' AND granted
			  AND (locktype IN ('transactionid', 'advisory') OR mode LIKE '%ExclusiveLock' AND locktype = 'relation')
		)`).Scan(&locked)
	return locked, err
}

// lifetimes reports whether any of the Redis keys will expire, and whether any never will.
// A missing Redis key counts as neither.
func (s *servers) lifetimes(ctx context.Context, keys []string) (expires, stays bool) {
	for _, key := range keys {
		left, err := stack.RedisDo(ctx, s.primary.Addr, "PTTL", key)
		if err == nil && !strings.HasPrefix(left, "-") {
			expires = true
		}
		if left == "-1" {
			stays = true
		}
	}
	return expires, stays
}

var changesSinceSave = regexp.MustCompile(`rdb_changes_since_last_save:\d+`)

// redisWrites returns a text that changes with every write to Redis.
func (s *servers) redisWrites(ctx context.Context) string {
	info, _ := stack.RedisDo(ctx, s.primary.Addr, "INFO", "persistence") // a Redis that fails has had no write
	return changesSinceSave.FindString(info)
}
