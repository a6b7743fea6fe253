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

// MaxInFlight bounds the requests that one load may have open.
const MaxInFlight = 10_000

// A Sale is the buyers of some products, and their history.
type Sale struct {
	*workload.Catalog
	// SKU is the most popular product.
	SKU string
	// Save, if set, gets each of vegeta's results.
	Save func(*vegeta.Result)

	client   *Client
	protocol protocol
	// A buyer's name is the prefix and a number.
	prefix string
	buyers *atomic.Uint64
	// ttl is how long the orders ask to last, or 0. If ttl is set, every load ends by the time in closes.
	ttl    time.Duration
	closes time.Time

	mu       sync.Mutex
	attempts []Attempt
	granted  int
}

// NewSaleOf picks SKUs that no other product has. It does not create the products.
func (c *Client) NewSaleOf(shape workload.Shape, seed uint64) *Sale {
	id := strings.ToLower(rand.Text()[:10])
	catalog := shape.Catalog("loadtest-"+id, seed)
	return &Sale{
		Catalog:  catalog,
		SKU:      catalog.SKUs[0],
		client:   c,
		protocol: shopProtocol{token: c.apiToken},
		prefix:   id + "-",
		buyers:   new(atomic.Uint64),
	}
}

// NewSaleBy is a sale of one product by any service. Its buyers are whole numbers, counted on from lastBuyer.
func (c *Client) NewSaleBy(order Template, sku string, lastBuyer *atomic.Uint64) *Sale {
	return &Sale{Catalog: workload.Hot.Catalog(sku, 0), SKU: sku, client: c, protocol: order, buyers: lastBuyer}
}

// UseLongReservations has the orders ask for a long reservation. An order that expired during the sale would put its
// units on sale again, which would fake an oversell or hide one.
// longest is the service's RESERVATION_MAX, or 0 if unknown.
func (s *Sale) UseLongReservations(longest time.Duration) {
	// A load lasts at most an hour, and the time after it is for retries and for reading the ledger.
	const enough, afterTheLoad = 2 * time.Hour, 2 * time.Minute
	s.ttl = min(longest, enough).Truncate(time.Second)
	if s.ttl > 0 {
		s.protocol = shopProtocol{token: s.client.apiToken, ttl: s.ttl}
		s.closes = time.Now().Add(s.ttl - min(s.ttl/2, afterTheLoad))
	}
}

// A Load ends at its count or after its duration, whichever comes first.
type Load struct {
	// URLs gives the instances to use now, in turn.
	URLs     func() []string
	InFlight int
	// Rate is requests a second, or 0 for as fast as possible.
	Rate     int
	Count    int
	Duration time.Duration
	// ReplaceBusy sends another buyer for each who gets a 503, so that Count bounds only those who may have bought.
	ReplaceBusy bool
	// Cart, if set, gives the nth buyer's SKUs instead of the catalog.
	// It must always give the same SKUs for the same n.
	Cart func(n uint64) []string
	// Stop, if set, ends the load early. Unlike the context, it lets open requests finish.
	Stop <-chan struct{}
}

// At is the URLs of a load whose instances do not change.
func At(urls ...string) func() []string { return func() []string { return urls } }

// counted stops a pacer after a number of requests.
type counted struct {
	vegeta.Pacer
	count *atomic.Int64
}

func (c counted) Pace(elapsed time.Duration, hits uint64) (time.Duration, bool) {
	if int64(hits) >= c.count.Load() {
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
	attacker := vegeta.NewAttacker(vegeta.Client(s.client.http(ctx)), vegeta.MaxWorkers(workers), vegeta.MaxBody(1<<20))
	var turns atomic.Uint64
	var count atomic.Int64
	count.Store(int64(load.Count))
	generator := newGeneratorMonitor(load)
	pacer := counted{Pacer: vegeta.Rate{Freq: load.Rate, Per: time.Second}, count: &count}
	nextRequest := func(t *vegeta.Target) error {
		n, urls := s.buyers.Add(1), load.URLs()
		// A result does not carry its request. The fragment, which is never sent, numbers it.
		base := urls[turns.Add(1)%uint64(len(urls))]
		buyer, skus := s.buyerName(n), cart(n)
		t.URL = base + s.protocol.path(buyer, skus) + "#" + strconv.FormatUint(n, 10)
		t.Method, t.Header, t.Body = s.protocol.request(buyer, skus)
		return nil
	}
	results := attacker.Attack(nextRequest, pacer, load.Duration, "")

	ended := make(chan struct{})
	defer close(ended)
	var closing <-chan time.Time
	if !s.closes.IsZero() {
		closing = time.After(time.Until(s.closes))
	}
	var closed atomic.Bool
	go func() {
		select {
		case <-closing:
			closed.Store(true)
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
			Key:               s.buyerName(n),
			Cart:              cart(n),
			Start:             r.Timestamp,
			End:               r.End(),
			ExhaustedResource: exhaustedResource(r.Error),
		}
		a.URL = strings.TrimSuffix(url, s.protocol.path(a.Key, a.Cart))
		r.URL = url
		s.protocol.read(&a, answer{int(r.Code), r.Headers, r.Body})
		s.record(a)
		generator.note(a, int(turns.Load()))
		if load.ReplaceBusy && a.Status == http.StatusServiceUnavailable {
			count.Add(1)
		}
		if s.Save != nil && a.Outcome() != Unsent {
			s.Save(r)
		}
	}
	if closed.Load() {
		return fmt.Sprintf("the load was ended early, so that no order expired: RESERVATION_MAX is %s", s.ttl)
	}
	return generator.limit()
}

func (s *Sale) buyerName(n uint64) string { return s.prefix + strconv.FormatUint(n, 10) }

// NewKey names a new buyer. The name is both the idempotency key and the customer id.
func (s *Sale) NewKey() string { return s.buyerName(s.buyers.Add(1)) }

// Buy makes one attempt at one instance. Without a cart, it asks for the most popular product.
func (s *Sale) Buy(ctx context.Context, base, buyer string, cart ...string) Attempt {
	if len(cart) == 0 {
		cart = s.SKUs[:1]
	}
	a := Attempt{Key: buyer, Cart: cart, URL: base, Start: time.Now()}
	method, header, body := s.protocol.request(buyer, cart)
	got, err := s.client.do(ctx, method, base+s.protocol.path(buyer, cart), header, body)
	if err == nil {
		s.protocol.read(&a, got)
	} else {
		a.ExhaustedResource = exhaustedResource(err.Error())
	}
	a.End = time.Now()
	s.record(a)
	return a
}

// BuyUntilAnswered repeats an attempt until its answer is final, at most tries times.
func (s *Sale) BuyUntilAnswered(ctx context.Context, base, buyer string, tries int, cart ...string) error {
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

// RetryUnknown repeats each attempt of unknown outcome with its idempotency key, as a client should.
// It tries the instances in turn, and takes at most 30 seconds. What stays unknown is judged against the ledger.
func (s *Sale) RetryUnknown(ctx context.Context, urls ...string) {
	if _, isShop := s.protocol.(shopProtocol); !isShop {
		// Another service has no idempotency keys, so a repeat would be a second order.
		return
	}
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	unknown := map[string]Attempt{}
	for _, a := range s.Attempts() {
		if a.Outcome() == Unknown {
			unknown[a.Key] = a
		} else if a.IsFinal() {
			delete(unknown, a.Key)
		}
	}
	var retries errgroup.Group
	retries.SetLimit(32)
	var working atomic.Int64 // the instance that last gave an answer
	for _, a := range unknown {
		if ctx.Err() != nil || len(urls) == 0 {
			break
		}
		retries.Go(func() error {
			first := working.Load()
			for try := range int64(max(3, len(urls))) {
				at := (first + try) % int64(len(urls))
				if s.BuyUntilAnswered(ctx, urls[at], a.Key, 1, a.Cart...) == nil {
					working.Store(at)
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

// Attempts is the history so far, in the order of the answers.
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
