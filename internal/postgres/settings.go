package postgres

import (
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
)

// A setting is one of PostgreSQL's, with an SQL expression for its value.
type setting struct{ name, value string }

func milliseconds(d time.Duration) string { return fmt.Sprintf("'%d'", d.Milliseconds()) }

// Every statement on the path of a sale is an index look-up. Planned once while
// the tables were empty, it would scan them whole just as they fill.
var fixedPlans = []setting{{"plan_cache_mode", "'force_generic_plan'"}, {"enable_seqscan", "'off'"}, {"enable_bitmapscan", "'off'"}}

var freshPlans = setting{"plan_cache_mode", "'force_custom_plan'"}

// commonSettings are those of every pool.
func (d Database) commonSettings(ttl time.Duration) []setting {
	settings := []setting{
		// Ends a frozen holder.
		{"idle_in_transaction_session_timeout", milliseconds(ttl)},
		// Waits end this way because cancelling a query destroys its connection.
		{"lock_timeout", milliseconds(min(ttl/4, time.Second))},
		// The fence needs a new snapshot for each statement.
		{"default_transaction_isolation", "'read committed'"},
		// A commit that stopped waiting for the standby says so in a warning.
		{"client_min_messages", "'warning'"},
		{"jit", "'off'"},
	}
	if params := d.config.ConnConfig.RuntimeParams; params["synchronous_commit"] == "" && !strings.Contains(params["options"], "synchronous_commit") {
		// A default chosen for the server's other users must not let a sale be lost.
		settings = append(settings, setting{"synchronous_commit", `CASE WHEN current_setting('synchronous_commit') IN ('off', 'local')
			THEN 'on' ELSE current_setting('synchronous_commit') END`})
	}
	return settings
}

// setConfig is a select list that applies the settings, to the session or to the transaction alone.
func setConfig(settings []setting, transactionOnly bool) string {
	calls := make([]string, len(settings))
	for i, s := range settings {
		calls[i] = fmt.Sprintf("set_config('%s', %s, %t)", s.name, s.value, transactionOnly)
	}
	return strings.Join(calls, " || ")
}

// A server is what a transaction behind a pooler has found out about where it ran.
type server struct {
	started  string
	readOnly bool
}

// forPooler returns b with the pool's settings at the start of each transaction. A pooler gives every
// transaction to any of its sessions, so settings of a session would be missed by us and felt by others.
// open says that an earlier batch left a transaction open. ran is filled in as the answers arrive.
func (p *Pool) forPooler(b *pgx.Batch, open bool, ran *server) *pgx.Batch {
	var out pgx.Batch
	begin := func(q *pgx.QueuedQuery) {
		out.QueuedQueries = append(out.QueuedQueries, q)
		if !strings.Contains(strings.ToUpper(q.SQL), "ISOLATION") {
			out.Queue(`SET TRANSACTION ISOLATION LEVEL READ COMMITTED`)
		}
		out.Queue(p.transactionSQL).QueryRow(func(row pgx.Row) error { return row.Scan(&ran.started, &ran.readOnly, nil) })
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
