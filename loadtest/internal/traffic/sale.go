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
)

// MaxInFlight bounds the requests that one load may have open.
const MaxInFlight = 10_000

// A Sale is the buyers of one product, and their history.
type Sale struct {
	SKU string
	// Cart, if set, gives the nth buyer's SKUs instead. They need no escaping in JSON.
	Cart func(n uint64) []string
	// Save, if set, gets each of vegeta's results.
	Save func(*vegeta.Result)

	client *Client
	id     string
	buyers atomic.Uint64

	mu       sync.Mutex
	attempts []Attempt
	granted  int
}

// NewSale picks a SKU that no other product has. It does not create the product.
func (c *Client) NewSale() *Sale {
	id := strings.ToLower(rand.Text()[:10])
	return &Sale{SKU: "loadtest-" + id, client: c, id: id}
}

// A Load ends at its count or after its duration, whichever comes first.
type Load struct {
	// URLs gives the instances to use now, in turn.
	URLs     func() []string
	InFlight int
	// Rate is requests a second, or 0 for flat out.
	Rate     int
	Count    int
	Duration time.Duration
	// Stop, if set, ends the load early. Unlike the context, it lets open requests finish.
	Stop <-chan struct{}
}

// At is the URLs of a load whose instances do not change.
func At(urls ...string) func() []string { return func() []string { return urls } }

// counted stops a pacer after a number of requests.
type counted struct {
	vegeta.Pacer
	count uint64
}

func (c counted) Pace(elapsed time.Duration, hits uint64) (time.Duration, bool) {
	if hits >= c.count {
		return 0, true
	}
	return c.Pacer.Pace(elapsed, hits)
}

// Run sends the load and returns when every request has ended.
func (s *Sale) Run(ctx context.Context, load Load) {
	workers := uint64(min(load.InFlight, MaxInFlight))
	attacker := vegeta.NewAttacker(vegeta.Client(s.client.http(ctx)), vegeta.MaxWorkers(workers), vegeta.MaxBody(4<<10))
	results := attacker.Attack(func(t *vegeta.Target) error {
		n, urls := s.buyers.Add(1), load.URLs()
		key := s.key(n)
		// A result does not carry its request. The fragment, which is never sent, names it.
		t.Method, t.URL = http.MethodPost, urls[n%uint64(len(urls))]+"/v1/orders#"+key
		t.Header, t.Body = s.request(n, key)
		return nil
	}, counted{vegeta.Rate{Freq: load.Rate, Per: time.Second}, uint64(load.Count)}, load.Duration, "")

	ended := make(chan struct{})
	defer close(ended)
	go func() {
		select {
		case <-ctx.Done():
		case <-load.Stop:
		case <-ended:
		}
		attacker.Stop()
	}()
	for r := range results {
		a := Attempt{Start: r.Timestamp, End: r.End()}
		r.URL, a.Key, _ = strings.Cut(r.URL, "#")
		a.Key = strings.Clone(a.Key)
		a.read(int(r.Code), r.Headers, r.Body)
		s.record(a)
		if s.Save != nil {
			s.Save(r)
		}
	}
}

func (s *Sale) key(n uint64) string { return s.id + "-" + strconv.FormatUint(n, 10) }

func (s *Sale) request(n uint64, key string) (http.Header, []byte) {
	header := bearer(s.client.apiToken)
	header["Idempotency-Key"] = []string{key}
	skus := s.SKU
	if s.Cart != nil {
		skus = strings.Join(s.Cart(n), `","quantity":1},{"sku":"`)
	}
	return header, []byte(`{"customer_id":"` + key + `","items":[{"sku":"` + skus + `","quantity":1}]}`)
}

// NewKey names a new buyer.
func (s *Sale) NewKey() string { return s.key(s.buyers.Add(1)) }

// Buy makes one attempt at one instance.
func (s *Sale) Buy(ctx context.Context, base, key string) Attempt {
	a := Attempt{Key: key, Start: time.Now()}
	header, body := s.request(0, key)
	if got, err := s.client.do(ctx, http.MethodPost, base+"/v1/orders", header, body); err == nil {
		a.read(got.status, got.header, got.body)
	}
	a.End = time.Now()
	s.record(a)
	return a
}

// Insist repeats an attempt until an answer settles it, at most tries times.
func (s *Sale) Insist(ctx context.Context, base, key string, tries int) error {
	var last Attempt
	for ; tries > 0 && ctx.Err() == nil; tries-- {
		if last = s.Buy(ctx, base, key); last.Settles() {
			return nil
		}
		time.Sleep(200 * time.Millisecond)
	}
	return fmt.Errorf("%s still answers %d %s", base, last.Status, last.Code)
}

// Settle repeats each attempt of unknown outcome with its key, as a client should. It takes at most 30 seconds.
func (s *Sale) Settle(ctx context.Context, base string) {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	var retries errgroup.Group
	retries.SetLimit(32)
	for _, a := range s.Attempts() {
		if a.Outcome() == Unknown && ctx.Err() == nil {
			retries.Go(func() error { return s.Insist(ctx, base, a.Key, 3) })
		}
	}
	_ = retries.Wait() // what stays unknown is settled against the books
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
