package order

import (
	"github.com/google/uuid"

	"shop/internal/stock"
)

// A Change is all that a batch writes. It commits whole or not at all.
type Change struct {
	// Rows has every product and limit group that the rest concerns. The write raises their versions, which fences out other writers.
	Rows map[stock.LockKey]RowChange
	// Created are new products, and Edited those whose terms have changed.
	Created, Edited []stock.Product
	// Deleted has the SKUs of the products to delete.
	Deleted []string
	// Placed are new orders, and Updated stored ones. SavedLines are those of the latter's lines that are new or differ.
	Placed, Updated          []Order
	SavedLines, DroppedLines []Line
	Movements                []Movement
	// Holdings has the change in each customer's units of each product.
	Holdings map[Holding]int64
	// LimitGroups has the group in which the change leaves each of those products, if it is in one.
	LimitGroups     map[string]string
	IdempotencyKeys map[string]IdempotencyRecord
	Events          []Event
}

// A RowChange is a Change to one product or limit group.
type RowChange struct {
	Delta stock.Counts
	// Exact says that a decision relied on more than there being enough units: on a limit, a status or
	// a refusal. It stands only if the row has not changed since the read. Only the strategy atomic needs to know.
	Exact bool
}

// A Line is an item of an order.
type Line struct {
	OrderID uuid.UUID
	Item
}

// A Holding stands for one customer's units in live orders, of a product or of a limit group.
type Holding struct {
	Customer string
	Of       stock.LockKey
}

// A Movement is one change of a product's available units, with its cause.
type Movement struct {
	SKU string
	// Kind is a value of the database's type movement_kind.
	Kind    string
	Change  int64
	OrderID uuid.UUID
}

// counts is the movement's effect on the ledger. Where it concerns an order, that order's lines have the other side.
func (m Movement) counts() stock.Counts {
	switch m.Kind {
	case "restock":
		return stock.Counts{Available: m.Change, Stocked: m.Change}
	case "decrement":
		return stock.Counts{Available: m.Change, Decremented: -m.Change}
	}
	return stock.Counts{Available: m.Change}
}

// An Event tells other systems of a change. The JSON is what the feed stores.
type Event struct {
	Type      string    `json:"type"`
	OrderID   uuid.UUID `json:"order_id,omitzero"`
	Reason    string    `json:"reason,omitzero"`
	Reference Reference `json:"reference,omitzero"`
	// Changes names every product concerned, with a change of 0 where its stock stays as it is.
	Changes []EventChange `json:"changes"`
}

// An EventChange is an event's effect on the available units of one product.
type EventChange struct {
	SKU    string `json:"sku"`
	Change int64  `json:"change"`
	// Quantity is the units concerned, even where they do not move the available ones. It is never negative.
	Quantity int64 `json:"quantity"`
}

// A direction is how an operation's items move the available units.
type direction int64

const (
	taken     direction = -1
	unmoved   direction = 0
	givenBack direction = +1
)

func (c *Change) addEvent(event Event, items []Item, dir direction) {
	event.Changes = make([]EventChange, len(items))
	for i, item := range items {
		event.Changes[i] = EventChange{
			SKU:      item.SKU,
			Change:   int64(dir) * item.Quantity,
			Quantity: max(item.Quantity, -item.Quantity),
		}
	}
	c.Events = append(c.Events, event)
}

func (o Order) event(eventType string) Event {
	return Event{Type: eventType, OrderID: o.ID, Reference: o.Reference}
}

// A Note is a caller's words on why stock changed.
type Note struct {
	Reason    string `json:"reason"`
	Reference string `json:"reference"`
}

func (n Note) event(eventType string) Event {
	return Event{Type: eventType, Reason: n.Reason, Reference: Reference(n.Reference)}
}
