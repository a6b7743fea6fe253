package stock

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"shop/internal/lock"
)

// A Contender takes hold after hold on one set of products, and remembers how
// the fence has treated it since its last commit. It serves one goroutine.
type Contender struct {
	store *Store
	skus  []string

	refusedClaims, refusedWrites int
	// barriers has, for each SKU, the stored token that refused a claim.
	barriers map[string]lock.Token
	cart     cartHistory
}

// Contender takes skus in sorted order, which is the order of locking.
func (s *Store) Contender(skus []string) *Contender {
	return &Contender{store: s, skus: skus}
}

// Peek returns a hold that has no guard and must not write.
func (c *Contender) Peek(ctx context.Context) (*Hold, error) {
	h := &Hold{Contender: c, peek: true}
	return h, h.connect(ctx)
}

// Hold waits for the guard. The caller must Release the hold, even after an error.
//
// With eager, PostgreSQL's locks are taken now, so that the batch can grow
// during the wait. Otherwise they go with the read, which saves a round trip.
func (c *Contender) Hold(ctx context.Context, eager bool) (*Hold, error) {
	h, began := &Hold{Contender: c}, time.Now()
	family := c.store.Guard.family
	// Writers that do not exclude each other can refuse each other for ever. A row lock ends that.
	h.fallback = (family == fencedLease || family == advisoryLock || family == conditional) &&
		(c.refusedWrites >= 2 || c.refusedClaims >= 4)
	if h.fallback && family != conditional {
		c.store.Metrics.Fallbacks.Inc()
	}

	c.survey(ctx)
	if err := h.lockAll(ctx); err != nil {
		return h, err
	}
	if err := h.connect(ctx); err != nil {
		return h, err
	}
	if eager && h.transactional() {
		var b pgx.Batch
		h.begin(&b)
		if h.locksRows() {
			b.Queue(rowLockSQL, c.skus)
		}
		if err := h.Query(ctx, &b); err != nil {
			return h, err
		}
	}
	h.taken = time.Now()
	c.store.Metrics.LockWait.Observe(h.taken.Sub(began).Seconds())
	return h, nil
}

// lockAll takes the locks that live outside PostgreSQL's transaction.
func (h *Hold) lockAll(ctx context.Context) error {
	for i, sku := range h.skus {
		wait, cancel := ctx, context.CancelFunc(func() {})
		if i > 0 {
			wait, cancel = context.WithTimeout(ctx, h.patience(sku))
		}
		err := h.lockOne(wait, sku)
		impatient := wait.Err() != nil && ctx.Err() == nil
		cancel()
		switch {
		case err == nil:
		case impatient || errors.Is(err, lock.ErrLost):
			h.cart.gaveUp = true
			return ErrAgain
		default:
			return fmt.Errorf("lock server: %w", err)
		}
	}
	return nil
}

func (h *Hold) lockOne(ctx context.Context, sku string) error {
	switch guard := h.store.Guard; {
	case guard.gate != nil:
		leave, err := guard.gate.Enter(ctx, sku)
		if err != nil {
			return err
		}
		h.unlocks = append(h.unlocks, leave)
	case guard.locker != nil:
		lease, err := guard.locker.Acquire(ctx, "product/"+sku)
		if err != nil {
			return err
		}
		h.tokens = append(h.tokens, lease.Token())
		h.unlocks = append(h.unlocks, func() {
			if err := lease.Release(); err != nil {
				h.store.Log.Warn("releasing a lock failed; it is retried until it runs out", "error", err)
			}
		})
	}
	return nil
}
