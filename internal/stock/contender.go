package stock

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"shop/internal/lock"
)

// cartPatience is how long a cart keeps its earlier locks while it waits for a later one.
const cartPatience = 250 * time.Millisecond

// A Contender takes hold after hold on one set of products, and remembers how
// the fence has treated it since its last commit. It serves one goroutine.
type Contender struct {
	store *Store
	skus  []string

	refusedClaims, refusedWrites int
	// barriers has, for each SKU, the stored token that refused a claim.
	barriers map[string]lock.Token

	// first is the index of the SKU to lock first: the one that the last try gave up on. Only the
	// first lock is awaited without limit, and a cart would starve if its hot product were never that.
	first int
	// timedOut says that the last try gave up on one of PostgreSQL's locks.
	timedOut bool
}

// Contender takes skus in sorted order, which is the usual order of locking.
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

// turns gives the indexes of the SKUs in the order of locking. cartPatience ends any deadlock.
func (c *Contender) turns() []int {
	turns := append(make([]int, 0, len(c.skus)), c.first)
	for i := range c.skus {
		if i != c.first {
			turns = append(turns, i)
		}
	}
	return turns
}

// lockAll takes the locks that live outside PostgreSQL's transaction.
func (h *Hold) lockAll(ctx context.Context) error {
	if guard := h.store.Guard; guard.gate == nil && guard.locker == nil {
		return nil
	}
	h.tokens = make([]lock.Token, len(h.skus))
	for turn, i := range h.turns() {
		wait, cancel := ctx, context.CancelFunc(func() {})
		if turn > 0 {
			wait, cancel = context.WithTimeout(ctx, cartPatience)
		}
		h.first = i
		err := h.lockOne(wait, i)
		impatient := wait.Err() != nil && ctx.Err() == nil
		cancel()
		switch {
		case err == nil:
		case impatient || errors.Is(err, lock.ErrLost):
			return ErrAgain
		default:
			return fmt.Errorf("lock server: %w", err)
		}
	}
	h.first = 0
	return nil
}

func (h *Hold) lockOne(ctx context.Context, i int) error {
	switch guard, sku := h.store.Guard, h.skus[i]; {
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
		h.tokens[i] = lease.Token()
		h.unlocks = append(h.unlocks, func() {
			if err := lease.Release(); err != nil {
				h.store.Log.Warn("releasing a lock failed; it is retried until it runs out", "error", err)
			}
		})
	}
	return nil
}
