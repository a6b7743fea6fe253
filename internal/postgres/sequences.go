package postgres

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
)

// sequences has each sequence, and a query for the last id that was taken from it.
var sequences = []struct{ name, lastSQL string }{
	{"movements_id_seq", `SELECT max(id) FROM movements`},
	// A prune may have removed the newest row of event_writes. The ranges in event_pending then still show its id.
	{"event_write_ids", `SELECT greatest(max(id), (SELECT max(from_id) - 1 FROM event_pending)) FROM event_writes`},
}

// AdvanceSequences sets each sequence that is behind its table to the table's highest id. This is needed after logical
// replication, which does not copy sequences. Ids would otherwise repeat, and every write with an event would fail.
func AdvanceSequences(ctx context.Context, pool *Pool) error {
	var b pgx.Batch
	// The lock serializes instances that start concurrently. Without it, one instance could set a sequence back after
	// another had already taken ids from it.
	b.Queue(`SELECT pg_advisory_xact_lock(hashtextextended(current_schema() || '.sequences', 0))`)
	for _, sequence := range sequences {
		// The subtraction gives the last id that was used: if is_called is false, last_value is still unused.
		b.Queue(fmt.Sprintf(`SELECT setval('%[1]s', last.id) FROM (%[2]s) last (id), %[1]s
			WHERE last.id > last_value - (NOT is_called)::int`, sequence.name, sequence.lastSQL))
	}
	return pool.Send(ctx, &b)
}
