// Package chaos generates a random run from a seed, sends its buyers' requests, and checks the resulting history.
//
// The judge has three sources: the responses that the buyers received, the feed of events, and the ledger. The feed
// gives the order in which all changes took effect, so the judge need not search for a linearization. The judge replays
// the feed on a model of the shop, and checks three things. Each event must be valid in the model's state, and some
// request must have asked for it. The model must end in the same state as the ledger. Each response must match a state
// that the model had while the request was in flight.
//
// The judge compares the buyers' timestamps with PostgreSQL's, so the buyers and PostgreSQL must run on one machine.
package chaos

import (
	"cmp"
	"fmt"
	"net/http"
	"time"

	"shop/loadtest/internal/check"
)

// A History is everything that was recorded during a run.
type History struct {
	Plan   Plan         `json:"plan"`
	Bounds check.Bounds `json:"bounds"`
	// Buyers arrived from Began until Ended.
	Began time.Time `json:"began"`
	Ended time.Time `json:"ended"`
	// Injected lists the faults that were injected successfully.
	Injected []InjectedFault `json:"strikes"`
	// LabPaused is the longest time for which the lab's own process was suspended.
	LabPaused time.Duration `json:"lab_paused_ns,omitempty"`
	// Exits describes each instance that exited without being asked to, or exited with an error.
	Exits []string `json:"exits"`
	Calls []Call   `json:"calls"`
	// Feed is the events as a single reader received them. That reader polled the instances in turn, with one cursor.
	Feed    []Event       `json:"feed"`
	Ledgers check.Ledgers `json:"books"`
}

// LastFaultEnd returns the time at which the last fault ended, or the zero time if there was no fault.
func (h History) LastFaultEnd() (last time.Time) {
	for _, fault := range h.Injected {
		if fault.End.After(last) {
			last = fault.End
		}
	}
	return last
}

// An InjectedFault is a fault with its actual start and end. A fault that kills a process ends when that process is
// running again.
type InjectedFault struct {
	Fault
	Start time.Time `json:"start"`
	End   time.Time `json:"end"`
}

// Now returns the current time without a monotonic clock reading. JSON does not store that reading, so a history that
// had one could be judged differently after it was saved and loaded.
func Now() time.Time { return time.Now().UTC() }

// An Op is an operation of the API.
type Op string

// The operations. Place makes an order, whereas Create and Delete apply to a product.
const (
	Place               Op = "place"
	Confirm             Op = "confirm"
	Extend              Op = "extend"
	Cancel              Op = "cancel"
	Return              Op = "return"
	ChangeCart          Op = "change cart"
	Ship                Op = "ship"
	CountStock          Op = "count"
	Create              Op = "create"
	Delete              Op = "delete"
	Restock             Op = "restock"
	Decrement           Op = "decrement"
	CloseIdempotencyKey Op = "close key"
)

// A Request is an operation with its arguments. A buyer may send it several times, and each attempt is a Call.
type Request struct {
	Op Op `json:"op"`
	// IdempotencyKey is sent in the Idempotency-Key header. It is also sent in the body's field "reference" or
	// "reason", which the feed repeats, so that the judge can match an event with its request. The body of a Ship has
	// neither field. CloseIdempotencyKey sends the idempotency key only in its path.
	IdempotencyKey string `json:"key,omitzero"`
	OrderID        string `json:"order_id,omitzero"`
	Customer       string `json:"customer,omitzero"`
	// Lines are the products and their quantities. They are optional for Confirm, where they say what was paid for, and
	// for Ship, where they are the contents of the parcel.
	Lines      []Line `json:"lines,omitzero"`
	TTLSeconds int    `json:"ttl_seconds,omitzero"`

	// Revive lets a Confirm succeed on an expired order, by taking its units from the stock again.
	Revive bool `json:"revive,omitzero"`
	// IfStatus, if set, is the status that the order must have for a Cancel to succeed.
	IfStatus Status `json:"if_status,omitzero"`
	// ShelfVersion is the shelf version that the buyer read before a count. A count has one line, whose Quantity is the
	// number of units that were found.
	ShelfVersion int64 `json:"shelf_version,omitzero"`
	// ExpectedOnHand, if set, is the number of units on hand that the buyer read before a count.
	ExpectedOnHand *int64 `json:"expected_on_hand,omitzero"`
	// Shipped, if set, says whether the units of a return had been shipped.
	Shipped *bool `json:"shipped,omitzero"`
	// Damaged says that returned units do not go back on sale.
	Damaged bool `json:"damaged,omitzero"`
}

// canCancel reports whether the request is a Cancel whose preconditions hold for an order in state s.
func (r Request) canCancel(s orderState) bool {
	return r.Op == Cancel && !s.everShipped && (r.IfStatus == s.status || r.IfStatus == "" && s.status != Confirmed)
}

// isStaleConfirm reports whether the request is a Confirm whose lines differ from those of an order in state s.
func (r Request) isStaleConfirm(s orderState) bool {
	return r.Op == Confirm && r.Lines != nil && !sameUnits(unitsOf(r.Lines), s.units())
}

// isStaleCount reports whether the request is a count that was based on a stock level other than s.
func (r Request) isStaleCount(s StockLevel) bool {
	onHandDiffers := r.ExpectedOnHand != nil && *r.ExpectedOnHand != s.OnHand
	return r.Op == CountStock && (r.ShelfVersion != s.Version || onHandDiffers)
}

// A Line is a quantity of one product. In an order, Quantity excludes the Returned units.
type Line struct {
	SKU      string `json:"sku"`
	Quantity int64  `json:"quantity"`
	Returned int64  `json:"returned,omitzero"`
	// Shipped is the part of Quantity that has been shipped.
	Shipped int64 `json:"shipped,omitzero"`
}

func (l Line) unshipped() int64 { return l.Quantity - l.Shipped }

// A StockLevel is a product's stock at one moment. Version is the shelf version.
type StockLevel struct {
	Available int64 `json:"available,omitzero"`
	// OnHand is Available plus the unshipped units of live orders. It includes any units that are Short.
	OnHand int64 `json:"on_hand,omitzero"`
	// Short is the number of units that unshipped orders need and that the last count did not find.
	Short   int64 `json:"short,omitzero"`
	Version int64 `json:"shelf_version,omitzero"`
}

// A Call is one attempt at a request.
type Call struct {
	Request
	Instance string    `json:"instance"`
	Start    time.Time `json:"start"`
	End      time.Time `json:"end"`
	// Status is the HTTP status, or 0 if no complete response arrived.
	Status int    `json:"status"`
	Answer Answer `json:"answer,omitzero"`
}

// An Answer is a response body. It combines the fields of an order, a product, an error and a closed idempotency key.
type Answer struct {
	ID          string    `json:"id,omitzero"`
	OrderStatus Status    `json:"status,omitzero"`
	ExpiresAt   time.Time `json:"expires_at,omitzero"`
	ShippedAt   time.Time `json:"shipped_at,omitzero"`
	// Items are the lines of an order, or the lines that a sold_out error reports as unavailable.
	Items []Line `json:"items,omitzero"`
	Code  string `json:"code,omitzero"`

	StockLevel

	// Used says that a closed idempotency key had already taken effect. UsedFor is then the id of its order, if any.
	Used    bool   `json:"used,omitzero"`
	UsedFor string `json:"order_id,omitzero"`
}

// Granted reports whether the response has a 2xx status.
func (c Call) Granted() bool { return c.Status/100 == 2 }

// IsAmpleOrder reports whether the call orders only the product that never sells out.
func (c Call) IsAmpleOrder() bool {
	return c.Op == Place && len(c.Lines) == 1 && c.Lines[0].SKU == ampleSKU
}

// Unknown reports whether the call's outcome is unknown: it may have taken effect, may do so later, or may never.
func (c Call) Unknown() bool { return c.Status == 0 || c.Status == http.StatusGatewayTimeout }

// isDecided reports whether the service granted or refused the request, as opposed to timing out or being busy.
func (c Call) isDecided() bool { return !c.Unknown() && c.Status != http.StatusServiceUnavailable }

// String describes the call as the subject of a sentence. It ends with a comma, and a verb is expected to follow.
func (c Call) String() string {
	subject := cmp.Or(c.IdempotencyKey, c.OrderID)
	if subject == "" {
		subject = c.Lines[0].SKU
	}
	return fmt.Sprintf("%s %s, sent to %s at %s,", c.Op, subject, c.Instance, c.Start.Format(timeOfDay))
}

// timeOfDay is the format of a time in a finding. A saved history contains the same text, so a reader can search the
// history for that time.
const timeOfDay = "15:04:05.000"

// A Status is the status of an order.
type Status string

// The statuses.
const (
	Reserved  Status = "reserved"
	Confirmed Status = "confirmed"
	Cancelled Status = "cancelled"
	Expired   Status = "expired"
)

// isLive reports whether an order with this status holds its units.
func (s Status) isLive() bool { return s == Reserved || s == Confirmed }

// An Event is an entry of the feed. Reason and Reference repeat the request's fields of those names, in which the
// buyers send an idempotency key.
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

// A Change is an event's effect on the available units of one product.
type Change struct {
	SKU    string `json:"sku"`
	Change int64  `json:"change"`
	// Quantity is the number of units involved. It is set even if Change is 0, as for a confirmation.
	Quantity int64 `json:"quantity"`
}
