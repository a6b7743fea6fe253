// Package chaos draws a run from a seed, plays its buyers, and judges what happened.
//
// The judge has three sources: what the buyers were told, the feed of events, and the ledger.
// The feed states the sequence in which all changes took effect, so the judge need not search for a linearization.
// The judge replays the feed on a model of the shop, in which each event must be allowed and asked for.
// The model must end in the same state as the ledger.
// Each answer must fit a state that the model had during the request.
//
// Times of buyers and of PostgreSQL are compared, so both must be on one machine.
package chaos

import (
	"cmp"
	"fmt"
	"net/http"
	"time"

	"shop/loadtest/internal/check"
)

// A History is all that is known of a run.
type History struct {
	Plan   Plan         `json:"plan"`
	Bounds check.Bounds `json:"bounds"`
	// Began and Ended enclose the buyers' arrivals.
	Began time.Time `json:"began"`
	Ended time.Time `json:"ended"`
	// Injected are the faults that landed.
	Injected []InjectedFault `json:"strikes"`
	// LabPaused is the longest time for which the lab itself did not run.
	LabPaused time.Duration `json:"lab_paused_ns,omitempty"`
	// Exits describes each instance that exited without being asked to, or exited with an error.
	Exits []string `json:"exits"`
	Calls []Call   `json:"calls"`
	// Feed is what one reader saw, who followed its cursor from instance to instance.
	Feed    []Event       `json:"feed"`
	Ledgers check.Ledgers `json:"books"`
}

// LastFaultEnd is when the last fault ended.
func (h History) LastFaultEnd() (last time.Time) {
	for _, s := range h.Injected {
		if s.End.After(last) {
			last = s.End
		}
	}
	return last
}

// An InjectedFault is a fault as it happened. It ends when its target is running again.
type InjectedFault struct {
	Fault
	Start time.Time `json:"start"`
	End   time.Time `json:"end"`
}

// Now is the wall clock alone, so that a history is judged the same after it was saved.
func Now() time.Time { return time.Now().UTC() }

// An Op is what a request asks for.
type Op string

// The operations.
const (
	Place     Op = "place"
	Confirm   Op = "confirm"
	Extend    Op = "extend"
	Cancel    Op = "cancel"
	Return    Op = "return"
	Amend     Op = "change cart"
	Ship      Op = "ship"
	Count     Op = "count"
	Create    Op = "create"
	Delete    Op = "delete"
	Restock   Op = "restock"
	Decrement Op = "decrement"
	CloseKey  Op = "close key"
)

// A Request is what a buyer asks for. It may be sent several times.
type Request struct {
	Op Op `json:"op"`
	// Key is the Idempotency-Key. It is also sent as the reference or reason, and so comes back in the event.
	// A request for a parcel has no reference or reason.
	Key      string `json:"key,omitzero"`
	OrderID  string `json:"order_id,omitzero"`
	Customer string `json:"customer,omitzero"`
	// Lines are optional in a confirm, where they are what was paid for, and in a ship, where they are the parcel.
	Lines   []Line `json:"lines,omitzero"`
	Seconds int    `json:"ttl_seconds,omitzero"`

	Revive   bool   `json:"revive,omitzero"`
	IfStatus Status `json:"if_status,omitzero"`
	// ShelfVersion is the shelf version that a count has read. The count's one line has the units that it found.
	ShelfVersion int64 `json:"shelf_version,omitzero"`
	// Expected is the units on hand that a count has read, if it sends those too.
	Expected *int64 `json:"expected_on_hand,omitzero"`
	// Shipped says whether returned units had left, if the return tells.
	Shipped *bool `json:"shipped,omitzero"`
	// Damaged says that returned units do not go back on sale.
	Damaged bool `json:"damaged,omitzero"`
}

// cancels reports whether the request is a cancel that is meant for an order in this state.
func (r Request) cancels(s orderState) bool {
	return r.Op == Cancel && !s.everShipped && (r.IfStatus == s.status || r.IfStatus == "" && s.status != Confirmed)
}

// paysForOtherLines reports whether the request is a confirm that is stale for an order in this state.
func (r Request) paysForOtherLines(s orderState) bool {
	return r.Op == Confirm && r.Lines != nil && !sameUnits(unitsOf(r.Lines), s.units(+1))
}

// countsOtherShelf reports whether the request is a count that is stale for a product in this state.
func (r Request) countsOtherShelf(s Shelf) bool {
	return r.Op == Count && (r.ShelfVersion != s.Version || r.Expected != nil && *r.Expected != s.OnHand)
}

// A Line is units of one product.
type Line struct {
	SKU      string `json:"sku"`
	Quantity int64  `json:"quantity"`
	Returned int64  `json:"returned,omitzero"`
	// Shipped is the part of Quantity that has left.
	Shipped int64 `json:"shipped,omitzero"`
}

// waiting is the units that have not left.
func (l Line) waiting() int64 { return l.Quantity - l.Shipped }

// A Shelf is a product's figures at one moment.
type Shelf struct {
	Available int64 `json:"available,omitzero"`
	OnHand    int64 `json:"on_hand,omitzero"`
	// Short is the units of unshipped orders that the last count did not find.
	Short   int64 `json:"short,omitzero"`
	Version int64 `json:"shelf_version,omitzero"`
}

// A Call is one attempt at a request.
type Call struct {
	Request
	Instance string    `json:"instance"`
	Start    time.Time `json:"start"`
	End      time.Time `json:"end"`
	// Status is 0 if no whole answer came.
	Status int    `json:"status"`
	Answer Answer `json:"answer,omitzero"`
}

// An Answer has the fields of an order, of a product, of a problem and of a closed idempotency key.
type Answer struct {
	ID        string    `json:"id,omitzero"`
	State     Status    `json:"status,omitzero"`
	ExpiresAt time.Time `json:"expires_at,omitzero"`
	ShippedAt time.Time `json:"shipped_at,omitzero"`
	// Items are an order's lines, or the short lines of a sold_out.
	Items []Line `json:"items,omitzero"`
	Code  string `json:"code,omitzero"`

	Shelf

	Used    bool   `json:"used,omitzero"`
	UsedFor string `json:"order_id,omitzero"`
}

// Granted reports whether the answer was yes.
func (c Call) Granted() bool { return c.Status/100 == 2 }

// IsAmpleOrder reports whether the call orders only the product that never sells out.
func (c Call) IsAmpleOrder() bool {
	return c.Op == Place && len(c.Lines) == 1 && c.Lines[0].SKU == ample
}

// Unknown reports whether the call may take effect, now or later, though its buyer was not told so.
func (c Call) Unknown() bool { return c.Status == 0 || c.Status == http.StatusGatewayTimeout }

// decided reports whether the service looked at the request and said yes or no.
func (c Call) decided() bool { return !c.Unknown() && c.Status != http.StatusServiceUnavailable }

func (c Call) String() string {
	subject := cmp.Or(c.Key, c.OrderID)
	if subject == "" {
		subject = c.Lines[0].SKU
	}
	return fmt.Sprintf("%s %s, sent to %s at %s,", c.Op, subject, c.Instance, c.Start.Format(timeOfDay))
}

// timeOfDay is the format of a time in a finding. A saved history contains the same text, so it can be searched for.
const timeOfDay = "15:04:05.000"

// A Status is where an order stands.
type Status string

// The statuses.
const (
	Reserved  Status = "reserved"
	Confirmed Status = "confirmed"
	Cancelled Status = "cancelled"
	Expired   Status = "expired"
)

func (s Status) live() bool { return s == Reserved || s == Confirmed }

// An Event is an entry of the feed.
type Event struct {
	ID        int64    `json:"id"`
	Type      string   `json:"type"`
	OrderID   string   `json:"order_id,omitzero"`
	Reason    string   `json:"reason,omitzero"`
	Reference string   `json:"reference,omitzero"`
	Changes   []Change `json:"changes"`
	// At is when the event was written, and Seen when the reader got the event. The commit lies between the two times.
	At   time.Time `json:"at"`
	Seen time.Time `json:"seen"`
}

func (e Event) String() string { return fmt.Sprintf("event %d (%s)", e.ID, e.Type) }

// A Change is an event's effect on the units available.
type Change struct {
	SKU    string `json:"sku"`
	Change int64  `json:"change"`
	// Quantity is the units concerned, also where Change is 0.
	Quantity int64 `json:"quantity"`
}
