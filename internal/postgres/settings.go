package postgres

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
)

// A setting is a PostgreSQL configuration parameter. Its value is an SQL expression.
type setting struct{ name, value string }

func milliseconds(d time.Duration) string { return fmt.Sprintf("'%d'", d.Milliseconds()) }

// indexPlanSettings make PostgreSQL plan each statement once, with index scans, since every statement on the path of a
// sale is an index lookup. Otherwise a statement that was planned while the tables were empty would keep using
// sequential scans as they grow.
var indexPlanSettings = []setting{
	{"plan_cache_mode", "'force_generic_plan'"},
	{"enable_seqscan", "'off'"},
	{"enable_bitmapscan", "'off'"},
}

// customPlanSetting makes PostgreSQL plan each execution for its actual arguments.
var customPlanSetting = setting{"plan_cache_mode", "'force_custom_plan'"}

// overrideStartupParams sets the parameters that determine how text and times are formatted and parsed. They are sent
// when connecting, because pgx and the server's parser need them before the first statement. Poolers track these
// particular parameters for each client.
//
// client_encoding is left out on purpose. checkEncoding must see the encoding under which the stored text was written.
func overrideStartupParams(params map[string]string) {
	pinned := map[string]string{"DateStyle": "ISO, MDY", "TimeZone": "UTC", "standard_conforming_strings": "on"}
	for name, value := range pinned {
		maps.DeleteFunc(params, func(given, _ string) bool { return strings.EqualFold(given, name) })
		params[name] = value
	}
}

// baseSettings override inherited settings that could change a result, whether they come from the server, the
// database, the role or the URL.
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
	// connState.onNotice needs to receive warnings.
	{"client_min_messages", "'warning'"},
	// Commits must be durable, even if the server's default for its other users is weaker.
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

// poolSettings returns the settings that all pools share.
func poolSettings(ttl time.Duration) []setting {
	return []setting{
		// This timeout ends the transaction of a frozen instance, which releases its locks.
		{"idle_in_transaction_session_timeout", milliseconds(ttl)},
		// The server must end a wait for a lock, because cancelling a query from the client closes the connection.
		{"lock_timeout", milliseconds(min(ttl/4, time.Second))},
		// The fencing check needs a new snapshot for each statement.
		{"default_transaction_isolation", "'read committed'"},
		{"jit", "'off'"},
	}
}

// A settingScope says how long a setting lasts. Its value is the argument is_local of set_config.
type settingScope bool

const (
	forSession     settingScope = false
	forTransaction settingScope = true
)

// setConfigSQL returns an SQL expression that applies baseSettings and the given settings. Where both have the same
// name, the given setting wins.
func setConfigSQL(scope settingScope, settings []setting) string {
	isOverridden := func(base setting) bool {
		return slices.ContainsFunc(settings, func(s setting) bool { return s.name == base.name })
	}
	base := slices.DeleteFunc(slices.Clone(baseSettings), isOverridden)
	var calls []string
	for _, s := range slices.Concat(base, settings) {
		call := fmt.Sprintf("set_config('%s', %s, %t)", s.name, s.value, scope)
		if slices.Contains(newerSettings, s.name) {
			call = fmt.Sprintf("CASE WHEN current_setting('%s', true) IS NOT NULL THEN %s END", s.name, call)
		}
		calls = append(calls, call)
	}
	return "concat(" + strings.Join(calls, ", ") + ")"
}

// A serverInfo describes the server on which a transaction behind a pooler ran.
type serverInfo struct {
	startTime string
	readOnly  bool
}

// withTransactionSettings returns a copy of b that applies the pool's settings at the start of each transaction. A
// pooler may run each transaction in a different session, so session settings would be lost, and would affect other
// clients. Statements outside a transaction are wrapped in BEGIN and COMMIT.
//
// inTransaction says that an earlier batch left a transaction open. Sending the returned batch fills in server.
func (p *Pool) withTransactionSettings(b *pgx.Batch, inTransaction bool, server *serverInfo) *pgx.Batch {
	var out pgx.Batch
	begin := func(q *pgx.QueuedQuery) {
		out.QueuedQueries = append(out.QueuedQueries, q)
		if !strings.Contains(strings.ToUpper(q.SQL), "ISOLATION") {
			out.Queue(`SET TRANSACTION ISOLATION LEVEL READ COMMITTED`)
		}
		out.Queue(p.transactionSQL).QueryRow(func(row pgx.Row) error {
			return row.Scan(&server.startTime, &server.readOnly, nil)
		})
	}
	needsCommit := false // This function began the open transaction, and so must also commit it.
	for _, q := range b.QueuedQueries {
		switch {
		case startsWith(q.SQL, "BEGIN"):
			if !inTransaction {
				begin(q)
			}
			inTransaction, needsCommit = true, false
			continue
		case startsWith(q.SQL, "COMMIT"), startsWith(q.SQL, "ROLLBACK") && !startsWith(q.SQL, "ROLLBACK TO"):
			inTransaction, needsCommit = false, false
		case !inTransaction:
			begin(&pgx.QueuedQuery{SQL: `BEGIN ISOLATION LEVEL READ COMMITTED`})
			inTransaction, needsCommit = true, true
		}
		out.QueuedQueries = append(out.QueuedQueries, q)
	}
	if needsCommit {
		out.Queue(`COMMIT`)
	}
	return &out
}

func startsWith(sql, words string) bool {
	sql = strings.TrimSpace(sql)
	return len(sql) >= len(words) && strings.EqualFold(sql[:len(words)], words)
}
