package postgres

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
)

// A setting is one of PostgreSQL's, with an SQL expression for its value.
type setting struct{ name, value string }

func milliseconds(d time.Duration) string { return fmt.Sprintf("'%d'", d.Milliseconds()) }

// fixedPlans forces index scans, since every statement on the path of a sale is an index look-up.
// A statement that was planned while the tables were empty would otherwise scan them whole as they fill.
var fixedPlans = []setting{
	{"plan_cache_mode", "'force_generic_plan'"},
	{"enable_seqscan", "'off'"},
	{"enable_bitmapscan", "'off'"},
}

var freshPlans = setting{"plan_cache_mode", "'force_custom_plan'"}

// pinAtStartup replaces the settings that decide how text and times are written and read. pgx and the server's
// parser need them before the first statement, and poolers keep these few for each client.
//
// client_encoding is left out on purpose. checkEncoding must see the encoding under which the stored text was written.
func pinAtStartup(params map[string]string) {
	pinned := map[string]string{"DateStyle": "ISO, MDY", "TimeZone": "UTC", "standard_conforming_strings": "on"}
	for name, value := range pinned {
		maps.DeleteFunc(params, func(given, _ string) bool { return strings.EqualFold(given, name) })
		params[name] = value
	}
}

// baseSettings undo whatever the server, the database, the role or the URL has chosen that could change a result.
var baseSettings = []setting{
	// These settings decide what a statement or a value means.
	{"array_nulls", "'on'"},
	{"transform_null_equals", "'off'"},
	{"IntervalStyle", "'postgres'"},
	{"bytea_output", "'hex'"},
	{"extra_float_digits", "'1'"},
	// With row security off, a policy makes a statement fail instead of hiding rows.
	{"row_security", "'off'"},
	// A lock timeout or a unique violation must not end the session.
	{"exit_on_error", "'off'"},
	// A commit that stopped waiting for the standby says so in a warning.
	{"client_min_messages", "'warning'"},
	// A choice made for the server's other users must not let a sale be lost.
	{"synchronous_commit", `CASE WHEN current_setting('synchronous_commit') IN ('off', 'local') THEN 'on' ` +
		`ELSE current_setting('synchronous_commit') END`},
	// Each caller bounds its own waits.
	{"statement_timeout", "'0'"},
	{"lock_timeout", "'0'"},
	{"idle_in_transaction_session_timeout", "'0'"},
	{"idle_session_timeout", "'0'"},
	{"transaction_timeout", "'0'"},
}

// newerSettings are the settings that the oldest supported PostgreSQL lacks.
var newerSettings = []string{"idle_session_timeout", "transaction_timeout"}

// poolSettings are those of every pool.
func poolSettings(ttl time.Duration) []setting {
	return []setting{
		// Ends the transaction of a frozen instance, and so frees its locks.
		{"idle_in_transaction_session_timeout", milliseconds(ttl)},
		// Waits end this way because cancelling a query destroys its connection.
		{"lock_timeout", milliseconds(min(ttl/4, time.Second))},
		// The fencing check needs a new snapshot for each statement.
		{"default_transaction_isolation", "'read committed'"},
		{"jit", "'off'"},
	}
}

// setConfig returns an SQL expression that applies own, and every baseSetting that own does not override.
// The settings last for the session, or with transactionOnly for the transaction.
func setConfig(own []setting, transactionOnly bool) string {
	base := slices.DeleteFunc(slices.Clone(baseSettings), func(s setting) bool {
		return slices.ContainsFunc(own, func(o setting) bool { return o.name == s.name })
	})
	var calls []string
	for _, s := range slices.Concat(base, own) {
		call := fmt.Sprintf("set_config('%s', %s, %t)", s.name, s.value, transactionOnly)
		if slices.Contains(newerSettings, s.name) {
			call = fmt.Sprintf("CASE WHEN current_setting('%s', true) IS NOT NULL THEN %s END", s.name, call)
		}
		calls = append(calls, call)
	}
	return "concat(" + strings.Join(calls, ", ") + ")"
}

// A server is what a transaction behind a pooler has found out about where it ran.
type server struct {
	started  string
	readOnly bool
}

// forPooler returns b with the pool's settings at the start of each transaction. A pooler gives every
// transaction to any of its sessions, so a session's settings would be lost, and would affect other clients.
// open says that an earlier batch left a transaction open. ran is filled in as the answers arrive.
func (p *Pool) forPooler(b *pgx.Batch, open bool, ran *server) *pgx.Batch {
	var out pgx.Batch
	begin := func(q *pgx.QueuedQuery) {
		out.QueuedQueries = append(out.QueuedQueries, q)
		if !strings.Contains(strings.ToUpper(q.SQL), "ISOLATION") {
			out.Queue(`SET TRANSACTION ISOLATION LEVEL READ COMMITTED`)
		}
		out.Queue(p.transactionSQL).QueryRow(func(row pgx.Row) error {
			return row.Scan(&ran.started, &ran.readOnly, nil)
		})
	}
	implicit := false // the open transaction is one that b did not ask for
	for _, q := range b.QueuedQueries {
		switch {
		case startsWith(q.SQL, "BEGIN"):
			if !open {
				begin(q)
			}
			open, implicit = true, false
			continue
		case startsWith(q.SQL, "COMMIT"), startsWith(q.SQL, "ROLLBACK") && !startsWith(q.SQL, "ROLLBACK TO"):
			open, implicit = false, false
		case !open:
			begin(&pgx.QueuedQuery{SQL: `BEGIN ISOLATION LEVEL READ COMMITTED`})
			open, implicit = true, true
		}
		out.QueuedQueries = append(out.QueuedQueries, q)
	}
	if implicit {
		out.Queue(`COMMIT`)
	}
	return &out
}

func startsWith(sql, words string) bool {
	sql = strings.TrimSpace(sql)
	return len(sql) >= len(words) && strings.EqualFold(sql[:len(words)], words)
}
