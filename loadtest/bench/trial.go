package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"net/url"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"sync"
	"time"

	"shop/internal/stack"
	"shop/loadtest/internal/report"
	"shop/loadtest/internal/traffic"
)

// A trial is one entrant under one workload, on an empty schema.
type trial struct {
	workload
	entrant, shop string
	warmUp        time.Duration
}

type result struct {
	Workload string `json:"workload"`
	Entrant  string `json:"entrant"`
	// PerS is the first crowd's orders, or its refusals after a sell-out.
	PerS float64 `json:"per_s"`
	P50  float64 `json:"p50_ms"`
	P99  float64 `json:"p99_ms"`
	// SecondPerS is the second crowd's orders.
	SecondPerS float64 `json:"second_per_s,omitempty"`
	// LeastShare is the slowest instance's orders over an even share.
	LeastShare float64 `json:"least_share,omitempty"`
	// PeerPool is the connections of each of a peer's instances.
	PeerPool int `json:"peer_pool,omitempty"`
	// Failed counts the requests that got neither an order nor "sold out".
	Failed int `json:"failed"`
	// MemoryMB is the largest instance's resident memory, each second.
	MemoryMB []float64 `json:"memory_mb,omitempty"`
}

func (t trial) isPeer() bool { return slices.Contains(peers, t.entrant) }

func (t trial) run(ctx context.Context, servers stack.Settings) (r result, err error) {
	schema, err := stack.NewSchema(ctx, servers["DATABASE_URL"])
	if err != nil {
		return r, err
	}
	defer func() { err = cmp.Or(err, schema.Drop(ctx)) }()
	if err := cmp.Or(t.command(ctx, schema, "migrate"), t.fill(ctx, schema)); err != nil {
		return r, err
	}
	settings := maps.Clone(servers)
	maps.Copy(settings, t.settings)
	settings["DATABASE_URL"], settings["LOCK_PREFIX"], settings["LOCK_STRATEGY"] = schema.URL, schema.Name, t.entrant
	for _, name := range []string{"DATABASE_URL", "REDIS_URL"} {
		if t.delay == 0 {
			break
		}
		u, _ := url.Parse(settings[name]) // the stack made it
		proxy, err := stack.NewProxy(ctx, u.Host)
		if err != nil {
			return r, err
		}
		defer proxy.Close()
		proxy.Delay(t.delay)
		u.Host = proxy.Addr
		settings[name] = u.String()
	}

	program := t.shop
	if t.isPeer() {
		settings["DATABASE_URL"] = stack.WithParam(settings["DATABASE_URL"], "pool_max_conns", fmt.Sprint(t.peerPool))
		if program, err = os.Executable(); err != nil {
			return r, err
		}
	}
	instances, err := stack.NewTemp(program)
	if err != nil {
		return r, err
	}
	defer instances.Close()
	var urls []string
	for range t.instances {
		instance, err := instances.Serve(ctx, settings, nil)
		if err != nil {
			return r, err
		}
		urls = append(urls, instance.URL())
	}
	r, attempts := t.load(ctx, urls)
	if t.isPeer() {
		r.PeerPool = t.peerPool
	}
	return r, cmp.Or(ctx.Err(), t.check(ctx, schema, attempts))
}

func (t trial) command(ctx context.Context, schema *stack.Schema, name string) error {
	cmd := exec.CommandContext(ctx, t.shop, name)
	cmd.Env = []string{"DATABASE_URL=" + schema.URL}
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("shop %s: %w\n%s", name, err, out)
	}
	return nil
}

// fill ends with a checkpoint, so that no trial pays for the writes of the one before.
func (t trial) fill(ctx context.Context, schema *stack.Schema) error {
	return cmp.Or(schema.Exec(ctx, fmt.Sprintf(`
		INSERT INTO products (sku, name, stocked, available)
		SELECT '%s', '', %[2]d, %[2]d UNION ALL SELECT 'other-' || n - 1, '', %[2]d, %[2]d FROM generate_series(1, %d) n;
		INSERT INTO movements (sku, kind, change) SELECT sku, 'stock', stocked FROM products`, hotProduct[0], cmp.Or(t.stock, ample), others)),
		schema.Exec(ctx, `CHECKPOINT`))
}

func (t trial) load(ctx context.Context, urls []string) (r result, all []traffic.Attempt) {
	client := traffic.NewClient("", "")
	defer client.Close()
	runtime.GC()
	from := time.Now().Add(t.warmUp)
	to := from.Add(t.length)
	var sales []*traffic.Sale
	var running sync.WaitGroup
	send := func(c crowd, urls ...string) {
		sale := client.NewSale()
		sale.Cart, sales = c.cart, append(sales, sale)
		running.Go(func() {
			sale.Run(ctx, traffic.Load{URLs: traffic.At(urls...), InFlight: c.inFlight, Count: 10_000_000, Duration: time.Until(to)})
		})
	}
	if t.pinned {
		for _, url := range urls {
			send(crowd{t.crowds[0].inFlight / len(urls), t.crowds[0].cart}, url)
		}
	} else {
		for _, c := range t.crowds {
			send(c, urls...)
		}
	}
	r = result{Workload: t.name, Entrant: t.entrant}
	for t.crowds[0].inFlight > usualInFlight && time.Now().Before(to) && ctx.Err() == nil {
		time.Sleep(time.Second)
		r.MemoryMB = append(r.MemoryMB, largestMB(ctx, client, urls))
	}
	running.Wait()

	outcome := traffic.Granted
	if t.stock > 0 {
		outcome = traffic.Refused
	}
	var rates []float64
	for _, sale := range sales {
		all = append(all, sale.Attempts()...)
		rates = append(rates, traffic.Measure(sale.Attempts(), outcome, from, to).PerSecond)
	}
	speed := traffic.Measure(all, outcome, from, to)
	if t.pinned {
		r.LeastShare = slices.Min(rates) * float64(len(rates)) / max(speed.PerSecond, 1)
	} else if len(sales) > 1 {
		speed, r.SecondPerS = traffic.Measure(sales[0].Attempts(), outcome, from, to), math.Round(rates[1])
	}
	r.PerS, r.P50, r.P99 = math.Round(speed.PerSecond), speed.P50.Seconds()*1000, report.Millis(speed.P99)
	for _, a := range all {
		if !a.Settles() {
			r.Failed++
		}
	}
	return r, all
}

func largestMB(ctx context.Context, client *traffic.Client, urls []string) (most float64) {
	for _, url := range urls {
		metrics, _ := client.Metrics(ctx, url) // the other instance still counts
		most = max(most, math.Round(metrics.Sum("process_resident_memory_bytes")/1e6))
	}
	return most
}
