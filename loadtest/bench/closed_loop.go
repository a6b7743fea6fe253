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

// measureCheckouts measures whole checkouts, from the reservation's request to the confirmation's response.
func (t trial) measureCheckouts(ctx context.Context, d deployment) (result, error) {
	var buyerCount atomic.Uint64
	var mu sync.Mutex
	var confirmed []string
	nextURL := roundRobin(d.urls)
	r, err := t.runClosedLoop(ctx, t.startWarmUp(), func() error {
		cart := d.buyers.Cart(buyerCount.Add(1))
		attempt := d.buyers.Buy(ctx, nextURL(), d.buyers.NewBuyer(), cart...)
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

// measureReads measures reads of one product, and the statements that PostgreSQL runs meanwhile.
func (t trial) measureReads(ctx context.Context, d deployment) (result, error) {
	nextURL := roundRobin(d.urls)
	path := "/v1/products/" + d.buyers.SKU
	wantText := fmt.Appendf(nil, `"available":%d`, ampleStock)
	measured := t.startWarmUp()
	var statementsRate float64
	var counting errgroup.Group
	counting.Go(func() (err error) {
		statementsRate, err = statementsPerSecond(ctx, d.Schema.URL, measured)
		return err
	})
	r, err := t.runClosedLoop(ctx, measured, func() error {
		return expectText(ctx, d, http.MethodGet, nextURL()+path, wantText)
	})
	err = errors.Join(err, counting.Wait())
	r.StatementsPerSecond = math.Round(statementsRate)
	return r, err
}

// expectText sends a request, and returns an error unless the response is a 200 that contains text. It does not parse
// the JSON, because that would take CPU time away from the instances.
func expectText(ctx context.Context, d deployment, method, url string, text []byte) error {
	status, body, err := d.Client.Send(ctx, method, url, "", nil)
	if err == nil && (status != http.StatusOK || !bytes.Contains(body, text)) {
		return fmt.Errorf("%s %s got %d %s", method, url, status, body)
	}
	return err
}

// roundRobin returns a function that returns each of urls in turn, as a load balancer would choose them.
func roundRobin(urls []string) func() string {
	var requests atomic.Uint64
	return func() string { return urls[requests.Add(1)%uint64(len(urls))] }
}

// A window is the period of a trial that is measured.
type window struct{ from, to time.Time }

// startWarmUp starts the warm-up period, and returns the window that follows it. It first runs the garbage collector,
// so that the previous trial's garbage does not slow this trial down.
func (t trial) startWarmUp() window {
	runtime.GC()
	from := time.Now().Add(t.warmUp)
	return window{from, from.Add(t.duration)}
}

// runClosedLoop runs t.inFlight clients, each of which makes one call after another until the window ends. It measures
// the calls that succeed within the window. It does not use a traffic.Load, because a Load cannot make a request depend
// on an earlier response.
func (t trial) runClosedLoop(ctx context.Context, w window, call func() error) (r result, err error) {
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
	r.PerSecond = math.Round(float64(n) / t.duration.Seconds())
	r.P50 = latencies[n/2].Seconds() * 1000
	r.P99 = lab.Millis(latencies[n*99/100])
	return r, nil
}
