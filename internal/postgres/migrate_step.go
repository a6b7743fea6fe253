package postgres

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"shop/migrations"
)

// Starters take turns by an advisory lock that ends with its transaction, as a pooler
// requires. The server ends that transaction once its client has been silent for this long.
const silentStarter = 5 * time.Second

var errTurnTaken = errors.New("another starter is migrating")

// step applies the first of the pending migrations, or all of them to an empty schema.
func (m migrator) step(ctx context.Context, from schemaState, pending []migrations.Migration) error {
	defer m.rollBack(ctx)
	if err := m.takeTurn(ctx, from); err != nil {
		return err
	}
	if now, err := m.readSchema(ctx); err != nil || now != from {
		return err
	}
	if from.version == 0 {
		return m.commit(ctx, wholeSchema(pending), pending[len(pending)-1].Version)
	}
	next := pending[0]
	m.log.Info("migrating", "migration", next.Name)
	if !next.Concurrent {
		return m.commit(ctx, next.SQL, next.Version)
	}
	if err := m.runConcurrently(ctx, next); err != nil {
		return err
	}
	return m.commit(ctx, "", next.Version)
}

// takeTurn opens a transaction that holds the turn. It never waits for it, because a
// waiting statement would hold up the index that the other starter is building.
func (m migrator) takeTurn(ctx context.Context, s schemaState) error {
	ctx, cancel := context.WithTimeout(ctx, shortQuery)
	defer cancel()
	_, err := m.conn.Exec(ctx, fmt.Sprintf(`BEGIN ISOLATION LEVEL READ COMMITTED;
		SET LOCAL idle_in_transaction_session_timeout = %d; SET LOCAL statement_timeout = 0; SET LOCAL lock_timeout = '400ms'`,
		silentStarter.Milliseconds()))
	if err != nil {
		return err
	}
	var ours bool
	err = m.conn.QueryRow(ctx, `
		SELECT CASE WHEN pg_try_advisory_xact_lock(hashtextextended(current_schema() || '.shop_migrations', 0))
		            THEN @version > 0 OR pg_try_advisory_xact_lock(@first) ELSE false END`,
		pgx.NamedArgs{"version": int64(s.version), "first": firstReleaseLock(s)}).Scan(&ours)
	if err == nil && !ours {
		return errTurnTaken
	}
	return err
}

// firstReleaseLock is the advisory lock under which 54d1638 migrates, as golang-migrate computes it. That
// release changes only an empty schema, and keeps the lock when it freezes, so it is taken for nothing else.
func firstReleaseLock(s schemaState) int64 {
	const salt = 1486364155
	return int64(crc32.ChecksumIEEE([]byte(s.name+"\x00shop_migrations\x00"+s.database)) * salt)
}

// wholeSchema joins all migrations into one transaction. Nobody uses the tables yet, and
// a concurrent index build would wait for every long query in the database.
func wholeSchema(all []migrations.Migration) string {
	parts := []string{`CREATE TABLE IF NOT EXISTS shop_migrations (version bigint PRIMARY KEY, dirty boolean NOT NULL)`}
	for _, migration := range all {
		parts = append(parts, strings.ReplaceAll(migration.SQL, "INDEX CONCURRENTLY", "INDEX"))
	}
	return strings.Join(parts, "\n;")
}

// commit sends the SQL, its version and the COMMIT as one message. The server
// then needs nothing more from us, so a starter that freezes holds no table.
func (m migrator) commit(ctx context.Context, sql string, version uint) error {
	sql += fmt.Sprintf(`
		; DELETE FROM shop_migrations; INSERT INTO shop_migrations (version, dirty) VALUES (%d, false); COMMIT`, version)
	return whileAnswering(ctx, m.awaitPrimary, func(ctx context.Context) error {
		_, err := m.conn.Exec(ctx, sql)
		return err
	})
}

// awaitPrimary returns once a primary answers. If that is another server by now, the search closes our connection.
func (m migrator) awaitPrimary(ctx context.Context) error {
	for {
		err := m.database.locator.find(ctx, m.database.hosts).err
		if err == nil || !pause(ctx, time.Second) {
			return err
		}
	}
}

// runConcurrently runs a migration on a second connection, while the first keeps the turn by staying in touch.
func (m migrator) runConcurrently(ctx context.Context, migration migrations.Migration) error {
	// The server keeps the snapshot of the extended protocol's last query until another query replaces it.
	// An index build waits for older snapshots, and so would wait for ever on the transaction that holds its own turn.
	bounded, cancel := context.WithTimeout(ctx, shortQuery)
	defer cancel()
	if err := m.conn.PgConn().Exec(bounded, `SELECT`).Close(); err != nil {
		return err
	}
	stayInTouch := func(ctx context.Context) error {
		m.log.Info("an index is being built or dropped, which waits for older transactions to end", "migration", migration.Name)
		return m.conn.Ping(ctx)
	}
	return whileAnswering(ctx, stayInTouch, func(ctx context.Context) error { return m.runEach(ctx, migration.SQL) })
}

// whileAnswering lets work take as long as it needs, provided that the server keeps answering check.
// A migration can rightly take an hour, so no deadline of its own would tell it from a silent server.
func whileAnswering(ctx context.Context, check, work func(context.Context) error) error {
	working, stop := context.WithCancel(ctx)
	defer stop()
	done := make(chan error, 1)
	go func() { done <- work(working) }()
	for {
		select {
		case err := <-done:
			return err
		case <-time.After(silentStarter / 3):
		}
		bounded, cancel := context.WithTimeout(ctx, shortQuery)
		err := check(bounded)
		cancel()
		if err != nil {
			stop()
			if <-done == nil {
				return nil
			}
			return fmt.Errorf("lost touch with PostgreSQL: %w", err)
		}
	}
}

func (m migrator) runEach(ctx context.Context, statements string) error {
	conn, err := m.database.Connect(ctx)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	for statement := range strings.SplitSeq(statements, ";\n") {
		if _, err := conn.Exec(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}

func (m migrator) rollBack(ctx context.Context) {
	if m.conn.PgConn().TxStatus() != 'I' {
		ctx, cancel := context.WithTimeout(ctx, shortQuery)
		defer cancel()
		_, _ = m.conn.Exec(ctx, `ROLLBACK`) // if it fails, so does the next query
	}
}
