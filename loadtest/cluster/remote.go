package cluster

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"shop/loadtest/internal/check"
	"shop/loadtest/internal/lab"
	"shop/loadtest/internal/traffic"
	"shop/loadtest/internal/workload"
)

// A Remote is a lab.System of instances that somebody else runs. It touches only the products that it has created.
type Remote struct {
	Client *traffic.Client
	// Instances are base URLs.
	Instances []string
	// DatabaseURL is empty if the ledger must be read through the API.
	DatabaseURL string
	// Before is what Stock read of the instances' metrics, by URL. An instance without metrics is left out.
	Before map[string]traffic.Metrics

	created []string
}

// URLs lists all the instances, since nothing tells which of them work.
func (r *Remote) URLs() []string { return r.Instances }

// Stock creates the products. It creates one product first, so that a wrong address, token or database fails early.
func (r *Remote) Stock(ctx context.Context, shape workload.Shape, seed uint64, units int64) (*traffic.Sale, error) {
	buyers := r.Client.NewSaleOf(shape, seed)
	err := r.Client.CreateProduct(ctx, r.Instances[0], buyers.SKU, units)
	if err != nil {
		return nil, fmt.Errorf("creating the product (check --url and --admin-token): %w", err)
	}
	r.created = buyers.SKUs

	timeout := 30*time.Second + time.Duration(shape.Products)*20*time.Millisecond
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	for _, url := range r.Instances {
		err := r.Client.SeesProduct(ctx, url, buyers.SKU)
		if err != nil {
			const advice = "check --api-token, and that every --url is on one database"
			return nil, fmt.Errorf("reading the new product (%s): %w", advice, err)
		}
	}
	if r.DatabaseURL != "" {
		_, err := check.ReadLedgers(ctx, r.DatabaseURL, buyers.SKU)
		if err != nil {
			return nil, fmt.Errorf("--database-url: %w", err)
		}
	}
	err = r.Client.CreateProducts(ctx, r.Instances[0], buyers.SKUs[1:], traffic.NewProduct{Stock: units})
	if err != nil {
		return nil, err
	}

	r.Before = r.metrics(ctx)
	var reservationLimits []time.Duration
	for _, metrics := range r.Before {
		reservationLimits = append(reservationLimits, metrics.ReservationMax())
	}
	if reservationLimits != nil {
		buyers.UseLongReservations(slices.Min(reservationLimits))
	}
	return buyers, nil
}

// metrics reads each instance's metrics. It leaves out an instance that shows none, such as one behind a gateway.
func (r *Remote) metrics(ctx context.Context) map[string]traffic.Metrics {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	all := map[string]traffic.Metrics{}
	for _, url := range r.Instances {
		metrics, err := r.Client.Metrics(ctx, url)
		if err == nil {
			all[url] = metrics
		}
	}
	return all
}

// Inspect reads the ledgers. It also counts what the fencing check has done since Stock, on any product.
func (r *Remote) Inspect(ctx context.Context, buyers *traffic.Sale) (seen lab.Inspection, err error) {
	seen.Counters, seen.AllCounted = r.countedSince(r.metrics(ctx))
	seen.InstanceLost = len(r.Before) > 0 && !seen.AllCounted

	answering := slices.IndexFunc(r.Instances, func(url string) bool {
		return r.Client.SeesProduct(ctx, url, buyers.SKU) == nil
	})
	if answering < 0 {
		seen.Incomplete = "no instance answered at the end"
	}
	switch {
	case r.DatabaseURL != "":
		seen.Ledgers, err = check.ReadLedgers(ctx, r.DatabaseURL, buyers.SKUs...)
		if err != nil {
			return seen, fmt.Errorf("reading the ledger: %w", err)
		}
	case answering >= 0:
		seen.Ledgers, err = check.FetchLedgers(ctx, r.Client, r.Instances[answering], buyers.SKUs...)
		if err != nil {
			seen.Incomplete = "the products and orders could not be read: " + err.Error()
		}
	}
	return seen, nil
}

// countedSince subtracts Before from later metrics.
// complete says that every instance showed its metrics both times, and that none restarted in between.
func (r *Remote) countedSince(later map[string]traffic.Metrics) (counters traffic.Counters, complete bool) {
	const startTime = "process_start_time_seconds"
	complete = true
	distinctURLs := slices.Compact(slices.Sorted(slices.Values(r.Instances)))
	for _, url := range distinctURLs {
		before, after := r.Before[url], later[url]
		sameProcess := before != nil && after != nil && before.Sum(startTime) == after.Sum(startTime)
		if before != nil {
			counters.Add(after, 1)
		}
		if sameProcess {
			counters.Add(before, -1)
		}
		complete = complete && sameProcess
	}
	return counters, complete
}

// Created lists the products that Stock may have created.
func (r *Remote) Created() []string { return r.created }

// RemoveProducts deletes each created product, or withdraws it if an order names it. It returns the number deleted.
func (r *Remote) RemoveProducts(ctx context.Context) (int, error) {
	const rounds, requestTimeout = 3, 15 * time.Second
	var deleted atomic.Int64
	var lastGoodTry atomic.Int64 // each product starts at the instance that last answered
	err := traffic.ForEach(ctx, r.created, func(ctx context.Context, sku string) (err error) {
		first := int(lastGoodTry.Load())
		for try := first; try < first+rounds*len(r.Instances) && ctx.Err() == nil; try++ {
			bounded, cancel := context.WithTimeout(ctx, requestTimeout)
			var gone bool
			gone, err = r.Client.DeleteOrWithdraw(bounded, r.Instances[try%len(r.Instances)], sku)
			cancel()
			if gone {
				deleted.Add(1)
			}
			if err == nil {
				lastGoodTry.Store(int64(try))
				return nil
			}
			time.Sleep(200 * time.Millisecond)
		}
		return err
	})
	return int(deleted.Load()), err
}
