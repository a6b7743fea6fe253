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

// A Remote is a lab.System of instances that were started outside the lab. It changes only the products that it has
// created.
type Remote struct {
	Client *traffic.Client
	// Instances are base URLs.
	Instances []string
	// DatabaseURL is empty if the ledger must be read through the API.
	DatabaseURL string
	// MetricsAtStart holds each instance's metrics from before the sale, by URL. It omits an instance whose metrics
	// could not be read.
	MetricsAtStart map[string]traffic.Metrics

	createdSKUs []string
}

// URLs returns all the instances, because a Remote does not know which of them are healthy.
func (r *Remote) URLs() []string { return r.Instances }

// Stock creates the products. It creates one product first, so that a wrong address, API token, admin token or database
// is reported early.
func (r *Remote) Stock(ctx context.Context, shape workload.Shape, seed uint64, units int64) (*traffic.Sale, error) {
	buyers := r.Client.NewShopSale(shape, seed)
	err := r.Client.CreateProduct(ctx, r.Instances[0], buyers.SKU, units)
	if err != nil {
		return nil, fmt.Errorf("creating the product (check --url and --admin-token): %w", err)
	}
	r.createdSKUs = buyers.SKUs

	timeout := 30*time.Second + time.Duration(shape.Products)*20*time.Millisecond
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	for _, url := range r.Instances {
		err := r.Client.CheckProductExists(ctx, url, buyers.SKU)
		if err != nil {
			const advice = "check --api-token, and that the instances at every --url share one database"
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

	r.MetricsAtStart = r.readMetrics(ctx)
	var reservationLimits []time.Duration
	for _, metrics := range r.MetricsAtStart {
		reservationLimits = append(reservationLimits, metrics.ReservationMax())
	}
	if reservationLimits != nil {
		buyers.UseLongReservations(slices.Min(reservationLimits))
	}
	return buyers, nil
}

// readMetrics returns each instance's metrics, by URL. It omits an instance whose metrics cannot be read, such as one
// behind a gateway.
func (r *Remote) readMetrics(ctx context.Context) map[string]traffic.Metrics {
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

// Inspect reads the ledgers, and how much the instances' counters have risen since the products were created. The
// counters cover all products, and not only the sale's.
func (r *Remote) Inspect(ctx context.Context, buyers *traffic.Sale) (seen lab.Inspection, err error) {
	seen.Counters, seen.HasAllCounters = r.countersSinceStart(r.readMetrics(ctx))
	seen.InstanceLost = len(r.MetricsAtStart) > 0 && !seen.HasAllCounters

	liveIndex := slices.IndexFunc(r.Instances, func(url string) bool {
		return r.Client.CheckProductExists(ctx, url, buyers.SKU) == nil
	})
	if liveIndex < 0 {
		seen.WhyIncomplete = "no instance answered at the end"
	}
	switch {
	case r.DatabaseURL != "":
		seen.Ledgers, err = check.ReadLedgers(ctx, r.DatabaseURL, buyers.SKUs...)
		if err != nil {
			return seen, fmt.Errorf("reading the ledger: %w", err)
		}
	case liveIndex >= 0:
		seen.Ledgers, err = check.FetchLedgers(ctx, r.Client, r.Instances[liveIndex], buyers.SKUs...)
		if err != nil {
			seen.WhyIncomplete = "the products and orders could not be read: " + err.Error()
		}
	}
	return seen, nil
}

// countersSinceStart returns how much the counters rose from MetricsAtStart to the metrics in later. complete reports
// whether every instance's metrics were read both times, with no restart in between.
func (r *Remote) countersSinceStart(later map[string]traffic.Metrics) (counters traffic.Counters, complete bool) {
	const startTime = "process_start_time_seconds"
	complete = true
	distinctURLs := slices.Compact(slices.Sorted(slices.Values(r.Instances)))
	for _, url := range distinctURLs {
		before, after := r.MetricsAtStart[url], later[url]
		sameProcess := before != nil && after != nil && before.Sum(startTime) == after.Sum(startTime)
		if before != nil {
			counters.Add(after, 1)
		}
		// A restarted process counts from zero, so nothing is subtracted from its counters.
		if sameProcess {
			counters.Add(before, -1)
		}
		complete = complete && sameProcess
	}
	return counters, complete
}

// CreatedSKUs returns the SKUs of the sale's products, some of which may not exist if Stock failed. It returns nil
// unless the first product was created.
func (r *Remote) CreatedSKUs() []string { return r.createdSKUs }

// RemoveProducts deletes each created product. A product that has orders cannot be deleted, and is taken off sale
// instead. RemoveProducts returns the number deleted.
func (r *Remote) RemoveProducts(ctx context.Context) (int, error) {
	const triesPerInstance, requestTimeout = 3, 15 * time.Second
	var deleted atomic.Int64
	// Try number n goes to instance n modulo the number of instances. The first request for each product goes to the
	// instance that last succeeded, so that an instance that is down does not delay every product.
	var lastGoodTry atomic.Int64
	err := traffic.ForEachSKU(ctx, r.createdSKUs, func(ctx context.Context, sku string) (err error) {
		firstTry := int(lastGoodTry.Load())
		for try := firstTry; try < firstTry+triesPerInstance*len(r.Instances) && ctx.Err() == nil; try++ {
			requestCtx, cancel := context.WithTimeout(ctx, requestTimeout)
			var wasDeleted bool
			wasDeleted, err = r.Client.DeleteOrWithdraw(requestCtx, r.Instances[try%len(r.Instances)], sku)
			cancel()
			if wasDeleted {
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
