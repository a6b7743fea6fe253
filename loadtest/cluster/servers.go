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

// LockServers are all but PostgreSQL.
var LockServers = []Server{Redis, Redlock, Etcd, ZooKeeper}

// Variable is the setting that leads an instance to the server.
func (s Server) Variable() string {
	return map[Server]string{Postgres: "DATABASE_URL", Redis: "REDIS_URL", Redlock: "REDLOCK_URLS", Etcd: "ETCD_ENDPOINTS", ZooKeeper: "ZOOKEEPER_SERVERS"}[s]
}

// Settings lead an instance to the members of a lock server at addrs.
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
	case Redis, Redlock:
		size := map[Server]int{Redis: 1, Redlock: 5}[s]
		if members, err = on.RedisNodes(ctx, size); err != nil {
			return nil, "", err
		}
		info, err := stack.RedisDo(ctx, members[0].Addr, "INFO", "server")
		_, version, _ := strings.Cut(info, "redis_version:")
		version, _, _ = strings.Cut(version, "\r")
		return members, fmt.Sprintf("%s on %s, nothing on disk", version, map[int]string{1: "one server", 5: "five servers"}[size]), err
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

// Servers are PostgreSQL and some lock servers. The zero value has none.
type Servers struct {
	// Settings lead an instance to all of them.
	Settings stack.Settings
	// Database is nil if it is the user's.
	Database *stack.Postgres
	// Local has the members of each server that was started here.
	Local map[Server]stack.Group
	// Missing says how to install each lock server that was wanted and could not be found.
	Missing map[Server]error

	own stack.Settings
	// abouts has a description by Server.
	abouts sync.Map
}

// StartServers starts PostgreSQL and the wanted lock servers, but for those that own has the settings of.
func StartServers(ctx context.Context, on *stack.Stack, own stack.Settings, wanted ...Server) (all *Servers, err error) {
	all = &Servers{Settings: stack.Settings{}, Local: map[Server]stack.Group{}, Missing: map[Server]error{}, own: own}
	maps.Copy(all.Settings, own)
	if !all.IsOwn(Postgres) {
		if all.Database, err = on.Postgres(ctx); err != nil {
			return nil, err
		}
		all.Local[Postgres], all.Settings["DATABASE_URL"] = stack.Group{all.Database.Process}, all.Database.URL()
	}
	about, err := DescribeDatabase(ctx, all.Settings["DATABASE_URL"])
	if err != nil {
		return nil, err
	}
	all.Describe(Postgres, about)

	var mu sync.Mutex
	var starting errgroup.Group
	for _, server := range LockServers {
		if !slices.Contains(wanted, server) {
			continue
		}
		if all.IsOwn(server) {
			all.Describe(server, "your own; its version and durability were not read")
			continue
		}
		starting.Go(func() error {
			members, about, err := server.Start(ctx, on)
			mu.Lock()
			defer mu.Unlock()
			if _, ok := errors.AsType[*stack.MissingError](err); ok {
				all.Missing[server] = err
				return nil
			}
			all.Local[server] = members
			all.Describe(server, about)
			maps.Copy(all.Settings, server.Settings(members.Addrs()...))
			return err
		})
	}
	return all, starting.Wait()
}

// IsOwn reports whether the server is the user's.
func (s *Servers) IsOwn(server Server) bool { return s.own[server.Variable()] != "" }

// CheckInstalled is nil unless a wanted server is not installed.
func (s *Servers) CheckInstalled() error {
	return errors.Join(slices.Collect(maps.Values(s.Missing))...)
}

// Describe records a server's version and durability. A run may add those that it started for itself.
func (s *Servers) Describe(server Server, about string) { s.abouts.Store(server, about) }

// Descriptions yields each server that was used, PostgreSQL first.
func (s *Servers) Descriptions(yield func(Server, string) bool) {
	for _, server := range append([]Server{Postgres}, LockServers...) {
		if about, used := s.abouts.Load(server); used && !yield(server, about.(string)) {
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
	err = conn.QueryRow(ctx, `SELECT format('%s, fsync %s, synchronous_commit %s', split_part(current_setting('server_version'), ' ', 1),
		current_setting('fsync'), current_setting('synchronous_commit'))`).Scan(&about)
	return about, err
}

// DescribeMachine gives the hardware that this process runs on.
func DescribeMachine() string {
	return fmt.Sprintf("%d cores (%s), %.0f GiB, %s/%s, %s", runtime.NumCPU(), cpuid.CPU.BrandName,
		float64(memory.TotalMemory())/(1<<30), runtime.GOOS, runtime.GOARCH, runtime.Version())
}
