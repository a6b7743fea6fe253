package store

import (
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/jackc/pgx/v5"

	"shop/internal/order"
)

// eventRowBytes is the size at which a change's remaining events start a new row of event_writes. Rows are kept small
// because reading a page of the feed reads whole rows.
const eventRowBytes = 128 << 10

// insertEventsSQL stores events. The comment of package feed says how they are published.
const insertEventsSQL = `INSERT INTO event_writes (skus, events) VALUES ($1::text[], $2::text[])`

func queueEvents(b *pgx.Batch, events []order.Event) {
	for len(events) > 0 {
		encoded := encodeOneRow(events)
		count := len(encoded)
		b.Queue(insertEventsSQL, skusOfEvents(events[:count]), encoded)
		events = events[count:]
	}
}

// encodeOneRow encodes the first events as JSON, up to and including the one that brings their total size to
// eventRowBytes.
func encodeOneRow(events []order.Event) []string {
	encoded := make([]string, 0, len(events))
	size := 0
	for _, event := range events {
		text := eventJSON(event)
		encoded = append(encoded, text)
		size += len(text)
		if size >= eventRowBytes {
			break
		}
	}
	return encoded
}

func skusOfEvents(events []order.Event) []string {
	skus := make([]string, 0, len(events))
	for _, event := range events {
		for _, change := range event.Changes {
			skus = append(skus, change.SKU)
		}
	}
	slices.Sort(skus)
	return slices.Compact(skus)
}

func eventJSON(event order.Event) string {
	text, _ := json.Marshal(&event) // Marshal fails only on invalid UTF-8, which the API rejects.
	return string(text)
}
