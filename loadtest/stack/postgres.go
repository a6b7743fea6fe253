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
	// Bin is the folder of the server's programs, such as pg_dump.
	Bin      string
	Home     *PostgresHome
	Password string
}

// URL returns the server's connection string.
func (p *Postgres) URL() string { return p.URLVia(p.Addr) }

// URLVia returns the connection string with addr, such as a proxy's, in place of the server's address.
func (p *Postgres) URLVia(addr string) string {
	return fmt.Sprintf("postgres://shop:%s@%s/postgres?sslmode=disable", p.Password, addr)
}

// Postgres starts a server, and first creates its data folder if there is none.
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
		Name:              "PostgreSQL",
		Addr:              FreeAddr(),
		Dir:               home.Dir,
		StopSignal:        syscall.SIGINT,  // fast shutdown
		ParentDeathSignal: syscall.SIGQUIT, // immediate shutdown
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

// SetParameter changes a configuration parameter, and waits until new sessions see the change. The new value must be
// spelled as SHOW prints it. The server is restarted if the parameter requires that, as primary_conninfo does in
// PostgreSQL 12.
func (p *Postgres) SetParameter(ctx context.Context, name, value string) error {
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
	return p.awaitTrue(ctx, name+" to change", "SELECT current_setting('"+name+"') = "+literal)
}

// awaitTrue polls a query until it returns true.
func (p *Postgres) awaitTrue(ctx context.Context, what, sql string) error {
	return Await(ctx, what, func(ctx context.Context) error {
		isTrue, err := p.queryBool(ctx, sql)
		if err != nil || isTrue {
			return err
		}
		return errors.New("the query still returns false")
	})
}

// queryBool runs a query that returns one boolean.
func (p *Postgres) queryBool(ctx context.Context, sql string) (answer bool, err error) {
	conn, err := pgx.Connect(ctx, p.URL())
	if err != nil {
		return false, err
	}
	defer conn.Close(ctx)
	err = conn.QueryRow(ctx, sql).Scan(&answer)
	return answer, err
}

// FreezeAll suspends the postmaster and all its backends with SIGSTOP, so that the server's host appears to be
// unreachable. A later Thaw, Kill or Stop applies to the backends too.
//
// Each backend has its own process group, so FreezeAll queries their process IDs and signals each one.
func (p *Postgres) FreezeAll(ctx context.Context) error {
	conn, err := pgx.Connect(ctx, p.URL())
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	p.Freeze() // first, so that the server starts no more backends
	return p.FreezeBackends(ctx, conn)
}

// FreezeBackends suspends every backend that conn sees in pg_stat_activity.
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

// Recover starts a crashed server. It retries, because PostgreSQL refuses to start until all the old backends have
// exited.
func (p *Postgres) Recover(ctx context.Context) error {
	return Await(ctx, "PostgreSQL to recover", func(context.Context) error { return p.Start(ctx) })
}
