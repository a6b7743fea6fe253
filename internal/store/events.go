package store

import (
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/jackc/pgx/v5"

	"shop/internal/order"
)

// eventRowBytes is the size at which a change's events go on in another row. A page of the feed reads whole rows.
const eventRowBytes = 128 << 10

// eventsSQL stores events. The comment of package feed says how they are published.
const eventsSQL = `INSERT INTO event_writes (skus, events) VALUES ($1::text[], $2::text[])`

func queueEvents(b *pgx.Batch, events []order.Event) {
	for len(events) > 0 {
		texts := make([]string, 0, len(events))
		for size := 0; size < eventRowBytes && len(texts) < len(events); {
			text := eventJSON(events[len(texts)])
			texts = append(texts, text)
			size += len(text)
		}
		b.Queue(eventsSQL, productsNamedIn(events[:len(texts)]), texts)
		events = events[len(texts):]
	}
}

func productsNamedIn(events []order.Event) []string {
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
	text, _ := json.Marshal(&event) // it fails only on broken UTF-8, which the API refuses
	return string(text)
}
