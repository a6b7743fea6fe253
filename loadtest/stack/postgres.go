package stack

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"syscall"

	"github.com/jackc/pgx/v5"
)

// Postgres is a PostgreSQL server with its default durability: fsync and synchronous commits on.
type Postgres struct {
	*Process
	// Bin is the folder of its programs, such as pg_dump.
	Bin      string
	Home     *PostgresHome
	Password string
}

// URL is the server's connection string.
func (p *Postgres) URL() string { return p.URLVia(p.Addr) }

// URLVia is the connection string for a proxy in front of the server.
func (p *Postgres) URLVia(addr string) string {
	return fmt.Sprintf("postgres://shop:%s@%s/postgres?sslmode=disable", p.Password, addr)
}

// Postgres starts a server, creating its data folder the first time.
func (s *Stack) Postgres(ctx context.Context) (*Postgres, error) {
	home, err := s.PostgresHome("postgres")
	if err != nil {
		return nil, err
	}
	password, err := home.initialize(ctx)
	if err != nil {
		return nil, err
	}
	return s.runPostgres(ctx, home, password)
}

func (s *Stack) runPostgres(ctx context.Context, home *PostgresHome, password string) (*Postgres, error) {
	pg := &Postgres{Bin: home.Bin, Home: home, Password: password}
	pg.Process = &Process{
		Name: "PostgreSQL", Addr: FreeAddr(), Dir: home.Dir,
		Quit: syscall.SIGINT, Orphan: syscall.SIGQUIT,
		Command: func() *exec.Cmd {
			// The server is not bound to ctx, because it must stop after its clients.
			return home.Command(context.Background(), "postgres", "-D", home.Path("data"), "-p", Port(pg.Addr),
				"-c", "listen_addresses=127.0.0.1", "-c", "unix_socket_directories=",
				"-c", "max_connections=600", "-c", "shared_buffers=256MB", "-c", "max_wal_size=2GB")
		},
		Ready: func(ctx context.Context) error {
			conn, err := pgx.Connect(ctx, pg.URL())
			if err != nil {
				return err
			}
			return conn.Close(ctx)
		},
	}
	return pg, s.Start(ctx, pg.Process)
}

// Exec runs one statement on a connection of its own.
func (p *Postgres) Exec(ctx context.Context, sql string) error {
	return (&Schema{URL: p.URL()}).Exec(ctx, sql)
}

// Set changes one of the server's settings, and waits until new sessions show it. value is as SHOW prints it.
// It restarts the server for a setting that needs that, as primary_conninfo does in PostgreSQL 12.
func (p *Postgres) Set(ctx context.Context, name, value string) error {
	literal := "'" + strings.ReplaceAll(value, "'", "''") + "'"
	alterErr := p.Exec(ctx, "ALTER SYSTEM SET "+name+" = "+literal)
	reloadErr := p.Exec(ctx, "SELECT pg_reload_conf()")
	if err := errors.Join(alterErr, reloadErr); err != nil {
		return err
	}
	needsRestart, err := p.queryBool(ctx, "SELECT context = 'postmaster' FROM pg_settings WHERE name = '"+name+"'")
	if needsRestart {
		p.Stop()
		err = p.Start(ctx)
	}
	if err != nil {
		return err
	}
	return p.await(ctx, name+" to change", "SELECT current_setting('"+name+"') = "+literal)
}

// await polls a query until it answers true.
func (p *Postgres) await(ctx context.Context, what, sql string) error {
	return Await(ctx, what, func(ctx context.Context) error {
		if done, err := p.queryBool(ctx, sql); err != nil || done {
			return err
		}
		return errors.New("not yet")
	})
}

// queryBool runs a query that answers true or false.
func (p *Postgres) queryBool(ctx context.Context, sql string) (answer bool, err error) {
	conn, err := pgx.Connect(ctx, p.URL())
	if err != nil {
		return false, err
	}
	defer conn.Close(ctx)
	err = conn.QueryRow(ctx, sql).Scan(&answer)
	return answer, err
}

// FreezeAll stops the server and all its backends, as if its host had vanished.
// Thaw, Kill and Stop then reach the backends too.
// Backends leave the server's process group, so FreezeAll asks the server for their ids.
func (p *Postgres) FreezeAll(ctx context.Context) error {
	conn, err := pgx.Connect(ctx, p.URL())
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	p.Freeze() // first, so that the server starts no more backends
	return p.FreezeBackends(ctx, conn)
}

// FreezeBackends stops every backend that conn can see.
func (p *Postgres) FreezeBackends(ctx context.Context, conn *pgx.Conn) error {
	rows, _ := conn.Query(ctx, `SELECT pid FROM pg_stat_activity`)
	backends, err := pgx.CollectRows(rows, pgx.RowTo[int])
	p.FreezeChildren(backends)
	return err
}

// Crash kills the server and all its backends with kill -9.
func (p *Postgres) Crash(ctx context.Context) error {
	if err := p.FreezeAll(ctx); err != nil {
		return err
	}
	p.Kill()
	return nil
}

// Recover starts a crashed server. PostgreSQL refuses to start until the last old backend has gone.
func (p *Postgres) Recover(ctx context.Context) error {
	return Await(ctx, "PostgreSQL to recover", func(context.Context) error { return p.Start(ctx) })
}
