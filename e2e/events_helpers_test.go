package e2e_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"shop/loadtest/stack/stacktest"
)

type feedEvent struct {
	ID                int64
	Type              string
	At                time.Time
	OrderID           string `json:"order_id"`
	Reason, Reference string
	Changes           []struct {
		SKU    string
		Change int64
	}
}

// String formats the event as in "order.reserved a-1 b-2".
func (e feedEvent) String() string {
	words := []string{e.Type}
	for _, c := range e.Changes {
		words = append(words, fmt.Sprintf("%s%+d", c.SKU, c.Change))
	}
	return strings.Join(words, " ")
}

// eventsOf parses a page.
func eventsOf(tb testing.TB, a answer) []feedEvent {
	tb.Helper()
	var page struct{ Events []feedEvent }
	stacktest.Check(tb, json.Unmarshal([]byte(a.body), &page))
	return page.Events
}

// events reads one page of the feed. A read also makes the instance publish pending events. Callers that want only
// that effect, or only the cursor, pass the query "sku=none", which matches no product.
func (i *instance) events(cursor, query string) (events []feedEvent, next string) {
	i.Helper()
	path := "/v1/events?cursor=" + cursor + "&" + query
	a := i.expect("200", retryUntilAnswered(func() answer { return i.call("GET", path, "") }))
	return eventsOf(i.TB, a), *a.Next
}

// allEvents reads pages until one is empty.
func (i *instance) allEvents(cursor, query string) (all []feedEvent, next string) {
	i.Helper()
	for {
		page, next := i.events(cursor, query)
		if len(page) == 0 {
			return all, next
		}
		all = append(all, page...)
		cursor = next
	}
}

func skuQuery(sku string) string { return "sku=" + url.QueryEscape(sku) }

// A replica is what another system rebuilds from the feed alone.
type replica struct {
	available map[string]int64
	statuses  map[string]string
}

// statusTransitions has the statuses that an order may have before each event, and its status afterwards.
// The status "" in from means that the order is new. If to is "", the status does not change.
var statusTransitions = map[string]struct {
	from []string
	to   string
}{
	"order.reserved":  {[]string{""}, "reserved"},
	"order.changed":   {[]string{"reserved"}, ""},
	"order.shipped":   {[]string{"confirmed"}, ""},
	"order.extended":  {[]string{"reserved"}, ""},
	"order.confirmed": {[]string{"reserved"}, "confirmed"},
	"order.revived":   {[]string{"expired"}, "confirmed"},
	"order.returned":  {[]string{"reserved", "confirmed"}, ""},
	"order.cancelled": {[]string{"reserved", "confirmed", "expired"}, "cancelled"},
	"order.expired":   {[]string{"reserved"}, "expired"},
}

// replicaFromFeed builds a replica from events, which must begin at the start of the feed.
// It fails the test if an event is missing, repeated or out of order.
func replicaFromFeed(tb testing.TB, events []feedEvent) replica {
	tb.Helper()
	r := replica{available: map[string]int64{}, statuses: map[string]string{}}
	for n, e := range events {
		if e.ID != int64(n+1) {
			tb.Fatalf("event %d has the id %d", n+1, e.ID)
		}
		for _, c := range e.Changes {
			r.available[c.SKU] += c.Change
			if r.available[c.SKU] < 0 {
				tb.Fatalf("event %d, %s, takes %s below 0", e.ID, e, c.SKU)
			}
		}

		transition, ofOrder := statusTransitions[e.Type]
		if ofOrder && !slices.Contains(transition.from, r.statuses[e.OrderID]) {
			tb.Fatalf("event %d, %s, is of an order that is %q", e.ID, e, r.statuses[e.OrderID])
		}
		if transition.to != "" {
			r.statuses[e.OrderID] = transition.to
		}
	}
	return r
}

// replicaFromLists is the replica that the lists of products and orders give.
func (i *instance) replicaFromLists() replica {
	i.Helper()
	r := replica{available: map[string]int64{}, statuses: map[string]string{}}
	for _, list := range []string{"products", "orders"} {
		for cursor := new(""); cursor != nil; {
			path := "/v1/" + list + "?limit=1000&cursor=" + *cursor
			a := i.expect("200", retryUntilAnswered(func() answer { return i.call("GET", path, "") }))
			var page struct{ Orders []struct{ ID, Status string } }
			stacktest.Check(i.TB, json.Unmarshal([]byte(a.body), &page))
			for _, o := range page.Orders {
				r.statuses[o.ID] = o.Status
			}
			for _, p := range a.Products {
				r.available[p.SKU] = p.Available
			}
			cursor = a.Next
		}
	}
	return r
}

func equalMaps[V comparable](tb testing.TB, what string, got, want map[string]V) {
	tb.Helper()
	equal(tb, what+": entries", len(got), len(want))
	for _, key := range slices.Sorted(maps.Keys(want)) {
		equal(tb, what+" of "+key, got[key], want[key])
	}
}

// A cartSale is buyers who order carts of two products from any instance, and then do something with each order.
type cartSale struct {
	instances atomic.Pointer[[]*instance]
	sold      atomic.Int64 // number of carts
	stop      func()
}

// An orderAction does something with an order that has just been placed.
type orderAction func(i *instance, id string, cart []line, random *rand.Rand)

// sellCarts begins a sale. For each accepted order it calls action with a random instance, which need not be
// the one that accepted the order.
func sellCarts(skus []string, action orderAction, instances ...*instance) *cartSale {
	s := &cartSale{}
	s.setInstances(instances...)
	var buyers sync.WaitGroup
	var stopped atomic.Bool
	for buyer := range uint64(6) {
		buyers.Go(func() {
			random := rand.New(rand.NewPCG(1, buyer))
			for ; !stopped.Load(); time.Sleep(10 * time.Millisecond) {
				cart := []line{{skus[0], 1}, {skus[1+random.IntN(len(skus)-1)], 2}}
				a := s.pick(random).order("", fmt.Sprint("buyer-", buyer), cart...)
				if a.status == 201 {
					s.sold.Add(1)
					action(s.pick(random), a.ID, cart, random)
					continue
				}

				// Without restocks every unit would eventually be paid for, and the sale would end.
				if a.Code == "sold_out" && random.IntN(20) == 0 {
					s.pick(random).change("restock", "", cart[1])
				}
			}
		})
	}
	s.stop = func() { stopped.Store(true); buyers.Wait() }
	instances[0].Cleanup(s.stop)
	return s
}

func (s *cartSale) setInstances(instances ...*instance) { s.instances.Store(&instances) }

func (s *cartSale) pick(random *rand.Rand) *instance {
	instances := *s.instances.Load()
	return instances[random.IntN(len(instances))]
}

// awaitMore returns once n more carts are sold.
func (s *cartSale) awaitMore(tb testing.TB, n int64) {
	tb.Helper()
	want := s.sold.Load() + n
	stacktest.Eventually(tb, "more carts are sold", func() bool { return s.sold.Load() >= want })
}

// ensureProducts calls ensureProduct for each of the space-separated SKUs, and returns them as a slice.
func (i *instance) ensureProducts(skus string, units int) []string {
	i.Helper()
	for sku := range strings.FieldsSeq(skus) {
		i.ensureProduct(sku, units)
	}
	return strings.Fields(skus)
}
