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

// A PostgresPair is a primary and a standby that streams from it. A promotion does not swap the fields.
type PostgresPair struct {
	Primary, Standby *Postgres
}

// URL returns a connection string that lists both servers, the primary first.
func (p *PostgresPair) URL() string { return p.Primary.URLVia(p.Primary.Addr + "," + p.Standby.Addr) }

// PostgresPair starts a primary, makes a standby from it with pg_basebackup, and waits until the standby is streaming.
// The stack must come from NewTemp.
func (s *Stack) PostgresPair(ctx context.Context, replication Replication) (*PostgresPair, error) {
	primary, err := s.Postgres(ctx)
	if err != nil {
		return nil, err
	}
	home, err := s.PostgresHome("standby")
	if err != nil {
		return nil, err
	}
	// The replication slot retains the WAL that the standby misses while it is detached.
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
		// This is set after the backup. Otherwise the standby would inherit the setting, and once promoted it would
		// wait for a standby of its own.
		if err := primary.SetParameter(ctx, "synchronous_standby_names", "*"); err != nil {
			return nil, err
		}
		state = "sync"
	}
	return pair, primary.awaitTrue(ctx, "the standby to stream",
		`SELECT EXISTS (SELECT FROM pg_stat_replication WHERE state = 'streaming' AND sync_state = '`+state+`')`)
}

// DetachStandby lets the standby catch up, and then stops replication. From then on, commits block if replication is
// synchronous, and the standby falls behind if it is asynchronous.
func (p *PostgresPair) DetachStandby(ctx context.Context) error {
	// The primary's WAL position is read only once, because under load the standby might never reach the latest one.
	conn, err := Connect(ctx, p.Primary.URL())
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	var flushedLSN string
	if err := conn.QueryRow(ctx, `SELECT pg_current_wal_flush_lsn()::text`).Scan(&flushedLSN); err != nil {
		return err
	}
	caughtUp := `SELECT pg_last_wal_receive_lsn() >= '` + flushedLSN + `'`
	if err := p.Standby.awaitTrue(ctx, "the standby to catch up", caughtUp); err != nil {
		return err
	}
	if err := p.Standby.SetParameter(ctx, "primary_conninfo", ""); err != nil {
		return err
	}
	return p.Primary.awaitTrue(ctx, "the stream to stop", `SELECT NOT EXISTS (SELECT FROM pg_stat_replication)`)
}

// AttachStandby undoes DetachStandby.
func (p *PostgresPair) AttachStandby(ctx context.Context) error {
	if err := p.Standby.SetParameter(ctx, "primary_conninfo", p.Primary.URL()); err != nil {
		return err
	}
	const streaming = `SELECT EXISTS (SELECT FROM pg_stat_replication WHERE state = 'streaming')`
	return p.Primary.awaitTrue(ctx, "the standby to stream", streaming)
}

// Promote makes the standby a primary, and waits until it takes writes. It does nothing to the old primary.
func (p *PostgresPair) Promote(ctx context.Context) error {
	if err := p.Standby.Exec(ctx, `SELECT pg_promote(wait => false)`); err != nil {
		return err
	}
	return p.Standby.awaitTrue(ctx, "the promotion", `SELECT NOT pg_is_in_recovery()`)
}
