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

	"shop/loadtest/internal/audit"
	"shop/loadtest/internal/report"
	"shop/loadtest/internal/traffic"
)

// SaleOptions are the flags of `shop loadtest`.
type SaleOptions struct {
	Output
	URLs                   []string
	Stock                  int64
	Buyers, Rate, InFlight int
	Duration               time.Duration
	APIToken, AdminToken   string
	// DatabaseURL is empty if the books cannot be read.
	DatabaseURL string
}

// A visit is one sale on instances that somebody else runs.
type visit struct {
	SaleOptions
	client *traffic.Client
	buyers *traffic.Sale
}

// Sale sells a new product on running instances, and fails if the verdict is not
// the expected one. If ctx ends during the load, what was sent is still judged.
func Sale(ctx context.Context, o SaleOptions) error {
	v := visit{SaleOptions: o, client: traffic.NewClient(o.APIToken, o.AdminToken)}
	defer v.client.Close()
	v.buyers = v.client.NewSale()
	results := report.Results{Started: time.Now(), Setup: []report.Fact{
		{Name: "Load generator", Value: machine()},
		{Name: "Instances", Value: strings.Join(o.URLs, ", ") + "; their hardware and lock servers were not read"},
		{Name: "Product", Value: v.buyers.SKU},
	}}
	about := "The buyers' answers were checked against the books."
	if o.DatabaseURL == "" {
		about = "The buyers' answers were checked against the products and orders that the instances show; --database-url reads the books themselves."
	} else {
		database, err := describeDatabase(ctx, o.DatabaseURL)
		if err != nil {
			return interrupted(ctx, fmt.Errorf("--database-url: %w", err))
		}
		results.Setup = append(results.Setup, database)
	}
	if err := os.MkdirAll(o.Dir, 0o755); err != nil {
		return err
	}
	if err := v.open(ctx); err != nil {
		return interrupted(ctx, err)
	}

	stop, ctx := ctx.Done(), context.WithoutCancel(ctx)
	before := v.metrics(ctx)
	if err := v.load(ctx, stop); err != nil {
		return err
	}
	run, err := v.judge(ctx, before)
	if err != nil {
		return err
	}
	results.Scenarios = []report.Scenario{{Name: run.Scenario, About: fmt.Sprintf("%s. %s", v.pace(run), about)}}
	results.Runs = []report.Run{run}
	return o.publish(results)
}

// open creates the product, and finds a wrong address, token or database before any load is sent.
func (v visit) open(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	if err := v.client.CreateProduct(ctx, v.URLs[0], v.buyers.SKU, v.Stock); err != nil {
		return fmt.Errorf("creating the product (check --url and --admin-token): %w", err)
	}
	for _, url := range v.URLs {
		if err := v.client.SeesProduct(ctx, url, v.buyers.SKU); err != nil {
			return fmt.Errorf("reading the new product (check --api-token, and that every --url is on one database): %w", err)
		}
	}
	if v.DatabaseURL != "" {
		if _, err := audit.ReadBooks(ctx, v.DatabaseURL, v.buyers.SKU); err != nil {
			return fmt.Errorf("--database-url: %w", err)
		}
	}
	return nil
}

// metrics leaves out the instances that do not show theirs, as behind a gateway.
func (v visit) metrics(ctx context.Context) map[string]traffic.Metrics {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	all := map[string]traffic.Metrics{}
	for _, url := range v.URLs {
		if metrics, err := v.client.Metrics(ctx, url); err == nil {
			all[url] = metrics
		}
	}
	return all
}

func (v visit) load(ctx context.Context, stop <-chan struct{}) error {
	file, err := os.Create(filepath.Join(v.Dir, "vegeta.bin"))
	if err != nil {
		return err
	}
	buffer := bufio.NewWriter(file)
	encoder := vegeta.NewEncoder(buffer)
	v.buyers.Save = func(r *vegeta.Result) {
		r.Body, r.Headers = nil, nil // most of the size, and in none of vegeta's reports
		_ = encoder.Encode(r)        // the buffer keeps the error for Flush
	}

	fmt.Fprintf(v.Progress, "Selling %d units of %s. Ctrl-C ends the load and reports.\n", v.Stock, v.buyers.SKU)
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		v.buyers.Run(ctx, traffic.Load{URLs: traffic.At(v.URLs...), InFlight: v.InFlight, Rate: v.Rate, Count: v.Buyers, Duration: v.Duration, Stop: stop})
	}()
	for began, tick := time.Now(), time.Tick(time.Second); ; {
		select {
		case <-tick:
			answered, sold := v.buyers.Progress()
			fmt.Fprintf(v.Progress, "%4.0f s  %d requests, %d sold\n", time.Since(began).Seconds(), answered, sold)
		case <-ended:
			return errors.Join(buffer.Flush(), file.Close())
		}
	}
}

func (v visit) judge(ctx context.Context, before map[string]traffic.Metrics) (run report.Run, err error) {
	url, doubt := v.URLs[0], "no instance answered at the end"
	if i := slices.IndexFunc(v.URLs, func(url string) bool { return v.client.SeesProduct(ctx, url, v.buyers.SKU) == nil }); i >= 0 {
		url, doubt = v.URLs[i], ""
	}
	v.buyers.Settle(ctx, url)
	record, after := audit.Record{Stocked: v.Stock, Attempts: v.buyers.Attempts(), Doubt: doubt}, v.metrics(ctx)
	if v.DatabaseURL != "" {
		if record.Books, err = audit.ReadBooks(ctx, v.DatabaseURL, v.buyers.SKU); err != nil {
			return run, fmt.Errorf("reading the books: %w", err)
		}
	} else if record.Books, err = audit.AskBooks(ctx, v.client, url, v.buyers.SKU); err != nil {
		record.Doubt = cmp.Or(doubt, "the products and orders could not be read: "+err.Error())
	}
	run = report.Measure(v.describe(before, record), record)
	run.OfferedPerS = float64(v.Rate)
	if run.Verdict == audit.Held && !run.Fencing {
		run.Note = "this set-up can oversell, but this load did not make it"
	}
	for url, metrics := range after {
		run.Add(metrics, 1)
		if was := before[url]; was.Sum("process_start_time_seconds") == metrics.Sum("process_start_time_seconds") {
			run.Add(was, -1)
		}
	}
	return run, nil
}

// describe labels the run by what the instances said of themselves before it.
func (v visit) describe(instances map[string]traffic.Metrics, record audit.Record) report.Case {
	c := report.Case{Scenario: "loadtest", Fencing: true, Renew: true, Expected: audit.Held}
	var names []string
	racing := false
	for _, metrics := range instances {
		s := strategyNamed(metrics.Strategy())
		names = append(names, s.name)
		c.Lease = c.Lease || s.lease
		c.Fencing = c.Fencing && !s.control && (!s.lease || metrics.Sum("shop_fencing") == 1)
		c.BatchMax = max(c.BatchMax, int(metrics.Sum("shop_batch_max")))
		racing = racing || s.name == "none" || s.control && len(instances) > 1
	}
	slices.Sort(names)
	c.Strategy = cmp.Or(strings.Join(slices.Compact(names), " + "), "unknown")
	// Buyers see a lost update only if there are more of them than units.
	if racing && raced(record.Attempts) && (record.Books != nil || int64(len(record.Attempts)) > v.Stock) {
		c.Expected = audit.Violated
	}
	return c
}

// raced reports whether one granted request began before another had ended. Attempts come in the order of their ends.
func raced(attempts []traffic.Attempt) bool {
	var ended time.Time
	for _, a := range attempts {
		if a.Outcome() != traffic.Granted {
			continue
		}
		if a.Start.Before(ended) {
			return true
		}
		ended = a.End
	}
	return false
}

func (v visit) pace(run report.Run) string {
	offered := "sent flat out"
	if v.Rate > 0 {
		offered = fmt.Sprintf("offered at %d a second", v.Rate)
	}
	r := run.Requests
	return fmt.Sprintf("%d requests (%d granted, %d sold out, %d refused otherwise, %d unknown), %s with at most %d in flight; %.0f a second achieved",
		r.Total, r.Granted, r.SoldOut, r.OtherRefused, r.Unknown, offered, v.InFlight, run.AchievedPerS)
}
