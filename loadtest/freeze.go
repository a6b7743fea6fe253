package loadtest

import (
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"

	"shop/loadtest/internal/traffic"
)

// The scenario pause is the same experiment for every lock. Its buyers come in counted groups, and not at a rate,
// so that exactly buyersWhileFrozen units are sold between the frozen holder's read and its write, however long
// its lock takes to expire. A stale write erases those sales, and so oversells by that number.
const (
	buyersWhileFrozen = 100
	// buyersAround come before the freeze, and as many after it, to show that the shop sells.
	buyersAround = 25
)

func (t *trial) pause(ctx context.Context) (err error) {
	s := strike{
		work:   briefWork,
		before: func() error { return t.sendBuyers(ctx, buyersAround)() },
		hit:    func(h *hold) (string, error) { return h.freeze(ctx) },
	}
	if err := t.openFor(ctx, s); err != nil {
		return err
	}
	t.evidence, err = t.aim(ctx, s)
	return t.sellOut(ctx, traffic.At(t.urlsBut(victim)...), err)
}

func (h *hold) freeze(ctx context.Context) (evidence string, err error) {
	frozen := h.instances[victim]
	frozen.Freeze()
	served := h.sendBuyers(ctx, buyersWhileFrozen)
	evidence, err = h.outlast(ctx)
	overtaken := err == nil && !h.blockedAll
	if overtaken && served() != nil {
		err = missed(fmt.Sprintf("not all %d buyers were served during the freeze", buyersWhileFrozen))
	}
	h.soldWhileFrozen = int64(h.salesSince(h.record.Hit))
	frozen.Thaw()
	h.heal()
	if !overtaken || err != nil {
		_ = served() // the judge sees those who were not
		return evidence, err
	}

	// A stale write would also erase any sale made between the thaw and itself.
	if h.strategy.lease {
		h.nextStep(ctx, patience)
	}
	_ = h.sendBuyers(ctx, buyersAround)() // the judge sees whether sales resumed
	return fmt.Sprintf("%s %d units were sold before %s woke.", evidence, h.soldWhileFrozen, victim), nil
}

// sendBuyers sends n buyers at once to the instances that are not frozen. The function that it returns
// waits for them, and fails if one got no decision.
func (t *trial) sendBuyers(ctx context.Context, n int) (wait func() error) {
	const tries = 3
	var buying errgroup.Group
	urls := t.urlsBut(victim)
	for i := range n {
		buying.Go(func() error { return t.buyers.Insist(ctx, urls[i%len(urls)], t.buyers.NewKey(), tries) })
	}
	return buying.Wait
}
