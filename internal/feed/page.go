package feed

import (
	"bytes"
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"shop/internal/postgres"
)

// pageBytes ends a page: the event that brings the stored text to this size is its last.
const pageBytes = 1_000_000

// A Page is a run of events. Readers may share a Page, so no reader may change it.
type Page struct {
	// Events are JSON objects with commas between them. They are put together from the stored
	// text, since decoding and encoding every event would take processor time from the sale.
	Events []byte
	// Next is where the following page starts.
	Next Cursor

	count, storedBytes int
	// full says that a limit ended the page, and not the end of the feed.
	full bool
}

// Each query below goes batch by batch along an index and stops at its LIMIT, so the length of the history does not
// matter. OFFSET 0 makes it look up the batches' writes one by one.
const (
	eventsOfBatchSQL = `
		LATERAL (SELECT events FROM event_writes WHERE id = write_id OFFSET 0) w,
		unnest(events) WITH ORDINALITY AS e (event, n)`

	allEventsSQL = `
		SELECT position - length + n AS id, at, event
		FROM event_batches, ` + eventsOfBatchSQL + `
		WHERE position > @after AND position <= @end AND position - length + n > @after
		ORDER BY position LIMIT @limit`

	// productEventsSQL finds the product's batches in event_index, and past the index's end by a scan of about
	// indexSpan events at most.
	// The first batch may have no event past the cursor, so one more batch is read.
	// strpos saves parsing the events of other products.
	productEventsSQL = `
		WITH naming AS (
			(SELECT batch FROM event_index, unnest(positions) AS batch
			 WHERE sku = @sku::text AND position > @after
			   AND batch >= (SELECT min(position) FROM event_batches WHERE position > @after)
			 ORDER BY position LIMIT @limit + 1)
			UNION ALL
			(SELECT position FROM (` + namingSQL + `) b
			 WHERE position > greatest(@after, (SELECT max(position) FROM event_index_end)) AND @sku::text = ANY (skus)
			 ORDER BY position LIMIT @limit + 1)
		)
		SELECT position - length + n AS id, at, event
		FROM (SELECT batch FROM naming WHERE batch <= @end ORDER BY batch OFFSET 0) batches,
		     LATERAL (SELECT * FROM event_batches WHERE position = batch OFFSET 0) b, ` + eventsOfBatchSQL + `
		WHERE position - length + n > @after AND CASE WHEN strpos(event, (SELECT to_json(@sku::text)::text)) > 0
		      THEN event::jsonb -> 'changes' @> (SELECT jsonb_build_array(jsonb_build_object('sku', @sku::text))) END
		ORDER BY batch LIMIT @limit`

	// cursorSQL reads the time of the cursor's batch. If that batch begins after the cursor, events have been pruned.
	cursorSQL = `
		SELECT at, position - length > @after FROM event_batches WHERE position >= @after ORDER BY position LIMIT 1`
)

var (
	pageSQL        = endAtBytes(allEventsSQL)
	productPageSQL = endAtBytes(productEventsSQL)
)

// endAtBytes stops a query at the event that brings the total size to @bytes. PostgreSQL runs a WITH query only as far
// as its rows are fetched, so later events are not read.
// If the total stays below @bytes, the LIMIT is null, which means no limit.
func endAtBytes(eventsSQL string) string {
	return `
		WITH found AS MATERIALIZED (
			SELECT id, at, event, row_number() OVER so_far AS n, sum(octet_length(event)) OVER so_far AS bytes
			FROM (` + eventsSQL + `) events
			WINDOW so_far AS (ROWS UNBOUNDED PRECEDING)
		)
		SELECT id, at, event FROM found LIMIT (SELECT n FROM found WHERE bytes >= @bytes LIMIT 1)`
}

// queryPage reads the events from a place up to end, as far as a page has room.
func queryPage(ctx context.Context, conn *postgres.Conn, from place, end Cursor) (*Page, error) {
	sql := pageSQL
	if from.sku != "" {
		sql = productPageSQL
	}
	args := pgx.NamedArgs{
		"after": from.after.Position, "end": end.Position, "sku": from.sku, "limit": from.limit, "bytes": pageBytes,
	}
	var page Page
	var at time.Time
	var pruned bool
	var b pgx.Batch
	b.Queue(sql, args).Query(page.addAll)
	b.Queue(cursorSQL, args).Query(func(rows pgx.Rows) error { // last, so that it sees any prune that the page has
		_, err := pgx.ForEachRow(rows, []any{&at, &pruned}, func() error { return nil })
		return err
	})
	if err := conn.Send(ctx, &b); err != nil {
		return nil, fmt.Errorf("PostgreSQL: %w", err)
	}

	switch {
	case from.after == Cursor{} && !pruned: // the beginning has no time to check
	case pruned && from.oldest: // the page begins wherever the prune has left the feed
	case pruned:
		return nil, ErrPruned
	case at.UnixMicro() != from.after.Micros:
		return nil, ErrCursor
	}
	page.full = page.count == from.limit || page.storedBytes >= pageBytes
	if !page.full {
		page.Next = end
	}
	return &page, nil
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

// optionalMembers are the JSON members that a stored event may lack. A page shows a missing member as null.
// Text inside a value cannot be mistaken for a member, because quotes in a value are escaped.
var optionalMembers = [][]byte{[]byte(`,"order_id":`), []byte(`,"reason":`), []byte(`,"reference":`)}

func (p *Page) add(id int64, at time.Time, stored []byte) {
	text := p.Events
	if p.count > 0 {
		text = append(text, ',')
	}
	text = append(text, `{"id":`...)
	text = strconv.AppendInt(text, id, 10)
	text = append(text, `,"at":"`...)
	text = at.UTC().AppendFormat(text, time.RFC3339Nano)
	text = append(text, `",`...)
	text = append(text, stored[1:len(stored)-1]...) // without the braces
	for _, member := range optionalMembers {
		if !bytes.Contains(stored, member) {
			text = append(text, member...)
			text = append(text, "null"...)
		}
	}
	text = append(text, '}')

	p.Events = text
	p.Next = Cursor{Position: id, Micros: at.UnixMicro()}
	p.count++
	p.storedBytes += len(stored)
}
