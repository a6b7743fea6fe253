package scenario

import (
	"context"
	"fmt"
	"time"

	"shop/loadtest/internal/fault"
	"shop/loadtest/internal/traffic"
)

// The pause scenario is the same experiment for every lock. It sends fixed numbers of buyers, and not a steady load, so
// that exactly BuyersWhileFrozen units are sold between the frozen holder's read and its write, however long its lock
// takes to expire. A stale write erases those sales, and so oversells by that number.
const (
	// BuyersWhileFrozen is how many buyers the other instances get while the holder is frozen.
	BuyersWhileFrozen = 100
	// buyersBeforeAndAfter is how many buyers are sent before the freeze, and again after it. Their orders show that
	// the shop is selling at both times.
	buyersBeforeAndAfter = 25
)

func (t *trial) preparePause(ctx context.Context) (preparedRun, error) {
	run, err := t.startForHolderFault(ctx, holderFault{})
	if err != nil {
		return run, err
	}
	otherInstances := traffic.FixedURLs(t.fleet.URLsExcept(holderName)...)
	startBuyers := func(ctx context.Context, l liveTrial, n int) (wait func()) {
		return l.sendInBackground(ctx, traffic.Load{URLs: otherInstances, Count: n})
	}
	awaitFreezeBuyers := func() {}

	sellWhileFrozen := func(h *holder, ctx context.Context) (string, error) {
		awaitFreezeBuyers = startBuyers(ctx, h.liveTrial, BuyersWhileFrozen)
		evidence, err := h.awaitOtherSale(ctx)
		if h.blockedAllSales {
			return evidence, err
		}
		awaitFreezeBuyers()
		h.Fault.SoldWhileFrozen = h.salesSince(h.Fault.Began)
		if h.Fault.SoldWhileFrozen < BuyersWhileFrozen {
			return "", fault.Missed(fmt.Sprintf("not all %d buyers were served during the freeze", BuyersWhileFrozen))
		}
		evidence += fmt.Sprintf(" %d units were sold before the holder resumed.", h.Fault.SoldWhileFrozen)
		return evidence, nil
	}
	freeze := holderFault{fault: fault.Freeze(t.fleet.Instance(holderName).Process), wait: sellWhileFrozen}

	run.workload.Begin = t.action(func(l liveTrial, ctx context.Context) error {
		wait := startBuyers(ctx, l, buyersBeforeAndAfter)
		wait()
		return nil
	})
	run.faults = t.faultActions(func(l liveTrial, ctx context.Context) (string, error) {
		return l.injectAtHolder(ctx, freeze)
	})
	run.workload.Finish = t.action(func(l liveTrial, ctx context.Context) error {
		awaitFreezeBuyers()
		wait := startBuyers(ctx, l, buyersBeforeAndAfter)
		wait()
		return l.sellOut(ctx, otherInstances)
	})
	return run, nil
}

// salesSince counts the buyers who arrived after a moment and have been granted an order.
func (l liveTrial) salesSince(moment time.Time) (n int64) {
	for _, a := range l.Buyers.Attempts() {
		if l.Fault.ShowsSelling(a) && a.Start.After(moment) {
			n++
		}
	}
	return n
}
