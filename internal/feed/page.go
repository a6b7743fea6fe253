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

// pageBytes limits the size of a page. The event that brings the stored text to this size is the page's last.
const pageBytes = 1_000_000

// A Page has the next events that match a Query, in order. Readers may share a Page, so no reader may modify it.
type Page struct {
	// Events holds comma-separated JSON objects. They are assembled from the stored text, because decoding and encoding
	// every event would take CPU time from sales.
	Events []byte
	// Next is where the following page starts.
	Next Cursor

	// count is the number of events, and storedBytes is the total size of their stored text.
	count, storedBytes int
	// isFull says that the page reached its limit of events or bytes, so the feed may have more events.
	isFull bool
}

// Each query in this block scans batches in index order and stops at its LIMIT, so its cost does not depend on the
// length of the history. OFFSET 0 forces an index lookup for each batch's write. A batch's position is that of its last
// event, so its nth event is at position - length + n.
const (
	// eventsOfBatchSQL is the part of a FROM clause that joins each batch to its events, numbered n from 1.
	eventsOfBatchSQL = `
		LATERAL (SELECT events FROM event_writes WHERE id = write_id OFFSET 0) w,
		unnest(events) WITH ORDINALITY AS e (event, n)`

	allEventsSQL = `
		SELECT position - length + n AS id, at, event
		FROM event_batches, ` + eventsOfBatchSQL + `
		WHERE position > @after AND position <= @end AND position - length + n > @after
		ORDER BY position LIMIT @limit`

	// productEventsSQL finds the batches that contain @sku. It uses event_index as far as that reaches, and scans the
	// batches after it, which hold at most about indexSpan events. The first batch may have no matching event after the
	// cursor, so the query reads one extra batch. The strpos test is a cheap filter that avoids parsing the JSON of
	// most other events.
	productEventsSQL = `
		WITH matching AS (
			(SELECT batch FROM event_index, unnest(positions) AS batch
			 WHERE sku = @sku::text AND position > @after
			   AND batch >= (SELECT min(position) FROM event_batches WHERE position > @after)
			 ORDER BY position LIMIT @limit + 1)
			UNION ALL
			(SELECT position FROM (` + batchSKUsSQL + `) b
			 WHERE position > greatest(@after, (SELECT max(position) FROM event_index_end)) AND @sku::text = ANY (skus)
			 ORDER BY position LIMIT @limit + 1)
		)
		SELECT position - length + n AS id, at, event
		FROM (SELECT batch FROM matching WHERE batch <= @end ORDER BY batch OFFSET 0) batches,
		     LATERAL (SELECT * FROM event_batches WHERE position = batch OFFSET 0) b, ` + eventsOfBatchSQL + `
		WHERE position - length + n > @after AND CASE WHEN strpos(event, (SELECT to_json(@sku::text)::text)) > 0
		      THEN event::jsonb -> 'changes' @> (SELECT jsonb_build_array(jsonb_build_object('sku', @sku::text))) END
		ORDER BY batch LIMIT @limit`

	// cursorSQL returns the time of the cursor's batch, and whether events after the cursor have been pruned. That is
	// the case if there is a gap between the cursor and the first event of the next remaining batch.
	cursorSQL = `
		SELECT at, position - length > @after FROM event_batches WHERE position >= @after ORDER BY position LIMIT 1`
)

var (
	pageSQL        = limitByBytes(allEventsSQL)
	productPageSQL = limitByBytes(productEventsSQL)
)

// limitByBytes wraps a query so that it stops at the event that brings the total size to @bytes. PostgreSQL runs a WITH
// query only as far as its rows are fetched, so later events are not read. If the total stays below @bytes, the LIMIT
// is null, which means no limit.
func limitByBytes(eventsSQL string) string {
	return `
		WITH found AS MATERIALIZED (
			SELECT id, at, event, row_number() OVER so_far AS n, sum(octet_length(event)) OVER so_far AS bytes
			FROM (` + eventsSQL + `) events
			WINDOW so_far AS (ROWS UNBOUNDED PRECEDING)
		)
		SELECT id, at, event FROM found LIMIT (SELECT n FROM found WHERE bytes >= @bytes LIMIT 1)`
}

// queryPage reads one page of events that ends no later than end, and validates the request's cursor.
func queryPage(ctx context.Context, conn *postgres.Conn, req pageRequest, end Cursor) (*Page, error) {
	sql := pageSQL
	if req.sku != "" {
		sql = productPageSQL
	}
	args := pgx.NamedArgs{
		"after": req.after.Position,
		"end":   end.Position,
		"sku":   req.sku,
		"limit": req.limit,
		"bytes": pageBytes,
	}
	var page Page
	var cursorTime time.Time
	var pruned bool
	var b pgx.Batch
	b.Queue(sql, args).Query(page.addAll)
	// The cursor is checked after the page is read, so that the check sees any prune that affected the page.
	b.Queue(cursorSQL, args).Query(func(rows pgx.Rows) error {
		_, err := pgx.ForEachRow(rows, []any{&cursorTime, &pruned}, func() error { return nil })
		return err
	})
	if err := conn.Send(ctx, &b); err != nil {
		return nil, fmt.Errorf("PostgreSQL: %w", err)
	}

	switch {
	case req.after == Cursor{} && !pruned:
		// The zero cursor has no time to validate.
	case pruned && req.fromOldest:
		// The reader asked for the oldest remaining event, so it has missed nothing.
	case pruned:
		return nil, ErrPruned
	case cursorTime.UnixMicro() != req.after.UnixMicro:
		return nil, ErrInvalidCursor
	}
	page.isFull = page.count == req.limit || page.storedBytes >= pageBytes
	if !page.isFull {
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

// add appends a stored event to the page, adding its id, its time and any missing optional members.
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
	p.Next = Cursor{Position: id, UnixMicro: at.UnixMicro()}
	p.count++
	p.storedBytes += len(stored)
}
