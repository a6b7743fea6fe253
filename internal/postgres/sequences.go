package postgres

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
)

// sequences has each sequence, and a query for the last id that was taken from it.
var sequences = []struct{ name, lastSQL string }{
	{"movements_id_seq", `SELECT max(id) FROM movements`},
	// A prune may have removed the last write.
	{"event_write_ids", `SELECT greatest(max(id), (SELECT max(from_id) - 1 FROM event_pending)) FROM event_writes`},
}

// AdvanceSequences moves each sequence that is behind its table past the last row. Logical
// replication copies no sequences, so ids would repeat, and every write with an event would be refused.
func AdvanceSequences(ctx context.Context, pool *Pool) error {
	var b pgx.Batch
	// An instance that started at the same moment must not set a sequence back after this one has used it.
	b.Queue(`SELECT pg_advisory_xact_lock(hashtextextended(current_schema() || '.sequences', 0))`)
	for _, ids := range sequences {
		b.Queue(fmt.Sprintf(`SELECT setval('%[1]s', last.id) FROM (%[2]s) last (id), %[1]s
			WHERE last.id > last_value - (NOT is_called)::int`, ids.name, ids.lastSQL))
	}
	return pool.Send(ctx, &b)
}
