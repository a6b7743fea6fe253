package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"shop/loadtest/internal/lab"
	"shop/loadtest/internal/traffic"
)

// checkOut measures whole checkouts: from sending the reservation to the answer to its confirmation.
func (t trial) checkOut(ctx context.Context, d deployment) (result, error) {
	var buyers atomic.Uint64
	var mu sync.Mutex
	var confirmed []string
	nextURL := roundRobin(d.urls)
	r, err := t.repeat(ctx, t.window(), func() error {
		attempt := d.buyers.Buy(ctx, nextURL(), d.buyers.NewKey(), d.buyers.Cart(buyers.Add(1))...)
		if attempt.Outcome() != traffic.Granted {
			return fmt.Errorf("a reservation got %d %s", attempt.Status, attempt.Code)
		}
		url := nextURL() + "/v1/orders/" + attempt.OrderID + "/confirm"
		err := expectText(ctx, d, http.MethodPost, url, []byte(`"status":"confirmed"`))
		if err != nil {
			return err
		}
		mu.Lock()
		defer mu.Unlock()
		confirmed = append(confirmed, attempt.OrderID)
		return nil
	})
	return r, cmp.Or(err, checkConfirmed(ctx, d, confirmed))
}

// read measures reads of one product, and the statements that PostgreSQL runs meanwhile.
func (t trial) read(ctx context.Context, d deployment) (result, error) {
	nextURL := roundRobin(d.urls)
	path := "/v1/products/" + d.buyers.SKU
	stock := fmt.Appendf(nil, `"available":%d`, ampleStock)
	measured := t.window()
	var perS float64
	var counting errgroup.Group
	counting.Go(func() (err error) {
		perS, err = statementsPerSecond(ctx, d.Schema.URL, measured)
		return err
	})
	r, err := t.repeat(ctx, measured, func() error {
		return expectText(ctx, d, http.MethodGet, nextURL()+path, stock)
	})
	err = errors.Join(err, counting.Wait())
	r.StatementsPerS = math.Round(perS)
	return r, err
}

// expectText looks for some text in the answer. Parsing it would take processor time from what is measured.
func expectText(ctx context.Context, d deployment, method, url string, text []byte) error {
	status, body, err := d.Client.Send(ctx, method, url, "", nil)
	if err == nil && (status != http.StatusOK || !bytes.Contains(body, text)) {
		return fmt.Errorf("%s %s got %d %s", method, url, status, body)
	}
	return err
}

// roundRobin gives each request the next instance, as a load balancer would.
func roundRobin(urls []string) func() string {
	var requests atomic.Uint64
	return func() string { return urls[requests.Add(1)%uint64(len(urls))] }
}

// A window is the measured time of a trial.
type window struct{ from, to time.Time }

// window returns the measured time, which begins after a warm-up that starts now.
// It first collects the previous trial's garbage, so that this trial does not pay for it.
func (t trial) window() window {
	runtime.GC()
	from := time.Now().Add(t.warmUp)
	return window{from, from.Add(t.length)}
}

// repeat has t.inFlight clients each make one call after another until the window ends, and measures the calls that
// succeed within it.
// It does not use vegeta, which cannot make a request depend on the answer to another.
func (t trial) repeat(ctx context.Context, w window, call func() error) (r result, err error) {
	var mu sync.Mutex
	var latencies []time.Duration
	var lastErr error
	var clients sync.WaitGroup
	for range t.inFlight {
		clients.Go(func() {
			for start := time.Now(); start.Before(w.to) && ctx.Err() == nil; {
				err := call()
				end := time.Now()
				mu.Lock()
				if err != nil {
					r.Failed++
					lastErr = err
				} else if end.After(w.from) && end.Before(w.to) {
					latencies = append(latencies, end.Sub(start))
				}
				mu.Unlock()
				start = end
			}
		})
	}
	clients.Wait()
	n := len(latencies)
	if n == 0 {
		return r, errors.Join(errors.New("nothing succeeded in the measured time"), lastErr)
	}
	slices.Sort(latencies)
	r.PerS = math.Round(float64(n) / t.length.Seconds())
	r.P50 = latencies[n/2].Seconds() * 1000
	r.P99 = lab.Millis(latencies[n*99/100])
	return r, nil
}
