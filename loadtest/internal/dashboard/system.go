package dashboard

import (
	"context"

	"shop/loadtest/internal/check"
	"shop/loadtest/internal/lab"
	"shop/loadtest/internal/traffic"
	"shop/loadtest/internal/workload"
)

// A system presents the dashboard's instances as a lab.System. The instances keep running between sales.
type system struct{ d *Dashboard }

func (s system) Stock(ctx context.Context, shape workload.Shape, seed uint64, units int64) (*traffic.Sale, error) {
	return s.d.fleet.Stock(ctx, shape, seed, units)
}

func (s system) URLs() []string { return s.d.instances.urls() }

// Inspect counts refusals from the trace, which follows only this sale's products. The instances' own counters
// would include earlier sales, whose orders still expire and may meet a fencing token of another strategy.
func (s system) Inspect(ctx context.Context, buyers *traffic.Sale) (lab.Inspection, error) {
	fencing := s.d.fleet.Trace.Fencing()
	seen := lab.Inspection{
		Counters:   traffic.Counters{Fenced: fencing.Refusals, TokenResets: fencing.TokenResets},
		AllCounted: true,
	}
	ledgers, err := check.ReadLedgers(ctx, s.d.fleet.DatabaseURL(), buyers.SKUs...)
	if err != nil && ctx.Err() == nil {
		seen.Incomplete = s.d.logged("the ledger could not be read", err).Error()
	}
	seen.Ledgers = ledgers
	return seen, nil
}
