package stack

import (
	"context"
	"fmt"
	"syscall"
)

// Replication says whether a primary's commits wait for its standby.
type Replication int

// The kinds of replication.
const (
	Synchronous Replication = iota
	Asynchronous
)

// A PostgresPair is a primary and a standby that streams from it. The fields keep their names after a promotion.
type PostgresPair struct {
	Primary, Standby *Postgres
}

// URL names both servers, the primary first.
func (p *PostgresPair) URL() string { return p.Primary.URLVia(p.Primary.Addr + "," + p.Standby.Addr) }

// PostgresPair starts a primary, copies it with pg_basebackup, and waits until the copy streams.
// It needs a temporary stack.
func (s *Stack) PostgresPair(ctx context.Context, replication Replication) (*PostgresPair, error) {
	primary, err := s.Postgres(ctx)
	if err != nil {
		return nil, err
	}
	home, err := s.PostgresHome("standby")
	if err != nil {
		return nil, err
	}
	// The slot keeps the log that a standby misses while it is detached.
	backup := home.Command(ctx, "pg_basebackup", "--dbname", primary.URL(), "--pgdata", home.Path("data"),
		"--write-recovery-conf", "--create-slot", "--slot=standby", "--checkpoint=fast", "--no-sync")
	superviseChild(backup, syscall.SIGKILL)
	if out, err := backup.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("pg_basebackup: %w\n%s", err, out)
	}
	standby, err := s.runPostgres(ctx, home, primary.Password)
	if err != nil {
		return nil, err
	}

	pair := &PostgresPair{Primary: primary, Standby: standby}
	state := "async"
	if replication == Synchronous {
		// Set after the copy, or the standby would wait for a standby of its own once promoted.
		if err := primary.Set(ctx, "synchronous_standby_names", "*"); err != nil {
			return nil, err
		}
		state = "sync"
	}
	return pair, primary.await(ctx, "the standby to stream",
		`SELECT EXISTS (SELECT FROM pg_stat_replication WHERE state = 'streaming' AND sync_state = '`+state+`')`)
}

// Detach lets the standby catch up and then stops its stream. From then on a
// synchronous primary's commits wait, and an asynchronous primary's standby lags.
func (p *PostgresPair) Detach(ctx context.Context) error {
	// The end of the log is read only once, because under load it moves ahead of the standby.
	conn, err := Connect(ctx, p.Primary.URL())
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	var end string
	if err := conn.QueryRow(ctx, `SELECT pg_current_wal_flush_lsn()::text`).Scan(&end); err != nil {
		return err
	}
	caughtUp := `SELECT pg_last_wal_receive_lsn() >= '` + end + `'`
	if err := p.Standby.await(ctx, "the standby to catch up", caughtUp); err != nil {
		return err
	}
	if err := p.Standby.Set(ctx, "primary_conninfo", ""); err != nil {
		return err
	}
	return p.Primary.await(ctx, "the stream to stop", `SELECT NOT EXISTS (SELECT FROM pg_stat_replication)`)
}

// Attach undoes Detach.
func (p *PostgresPair) Attach(ctx context.Context) error {
	if err := p.Standby.Set(ctx, "primary_conninfo", p.Primary.URL()); err != nil {
		return err
	}
	const streaming = `SELECT EXISTS (SELECT FROM pg_stat_replication WHERE state = 'streaming')`
	return p.Primary.await(ctx, "the standby to stream", streaming)
}

// Promote makes the standby a primary, and waits until it takes writes. It does nothing to the old primary.
func (p *PostgresPair) Promote(ctx context.Context) error {
	if err := p.Standby.Exec(ctx, `SELECT pg_promote(wait => false)`); err != nil {
		return err
	}
	return p.Standby.await(ctx, "the promotion", `SELECT NOT pg_is_in_recovery()`)
}
