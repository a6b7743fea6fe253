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

// SharedServers are the servers that all the subjects of one `shop check` use.
type SharedServers struct {
	Stack *stack.Stack
	*cluster.Servers
}

// StartShared starts PostgreSQL, etcd and ZooKeeper. A lock server that is not installed is recorded in Missing.
func StartShared(ctx context.Context, local *stack.Stack) (SharedServers, error) {
	started, err := cluster.StartServers(ctx, local, nil, cluster.Etcd, cluster.ZooKeeper)
	return SharedServers{Stack: local, Servers: started}, err
}

// A server is a database or a lock server that a subject may use.
type server struct {
	name     string
	protocol wire.Protocol
	addr     string
}

// servers lists what one subject may use: a database and two Redis servers that are created for it, the shared
// servers, and any servers that the user runs.
type servers struct {
	// all begins with PostgreSQL.
	all []server
	// account names both the role and its database.
	account, password string
	// primary and replica change places with each failover.
	primary, replica *stack.Process
}

func newServers(ctx context.Context, shared SharedServers, userServers map[string]string) (*servers, error) {
	s := &servers{account: "check_" + strings.ToLower(rand.Text()[:8]), password: rand.Text()}
	var starting errgroup.Group
	starting.Go(func() error {
		// The subject gets its own role, because the password of the lab's role is hashed with too few iterations for
		// some drivers, such as Java's.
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
		{name: string(cluster.Postgres), protocol: wire.Postgres, addr: shared.Database.Addr},
		{name: string(cluster.Redis), protocol: wire.Redis, addr: s.primary.Addr},
	}
	if members := shared.Local[cluster.Etcd]; members != nil {
		s.all = append(s.all, server{name: string(cluster.Etcd), protocol: wire.Etcd, addr: members[0].Addr})
	}
	if members := shared.Local[cluster.ZooKeeper]; members != nil {
		s.all = append(s.all, server{name: string(cluster.ZooKeeper), protocol: wire.ZooKeeper, addr: members[0].Addr})
	}
	for _, name := range slices.Sorted(maps.Keys(userServers)) {
		s.all = append(s.all, server{name: name, protocol: wire.Opaque, addr: userServers[name]})
	}
	return s, nil
}

func (s *servers) close() {
	s.primary.Kill()
	s.replica.Kill()
}

// directEnv returns the variables that address the servers with no proxy. They are valid until the next failover.
func (s *servers) directEnv() (env []string) {
	for _, srv := range s.all {
		if srv.protocol == wire.Redis {
			srv.addr = s.primary.Addr
		}
		env = append(env, s.variables(srv)...)
	}
	return env
}

// proxiedEnv adds a proxy for each server to a network, and returns the variables that address the proxies.
func (s *servers) proxiedEnv(ctx context.Context, network *wire.Network) (env []string, err error) {
	for _, srv := range s.all {
		srv.addr, err = network.AddProxy(ctx, srv.name, srv.protocol, srv.addr)
		if err != nil {
			return nil, err
		}
		env = append(env, s.variables(srv)...)
	}
	return env, nil
}

func (s *servers) databaseURL(addr string) string {
	return fmt.Sprintf("postgres://%s:%s@%s/%[1]s?sslmode=disable", s.account, s.password, addr)
}

// variables returns the environment variables that address one server. For PostgreSQL, they include libpq's PG
// variables, because inherited values could send psql to another database.
func (s *servers) variables(srv server) []string {
	switch srv.protocol {
	case wire.Postgres:
		host, port, _ := net.SplitHostPort(srv.addr)
		return []string{
			"DATABASE_URL=" + s.databaseURL(srv.addr), "POSTGRES_ADDR=" + srv.addr,
			"PGHOST=" + host, "PGHOSTADDR=" + host, "PGPORT=" + port, "PGSSLMODE=disable",
			"PGDATABASE=" + s.account, "PGUSER=" + s.account, "PGPASSWORD=" + s.password,
		}
	case wire.Redis:
		return []string{"REDIS_URL=redis://" + srv.addr, "REDIS_ADDR=" + srv.addr}
	case wire.Etcd:
		return []string{"ETCD_ENDPOINTS=" + srv.addr}
	case wire.ZooKeeper:
		return []string{"ZOOKEEPER_SERVERS=" + srv.addr}
	default:
		return []string{addrVariable(srv.name) + "=" + srv.addr}
	}
}

// addrVariable names the environment variable that holds the address of a server given with --server.
func addrVariable(name string) string {
	return strings.ToUpper(strings.ReplaceAll(name, "-", "_")) + "_ADDR"
}

// cutOffReplica copies the primary's current data to the replica, and then stops the replication.
func (s *servers) cutOffReplica(ctx context.Context) error {
	host, port, _ := net.SplitHostPort(s.primary.Addr)
	// Once the replica has this mark, it has every earlier write too.
	const markRedisKey = "shop-check:replicated"
	mark := rand.Text()
	_, err := stack.RedisDo(ctx, s.primary.Addr, "SET", markRedisKey, mark)
	if err != nil {
		return err
	}
	_, err = stack.RedisDo(ctx, s.replica.Addr, "REPLICAOF", host, port)
	if err != nil {
		return err
	}
	err = stack.AwaitRedis(ctx, s.replica.Addr, mark, "GET", markRedisKey)
	if err != nil {
		return err
	}
	_, err = stack.RedisDo(ctx, s.replica.Addr, "REPLICAOF", "NO", "ONE")
	return err
}

// failOver makes the replica the primary, both for the instances and for --restock and --count.
func (s *servers) failOver(instances ...*instance) {
	s.primary, s.replica = s.replica, s.primary
	for _, i := range instances {
		i.network.Redirect(string(cluster.Redis), s.primary.Addr)
	}
}

// hasIdleLockHolder reports whether an idle PostgreSQL session holds a row lock, an exclusive table lock or an advisory
// lock.
func (s *servers) hasIdleLockHolder(ctx context.Context) (locked bool, err error) {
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

// inspectTTLs reports whether any of the Redis keys has a TTL, and whether any exists without one.
func (s *servers) inspectTTLs(ctx context.Context, redisKeys []string) (anyExpires, anyPersists bool) {
	for _, redisKey := range redisKeys {
		// PTTL returns -1 for a Redis key without a TTL, and -2 for one that does not exist.
		ttl, err := stack.RedisDo(ctx, s.primary.Addr, "PTTL", redisKey)
		if err == nil && !strings.HasPrefix(ttl, "-") {
			anyExpires = true
		}
		if ttl == "-1" {
			anyPersists = true
		}
	}
	return anyExpires, anyPersists
}

var changesSinceSave = regexp.MustCompile(`rdb_changes_since_last_save:\d+`)

// redisWriteCounter returns Redis's count of writes, as text to compare with an earlier value.
func (s *servers) redisWriteCounter(ctx context.Context) string {
	info, _ := stack.RedisDo(ctx, s.primary.Addr, "INFO", "persistence") // After an error, the result is empty.
	return changesSinceSave.FindString(info)
}
