package cluster

import (
	"context"
	"errors"

	"shop/loadtest/internal/check"
	"shop/loadtest/internal/lab"
	"shop/loadtest/internal/traffic"
	"shop/loadtest/internal/workload"
)

// Together with the method URLs, the methods in this file implement lab.System for a Fleet.

// Stock creates the products, each with the given number of units. It also clears Trace, and makes Trace follow only
// those products.
func (f *Fleet) Stock(ctx context.Context, shape workload.Shape, seed uint64, units int64) (*traffic.Sale, error) {
	buyers := f.Client.NewShopSale(shape, seed)
	urls := f.URLs()
	if len(urls) == 0 {
		return nil, errors.New("no instance is running")
	}
	f.Trace.Follow(buyers.SKUs...)
	// Stock sends its own requests to the last instance. Faults target the first one, whose connections should stay
	// unused until the fault begins.
	url := urls[len(urls)-1]
	metrics, err := f.readMetrics(ctx, url)
	if err != nil {
		return nil, err
	}
	// In a scratch schema, a sale's products are inserted with SQL if there are several, which is faster than the API.
	if f.Schema != nil && len(buyers.SKUs) > 1 {
		err = check.InsertProducts(ctx, f.Schema, buyers.SKUs, units)
	} else {
		err = f.Client.CreateProducts(ctx, url, buyers.SKUs, traffic.NewProduct{Stock: units})
	}
	buyers.UseLongReservations(metrics.ReservationMax())
	return buyers, err
}

// DatabaseURL returns the URL at which the fleet's tables are found.
func (f *Fleet) DatabaseURL() string {
	if f.Schema != nil {
		return f.Schema.URL
	}
	return f.Settings["DATABASE_URL"]
}

// Inspect reads the ledgers directly from PostgreSQL. The counters that it returns cover every process that the fleet
// has run.
func (f *Fleet) Inspect(ctx context.Context, buyers *traffic.Sale) (seen lab.Inspection, err error) {
	seen.Counters, seen.HasAllCounters = f.Counters(ctx)
	seen.Trace = f.Trace.Entries()
	seen.Ledgers, err = check.ReadLedgers(ctx, f.DatabaseURL(), buyers.SKUs...)
	return seen, err
}
