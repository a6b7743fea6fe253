package dashboard

import (
	"context"

	"shop/loadtest/internal/check"
	"shop/loadtest/internal/lab"
	"shop/loadtest/internal/traffic"
	"shop/loadtest/internal/workload"
)

// A labSystem adapts the dashboard's instances to lab.System. The instances keep running between sales.
type labSystem struct{ d *Dashboard }

func (s labSystem) Stock(ctx context.Context, shape workload.Shape, seed uint64, units int64) (*traffic.Sale, error) {
	return s.d.fleet.Stock(ctx, shape, seed, units)
}

func (s labSystem) URLs() []string { return s.d.instances.urls() }

// Inspect reads the ledgers, and takes the numbers of refusals and token resets from the trace, which covers only this
// sale's products. The instances' own counters would also include the products of earlier sales. Those products are
// still written when their orders expire, and the fencing check may act on them if the strategy has changed.
func (s labSystem) Inspect(ctx context.Context, buyers *traffic.Sale) (lab.Inspection, error) {
	fencing := s.d.fleet.Trace.Fencing()
	seen := lab.Inspection{
		Counters:       traffic.Counters{Fenced: fencing.Refusals, TokenResets: fencing.TokenResets},
		HasAllCounters: true,
	}
	ledgers, err := check.ReadLedgers(ctx, s.d.fleet.DatabaseURL(), buyers.SKUs...)
	if err != nil && ctx.Err() == nil {
		seen.WhyIncomplete = s.d.logError("the ledger could not be read", err).Error()
	}
	seen.Ledgers = ledgers
	return seen, nil
}
