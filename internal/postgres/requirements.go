package postgres

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/jackc/pgx/v5"
)

// A requirement is one check of the server's set-up.
type requirement struct {
	// sql returns what is wrong as text, or null if nothing is.
	sql string
	// message has a %s for that text.
	message string
}

// requirements are the checks for problems that no session setting can correct.
var requirements = []requirement{
	{
		sql: `SELECT nullif(current_setting('track_activities'), 'on')`,
		message: "track_activities is %s, so a stalled session could not be found, " +
			"and would keep its products locked; turn it on for shop's role",
	}, {
		sql: `SELECT string_agg(relname, ', ' ORDER BY relname) FROM pg_class
		WHERE pg_table_is_visible(oid) AND relrowsecurity AND row_security_active(oid) AND relname IN (
			'products', 'limit_groups', 'orders', 'order_items', 'movements', 'holdings', 'carried_forward',
			'idempotency_keys', 'locks', 'lock_marks',
			'event_writes', 'event_pending', 'event_batches', 'event_index', 'event_index_end', 'shop_migrations',
			'regrouped_products', 'prune_backlog', 'look_alike_keys', 'unindexed_names')`,
		message: "row security could hide rows of %s from shop; disable it there, or give shop's role BYPASSRLS",
	}, {
		// EndStalledSessions acts as the login role, so the privileges that it needs are checked for session_user.
		// The test of proargtypes skips the variant of pg_logical_emit_message that takes bytea, since shop sends text.
		sql: `SELECT string_agg(format('GRANT %s TO %I;', privilege, role), ' ') FROM (
			SELECT 'EXECUTE ON FUNCTION ' || oid::regprocedure::text, role
			FROM (VALUES ('pg_logical_emit_message', current_user), ('pg_terminate_backend', session_user))
			     AS needed (name, role)
			JOIN pg_proc ON proname = name AND pronamespace = 'pg_catalog'::regnamespace
			WHERE proargtypes[2] IS DISTINCT FROM 'bytea'::regtype AND NOT has_function_privilege(role, oid, 'EXECUTE')
			UNION ALL
			SELECT 'SELECT ON ' || name, session_user FROM unnest(ARRAY['pg_stat_activity', 'pg_locks']) AS name
			WHERE NOT has_table_privilege(session_user, name, 'SELECT')
		) AS lacking (privilege, role)`,
		message: "shop's role lacks a privilege that PostgreSQL grants to every role by default; " +
			"as a superuser in this database, run: %s",
	},
}

// CheckSetup fails if the server's or the role's configuration keeps shop from working correctly, and names every
// cause. It changes nothing.
//
// A configuration that can lose committed data causes only a warning. Such a configuration is a reasonable choice for
// trying shop out, and a failover manager may turn synchronous replication off for a while.
func (d Database) CheckSetup(ctx context.Context, log *slog.Logger) error {
	pool, err := d.BackgroundPool(minReadTimeout * 3)
	if err != nil {
		return err
	}
	defer pool.Close()
	var b pgx.Batch
	var problems []error
	for _, r := range requirements {
		b.Queue(r.sql).QueryRow(func(row pgx.Row) error {
			var problem *string
			err := row.Scan(&problem)
			if problem != nil {
				problems = append(problems, fmt.Errorf(r.message, *problem))
			}
			return err
		})
	}
	var hasFsync, hasSyncStandby bool
	b.Queue(`SELECT current_setting('fsync')::boolean, current_setting('synchronous_standby_names') <> ''`).
		QueryRow(func(row pgx.Row) error { return row.Scan(&hasFsync, &hasSyncStandby) })
	sendErr := pool.Send(ctx, &b)
	err = errors.Join(sendErr, errors.Join(problems...))
	if err != nil {
		return fmt.Errorf("PostgreSQL: %w", err)
	}
	if !hasFsync {
		log.Warn("PostgreSQL has fsync off, so a power cut can lose orders")
	}
	if len(d.hosts) > 1 && !hasSyncStandby {
		log.Warn("DATABASE_URL has several hosts and synchronous_standby_names is empty, so a failover can lose orders")
	}
	return nil
}
