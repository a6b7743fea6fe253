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

// The servers. Redis is one Redis server, and Redlock is a set of independent Redis servers.
const (
	Postgres  Server = "PostgreSQL"
	Redis     Server = "Redis"
	Redlock   Server = "Redlock"
	Etcd      Server = "etcd"
	ZooKeeper Server = "ZooKeeper"
)

// LockServers lists every Server except PostgreSQL.
var LockServers = []Server{Redis, Redlock, Etcd, ZooKeeper}

// AddressVariable returns the name of the environment variable that holds the server's address.
func (s Server) AddressVariable() string { return addressVariables[s] }

var addressVariables = map[Server]string{
	Postgres:  "DATABASE_URL",
	Redis:     "REDIS_URL",
	Redlock:   "REDLOCK_URLS",
	Etcd:      "ETCD_ENDPOINTS",
	ZooKeeper: "ZOOKEEPER_SERVERS",
}

// Settings returns the settings that connect an instance to a lock server whose members are at addrs.
func (s Server) Settings(addrs ...string) stack.Settings {
	scheme := ""
	if s == Redis || s == Redlock {
		scheme = "redis://"
	}
	return stack.Settings{s.AddressVariable(): scheme + strings.Join(addrs, ","+scheme)}
}

// Start starts a lock server as a single process, or as five for Redlock. about describes its version and durability.
func (s Server) Start(ctx context.Context, st *stack.Stack) (members stack.Group, about string, err error) {
	switch s {
	case Redis:
		return startRedis(ctx, st, 1, "one server")
	case Redlock:
		return startRedis(ctx, st, 5, "five servers")
	case Etcd:
		etcd, err := st.Etcd(ctx, 1, nil)
		if err != nil {
			return nil, "", err
		}
		return etcd.Group, etcdversion.Version + ", fsync on", nil
	case ZooKeeper:
		ensemble, err := st.ZooKeeper(ctx, 1)
		if err != nil {
			return nil, "", err
		}
		version, err := ensemble.FourLetterField(ctx, "srvr", "Zookeeper version")
		// The version number ends at a hyphen or a comma, as in "3.8.0-<commit>, built on <date>".
		version, _, _ = strings.Cut(strings.ReplaceAll(version, ",", "-"), "-")
		return ensemble.Group, version + ", forceSync on", err
	default:
		return nil, "", fmt.Errorf("%q is not a lock server", s)
	}
}

func startRedis(ctx context.Context, st *stack.Stack, size int, sizeInWords string) (stack.Group, string, error) {
	members, err := st.RedisNodes(ctx, size)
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
	// Settings connect an instance to all the servers.
	Settings stack.Settings
	// Database is nil if PostgreSQL is external, which means that the user runs it.
	Database *stack.Postgres
	// Local holds the processes of each server that StartServers started.
	Local map[Server]stack.Group
	// Missing holds, for each wanted lock server that is not installed, an error that says how to install it.
	Missing map[Server]error

	// external holds the addresses of the servers that the user runs.
	external stack.Settings
	// descriptions maps each Server to a string with its version and durability.
	descriptions sync.Map
}

// StartServers starts PostgreSQL and the wanted lock servers. It skips any server, including PostgreSQL, whose address
// is in external. A lock server that is not installed is recorded in Missing, and is not an error.
func StartServers(ctx context.Context, st *stack.Stack, external stack.Settings, wanted ...Server) (*Servers, error) {
	servers := &Servers{
		Settings: stack.Settings{},
		Local:    map[Server]stack.Group{},
		Missing:  map[Server]error{},
		external: external,
	}
	maps.Copy(servers.Settings, external)
	if !servers.IsExternal(Postgres) {
		database, err := st.Postgres(ctx)
		if err != nil {
			return nil, err
		}
		servers.Database = database
		servers.Local[Postgres] = stack.Group{database.Process}
		servers.Settings["DATABASE_URL"] = database.URL()
	}
	about, err := DescribeDatabase(ctx, servers.Settings["DATABASE_URL"])
	if err != nil {
		return nil, err
	}
	servers.SetDescription(Postgres, about)
	return servers, servers.startLockServers(ctx, st, wanted)
}

// startLockServers starts the wanted servers concurrently. A server that is not installed goes into Missing.
func (s *Servers) startLockServers(ctx context.Context, st *stack.Stack, wanted []Server) error {
	var mu sync.Mutex
	var starting errgroup.Group
	for _, server := range LockServers {
		if !slices.Contains(wanted, server) {
			continue
		}
		if s.IsExternal(server) {
			s.SetDescription(server, "your own; its version and durability are not known")
			continue
		}
		starting.Go(func() error {
			members, about, err := server.Start(ctx, st)
			mu.Lock()
			defer mu.Unlock()
			if _, ok := errors.AsType[*stack.MissingError](err); ok {
				s.Missing[server] = err
				return nil
			}
			s.Local[server] = members
			s.SetDescription(server, about)
			maps.Copy(s.Settings, server.Settings(members.Addrs()...))
			return err
		})
	}
	return starting.Wait()
}

// IsExternal reports whether the user runs the server, as opposed to the lab.
func (s *Servers) IsExternal(server Server) bool { return s.external[server.AddressVariable()] != "" }

// CheckInstalled returns the errors in Missing, joined, or nil if every wanted lock server is installed.
func (s *Servers) CheckInstalled() error {
	return errors.Join(slices.Collect(maps.Values(s.Missing))...)
}

// SetDescription records a server's version and durability. A run also calls it for servers that it starts itself.
func (s *Servers) SetDescription(server Server, about string) { s.descriptions.Store(server, about) }

// Descriptions is an iterator over the servers in use and their descriptions, with PostgreSQL first.
func (s *Servers) Descriptions(yield func(Server, string) bool) {
	for _, server := range append([]Server{Postgres}, LockServers...) {
		about, isUsed := s.descriptions.Load(server)
		if isUsed && !yield(server, about.(string)) {
			return
		}
	}
}

// DescribeDatabase returns PostgreSQL's version and durability settings.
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

// DescribeMachine returns a description of the hardware, the operating system and the Go version.
func DescribeMachine() string {
	return fmt.Sprintf("%d cores (%s), %.0f GiB, %s/%s, %s", runtime.NumCPU(), cpuid.CPU.BrandName,
		float64(memory.TotalMemory())/(1<<30), runtime.GOOS, runtime.GOARCH, runtime.Version())
}
