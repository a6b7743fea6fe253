package scenario

import (
	"context"
	"fmt"
	"time"

	"shop/loadtest/internal/fault"
	"shop/loadtest/internal/traffic"
)

// The scenario pause is the same experiment for every lock. Its buyers come in counted groups, and not at a rate,
// so that exactly BuyersWhileFrozen units are sold between the frozen holder's read and its write, however long
// its lock takes to expire. A stale write erases those sales, and so oversells by that number.
const (
	BuyersWhileFrozen = 100
	// buyersAround is how many buyers come before the freeze, and again after it. Their orders show that the shop
	// sells.
	buyersAround = 25
)

func (t *trial) pause(ctx context.Context) (script, error) {
	s, err := t.startFor(ctx, holderFault{})
	if err != nil {
		return s, err
	}
	others := traffic.At(t.fleet.URLsExcept(holderName)...)
	send := func(ctx context.Context, l liveTrial, n int) (wait func()) {
		return l.sendInBackground(ctx, traffic.Load{URLs: others, Count: n})
	}
	awaitFreezeBuyers := func() {}

	sellMeanwhile := func(h *holder, ctx context.Context) (string, error) {
		awaitFreezeBuyers = send(ctx, h.liveTrial, BuyersWhileFrozen)
		evidence, err := h.untilOvertaken(ctx)
		if h.blockedAll {
			return evidence, err
		}
		awaitFreezeBuyers()
		h.Fault.SoldWhileFrozen = h.salesSince(h.Fault.Began)
		if h.Fault.SoldWhileFrozen < BuyersWhileFrozen {
			return "", fault.Missed(fmt.Sprintf("not all %d buyers were served during the freeze", BuyersWhileFrozen))
		}
		return fmt.Sprintf("%s %d units were sold before the holder woke.", evidence, h.Fault.SoldWhileFrozen), nil
	}
	freeze := holderFault{fault: fault.Freeze(t.fleet.Instance(holderName).Process), wait: sellMeanwhile}

	s.workload.Begin = t.step(func(l liveTrial, ctx context.Context) error {
		send(ctx, l, buyersAround)()
		return nil
	})
	s.faults = t.inject(func(l liveTrial, ctx context.Context) (string, error) { return l.injectAtHolder(ctx, freeze) })
	s.workload.Finish = t.step(func(l liveTrial, ctx context.Context) error {
		awaitFreezeBuyers()
		send(ctx, l, buyersAround)()
		return l.sellOut(ctx, others)
	})
	return s, nil
}

// salesSince counts the buyers who came after a moment, and have been served.
func (l liveTrial) salesSince(moment time.Time) (n int64) {
	for _, a := range l.Buyers.Attempts() {
		if l.Fault.ShowsSelling(a) && a.Start.After(moment) {
			n++
		}
	}
	return n
}
