package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/klauspost/cpuid/v2"
	"github.com/pbnjay/memory"
	etcdversion "go.etcd.io/etcd/api/v3/version"
	"golang.org/x/sync/errgroup"

	"shop/loadtest/stack"
)

// A Server is PostgreSQL, or a kind of lock server.
type Server string

// The servers.
const (
	Postgres  Server = "PostgreSQL"
	Redis     Server = "Redis"
	Redlock   Server = "Redlock"
	Etcd      Server = "etcd"
	ZooKeeper Server = "ZooKeeper"
)

// LockServers lists every Server except PostgreSQL.
var LockServers = []Server{Redis, Redlock, Etcd, ZooKeeper}

// Variable names the setting that has the server's address.
func (s Server) Variable() string { return addressVariables[s] }

var addressVariables = map[Server]string{
	Postgres:  "DATABASE_URL",
	Redis:     "REDIS_URL",
	Redlock:   "REDLOCK_URLS",
	Etcd:      "ETCD_ENDPOINTS",
	ZooKeeper: "ZOOKEEPER_SERVERS",
}

// Settings point an instance at the members of a lock server at addrs.
func (s Server) Settings(addrs ...string) stack.Settings {
	scheme := ""
	if s == Redis || s == Redlock {
		scheme = "redis://"
	}
	return stack.Settings{s.Variable(): scheme + strings.Join(addrs, ","+scheme)}
}

// Start runs the smallest deployment of a lock server, and describes it.
func (s Server) Start(ctx context.Context, on *stack.Stack) (members stack.Group, about string, err error) {
	switch s {
	case Redis:
		return startRedis(ctx, on, 1, "one server")
	case Redlock:
		return startRedis(ctx, on, 5, "five servers")
	case Etcd:
		etcd, err := on.Etcd(ctx, 1, nil)
		if err != nil {
			return nil, "", err
		}
		return etcd.Group, etcdversion.Version + ", fsync on", nil
	case ZooKeeper:
		ensemble, err := on.ZooKeeper(ctx, 1)
		if err != nil {
			return nil, "", err
		}
		version, err := ensemble.Report(ctx, "srvr", "Zookeeper version")
		version, _, _ = strings.Cut(strings.ReplaceAll(version, ",", "-"), "-")
		return ensemble.Group, version + ", forceSync on", err
	default:
		return nil, "", fmt.Errorf("%q is not a lock server", s)
	}
}

func startRedis(ctx context.Context, on *stack.Stack, size int, sizeInWords string) (stack.Group, string, error) {
	members, err := on.RedisNodes(ctx, size)
	if err != nil {
		return nil, "", err
	}
	info, err := stack.RedisDo(ctx, members[0].Addr, "INFO", "server")
	_, version, _ := strings.Cut(info, "redis_version:")
	version, _, _ = strings.Cut(version, "\r")
	return members, fmt.Sprintf("%s on %s, nothing on disk", version, sizeInWords), err
}

// Servers are PostgreSQL and some lock servers. The zero value has none.
type Servers struct {
	// Settings point an instance at all the servers.
	Settings stack.Settings
	// Database is nil if PostgreSQL is the user's own.
	Database *stack.Postgres
	// Local has the members of each server that was started here.
	Local map[Server]stack.Group
	// Missing says how to install each lock server that was wanted and could not be found.
	Missing map[Server]error

	own stack.Settings
	// descriptions has a description by Server.
	descriptions sync.Map
}

// StartServers starts PostgreSQL and the wanted lock servers. It skips each server whose address is in own.
func StartServers(ctx context.Context, on *stack.Stack, own stack.Settings, wanted ...Server) (*Servers, error) {
	all := &Servers{
		Settings: stack.Settings{},
		Local:    map[Server]stack.Group{},
		Missing:  map[Server]error{},
		own:      own,
	}
	maps.Copy(all.Settings, own)
	if !all.IsOwn(Postgres) {
		database, err := on.Postgres(ctx)
		if err != nil {
			return nil, err
		}
		all.Database = database
		all.Local[Postgres] = stack.Group{database.Process}
		all.Settings["DATABASE_URL"] = database.URL()
	}
	about, err := DescribeDatabase(ctx, all.Settings["DATABASE_URL"])
	if err != nil {
		return nil, err
	}
	all.Describe(Postgres, about)
	return all, all.startLockServers(ctx, on, wanted)
}

// startLockServers starts the wanted servers concurrently. A server that is not installed goes into Missing.
func (s *Servers) startLockServers(ctx context.Context, on *stack.Stack, wanted []Server) error {
	var mu sync.Mutex
	var starting errgroup.Group
	for _, server := range LockServers {
		if !slices.Contains(wanted, server) {
			continue
		}
		if s.IsOwn(server) {
			s.Describe(server, "your own; its version and durability were not read")
			continue
		}
		starting.Go(func() error {
			members, about, err := server.Start(ctx, on)
			mu.Lock()
			defer mu.Unlock()
			if _, ok := errors.AsType[*stack.MissingError](err); ok {
				s.Missing[server] = err
				return nil
			}
			s.Local[server] = members
			s.Describe(server, about)
			maps.Copy(s.Settings, server.Settings(members.Addrs()...))
			return err
		})
	}
	return starting.Wait()
}

// IsOwn reports whether the server is the user's.
func (s *Servers) IsOwn(server Server) bool { return s.own[server.Variable()] != "" }

// CheckInstalled returns an error for each wanted server that is not installed.
func (s *Servers) CheckInstalled() error {
	return errors.Join(slices.Collect(maps.Values(s.Missing))...)
}

// Describe records a server's version and durability. A run may add the servers that it started for itself.
func (s *Servers) Describe(server Server, about string) { s.descriptions.Store(server, about) }

// Descriptions yields each server that was used, PostgreSQL first.
func (s *Servers) Descriptions(yield func(Server, string) bool) {
	for _, server := range append([]Server{Postgres}, LockServers...) {
		if about, used := s.descriptions.Load(server); used && !yield(server, about.(string)) {
			return
		}
	}
}

// DescribeDatabase gives PostgreSQL's version and durability.
func DescribeDatabase(ctx context.Context, url string) (about string, err error) {
	conn, err := stack.Connect(ctx, url)
	if err != nil {
		return "", err
	}
	defer conn.Close(ctx)
	err = conn.QueryRow(ctx, `
		SELECT format('%s, fsync %s, synchronous_commit %s',
			split_part(current_setting('server_version'), ' ', 1),
			current_setting('fsync'),
			current_setting('synchronous_commit'))`).Scan(&about)
	return about, err
}

// DescribeMachine gives the hardware that this process runs on.
func DescribeMachine() string {
	return fmt.Sprintf("%d cores (%s), %.0f GiB, %s/%s, %s", runtime.NumCPU(), cpuid.CPU.BrandName,
		float64(memory.TotalMemory())/(1<<30), runtime.GOOS, runtime.GOARCH, runtime.Version())
}
