package stack

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

// Etcd is an etcd cluster with fsync on.
type Etcd struct {
	Group
	health map[*Process]string
}

// Etcd starts n members, each a child of the shop binary. With certs, clients must present a certificate.
func (s *Stack) Etcd(ctx context.Context, n int, certs *Certs) (*Etcd, error) {
	peers, named := make([]string, n), make([]string, n)
	for i := range peers {
		peers[i] = "http://" + FreeAddr()
		named[i] = fmt.Sprintf("m%d=%s", i, peers[i])
	}
	cluster := &Etcd{health: map[*Process]string{}}
	for i, peer := range peers {
		dir, err := s.folder(fmt.Sprint("etcd", i))
		if err != nil {
			return nil, err
		}
		p := &Process{Name: "etcd", Addr: FreeAddr(), Dir: dir, Quit: syscall.SIGKILL}
		health, client := "http://"+FreeAddr(), "http://"+p.Addr
		args := []string{"etcd"}
		if certs != nil {
			client = "https://" + p.Addr
			args = append(args, "--cert-file", certs.Cert, "--key-file", certs.Key,
				"--trusted-ca-file", certs.CA, "--client-cert-auth")
		}
		args = append(args, "--name", fmt.Sprint("m", i), "--data-dir", filepath.Join(dir, "data"),
			"--listen-client-urls", client, "--advertise-client-urls", client, "--listen-metrics-urls", health,
			"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer,
			"--initial-cluster", strings.Join(named, ","),
			"--heartbeat-interval", "50", "--election-timeout", "500", "--log-level", "warn",
			// Every batch adds two revisions, and etcd keeps them all by default.
			"--auto-compaction-mode", "periodic", "--auto-compaction-retention", "1m")
		p.Command = func() *exec.Cmd { return exec.CommandContext(context.Background(), s.shop, args...) }
		p.Ready = func(ctx context.Context) error {
			_, err := Get(ctx, health+"/readyz")
			return err
		}
		cluster.Group = append(cluster.Group, p)
		cluster.health[p] = health
	}
	return cluster, s.Start(ctx, cluster.Group...)
}

// Leader waits for a member to lead.
func (e *Etcd) Leader(ctx context.Context) (*Process, error) {
	return e.leader(ctx, func(ctx context.Context, p *Process) bool {
		metrics, _ := e.Metrics(ctx, p)
		return strings.Contains(metrics, "\netcd_server_is_leader 1")
	})
}

// Metrics returns a member's metrics, in Prometheus's text format.
func (e *Etcd) Metrics(ctx context.Context, member *Process) (string, error) {
	return Get(ctx, e.health[member]+"/metrics")
}

// Certs are the PEM files of a server that speaks TLS.
type Certs struct {
	CA, Cert, Key string
}
