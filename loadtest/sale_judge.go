package loadtest

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"shop/loadtest/internal/audit"
	"shop/loadtest/internal/report"
	"shop/loadtest/internal/traffic"
)

// judge takes the instances' metrics from before the load, by URL.
func (v visit) judge(ctx context.Context, before map[string]traffic.Metrics) (run report.Run, err error) {
	url, doubt := v.URLs[0], "no instance answered at the end"
	if i := slices.IndexFunc(v.URLs, func(url string) bool { return v.client.SeesProduct(ctx, url, v.buyers.SKU) == nil }); i >= 0 {
		url, doubt = v.URLs[i], ""
	}
	v.buyers.Settle(ctx, url)
	record := audit.Record{Stocked: v.Stock, Attempts: v.buyers.Attempts(), Undisturbed: true, Doubt: doubt}
	counters, whole := v.counted(before, v.metrics(ctx))
	if v.DatabaseURL != "" {
		if record.Books, err = audit.ReadBooks(ctx, v.DatabaseURL, v.buyers.SKUs...); err != nil {
			return run, fmt.Errorf("reading the books: %w", err)
		}
	} else if record.Books, err = audit.AskBooks(ctx, v.client, url, v.buyers.SKUs...); err != nil {
		record.Doubt = cmp.Or(doubt, "the products and orders could not be read: "+err.Error())
	}

	c := v.describe(before)
	// An instance that went away or restarted was a fault, and may have given the fence work.
	c.MustExclude = c.MustExclude && (whole || !counters.SteppedIn())
	run = report.Measure(c, record)
	run.JudgeLock(counters, whole)
	run.ExcuseGentleLoad()
	return run, nil
}

// counted is what the fence did during the load. whole says that every instance showed that, and none restarted.
func (v visit) counted(before, after map[string]traffic.Metrics) (counters report.Counters, whole bool) {
	const started = "process_start_time_seconds"
	whole = true
	for _, url := range slices.Compact(slices.Sorted(slices.Values(v.URLs))) {
		was, is := before[url], after[url]
		same := was != nil && is != nil && was.Sum(started) == is.Sum(started)
		if was != nil {
			counters.Add(is, 1)
		}
		if same {
			counters.Add(was, -1)
		}
		whole = whole && same
	}
	return counters, whole
}

// describe labels the run by what the instances said of themselves before it.
func (v visit) describe(instances map[string]traffic.Metrics) report.Case {
	c := report.Case{Scenario: "loadtest", Shape: v.Shape.Name, Fencing: true, Renew: true, Expected: audit.Held}
	var names []string
	for _, metrics := range instances {
		s := strategyNamed(metrics.Strategy())
		names = append(names, s.name)
		c.Lease = c.Lease || s.lease
		c.Fencing = c.Fencing && !s.control && (!s.lease || metrics.Sum("shop_fencing") == 1)
		c.BatchMax = max(c.BatchMax, int(metrics.Sum("shop_batch_max")))
		if s.name == "none" || s.control && len(instances) > 1 {
			c.Expected = audit.Violated
		}
	}
	slices.Sort(names)
	names = slices.Compact(names)
	c.Strategy = cmp.Or(strings.Join(names, " + "), "unknown")
	c.MustExclude = len(names) <= 1 && !strategyNamed(c.Strategy).control
	return c
}
