package stack

import (
	"context"
	"fmt"
	"os/exec"
	"syscall"

	"github.com/jackc/pgx/v5"
)

// Postgres is a PostgreSQL server with its default durability: fsync and synchronous commits on.
type Postgres struct {
	*Process
	password string
}

// URL is the server's connection string.
func (p *Postgres) URL() string { return p.URLVia(p.Addr) }

// URLVia is the connection string for a proxy in front of the server.
func (p *Postgres) URLVia(addr string) string {
	return fmt.Sprintf("postgres://shop:%s@%s/postgres?sslmode=disable", p.password, addr)
}

// Postgres starts a server, creating its data folder the first time.
func (s *Stack) Postgres(ctx context.Context) (*Postgres, error) {
	bin, err := postgresBin()
	if err != nil {
		return nil, err
	}
	dir, err := s.folder("postgres")
	if err != nil {
		return nil, err
	}
	home, err := openPostgresHome(bin, dir)
	if err != nil {
		return nil, err
	}
	password, err := home.initialize(ctx)
	if err != nil {
		return nil, err
	}
	pg := &Postgres{password: password}
	pg.Process = &Process{
		Name: "PostgreSQL", Addr: FreeAddr(), dir: dir,
		quit: syscall.SIGINT, orphan: syscall.SIGQUIT,
		command: func() *exec.Cmd {
			// Not bound to ctx: Stop ends it, after its clients.
			return home.command(context.Background(), "postgres", "-D", home.path("data"), "-p", port(pg.Addr),
				"-c", "listen_addresses=127.0.0.1", "-c", "unix_socket_directories=",
				"-c", "max_connections=300", "-c", "shared_buffers=256MB", "-c", "max_wal_size=2GB")
		},
		ready: func(ctx context.Context) error {
			conn, err := pgx.Connect(ctx, pg.URL())
			if err != nil {
				return err
			}
			return conn.Close(ctx)
		},
	}
	return pg, s.start(ctx, pg.Process)
}

// Crash kills the server and all its backends with kill -9. Backends leave the
// server's process group, so it is asked for their ids first.
func (p *Postgres) Crash(ctx context.Context) error {
	conn, err := pgx.Connect(ctx, p.URL())
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	rows, _ := conn.Query(ctx, `SELECT pid FROM pg_stat_activity`)
	backends, err := pgx.CollectRows(rows, pgx.RowTo[int])
	if err != nil {
		return err
	}
	p.Freeze() // or it would begin its own recovery
	for _, pid := range backends {
		_ = syscall.Kill(pid, syscall.SIGKILL)
	}
	p.Kill()
	return nil
}

// Recover starts a crashed server. It refuses to start until the last old backend has gone.
func (p *Postgres) Recover(ctx context.Context) error {
	return Await(ctx, "PostgreSQL to recover", func(context.Context) error { return p.Start(ctx) })
}
