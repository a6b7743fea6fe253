package traffic

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	vegeta "github.com/tsenart/vegeta/v12/lib"
	"golang.org/x/sync/errgroup"

	"shop/loadtest/internal/workload"
)

// MaxInFlight bounds the requests that one load may have in flight.
const MaxInFlight = 10_000

// A Sale sends buyers for a set of products, and records their attempts.
type Sale struct {
	*workload.Catalog
	// SKU is the most popular product.
	SKU string
	// OnResult, if set, is called with vegeta's result of each request that was sent.
	OnResult func(*vegeta.Result)

	client   *Client
	protocol protocol
	// A buyer's name is buyerPrefix and a number. lastBuyer is the last number that was used.
	buyerPrefix string
	lastBuyer   *atomic.Uint64
	// ttl is the lifetime that each order requests for its reservation, or 0. If ttl is set, every load ends by
	// deadline, so that no reservation expires during the run.
	ttl      time.Duration
	deadline time.Time

	mu       sync.Mutex
	attempts []Attempt
	granted  int
}

// NewShopSale returns a sale by shop, with new random SKUs. It does not create the products.
func (c *Client) NewShopSale(shape workload.Shape, seed uint64) *Sale {
	id := strings.ToLower(rand.Text()[:10])
	catalog := shape.Catalog("loadtest-"+id, seed)
	return &Sale{
		Catalog:     catalog,
		SKU:         catalog.SKUs[0],
		client:      c,
		protocol:    shopProtocol{token: c.apiToken},
		buyerPrefix: id + "-",
		lastBuyer:   new(atomic.Uint64),
	}
}

// NewTemplateSale returns a sale of one product by any service. Its buyers are named by consecutive integers, starting
// after lastBuyer.
func (c *Client) NewTemplateSale(order OrderTemplate, sku string, lastBuyer *atomic.Uint64) *Sale {
	return &Sale{
		Catalog:   workload.Hot.Catalog(sku, 0),
		SKU:       sku,
		client:    c,
		protocol:  order,
		lastBuyer: lastBuyer,
	}
}

// UseLongReservations makes the orders ask for a long reservation. An order that expired during the sale would put its
// units on sale again, which would fake an oversell or hide one.
// longest is the service's RESERVATION_MAX, or 0 if unknown.
func (s *Sale) UseLongReservations(longest time.Duration) {
	const (
		// maxTTL is long enough for any run, since a load lasts at most an hour.
		maxTTL = 2 * time.Hour
		// inspectionTime is left between the end of the load and the first expiry, for retries and to read the ledger.
		inspectionTime = 2 * time.Minute
	)
	s.ttl = min(longest, maxTTL).Truncate(time.Second)
	if s.ttl > 0 {
		s.protocol = shopProtocol{token: s.client.apiToken, ttl: s.ttl}
		s.deadline = time.Now().Add(s.ttl - min(s.ttl/2, inspectionTime))
	}
}

// A Load describes a stream of buyers. It ends after Count requests or after Duration, whichever comes first. A
// Duration of 0 sets no time limit.
type Load struct {
	// URLs is called for each request, and returns the instances to use. Requests go to them round-robin.
	URLs func() []string
	// InFlight is the most requests that may wait for a response at once. It is capped at MaxInFlight.
	InFlight int
	// Rate is requests a second, or 0 for as fast as possible.
	Rate     int
	Count    int
	Duration time.Duration
	// ReplaceBusy sends an extra buyer for each 503 response, so that such responses do not count toward Count.
	ReplaceBusy bool
	// Cart, if set, is used instead of the catalog to choose the nth buyer's SKUs.
	// It must always give the same SKUs for the same n.
	Cart func(n uint64) []string
	// Stop, if set, ends the load early. Unlike the context, it lets the requests in flight finish.
	Stop <-chan struct{}
}

// FixedURLs returns a value for Load.URLs that always gives the same instances.
func FixedURLs(urls ...string) func() []string { return func() []string { return urls } }

// countingPacer stops a pacer after maxRequests requests. That limit may rise during the load.
type countingPacer struct {
	vegeta.Pacer
	maxRequests *atomic.Int64
}

func (c countingPacer) Pace(elapsed time.Duration, hits uint64) (time.Duration, bool) {
	if int64(hits) >= c.maxRequests.Load() {
		return 0, true
	}
	return c.Pacer.Pace(elapsed, hits)
}

// Run sends the load and returns when every request has ended.
// If the generator could not send the load as asked, Run says why.
func (s *Sale) Run(ctx context.Context, load Load) (generatorLimit string) {
	cart := load.Cart
	if cart == nil {
		cart = s.Cart
	}
	workers := uint64(min(load.InFlight, MaxInFlight))
	attacker := vegeta.NewAttacker(
		vegeta.Client(s.client.httpClient(ctx)),
		vegeta.MaxWorkers(workers),
		vegeta.MaxBody(1<<20),
	)
	var started atomic.Uint64
	var maxRequests atomic.Int64
	maxRequests.Store(int64(load.Count))
	generator := newGeneratorMonitor(load)
	pacer := countingPacer{Pacer: vegeta.Rate{Freq: load.Rate, Per: time.Second}, maxRequests: &maxRequests}
	nextRequest := func(t *vegeta.Target) error {
		n, urls := s.lastBuyer.Add(1), load.URLs()
		base := urls[started.Add(1)%uint64(len(urls))]
		buyer, skus := s.buyerName(n), cart(n)
		// vegeta's result has the request's URL, but not its body. So the buyer's number is put in the URL's fragment,
		// which is not sent to the server.
		t.URL = base + s.protocol.path(buyer, skus) + "#" + strconv.FormatUint(n, 10)
		t.Method, t.Header, t.Body = s.protocol.request(buyer, skus)
		return nil
	}
	results := attacker.Attack(nextRequest, pacer, load.Duration, "")

	ended := make(chan struct{})
	defer close(ended)
	var deadline <-chan time.Time
	if !s.deadline.IsZero() {
		deadline = time.After(time.Until(s.deadline))
	}
	var hitDeadline atomic.Bool
	go func() {
		select {
		case <-deadline:
			hitDeadline.Store(true)
		case <-ctx.Done():
		case <-load.Stop:
		case <-ended:
		}
		attacker.Stop()
	}()
	for r := range results {
		url, number, _ := strings.Cut(r.URL, "#")
		n, _ := strconv.ParseUint(number, 10, 64)
		a := Attempt{
			IdempotencyKey:    s.buyerName(n),
			Cart:              cart(n),
			Start:             r.Timestamp,
			End:               r.End(),
			ExhaustedResource: exhaustedResource(r.Error),
		}
		a.URL = strings.TrimSuffix(url, s.protocol.path(a.IdempotencyKey, a.Cart))
		r.URL = url
		s.protocol.recordResponse(&a, response{int(r.Code), r.Headers, r.Body})
		s.record(a)
		generator.observe(a, int(started.Load()))
		if load.ReplaceBusy && a.Status == http.StatusServiceUnavailable {
			maxRequests.Add(1)
		}
		if s.OnResult != nil && a.Outcome() != Unsent {
			s.OnResult(r)
		}
	}
	if hitDeadline.Load() {
		return fmt.Sprintf("the load was ended early, before any order could expire: its reservations last %s "+
			"(see RESERVATION_MAX)", s.ttl)
	}
	return generator.describeLimit()
}

func (s *Sale) buyerName(n uint64) string { return s.buyerPrefix + strconv.FormatUint(n, 10) }

// NewBuyer returns the name of a new buyer. The name is both the idempotency key and the customer id.
func (s *Sale) NewBuyer() string { return s.buyerName(s.lastBuyer.Add(1)) }

// Buy makes one attempt at one instance. Without a cart, it asks for the most popular product.
func (s *Sale) Buy(ctx context.Context, base, buyer string, cart ...string) Attempt {
	if len(cart) == 0 {
		cart = s.SKUs[:1]
	}
	a := Attempt{IdempotencyKey: buyer, Cart: cart, URL: base, Start: time.Now()}
	method, header, body := s.protocol.request(buyer, cart)
	got, err := s.client.do(ctx, method, base+s.protocol.path(buyer, cart), header, body)
	if err == nil {
		s.protocol.recordResponse(&a, got)
	} else {
		a.ExhaustedResource = exhaustedResource(err.Error())
	}
	a.End = time.Now()
	s.record(a)
	return a
}

// BuyUntilFinal repeats an attempt until its response is final, at most tries times.
func (s *Sale) BuyUntilFinal(ctx context.Context, base, buyer string, tries int, cart ...string) error {
	var last Attempt
	for ; tries > 0 && ctx.Err() == nil; tries-- {
		last = s.Buy(ctx, base, buyer, cart...)
		if last.IsFinal() {
			return nil
		}
		time.Sleep(200 * time.Millisecond)
	}
	return fmt.Errorf("%s still answers %d %s", base, last.Status, last.Code)
}

// RetryUnknown repeats each attempt of unknown outcome with its idempotency key, as a client should. It tries the
// instances in turn, and takes at most 30 seconds. If an outcome stays unknown, the judge looks it up in the ledger.
func (s *Sale) RetryUnknown(ctx context.Context, urls ...string) {
	if _, isShop := s.protocol.(shopProtocol); !isShop {
		// A service other than shop may have no idempotency keys, so a repeat could be a second order.
		return
	}
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	unknown := map[string]Attempt{}
	for _, a := range s.Attempts() {
		if a.Outcome() == Unknown {
			unknown[a.IdempotencyKey] = a
		} else if a.IsFinal() {
			delete(unknown, a.IdempotencyKey)
		}
	}
	var retries errgroup.Group
	retries.SetLimit(32)
	var lastGood atomic.Int64 // the index of the instance that last gave a final response
	for _, a := range unknown {
		if ctx.Err() != nil || len(urls) == 0 {
			break
		}
		retries.Go(func() error {
			first := lastGood.Load()
			for try := range int64(max(3, len(urls))) {
				at := (first + try) % int64(len(urls))
				if s.BuyUntilFinal(ctx, urls[at], a.IdempotencyKey, 1, a.Cart...) == nil {
					lastGood.Store(at)
					break
				}
			}
			return nil
		})
	}
	_ = retries.Wait()
}

func (s *Sale) record(a Attempt) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.attempts = append(s.attempts, a)
	if a.Outcome() == Granted {
		s.granted++
	}
}

// Attempts returns the attempts that have ended so far, in the order in which they were recorded. That is the order of
// End, except among responses that arrived at almost the same time.
func (s *Sale) Attempts() []Attempt {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clip(s.attempts)
}

// Progress counts the attempts that have ended, and those of them that were granted.
func (s *Sale) Progress() (ended, granted int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.attempts), s.granted
}
