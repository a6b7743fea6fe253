package loadtest

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	vegeta "github.com/tsenart/vegeta/v12/lib"

	"shop/loadtest/cluster"
	"shop/loadtest/internal/check"
	"shop/loadtest/internal/lab"
	"shop/loadtest/internal/report"
	"shop/loadtest/internal/traffic"
	"shop/loadtest/internal/workload"
)

// SaleOptions are the flags of `shop loadtest`.
type SaleOptions struct {
	// If Output.Dir is empty, the load test creates a new folder for its results.
	Output
	Target
	// ProgramName is the name by which the user invoked the program, for use in printed commands.
	ProgramName string
	// Strategies lists every strategy that an instance may report.
	Strategies cluster.Strategies
	// Shape defaults to "hot". Stock is the initial stock of each product. Buyers is the number of orders to send.
	// Rate, InFlight and Duration are as in traffic.Load.
	Shape    Shape
	Seed     uint64
	Stock    int64
	Buyers   int
	Rate     int
	InFlight int
	Duration time.Duration
}

// Sale runs `shop loadtest`. It sells new products on running instances, and fails if the verdict is not the expected
// one. If ctx ends during the load, the requests sent so far are still judged. Sale always takes its products off sale
// before it returns.
func Sale(ctx context.Context, o SaleOptions) (err error) {
	o.Shape = cmp.Or(o.Shape, workload.Hot)
	system := &cluster.Remote{
		Client:      traffic.NewClient(o.APIToken, o.AdminToken),
		Instances:   o.URLs,
		DatabaseURL: o.DatabaseURL,
	}
	defer system.Client.Close()
	results, err := o.initialResults(ctx, system.Client)
	if err != nil {
		return orInterrupted(ctx, err)
	}
	err = o.prepareOutput()
	if err != nil {
		return err
	}
	needsNewFolder := o.Dir == ""
	if needsNewFolder {
		defer o.printCompareCommand()
	}
	defer func() { err = errors.Join(err, o.removeProducts(context.WithoutCancel(ctx), system)) }()

	// Before the load begins, Ctrl-C aborts the run. Afterwards it only ends the load, and the run is still judged.
	runCtx, abort := context.WithCancel(context.WithoutCancel(ctx))
	defer abort()
	disableAbort := context.AfterFunc(ctx, abort)
	history := lab.Run(runCtx, system, lab.Workload{
		Shape: o.Shape,
		Seed:  o.Seed,
		Stock: o.Stock,
		Begin: func(runCtx context.Context, r *lab.Recording) (err error) {
			disableAbort()
			if needsNewFolder { // The folder is named after the strategy, which was not known until now.
				label := o.folderLabel(strategiesOf(system.MetricsAtStart))
				o.Dir, err = newSaleFolder(salesDir, label, results.Started)
				if err != nil {
					return err
				}
			}
			// The buyers' idle connections may use up all file descriptors, and the inspection needs some. Close
			// drops only those connections, so the client can still be used afterwards.
			defer system.Client.Close()
			return o.sendLoad(runCtx, r, ctx.Done())
		},
	})
	if history.Err != nil {
		return orInterrupted(runCtx, history.Err)
	}
	result := lab.Judge(history, o.expectation(system.MetricsAtStart))
	return o.publishSale(results, result, history.SKUs)
}

// publishSale adds the run to the initial results, and publishes them.
func (o SaleOptions) publishSale(results report.Results, result lab.Result, skus []string) error {
	const afterInstances = 2 // the index in Setup that follows the entry "Instances"
	product := report.Fact{Name: "Product", Value: describeSKUs(skus)}
	results.Setup = slices.Insert(results.Setup, afterInstances, product)
	results.Scenarios = []lab.Description{{
		Name:   result.Scenario,
		About:  o.describeRun(result),
		Column: lab.LoadTestColumn,
		Bounds: check.ThroughputRule,
	}}
	results.Runs = []lab.Result{result}
	if result.Lease && result.LockFailed() {
		results.Warnings = []string{"The instances may not share a lock. Check that all instances on this " +
			"database have the same LOCK_PREFIX and lock server. Other traffic just after a switch of strategy " +
			"can also cause this result."}
	}
	return o.publish(results, o.Strategies)
}

// initialResults returns the part of the results that is known before the run.
func (o SaleOptions) initialResults(ctx context.Context, client *traffic.Client) (report.Results, error) {
	results := report.Results{
		Started:   time.Now(),
		Workloads: []Workload{{Shape: o.Shape, Seed: o.Seed, Rate: o.Rate}},
		Setup: []report.Fact{
			{Name: "Load generator", Value: cluster.DescribeMachine()},
			{Name: "Instances", Value: strings.Join(o.URLs, ", ") + "; their hardware and lock servers are not known"},
		},
	}
	// An instance that does not answer gets no round trip. That is no error here, since the run will show the failure.
	for _, url := range o.URLs {
		took, err := TimeRoundTrip(ctx, func(ctx context.Context) error { return client.CheckAlive(ctx, url) })
		if err == nil {
			results.RoundTrips = append(results.RoundTrips, report.NewRoundTrip(url, took))
		}
	}
	if o.DatabaseURL == "" {
		return results, nil
	}
	database, err := cluster.DescribeDatabase(ctx, o.DatabaseURL)
	if err != nil {
		return results, fmt.Errorf("--database-url: %w", err)
	}
	results.Setup = append(results.Setup, report.Fact{Name: string(cluster.Postgres), Value: database})
	trip, err := timeDatabase(ctx, o.DatabaseURL)
	results.RoundTrips = append(results.RoundTrips, trip)
	return results, err
}

// strategiesOf lists each strategy that some instance reports.
func strategiesOf(instances map[string]traffic.Metrics) (names []string) {
	for _, metrics := range instances {
		names = append(names, metrics.Strategy())
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// expectation derives the expected outcome from the metrics that the instances showed before the run.
func (o SaleOptions) expectation(instances map[string]traffic.Metrics) lab.Expectation {
	names := strategiesOf(instances)

	// A mix of strategies, or an unknown strategy, is first assumed to be safe. The loop below withdraws that
	// assumption if any instance has an unsafe strategy or has fencing off.
	name := cmp.Or(strings.Join(names, " + "), "unknown")
	want := o.Strategies.Named(name).Expectation(len(instances))
	want.Scenario = "loadtest"
	want.Shape = o.Shape.Name
	want.SharedInstances = true
	want.MayPass = true
	want.MustExclude = want.MustExclude && len(names) <= 1

	for _, metrics := range instances {
		instance := o.Strategies.Named(metrics.Strategy()).Expectation(len(instances))
		isUnfencedLease := instance.Lease && metrics.Sum("shop_fencing") != 1
		want.Lease = want.Lease || instance.Lease
		want.Fencing = want.Fencing && instance.Fencing && !isUnfencedLease
		want.BatchMax = max(want.BatchMax, int(metrics.Sum("shop_batch_max")))
		if instance.Expected == check.Failed {
			want.Expected = check.Failed
		}
	}
	return want
}

func describeSKUs(skus []string) string {
	if len(skus) == 1 {
		return skus[0]
	}
	return slices.Min(skus) + " to " + slices.Max(skus)
}

// sendLoad sends the buyers, and saves vegeta's results. Closing stop ends the load early.
func (o SaleOptions) sendLoad(ctx context.Context, r *lab.Recording, stop <-chan struct{}) error {
	file, err := os.Create(filepath.Join(o.Dir, "vegeta.bin"))
	if err != nil {
		return err
	}
	buffer := bufio.NewWriter(file)
	encoder := vegeta.NewEncoder(buffer)
	r.Buyers.OnResult = func(result *vegeta.Result) {
		// Bodies and headers would be most of the file, and none of vegeta's reports uses them.
		result.Body, result.Headers = nil, nil
		_ = encoder.Encode(result) // the buffer keeps the error for Flush
	}

	fmt.Fprintf(o.Progress, "Selling %d units of %s. Ctrl-C ends the load and reports.\n",
		o.Stock, describeSKUs(r.Buyers.SKUs))
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		r.OfferLoad(ctx, traffic.Load{
			URLs:     r.System.URLs,
			InFlight: o.InFlight,
			Rate:     o.Rate,
			Count:    o.Buyers,
			Duration: o.Duration,
			Stop:     stop,
		})
	}()

	began := time.Now()
	tick := time.Tick(time.Second)
	for {
		select {
		case <-tick:
			answered, granted := r.Buyers.Progress()
			elapsed := time.Since(began).Seconds()
			fmt.Fprintf(o.Progress, "%4.0f s  %d requests, %d granted\n", elapsed, answered, granted)
		case <-ended:
			return errors.Join(buffer.Flush(), file.Close())
		}
	}
}

// removeProducts takes the sale's products off sale.
func (o SaleOptions) removeProducts(ctx context.Context, system *cluster.Remote) error {
	created := system.CreatedSKUs()
	if len(created) == 0 {
		return nil
	}
	deleted, err := system.RemoveProducts(ctx)
	if err != nil {
		return fmt.Errorf("some of the products may still be on sale; withdraw %s: %w", describeSKUs(created), err)
	}
	fmt.Fprintf(o.Progress,
		"The test's products are off sale: %d deleted, and %d withdrawn because they have orders.\n",
		deleted, len(created)-deleted)
	return nil
}

func (o SaleOptions) describeRun(result lab.Result) string {
	offered := "sent as fast as possible"
	if o.Rate > 0 {
		offered = fmt.Sprintf("offered at %d a second", o.Rate)
	}
	against := "the ledger"
	if o.DatabaseURL == "" {
		against = "the products and orders that the instances show; --database-url reads the ledger itself"
	}
	r := result.Requests
	return fmt.Sprintf("Each order is for %s. "+
		"There were %d requests (%d granted, %d sold out, %d refused for another reason, %d unknown), "+
		"%s with at most %d in flight. "+
		"Counting refused requests too, the rate up to the last sale was %.0f a second. "+
		"The buyers' answers were checked against %s.",
		o.Shape, r.Total, r.Granted, r.SoldOut, r.OtherRefused, r.Unknown,
		offered, o.InFlight, result.AchievedPerS, against)
}
