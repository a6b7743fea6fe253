package order

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sync/singleflight"

	"shop/internal/guard"
	"shop/internal/schedule"
	"shop/internal/stock"
)

// Config holds the strategy, and the settings of the same names.
type Config struct {
	Guard guard.Guard
	// PingLock, if the guard has a lock server, reports whether that works.
	PingLock func(context.Context) error
	// Unqueued serves each request at once, since the queue would itself keep writers apart.
	Unqueued bool

	BatchMax, QueueMax                   int
	Wait                                 time.Duration
	SimulatedWork, SimulatedWorkPerOrder time.Duration
	ReservationTTL, ReservationMax       time.Duration
}

// largestBatch keeps a batch's work well within the TTL and its requests' wait. A batch
// that outlasted either would be lost, and under overload the next would be as large.
func (c Config) largestBatch(ttl time.Duration) int {
	if c.SimulatedWorkPerOrder == 0 {
		return c.BatchMax
	}
	fitting := int(min(ttl, c.Wait) / 4 / c.SimulatedWorkPerOrder)
	return max(1, min(c.BatchMax, fitting))
}

// A Service is one instance's shop.
type Service struct {
	store  *stock.Store
	config Config
	queue  *schedule.Queue[*request]
	groups knownGroups

	// refusing remembers that the last batch wrote nothing, as after a sell-out. It only chooses which read to try first.
	refusing atomic.Bool
	// lockedOrders says that the rows of some orders may be locked from outside.
	lockedOrders suspicion
	// failures counts the turns in a row that a server failed.
	failures atomic.Int32
	probes   singleflight.Group
}

// NewService returns a service that must be closed.
func NewService(store *stock.Store, config Config) *Service {
	s := &Service{store: store, config: config, groups: knownGroups{bySKU: map[string]string{}}}
	s.queue = schedule.New(schedule.Config{
		BatchMax: config.largestBatch(store.TTL), QueueMax: config.QueueMax, Wait: config.Wait,
		Turns: store.Writes.Size(), Heedless: config.Unqueued,
	}, s.serve)
	store.Metrics.ReportWaiting(s.queue.Waiting)
	return s
}

// Close returns once every guard is released. All calls must have returned.
func (s *Service) Close() { s.queue.Drain() }

// submit waits for the request's answer.
func (s *Service) submit(ctx context.Context, r *request) (answer, error) {
	s.name(r)
	switch err := s.queue.Submit(ctx, r); {
	case errors.Is(err, schedule.ErrFull):
		return answer{}, failure(Busy, "%d requests are waiting already; nothing was changed", s.config.QueueMax)
	case errors.Is(err, schedule.ErrLate) || err != nil && ctx.Err() != nil:
		return answer{}, failure(Busy, "the product stayed busy for %s; nothing was changed", s.config.Wait)
	case err != nil:
		return answer{}, errUnavailable
	case r.answer.refusal != nil:
		return answer{}, r.answer.refusal
	}
	return r.answer, nil
}

// name says what the request must guard, unless its operation has.
func (s *Service) name(r *request) {
	if r.customer != "" {
		r.names = s.groups.with(r.skus)
	} else if r.names == nil {
		r.names = r.skus
	}
}

// settle submits the request that build makes for an order. It reads the order only to learn its products and customer, which never change.
func (s *Service) settle(ctx context.Context, id uuid.UUID, build func(Order) *request) (answer, error) {
	o, err := s.Get(ctx, id)
	if err != nil {
		return answer{}, err
	}
	return s.submitOnOrder(ctx, build(o))
}

// onOrder returns a request that guards all of an order's products. decide sees the order as it
// then stands. An overdue one is expired first: that write also fences out a confirmation still in flight.
func onOrder(o Order, decide func(*draft, Order) answer) *request {
	return &request{class: schedule.Settlement, skus: skusOf(o.Items), orders: []uuid.UUID{o.ID}, decide: func(d *draft) answer {
		if _, ok := d.facts.orders[o.ID]; !ok { // a failover has lost it
			return refuse(noOrder(o.ID))
		}
		if slices.Contains(d.facts.locked, o.ID) {
			return refuse(errOrderLocked)
		}
		return decide(d, d.expireIfDue(d.order(o.ID)))
	}}
}

// Clients are not told the servers' own messages, which name hosts and users. The log has them.
var (
	errUnavailable    = failure(Unavailable, "PostgreSQL or the lock server is failing (see /readyz and the log); nothing was changed")
	errOutcomeUnknown = failure(OutcomeUnknown, "the write was sent, but PostgreSQL did not answer; repeat the request with the same Idempotency-Key")
)
