package stacktest

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"shop/loadtest/stack"
)

// PgBouncer starts a pooler in transaction mode in front of all of pg's databases. To connect through the pooler, pass
// its address to pg.URLVia. The given lines are added to the [pgbouncer] section of the pooler's configuration.
//
// The pooler resets the session after every transaction, so that code that relies on session state always fails,
// instead of only sometimes.
func PgBouncer(ctx context.Context, s *stack.Stack, pg *stack.Postgres, lines ...string) (*stack.Process, error) {
	program, err := exec.LookPath("pgbouncer")
	if err != nil {
		program, err = exec.LookPath("/usr/sbin/pgbouncer") // not on an ordinary user's PATH on Debian
		if err != nil {
			return nil, stack.NewMissingError("PgBouncer", "pgbouncer", "pgbouncer")
		}
	}
	home, err := s.PostgresHome("pgbouncer") // PgBouncer also refuses to run as root
	if err != nil {
		return nil, err
	}
	home.Bin = filepath.Dir(program)
	p := &stack.Process{Name: "PgBouncer", Addr: stack.FreeAddr(), Dir: home.Dir, StopSignal: syscall.SIGQUIT}
	config := fmt.Sprintf(`[databases]
* = host=127.0.0.1 port=%s
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %s
unix_socket_dir =
auth_type = plain
auth_file = %s
pool_mode = transaction
max_client_conn = 500
server_reset_query_always = 1
server_login_retry = 1
`, stack.Port(pg.Addr), stack.Port(p.Addr), home.Path("users"))
	config += strings.Join(lines, "\n") + "\n"
	err = errors.Join(home.Write("config", config), home.Write("users", fmt.Sprintf("%q %q\n", "shop", pg.Password)))
	if err != nil {
		return nil, err
	}
	p.Command = func() *exec.Cmd { return home.Command(context.Background(), "pgbouncer", home.Path("config")) }
	p.Ready = (&stack.Schema{URL: pg.URLVia(p.Addr)}).Ping
	return p, s.Start(ctx, p)
}
