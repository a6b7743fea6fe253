package guard

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"shop/internal/lock"
	"shop/internal/postgres"
	"shop/internal/stock"
	"shop/internal/telemetry"
)

// Lease guards by locks that can expire, and by the fence: a hold claims each row with its
// token as it reads, and its write checks that token and version are still the claim's.
//
// The write goes ahead even if a lease is lost. Only the database can know whether it is safe.
func Lease(locker *lock.Locker) Guard { return &fenced{locker: locker} }

// UnfencedLease is Lease without the fence. A holder that outlives its lease oversells.
func UnfencedLease(locker *lock.Locker) Guard { return unfenced{locker} }

// leaseHold is the part of a hold that talks to the lock server.
type leaseHold struct {
	holding
	locker *lock.Locker
	leases []*lock.Lease
}

func newLeaseHold(session *stock.Session, locker *lock.Locker) leaseHold {
	return leaseHold{holding: holding{session: session, tokens: map[string]lock.Token{}}, locker: locker}
}

func (h *leaseHold) Take(ctx context.Context, names []string, patience time.Duration) (missed []string, err error) {
	lockNames := make([]string, len(names))
	for i, name := range names {
		lockNames[i] = stock.LockName(name)
	}
	lease, err := h.locker.Take(ctx, lockNames, patience)
	if postgres.LockTimeout(err) { // pg-lease's row, like a product's, can be held by a session that was cut off
		h.session.Store.Unblock(ctx)
	}
	if errors.Is(err, lock.ErrLost) { // our place in the queue ran out
		return nil, stock.ErrAgain
	} else if err != nil {
		return nil, fmt.Errorf("lock server: %w", err)
	}
	h.leases = append(h.leases, lease)
	tokens := lease.Tokens()
	for i, name := range names {
		if token, won := tokens[lockNames[i]]; won {
			h.tokens[name] = token
		} else {
			missed = append(missed, name)
		}
	}
	return missed, nil
}

// takeForRead takes the query's names unless Take has.
func (h *leaseHold) takeForRead(ctx context.Context, q stock.Query) error {
	if h.leases != nil {
		return nil
	}
	missed, err := h.Take(ctx, q.Names, q.Patience)
	if err == nil && missed != nil {
		return &stock.Blocked{Names: missed}
	}
	return err
}

func (h *leaseHold) Release() {
	var releases sync.WaitGroup
	for _, lease := range h.leases {
		releases.Go(func() {
			if err := lease.Release(); err != nil {
				h.session.Store.Log.Warn("releasing a lock failed; it is retried until it runs out", "error", err)
			}
		})
	}
	releases.Wait()
}

type fenced struct {
	locker   *lock.Locker
	setbacks setbacks
}

func (f *fenced) Hold(session *stock.Session) Hold {
	return &fencedHold{leaseHold: newLeaseHold(session, f.locker), setbacks: &f.setbacks}
}

type fencedHold struct {
	leaseHold
	setbacks *setbacks
}

func (h *fencedHold) Read(ctx context.Context, q stock.Query) (stock.Reading, error) {
	if err := h.takeForRead(ctx, q); err != nil {
		return stock.Reading{}, err
	}
	fallback := h.setbacks.useFallback(q.Names)
	if fallback {
		h.session.Store.Metrics.Fallbacks.Inc()
		h.session.Begin()
	}
	claims, resets := make([]stock.Claim, len(q.Names)), map[string]bool{}
	for i, name := range q.Names {
		// This lease was taken after the last refusal. If it is still not above
		// the token that was stored then, the lock server's sequence has changed.
		if h.tokens[name] <= h.setbacks.takeBarrier(name) {
			resets[name] = true
		}
		claims[i] = stock.Claim{Token: h.tokens[name], Forced: fallback || resets[name]}
	}
	reading, err := h.session.Claim(ctx, q, claims)
	if err != nil {
		return reading, err
	}
	var unclaimed []string
	for _, name := range q.Names {
		row, claimed := reading.Rows[name]
		if !claimed {
			unclaimed = append(unclaimed, name)
			continue
		}
		if resets[name] {
			h.session.Store.Metrics.TokenResets.Inc()
			h.session.Store.Log.Warn("token reset: the lock server's sequence has changed", "lock", stock.LockName(name), "token", row.Token)
		}
		h.record(telemetry.Step{Event: "claim", SKU: name, Version: row.Version, Stock: row.Available, Reset: resets[name]})
	}
	if unclaimed != nil {
		reading.Withheld, err = h.refusedAmong(ctx, unclaimed)
	}
	return h.keep(q, reading, err)
}

// refusedAmong tells the names whose claim was refused from those that do not exist.
func (h *fencedHold) refusedAmong(ctx context.Context, unclaimed []string) (withheld []string, err error) {
	stored, err := h.session.Read(ctx, stock.Query{Names: unclaimed})
	for name, row := range stored.Rows {
		withheld = append(withheld, name)
		if row.Token < h.tokens[name] { // it was created just after the claim
			continue
		}
		h.setbacks.update(name, func(entry *setback) { entry.weight, entry.barrier = entry.weight+refusedClaim, row.Token })
		h.session.Store.Metrics.RefusedClaims.Inc()
		h.record(telemetry.Step{Event: "refusal", Refused: "claim", SKU: name, Version: row.Version, Stock: row.Available})
	}
	return withheld, err
}

func (h *fencedHold) Write(ctx context.Context, change Change) ([]stock.Written, error) {
	w := h.absolute(change)
	for i, u := range w.Updates {
		w.Updates[i].IfToken, w.Updates[i].IfVersion = stock.Is(h.rows[u.Name].Token), stock.Is(h.rows[u.Name].Version)
	}
	return h.commitFenced(ctx, w, h.setbacks)
}

type unfenced struct{ locker *lock.Locker }

func (u unfenced) Hold(session *stock.Session) Hold {
	return &unfencedHold{newLeaseHold(session, u.locker)}
}

type unfencedHold struct{ leaseHold }

func (h *unfencedHold) Read(ctx context.Context, q stock.Query) (stock.Reading, error) {
	if err := h.takeForRead(ctx, q); err != nil {
		return stock.Reading{}, err
	}
	reading, err := h.session.Read(ctx, q)
	return h.keep(q, reading, err)
}

func (h *unfencedHold) Write(ctx context.Context, change Change) ([]stock.Written, error) {
	written, _, err := h.commit(ctx, h.absolute(change))
	return written, err
}
