package feed

import (
	"bytes"
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
)

// A Page is a run of events.
type Page struct {
	// Events are JSON objects with commas between them. They are put together from the stored
	// text, since decoding and encoding every event of a sale would cost that sale its processor.
	Events []byte
	// Next is where the following page starts.
	Next  Cursor
	count int
}

// Each query below goes batch by batch along an index and stops at its LIMIT, so the length of the history does not
// matter. OFFSET 0 has a batch's events fetched once, and not again for each of them.
const (
	batchSQL = `SELECT position, at, position - cardinality(events) AS before, events FROM event_batches`

	pageSQL = `
		SELECT before + n, at, event
		FROM (` + batchSQL + ` WHERE position > @after AND position <= @end ORDER BY position OFFSET 0) b,
		     unnest(events) WITH ORDINALITY AS e (event, n)
		WHERE before + n > @after
		ORDER BY position LIMIT @limit`

	// The batches that name the product come from the index, and past its end from a scan of at most a span or so.
	// The first may have no event past the cursor, so one more is read. strpos saves parsing the events of other products.
	productPageSQL = `
		WITH naming AS (
			(SELECT batch FROM event_index, unnest(positions) AS batch
			 WHERE sku = @sku::text AND position > @after AND batch > @after AND batch >= (SELECT min(position) FROM event_batches)
			 ORDER BY position LIMIT @limit + 1)
			UNION ALL
			(SELECT position FROM event_batches
			 WHERE position > greatest(@after, (SELECT position FROM event_index_end)) AND @sku::text = ANY (skus) ORDER BY position LIMIT @limit + 1)
		)
		SELECT before + n, at, event
		FROM (SELECT batch FROM naming WHERE batch <= @end ORDER BY batch OFFSET 0) batches,
		     LATERAL (` + batchSQL + ` WHERE position = batch OFFSET 0) b,
		     unnest(events) WITH ORDINALITY AS e (event, n)
		WHERE before + n > @after AND CASE WHEN strpos(event, (SELECT to_json(@sku::text)::text)) > 0
		      THEN event::jsonb -> 'changes' @> (SELECT jsonb_build_array(jsonb_build_object('sku', @sku::text))) END
		ORDER BY batch LIMIT @limit`

	// The cursor's batch has its time. If that batch begins later than the cursor, the events between them have been pruned.
	cursorSQL = `SELECT at, position - cardinality(events) > @after FROM event_batches WHERE position >= @after ORDER BY position LIMIT 1`
)

// fill adds the events up to the round's end, as far as there is room.
func (f *Feed) fill(ctx context.Context, p *Page, q Query, r *round) error {
	from := p.Next
	if from.Position >= r.end.Position {
		return nil
	}
	if q.SKU != "" && r.skus != nil && from == r.start && !r.skus[q.SKU] {
		p.Next = r.end
		return nil
	}

	before := *p
	var b pgx.Batch
	var at time.Time
	var pruned bool
	sql, args := pageSQL, pgx.NamedArgs{"after": from.Position, "end": r.end.Position, "limit": q.Limit - p.count, "sku": q.SKU}
	if q.SKU != "" {
		sql = productPageSQL
	}
	b.Queue(sql, args).Query(p.addAll)
	b.Queue(cursorSQL, args).Query(func(rows pgx.Rows) error { // last, so that it sees any prune that the page has
		_, err := pgx.ForEachRow(rows, []any{&at, &pruned}, func() error { return nil })
		return err
	})
	switch err := f.send(ctx, &b); {
	case err != nil:
		return fmt.Errorf("PostgreSQL: %w", err)
	case from == Cursor{} && !pruned:
	case pruned && q.FromOldest && before.count == 0: // the page still begins wherever the prune has left the feed
	case pruned && q.FromOldest: // a prune came between two fills, and the next page will say so
		*p = before
		return nil
	case pruned:
		return ErrPruned
	case at.UnixMicro() != from.Micros:
		return ErrCursor
	}
	if p.count < q.Limit {
		p.Next = r.end
	}
	return nil
}

// send lets the query finish if the reader hangs up, since cancelling would destroy the connection.
func (f *Feed) send(ctx context.Context, b *pgx.Batch) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	conn, err := f.readers.Acquire(ctx)
	if err != nil {
		return err
	}
	defer conn.Release()
	return conn.Send(ctx, b)
}

func (p *Page) addAll(rows pgx.Rows) error {
	var id int64
	var at time.Time
	var stored pgtype.DriverBytes
	_, err := pgx.ForEachRow(rows, []any{&id, &at, &stored}, func() error {
		p.add(id, at, stored)
		return nil
	})
	return err
}

// optionalMembers are left out of a stored event that has none, and shown as null.
// The text of a value cannot be mistaken for one, because its quotes are escaped.
var optionalMembers = [][]byte{[]byte(`,"order_id":`), []byte(`,"reason":`), []byte(`,"reference":`)}

func (p *Page) add(id int64, at time.Time, stored []byte) {
	text := p.Events
	if p.count > 0 {
		text = append(text, ',')
	}
	text = strconv.AppendInt(append(text, `{"id":`...), id, 10)
	text = at.UTC().AppendFormat(append(text, `,"at":"`...), time.RFC3339Nano)
	text = append(append(text, `",`...), stored[1:len(stored)-1]...)
	for _, member := range optionalMembers {
		if !bytes.Contains(stored, member) {
			text = append(append(text, member...), "null"...)
		}
	}
	text = append(text, '}')
	p.Events, p.Next = text, Cursor{Position: id, Micros: at.UnixMicro()}
	p.count++
}
