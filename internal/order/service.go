package order

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sync/singleflight"

	"shop/internal/batch"
	"shop/internal/stock"
)

// Config holds the settings of the same names.
type Config struct {
	BatchMax, QueueMax int
	Wait               time.Duration
	SimulatedWork      time.Duration
	ReservationTTL     time.Duration
}

// A Service is one instance's shop.
type Service struct {
	store  *stock.Store
	config Config
	queue  *batch.Queue[*request, answer]
	// connections is the size of the pool for holds.
	connections int

	seed     maphash.Seed
	idle     [4096]atomic.Bool
	unqueued atomic.Uint64
	probes   singleflight.Group
}

// NewService returns a service that must be closed.
func NewService(store *stock.Store, config Config) *Service {
	s := &Service{store: store, config: config, connections: store.Writes.Size(), seed: maphash.MakeSeed()}
	s.queue = batch.New(config.QueueMax, config.Wait, s.work)
	store.Metrics.ReportWaiting(s.queue.Waiting)
	return s
}

// Close returns once every guard is released. All calls must have returned.
func (s *Service) Close() { s.queue.Drain() }

// Place reserves all the lines or none. A key may be empty; replayed says that it was seen before.
func (s *Service) Place(ctx context.Context, key, customer string, lines []Item) (o Order, replayed bool, err error) {
	r := &request{action: place, items: merge(lines), customer: customer, orders: []uuid.UUID{uuid.Must(uuid.NewV7())}}
	a, err := s.submit(ctx, r.withKey(key))
	return a.order, a.replayed, err
}

// Decrement takes units for good, with no order.
func (s *Service) Decrement(ctx context.Context, key string, item Item) (p stock.Product, replayed bool, err error) {
	a, err := s.submit(ctx, (&request{action: decrement, items: []Item{item}}).withKey(key))
	return a.product, a.replayed, err
}

// Restock adds units.
func (s *Service) Restock(ctx context.Context, key string, item Item) (p stock.Product, replayed bool, err error) {
	a, err := s.submit(ctx, (&request{action: restock, items: []Item{item}}).withKey(key))
	return a.product, a.replayed, err
}

// Confirm makes a reservation final. It goes through the guard, or it could race an expiry.
func (s *Service) Confirm(ctx context.Context, id uuid.UUID) (Order, error) {
	return s.advance(ctx, id, confirm)
}

// Cancel returns a live order's units.
func (s *Service) Cancel(ctx context.Context, id uuid.UUID) (Order, error) {
	return s.advance(ctx, id, cancel)
}

func (s *Service) advance(ctx context.Context, id uuid.UUID, to action) (Order, error) {
	o, err := s.Get(ctx, id) // only to learn its products, which never change
	if err != nil {
		return o, err
	}
	a, err := s.submit(ctx, &request{action: to, items: o.Items, orders: []uuid.UUID{id}})
	return a.order, err
}

func (s *Service) submit(ctx context.Context, r *request) (answer, error) {
	key := r.laneKey()
	if !s.store.Guard.Queues() {
		key = strconv.FormatUint(s.unqueued.Add(1), 36)
	} else if s.shares(r, key) {
		key = sharedLane
	}
	a, err := s.queue.Submit(ctx, key, r)
	switch {
	case errors.Is(err, batch.ErrFull):
		return a, &Error{Busy, fmt.Sprintf("%d requests are waiting already; nothing was changed", s.config.QueueMax)}
	case errors.Is(err, batch.ErrLate) || err != nil && ctx.Err() != nil:
		return a, &Error{Busy, fmt.Sprintf("the product stayed busy for %s; nothing was changed", s.config.Wait)}
	case err != nil:
		return a, errUnavailable
	case a.refusal != nil:
		return answer{}, a.refusal
	}
	return a, nil
}

func (r *request) laneKey() string {
	if len(r.items) == 1 {
		return r.items[0].SKU
	}
	return strings.Join(r.skus(), "\x00")
}

// Clients are not told the servers' own messages, which name hosts and users. The log has them.
var (
	errUnavailable    = &Error{Unavailable, "PostgreSQL or the lock server is not answering (/readyz says which); nothing was changed"}
	errOutcomeUnknown = &Error{OutcomeUnknown, "the write was sent, but PostgreSQL did not answer; repeat the request with the same Idempotency-Key"}
)

// CreateProduct adds a product with all its stock available.
func (s *Service) CreateProduct(ctx context.Context, p stock.Product) error {
	ctx, cancel := context.WithTimeout(ctx, s.config.Wait)
	defer cancel()
	switch err := s.store.Create(ctx, p); {
	case errors.Is(err, stock.ErrExists):
		return &Error{AlreadyExists, fmt.Sprintf("a product with the sku %q exists already", p.SKU)}
	case errors.Is(err, stock.ErrUnknown):
		return &Error{OutcomeUnknown, "the write was sent, but PostgreSQL did not answer; repeat it, and take already_exists as success"}
	default:
		return s.readFailure(err)
	}
}
