package stacktest

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"shop/loadtest/stack"
)

// RedisCluster starts three primaries that share the hash slots. If certs is not nil, each also listens on a TLS port,
// and announces that port to clients.
func RedisCluster(ctx context.Context, s *stack.Stack, certs *stack.Certs) (stack.Group, error) {
	const size, slots = 3, 16384
	var nodes stack.Group
	for i := range size {
		node, err := startClusterNode(ctx, s, certs)
		if err != nil {
			return nil, err
		}
		nodes = append(nodes, node)
		first, last := strconv.Itoa(i*slots/size), strconv.Itoa((i+1)*slots/size-1)
		_, err = stack.RedisDo(ctx, node.Addr, "CLUSTER", "ADDSLOTSRANGE", first, last)
		if err != nil {
			return nil, err
		}
		if err := joinCluster(ctx, node, nodes[:i]); err != nil {
			return nil, err
		}
	}
	for _, node := range nodes {
		err := stack.AwaitRedis(ctx, node.Addr, "cluster_state:ok", "CLUSTER", "INFO")
		if err != nil {
			return nil, err
		}
	}
	return nodes, nil
}

// RedisClusterReplica adds a replica of primary, and returns once the cluster would be able to promote the replica.
func RedisClusterReplica(
	ctx context.Context, s *stack.Stack, cluster stack.Group, primary *stack.Process,
) (*stack.Process, error) {
	id, err := stack.RedisDo(ctx, primary.Addr, "CLUSTER", "MYID")
	if err != nil {
		return nil, err
	}
	replica, err := startClusterNode(ctx, s, nil)
	if err != nil {
		return nil, err
	}
	if err := joinCluster(ctx, replica, cluster); err != nil {
		return nil, err
	}
	err = stack.AwaitRedis(ctx, replica.Addr, "OK", "CLUSTER", "REPLICATE", id)
	if err != nil {
		return nil, err
	}
	for _, node := range cluster {
		err := stack.AwaitRedis(ctx, node.Addr, replica.Addr, "CLUSTER", "REPLICAS", id)
		if err != nil {
			return nil, err
		}
	}
	return replica, stack.AwaitRedis(ctx, replica.Addr, "master_link_status:up", "INFO", "replication")
}

func startClusterNode(ctx context.Context, s *stack.Stack, certs *stack.Certs) (*stack.Process, error) {
	args := []string{
		"--cluster-enabled", "yes", "--cluster-port", stack.Port(stack.FreeAddr()),
		"--repl-diskless-sync-delay", "0",
	}
	if certs != nil {
		args = append(args, "--tls-cluster", "yes", "--tls-port", stack.Port(stack.FreeAddr()),
			"--tls-cert-file", certs.Cert, "--tls-key-file", certs.Key, "--tls-ca-cert-file", certs.CA)
	}
	return s.Redis(ctx, args...)
}

func joinCluster(ctx context.Context, node *stack.Process, others stack.Group) error {
	for _, other := range others {
		busPort, err := RedisSetting(ctx, other.Addr, "cluster-port")
		if err != nil {
			return err
		}
		_, err = stack.RedisDo(ctx, node.Addr, "CLUSTER", "MEET", "127.0.0.1", stack.Port(other.Addr), busPort)
		if err != nil {
			return err
		}
	}
	return nil
}

// RedisSetting returns the value of one of a running server's settings.
func RedisSetting(ctx context.Context, addr, name string) (string, error) {
	reply, err := stack.RedisDo(ctx, addr, "CONFIG", "GET", name)
	if err != nil {
		return "", err
	}
	value, found := strings.CutPrefix(strings.Trim(reply, "[]"), name+" ")
	if !found {
		return "", fmt.Errorf("this Redis has no setting %s", name)
	}
	return value, nil
}
