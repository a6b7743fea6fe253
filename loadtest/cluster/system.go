package cluster

import (
	"context"
	"errors"

	"shop/loadtest/internal/check"
	"shop/loadtest/internal/lab"
	"shop/loadtest/internal/traffic"
	"shop/loadtest/internal/workload"
)

// This file makes a Fleet a lab.System.

// Stock creates the products, and adds them to the products that Trace follows.
func (f *Fleet) Stock(ctx context.Context, shape workload.Shape, seed uint64, units int64) (*traffic.Sale, error) {
	buyers := f.Client.NewSaleOf(shape, seed)
	urls := f.URLs()
	if len(urls) == 0 {
		return nil, errors.New("no instance is running")
	}
	f.Trace.Follow(buyers.SKUs...)
	// Faults target the first instance, so its connections are left unused.
	url := urls[len(urls)-1]
	metrics, err := f.metrics(ctx, url)
	if err != nil {
		return nil, err
	}
	if f.Schema != nil && len(buyers.SKUs) > 1 {
		err = check.OpenLedgers(ctx, f.Schema, buyers.SKUs, units)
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

// Inspect reads the ledger with the lab's own SQL. The counters it returns cover every process that the fleet has run.
func (f *Fleet) Inspect(ctx context.Context, buyers *traffic.Sale) (seen lab.Inspection, err error) {
	seen.Counters, seen.AllCounted = f.Counters(ctx)
	seen.Trace = f.Trace.Steps()
	seen.Ledgers, err = check.ReadLedgers(ctx, f.DatabaseURL(), buyers.SKUs...)
	return seen, err
}
