package stack

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/redis/go-redis/v9"
)

// Redis starts one Redis that keeps nothing on disk. args are additional arguments for redis-server.
func (s *Stack) Redis(ctx context.Context, args ...string) (*Process, error) {
	return s.startRedis(ctx, "save \"\"\n", args...)
}

// RedisNodes starts n independent Redis servers, as Redlock needs.
func (s *Stack) RedisNodes(ctx context.Context, n int) (Group, error) {
	var nodes Group
	for range n {
		node, err := s.Redis(ctx)
		if err != nil {
			return nil, err
		}
		nodes = append(nodes, node)
	}
	return nodes, nil
}

func (s *Stack) startRedis(ctx context.Context, config string, args ...string) (*Process, error) {
	program, err := redisServer()
	if err != nil {
		return nil, err
	}
	dir, err := s.makeServerDir(fmt.Sprint("redis", s.redisCount.Add(1)))
	if err != nil {
		return nil, err
	}
	file := filepath.Join(dir, "redis.conf")
	if err := os.WriteFile(file, []byte(config), 0o600); err != nil {
		return nil, err
	}
	p := &Process{Name: "Redis", Addr: FreeAddr(), Dir: dir, StopSignal: syscall.SIGKILL}
	args = append([]string{file}, args...)
	args = append(args, "--bind", "127.0.0.1", "--port", Port(p.Addr), "--dir", dir)
	p.Command = func() *exec.Cmd { return exec.CommandContext(context.Background(), program, args...) }
	p.Ready = func(ctx context.Context) error {
		_, err := RedisDo(ctx, p.Addr, "PING")
		if redis.IsAuthError(err) { // a server that asks for a password is ready
			return nil
		}
		return err
	}
	return p, s.Start(ctx, p)
}

// RedisDo runs one command on the Redis at addr and returns its reply as text.
func RedisDo(ctx context.Context, addr string, command ...string) (string, error) {
	client := redis.NewClient(&redis.Options{
		Addr:                  addr,
		ContextTimeoutEnabled: true,
		MaxRetries:            -1,
		DialerRetries:         1,
		Protocol:              2,
	})
	defer client.Close()
	args := make([]any, len(command))
	for i, word := range command {
		args[i] = word
	}
	reply, err := client.Do(ctx, args...).Result()
	return fmt.Sprint(reply), err
}

// AwaitRedis waits until the reply to a command contains want.
func AwaitRedis(ctx context.Context, addr, want string, command ...string) error {
	return Await(ctx, "Redis to report "+want, func(ctx context.Context) error {
		reply, err := RedisDo(ctx, addr, command...)
		if err == nil && !strings.Contains(reply, want) {
			return errors.New(reply)
		}
		return err
	})
}

// A SentinelGroup is a Redis primary, its replica, and one Sentinel that monitors them. A single Sentinel is enough
// for a failover, and its election cannot end in a split vote.
type SentinelGroup struct {
	Primary, Replica, Sentinel *Process
}

// URL returns the value of REDIS_URL for REDIS_MODE=sentinel.
func (s *SentinelGroup) URL() string { return "redis://" + s.Sentinel.Addr + "?master_name=shop" }

// AwaitPromotion waits until Sentinel names the replica as the primary.
func (s *SentinelGroup) AwaitPromotion(ctx context.Context) error {
	return AwaitRedis(ctx, s.Sentinel.Addr, Port(s.Replica.Addr), "SENTINEL", "get-master-addr-by-name", "shop")
}

// RedisSentinel starts a SentinelGroup, and waits until the Sentinel would be able to promote the replica.
func (s *Stack) RedisSentinel(ctx context.Context) (*SentinelGroup, error) {
	primary, err := s.Redis(ctx, "--repl-diskless-sync-delay", "0")
	if err != nil {
		return nil, err
	}
	replica, err := s.Redis(ctx, "--replicaof", "127.0.0.1", Port(primary.Addr))
	if err != nil {
		return nil, err
	}
	if err := AwaitRedis(ctx, replica.Addr, "master_link_status:up", "INFO", "replication"); err != nil {
		return nil, err
	}
	sentinel, err := s.SentinelFor(ctx, primary,
		"sentinel down-after-milliseconds shop 500",
		"sentinel failover-timeout shop 2000")
	if err != nil {
		return nil, err
	}
	err = AwaitRedis(ctx, sentinel.Addr, "master-link-status ok", "SENTINEL", "replicas", "shop")
	return &SentinelGroup{Primary: primary, Replica: replica, Sentinel: sentinel}, err
}

// SentinelFor starts a Sentinel that monitors primary under the name "shop". config holds additional lines for its
// configuration file.
func (s *Stack) SentinelFor(ctx context.Context, primary *Process, config ...string) (*Process, error) {
	text := fmt.Sprintf("sentinel monitor shop 127.0.0.1 %s 1\n%s\n", Port(primary.Addr), strings.Join(config, "\n"))
	return s.startRedis(ctx, text, "--sentinel")
}
