package order

import (
	"github.com/google/uuid"

	"shop/internal/stock"
)

// A Change is all that a batch writes. A Change commits atomically.
type Change struct {
	// Rows has the existing products and limit groups to write, with the change in the counts of each. In a Change from
	// Decide, it has an entry for every product and limit group that the other fields concern, even if the counts stay
	// as they are. The write raises each row's version, so a concurrent write that depends on the old version fails.
	Rows map[stock.LockKey]RowChange

	// Created has the new products.
	Created []stock.Product
	// Edited has the products whose terms have changed.
	Edited []stock.Product
	// Deleted has the SKUs of the products to delete.
	Deleted []string

	// Placed has the new orders.
	Placed []Order
	// Updated has the new state of the existing orders that the batch changes.
	Updated []Order
	// SavedLines has the lines of updated orders that are new or have changed.
	SavedLines []Line
	// DroppedLines has the lines that updated orders no longer have.
	DroppedLines []Line

	// Holdings has the change in each customer's units of each product. It has no entries for limit groups.
	Holdings map[Holding]int64
	// LimitGroups maps the SKU of each product in Holdings to its limit group after the change, if it has a group.
	LimitGroups map[string]string

	Movements       []Movement
	IdempotencyKeys map[string]IdempotencyRecord
	Events          []Event
}

// A RowChange is a Change to one product or limit group.
type RowChange struct {
	Delta stock.Counts
	// NeedsVersionCheck says that the decision is valid only if the row has not changed since the read. It is set if a
	// request was refused, or depended on more than there being enough units, for example on a limit or on an order's
	// status. Only the strategy "atomic" uses this field.
	NeedsVersionCheck bool
}

// A Line is an Item together with the id of the order that it belongs to.
type Line struct {
	OrderID uuid.UUID
	Item
}

// A Holding identifies the units that one customer has in live orders, of a product or of a limit group.
type Holding struct {
	Customer string
	LockKey  stock.LockKey
}

// A Movement is one change of a product's available units, with its cause.
type Movement struct {
	SKU string
	// Kind is a value of the database's type movement_kind.
	Kind string
	// Change is the number of units that become available, and is negative if units are taken.
	Change int64
	// OrderID is zero if the movement concerns no order.
	OrderID uuid.UUID
}

// ledgerDelta returns the movement's effect on the ledger. For units that move to or from an order, Order.ledgerCounts
// supplies the matching change in Reserved or Confirmed. ledgerDelta is not used for the kinds "stock" and "adjust".
func (m Movement) ledgerDelta() stock.Counts {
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
	// Quantity is the number of units concerned, even if Change is 0. It is never negative.
	Quantity int64 `json:"quantity"`
}

// A direction is the sign with which an operation's items change the available units.
type direction int64

const (
	fromAvailable direction = -1
	noMovement    direction = 0
	toAvailable   direction = +1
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

// A Note is the client's explanation of a change of stock.
type Note struct {
	Reason    string `json:"reason"`
	Reference string `json:"reference"`
}

func (n Note) event(eventType string) Event {
	return Event{Type: eventType, Reason: n.Reason, Reference: Reference(n.Reference)}
}
