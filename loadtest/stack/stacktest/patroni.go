package stacktest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"

	"github.com/jackc/pgx/v5"

	"shop/loadtest/stack"
)

// patroniConfig configures one member. The part under "dcs" is the set-up in docs/3-operate/3-postgresql.md.
const patroniConfig = `
scope: shop
name: {name}
etcd3: {hosts: "{etcd}"}
restapi: {listen: "{api}", connect_address: "{api}"}
watchdog: {mode: "off"}
bootstrap:
  initdb: [{encoding: UTF8}, {locale: C}, data-checksums]
  dcs:
    synchronous_mode: true
    synchronous_mode_strict: true
    ttl: 20
    loop_wait: 2
    retry_timeout: 5
postgresql:
  listen: "{addr}"
  connect_address: "{addr}"
  bin_dir: "{bin}"
  data_dir: "{dir}/data"
  pgpass: "{dir}/pgpass"
  basebackup: {checkpoint: fast}
  parameters: {unix_socket_directories: "", max_connections: 300}
  pg_hba: [host all all 127.0.0.1/32 scram-sha-256, host replication all 127.0.0.1/32 scram-sha-256]
  authentication:
    superuser: {username: shop, password: "{password}"}
    replication: {username: replicator, password: "{password}"}
`

// A PatroniCluster is three PostgreSQL servers, which Patroni runs in strict synchronous mode.
type PatroniCluster struct {
	Members []*PatroniMember
}

// A PatroniMember is one host. Its Process is Patroni's, and its Addr is PostgreSQL's.
type PatroniMember struct {
	*stack.Postgres
	apiAddr  string
	isFrozen atomic.Bool
}

// Patroni starts a cluster, with an etcd of its own. The stack must come from stack.NewTemp.
func Patroni(ctx context.Context, s *stack.Stack) (*PatroniCluster, error) {
	program, err := exec.LookPath("patroni")
	if err != nil {
		return nil, stack.NewMissingError("Patroni", "patroni python3-etcd", "patroni")
	}
	etcd, err := s.Etcd(ctx, 1, nil)
	if err != nil {
		return nil, err
	}
	cluster, password := &PatroniCluster{}, rand.Text()
	for n := range 3 {
		home, err := s.PostgresHome("patroni")
		if err != nil {
			return nil, err
		}
		// Patroni does not pass the folder's descriptor on to PostgreSQL (see PostgresHome.Path), so the server's user
		// needs permission to traverse the parent folder.
		err = os.Chmod(filepath.Dir(home.Dir), 0o711)
		if err != nil {
			return nil, err
		}
		p := &stack.Process{
			Name: fmt.Sprint("patroni", n), Addr: stack.FreeAddr(), Dir: home.Dir,
			StopSignal: syscall.SIGTERM, ParentDeathSignal: syscall.SIGTERM,
		}
		m := &PatroniMember{Postgres: &stack.Postgres{Process: p, Password: password}, apiAddr: stack.FreeAddr()}
		config := strings.NewReplacer(
			"{name}", p.Name,
			"{etcd}", etcd.Addrs()[0],
			"{api}", m.apiAddr,
			"{addr}", p.Addr,
			"{bin}", home.Bin,
			"{dir}", home.Dir,
			"{password}", password,
		).Replace(patroniConfig)
		err = home.Write("patroni.yaml", config)
		if err != nil {
			return nil, err
		}
		home.Bin = filepath.Dir(program)
		p.Command = func() *exec.Cmd {
			return home.Command(context.Background(), "patroni", filepath.Join(home.Dir, "patroni.yaml"))
		}
		p.Ready = func(ctx context.Context) error { return m.checkHealth(ctx, "readiness") }
		err = s.Start(ctx, p)
		if err != nil {
			return nil, err
		}
		cluster.Members = append(cluster.Members, m)
	}
	_, err = cluster.AwaitRole(ctx, "synchronous")
	return cluster, err
}

// URL returns a connection string that lists all members.
func (c *PatroniCluster) URL() string {
	var addrs []string
	for _, m := range c.Members {
		addrs = append(addrs, m.Addr)
	}
	return c.Members[0].URLVia(strings.Join(addrs, ","))
}

// AwaitRole waits until a member has a role, such as "primary" or "synchronous", and returns that member.
func (c *PatroniCluster) AwaitRole(ctx context.Context, role string) (found *PatroniMember, err error) {
	err = stack.Await(ctx, "a member that is "+role, func(ctx context.Context) (err error) {
		for _, found = range c.Members {
			err = found.checkHealth(ctx, role)
			if err == nil {
				break
			}
		}
		return err
	})
	return found, err
}

// checkHealth returns nil if the member passes Patroni's health check at endpoint, such as "primary" or "readiness".
func (m *PatroniMember) checkHealth(ctx context.Context, endpoint string) error {
	if m.isFrozen.Load() {
		return errors.New("the member is frozen")
	}
	_, err := stack.HTTPGet(ctx, "http://"+m.apiAddr+"/"+endpoint)
	return err
}

// Switchover asks m, which must be the primary, to make another member the primary. Switchover returns once that member
// has the role.
func (m *PatroniMember) Switchover(ctx context.Context, to *PatroniMember) error {
	body := fmt.Sprintf(`{"leader":%q,"candidate":%q}`, m.Name, to.Name)
	url := "http://" + m.apiAddr + "/switchover"
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(body))
	if err != nil {
		return err
	}
	res, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer res.Body.Close()
	if res.StatusCode != http.StatusOK {
		return fmt.Errorf("the switchover was answered with %s", res.Status)
	}
	return nil
}

// Thaw undoes FreezeHost.
func (m *PatroniMember) Thaw() {
	m.Postgres.Thaw()
	m.isFrozen.Store(false)
}

// FreezeHost suspends the member's Patroni and all its PostgreSQL processes, until Thaw.
func (m *PatroniMember) FreezeHost(ctx context.Context) error {
	file, err := os.ReadFile(filepath.Join(m.Dir, "data", "postmaster.pid"))
	if err != nil {
		return err
	}
	firstLine, _, _ := strings.Cut(string(file), "\n")
	postmaster, err := strconv.Atoi(firstLine)
	if err != nil {
		return err
	}
	conn, err := pgx.Connect(ctx, m.URL())
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	m.isFrozen.Store(true)
	m.Freeze()
	m.FreezeChildren([]int{postmaster})
	return m.FreezeBackends(ctx, conn)
}
