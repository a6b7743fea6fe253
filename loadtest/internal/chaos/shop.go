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

// A Shop is the instances as buyers see them. It records every call, and every event that it reads.
type Shop struct {
	plan   Plan
	client *traffic.Client
	// urls are by the instance's name.
	urls map[string]string

	// targetOrders numbers the idempotency keys of OrderFromTarget.
	targetOrders atomic.Int64

	mu    sync.Mutex
	calls []Call

	// Only the feed's one reader uses cursor and feed, so they need no mutex.
	cursor string
	feed   []Event
}

// Open creates the plan's products.
func Open(ctx context.Context, plan Plan, client *traffic.Client, urls map[string]string) (*Shop, error) {
	for _, p := range plan.Products {
		like := traffic.NewProduct{Stock: p.Stock, Limit: p.Limit, LimitGroup: p.Group}
		if err := client.CreateProducts(ctx, urls[plan.Instances[0].Name], []string{p.SKU}, like); err != nil {
			return nil, err
		}
	}
	return &Shop{plan: plan, client: client, urls: urls}, nil
}

// Recorded returns the calls in the order of their start, and the feed.
// Call it only after the buyers and the feed's reader have stopped.
func (s *Shop) Recorded() ([]Call, []Event) {
	slices.SortFunc(s.calls, func(a, b Call) int { return a.Start.Compare(b.Start) })
	return s.calls, s.feed
}

// SKUs lists the products that exist, as far as the feed has been read. Only the feed's one reader may call it.
func (s *Shop) SKUs() (skus []string) {
	for _, e := range s.feed {
		switch e.Type {
		case "product.created":
			skus = append(skus, e.Changes[0].SKU)
		case "product.deleted":
			skus = slices.DeleteFunc(skus, func(sku string) bool { return sku == e.Changes[0].SKU })
		}
	}
	return skus
}

// A body has the fields of every route. A request sets only those of its own route.
type body struct {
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

var methods = map[Op]string{Amend: http.MethodPut, Delete: http.MethodDelete}

func (r Request) encode() (path, idempotencyKey string, b body) {
	order := "/v1/orders/" + r.OrderID
	switch r.Op {
	case Place:
		return "/v1/orders", r.Key, body{Customer: r.Customer, Items: r.Lines, Seconds: r.Seconds, Reference: r.Key}
	case Confirm:
		return order + "/confirm", "", body{Revive: r.Revive, Items: r.Lines}
	case Extend:
		return order + "/extend", "", body{Seconds: r.Seconds}
	case Cancel:
		return order + "/cancel", "", body{IfStatus: r.IfStatus}
	case Return:
		b = body{Items: r.Lines, Restock: new(!r.Damaged), Shipped: r.Shipped, Reason: r.Key}
		return order + "/returns", r.Key, b
	case Amend:
		return order + "/items", "", body{Items: r.Lines}
	case Ship:
		return order + "/ship", r.Key, body{Items: r.Lines}
	case Count:
		b = body{OnHand: &r.Lines[0].Quantity, Version: r.ShelfVersion, Expected: r.Expected, Reference: r.Key}
		return "/v1/products/" + r.Lines[0].SKU + "/adjust", r.Key, b
	case Create:
		return "/v1/products", "", body{SKU: r.Lines[0].SKU, Stock: r.Lines[0].Quantity}
	case Delete:
		return "/v1/products/" + r.Lines[0].SKU, "", b
	case Restock, Decrement:
		b = body{Quantity: r.Lines[0].Quantity, Reference: r.Key}
		return "/v1/products/" + r.Lines[0].SKU + "/" + string(r.Op), r.Key, b
	default:
		return "/v1/keys/" + r.Key + "/close", "", b
	}
}

// call makes one attempt and records it. It hangs up after the timeout.
func (s *Shop) call(ctx context.Context, instance string, r Request, timeout time.Duration) Call {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	path, idempotencyKey, fields := r.encode()
	text, _ := json.Marshal(fields) // plain fields cannot fail

	method := cmp.Or(methods[r.Op], http.MethodPost)
	c := Call{Request: r, Instance: instance, Start: Now()}
	status, reply, err := s.client.Send(ctx, method, s.urls[instance]+path, idempotencyKey, text)
	c.End = Now()
	if err == nil {
		c.Status = status
		// A problem's status is a number, so Unmarshal skips that field.
		// The judge finds any other field that is missing.
		_ = json.Unmarshal(reply, &c.Answer)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.calls = append(s.calls, c)
	return c
}

// Follow reads the feed from each instance in turn, until ctx ends.
func (s *Shop) Follow(ctx context.Context) {
	for turn := 0; ctx.Err() == nil; turn++ {
		_, _ = s.ReadFeed(ctx, turn) // the next instance gets the same cursor
		clock.Sleep(ctx, 25*time.Millisecond)
	}
}

// ReadFeed reads one page from the instance whose turn it is, and returns the number of its events.
func (s *Shop) ReadFeed(ctx context.Context, turn int) (int, error) {
	instance := s.plan.Instances[turn%len(s.plan.Instances)].Name
	ctx, cancel := context.WithTimeout(ctx, 1500*time.Millisecond)
	defer cancel()
	query := url.Values{"limit": {"1000"}, "wait": {"0.2"}}
	if s.cursor != "" {
		query.Set("cursor", s.cursor)
	}
	status, reply, err := s.client.Send(ctx, http.MethodGet, s.urls[instance]+"/v1/events?"+query.Encode(), "", nil)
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
		s.feed = append(s.feed, e)
	}
	s.cursor = page.Next
	return len(page.Events), nil
}
