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
	metricsURLs map[*Process]string
}

// Etcd starts a cluster of n members. Each is a `shop etcd` process, since the shop binary has etcd built in. If certs
// is not nil, clients must use TLS and present a certificate.
func (s *Stack) Etcd(ctx context.Context, n int, certs *Certs) (*Etcd, error) {
	peerURLs, initialCluster := make([]string, n), make([]string, n)
	for i := range peerURLs {
		peerURLs[i] = "http://" + FreeAddr()
		initialCluster[i] = fmt.Sprintf("m%d=%s", i, peerURLs[i])
	}
	cluster := &Etcd{metricsURLs: map[*Process]string{}}
	for i, peerURL := range peerURLs {
		dir, err := s.makeServerDir(fmt.Sprint("etcd", i))
		if err != nil {
			return nil, err
		}
		p := &Process{Name: "etcd", Addr: FreeAddr(), Dir: dir, StopSignal: syscall.SIGKILL}
		metricsURL, clientURL := "http://"+FreeAddr(), "http://"+p.Addr
		args := []string{"etcd"}
		if certs != nil {
			clientURL = "https://" + p.Addr
			args = append(args, "--cert-file", certs.Cert, "--key-file", certs.Key,
				"--trusted-ca-file", certs.CA, "--client-cert-auth")
		}
		args = append(args, "--name", fmt.Sprint("m", i), "--data-dir", filepath.Join(dir, "data"),
			"--listen-client-urls", clientURL, "--advertise-client-urls", clientURL,
			"--listen-metrics-urls", metricsURL,
			"--listen-peer-urls", peerURL, "--initial-advertise-peer-urls", peerURL,
			"--initial-cluster", strings.Join(initialCluster, ","),
			"--heartbeat-interval", "50", "--election-timeout", "500", "--log-level", "warn",
			// Each of shop's batches adds two revisions, and by default etcd keeps every revision.
			"--auto-compaction-mode", "periodic", "--auto-compaction-retention", "1m")
		p.Command = func() *exec.Cmd { return exec.CommandContext(context.Background(), s.shopBinary, args...) }
		p.Ready = func(ctx context.Context) error {
			_, err := HTTPGet(ctx, metricsURL+"/readyz")
			return err
		}
		cluster.Group = append(cluster.Group, p)
		cluster.metricsURLs[p] = metricsURL
	}
	return cluster, s.Start(ctx, cluster.Group...)
}

// Leader waits until the cluster has a leader, and returns it.
func (e *Etcd) Leader(ctx context.Context) (*Process, error) {
	return e.awaitLeader(ctx, func(ctx context.Context, p *Process) bool {
		metrics, _ := e.Metrics(ctx, p)
		return strings.Contains(metrics, "\netcd_server_is_leader 1")
	})
}

// Metrics returns a member's metrics, in Prometheus's text format.
func (e *Etcd) Metrics(ctx context.Context, member *Process) (string, error) {
	return HTTPGet(ctx, e.metricsURLs[member]+"/metrics")
}

// Certs holds the paths of a TLS server's PEM files: the CA's certificate, the server's certificate and its private
// key.
type Certs struct {
	CA, Cert, Key string
}
