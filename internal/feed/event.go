// Package feed tells other systems of every committed change, once and in order.
//
// A writer stores its events in its own transaction, as one row of event_queue.
// The row takes its id from a sequence while the products' rows are locked. So of two
// writes to one product, the earlier has the lower id, and is visible first.
//
// Those ids cannot be a cursor: writes to different products commit in any order, and a
// reader would pass over a low id that commits late. So events get their positions after
// they have committed. A publisher moves the rows that it can see to event_batches, in order of
// id, and numbers their events on from the last. Publishers take turns, but writers share no
// lock, and a writer that is stuck is simply not seen yet.
//
// Positions are stored numbers, so they outlive a restart, a failover, and a dump and restore.
package feed

import (
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
)

// A Type says what happened.
type Type string

// The types of event.
const (
	ProductCreated   Type = "product.created"
	ProductUpdated   Type = "product.updated"
	StockRestocked   Type = "stock.restocked"
	StockAdjusted    Type = "stock.adjusted"
	StockDecremented Type = "stock.decremented"
	OrderReserved    Type = "order.reserved"
	OrderExtended    Type = "order.extended"
	OrderConfirmed   Type = "order.confirmed"
	OrderRevived     Type = "order.revived"
	OrderReturned    Type = "order.returned"
	OrderCancelled   Type = "order.cancelled"
	OrderExpired     Type = "order.expired"
)

// An Event is one change, as its writer tells it. The JSON is what the tables store.
type Event struct {
	Type Type `json:"type"`
	// OrderID is zero if no order is concerned.
	OrderID   uuid.UUID `json:"order_id,omitzero"`
	Reason    string    `json:"reason,omitzero"`
	Reference string    `json:"reference,omitzero"`
	// Changes names every product concerned, with a change of 0 where its stock stays as it is.
	Changes []Change `json:"changes"`
}

// A Change is an event's effect on the units available of one product.
type Change struct {
	SKU    string `json:"sku"`
	Change int64  `json:"change"`
}

// Record returns a part of a WITH list, from its comma on, that stores the events in the order given.
// It acts only if an earlier part named "written" has rows. That part must lock the row of every
// product that the events name.
func Record(events []Event) (sql string, args pgx.NamedArgs) {
	if len(events) == 0 {
		return "", pgx.NamedArgs{}
	}
	texts, skus := make([]string, len(events)), make([]string, 0, len(events))
	for i := range events {
		text, _ := json.Marshal(&events[i]) // it fails only on broken UTF-8, which the API refuses
		texts[i] = string(text)
		for _, change := range events[i].Changes {
			skus = append(skus, change.SKU)
		}
	}
	slices.Sort(skus)
	return `,
	announced AS (
		INSERT INTO event_queue (skus, events)
		SELECT @event_skus::text[], @events::text[] WHERE EXISTS (SELECT FROM written)
	)`, pgx.NamedArgs{"event_skus": slices.Compact(skus), "events": texts}
}
