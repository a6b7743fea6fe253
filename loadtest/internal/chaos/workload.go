package chaos

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"shop/internal/clock"
	"shop/loadtest/internal/traffic"
)

// A Workload sends a run's requests to the instances, and reads the feed. It records every call and every event.
type Workload struct {
	plan   Plan
	client *traffic.Client
	// urls maps each instance's name to its URL.
	urls map[string]string

	// targetOrders numbers the idempotency keys of OrderFromTarget.
	targetOrders atomic.Int64

	mu    sync.Mutex
	calls []Call

	// cursor and feed need no mutex. While FollowFeed runs, nothing else uses them, and afterwards only one goroutine
	// does.
	cursor string
	feed   []Event
}

// NewWorkload creates the plan's products in the service, and returns a Workload that has not started any buyer yet.
func NewWorkload(ctx context.Context, plan Plan, client *traffic.Client, urls map[string]string) (*Workload, error) {
	for _, p := range plan.Products {
		product := traffic.NewProduct{Stock: p.Stock, Limit: p.Limit, LimitGroup: p.Group}
		err := client.CreateProducts(ctx, urls[plan.Instances[0].Name], []string{p.SKU}, product)
		if err != nil {
			return nil, err
		}
	}
	return &Workload{plan: plan, client: client, urls: urls}, nil
}

// Recorded returns the calls in the order of their start, and the feed.
// Call it only after the buyers and the feed's reader have stopped.
func (w *Workload) Recorded() ([]Call, []Event) {
	slices.SortFunc(w.calls, func(a, b Call) int { return a.Start.Compare(b.Start) })
	return w.calls, w.feed
}

// SKUs lists the products that exist, as far as the feed has been read. It must not be called while FollowFeed or
// ReadFeed is running.
func (w *Workload) SKUs() (skus []string) {
	for _, e := range w.feed {
		switch e.Type {
		case "product.created":
			skus = append(skus, e.Changes[0].SKU)
		case "product.deleted":
			skus = slices.DeleteFunc(skus, func(sku string) bool { return sku == e.Changes[0].SKU })
		}
	}
	return skus
}

// A requestBody combines the fields of all the routes that a run uses. A request sets only those of its own route.
type requestBody struct {
	Customer  string `json:"customer_id,omitzero"`
	Items     []Line `json:"items,omitzero"`
	Quantity  int64  `json:"quantity,omitzero"`
	Seconds   int    `json:"ttl_seconds,omitzero"`
	Reference string `json:"reference,omitzero"`
	Reason    string `json:"reason,omitzero"`
	Revive    bool   `json:"revive,omitzero"`
	IfStatus  Status `json:"if_status,omitzero"`
	SKU       string `json:"sku,omitzero"`
	Stock     int64  `json:"stock,omitzero"`
	OnHand    *int64 `json:"on_hand,omitzero"`
	Expected  *int64 `json:"expected_on_hand,omitzero"`
	Version   int64  `json:"shelf_version,omitzero"`
	Restock   *bool  `json:"restock,omitzero"`
	Shipped   *bool  `json:"shipped,omitzero"`
}

// httpMethods maps an operation to its HTTP method, if that method is not POST.
var httpMethods = map[Op]string{ChangeCart: http.MethodPut, Delete: http.MethodDelete}

func (r Request) encode() (path, idempotencyKey string, b requestBody) {
	order := "/v1/orders/" + r.OrderID
	switch r.Op {
	case Place:
		b = requestBody{Customer: r.Customer, Items: r.Lines, Seconds: r.TTLSeconds, Reference: r.IdempotencyKey}
		return "/v1/orders", r.IdempotencyKey, b
	case Confirm:
		return order + "/confirm", "", requestBody{Revive: r.Revive, Items: r.Lines}
	case Extend:
		return order + "/extend", "", requestBody{Seconds: r.TTLSeconds}
	case Cancel:
		return order + "/cancel", "", requestBody{IfStatus: r.IfStatus}
	case Return:
		b = requestBody{Items: r.Lines, Restock: new(!r.Damaged), Shipped: r.Shipped, Reason: r.IdempotencyKey}
		return order + "/returns", r.IdempotencyKey, b
	case ChangeCart:
		return order + "/items", "", requestBody{Items: r.Lines}
	case Ship:
		return order + "/ship", r.IdempotencyKey, requestBody{Items: r.Lines}
	case CountStock:
		b = requestBody{
			OnHand:    &r.Lines[0].Quantity,
			Version:   r.ShelfVersion,
			Expected:  r.ExpectedOnHand,
			Reference: r.IdempotencyKey,
		}
		return "/v1/products/" + r.Lines[0].SKU + "/adjust", r.IdempotencyKey, b
	case Create:
		return "/v1/products", "", requestBody{SKU: r.Lines[0].SKU, Stock: r.Lines[0].Quantity}
	case Delete:
		return "/v1/products/" + r.Lines[0].SKU, "", b
	case Restock, Decrement:
		b = requestBody{Quantity: r.Lines[0].Quantity, Reference: r.IdempotencyKey}
		return "/v1/products/" + r.Lines[0].SKU + "/" + string(r.Op), r.IdempotencyKey, b
	default: // CloseIdempotencyKey
		return "/v1/keys/" + r.IdempotencyKey + "/close", "", b
	}
}

// call sends a request once, and records the call. It cancels the request after the timeout.
func (w *Workload) call(ctx context.Context, instance string, r Request, timeout time.Duration) Call {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	path, idempotencyKey, fields := r.encode()
	text, _ := json.Marshal(fields) // A requestBody can always be marshalled.

	method := cmp.Or(httpMethods[r.Op], http.MethodPost)
	c := Call{Request: r, Instance: instance, Start: Now()}
	status, reply, err := w.client.Send(ctx, method, w.urls[instance]+path, idempotencyKey, text)
	c.End = Now()
	if err == nil {
		c.Status = status
		// The "status" of an error response is a number and not an order's status, so Unmarshal skips that field and
		// returns an error. Ignoring errors is safe, because the judge reports any other field that is missing.
		_ = json.Unmarshal(reply, &c.Answer)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.calls = append(w.calls, c)
	return c
}

// FollowFeed reads the feed from each instance in turn, until ctx ends.
func (w *Workload) FollowFeed(ctx context.Context) {
	for turn := 0; ctx.Err() == nil; turn++ {
		_, _ = w.ReadFeed(ctx, turn) // After an error, the next instance is asked for the same page.
		clock.Sleep(ctx, 25*time.Millisecond)
	}
}

// ReadFeed reads one page from the instance whose turn it is, and returns the number of events on that page.
func (w *Workload) ReadFeed(ctx context.Context, turn int) (int, error) {
	instance := w.plan.Instances[turn%len(w.plan.Instances)].Name
	ctx, cancel := context.WithTimeout(ctx, 1500*time.Millisecond)
	defer cancel()
	query := url.Values{"limit": {"1000"}, "wait": {"0.2"}}
	if w.cursor != "" {
		query.Set("cursor", w.cursor)
	}
	status, reply, err := w.client.Send(ctx, http.MethodGet, w.urls[instance]+"/v1/events?"+query.Encode(), "", nil)
	if err != nil {
		return 0, err
	}
	var page struct {
		Events []Event
		Next   string `json:"next_cursor"`
	}
	if err := json.Unmarshal(reply, &page); err != nil || status != http.StatusOK {
		return 0, fmt.Errorf("%s answered %d for the feed: %.200s", instance, status, reply)
	}
	for _, e := range page.Events {
		e.Seen = Now()
		w.feed = append(w.feed, e)
	}
	w.cursor = page.Next
	return len(page.Events), nil
}
