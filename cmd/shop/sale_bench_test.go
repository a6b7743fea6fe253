package main_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"shop/internal/stack"
	"shop/internal/stack/stacktest"
)

// BenchmarkSale shows what a reader of the feed and a limit group cost. Compare each shape's rate
// alone and followed, and that of "sizes" with that of "hot". Run it with -benchtime 1x.
func BenchmarkSale(b *testing.B) {
	product := func(n int) line { return line{fmt.Sprint("p", n), 1} }
	shapes := []struct {
		name string
		cart func(*rand.Rand) []line
	}{
		{"hot", func(*rand.Rand) []line { return []line{product(999)} }},
		{"sizes", func(r *rand.Rand) []line { return []line{{fmt.Sprint("size-", r.IntN(12)), 1}} }},
		{"carts", func(r *rand.Rand) []line { return []line{product(r.IntN(999)), product(999)} }},
		{"spread", func(r *rand.Rand) []line { return []line{product(r.IntN(1000))} }},
		{"store", func(r *rand.Rand) (lines []line) {
			for range 1 + r.IntN(4) {
				rank := int(rand.NewZipf(r, 1.1, 1, 4999).Uint64())
				lines = append(lines, product(rank*1237%5000)) // so that names do not follow popularity
			}
			return lines
		}},
	}
	for _, strategy := range []string{"pg-row", "redis"} {
		for _, shape := range shapes {
			for _, reader := range []string{"alone", "followed"} {
				b.Run(strategy+"/"+shape.name+"/"+reader, func(b *testing.B) { timeSale(b, strategy, shape.cart, reader == "followed") })
			}
		}
	}
}

func timeSale(b *testing.B, strategy string, cart func(*rand.Rand) []line, followed bool) {
	b.Helper()
	const buyers, length = 256, 5 * time.Second
	d := deploy(b, stack.Settings{"LOCK_STRATEGY": strategy})
	d.settings["DATABASE_URL"] = d.schema.URL
	p := pair{d, [2]*instance{d.serve(nil), d.serve(nil)}}
	p.on(0).imported(numberedRows("sku,stock", "p%d,1000000000", 5000))
	p.on(0).imported(numberedRows("sku,stock,limit_per_customer,limit_group", "size-%d,1000000000,2,shoe", 12))
	stocking, cursor := p.on(0).allEvents("", "limit=1000")

	// The tests' own client opens a connection for each request, which would hide the service's cost.
	keptAlive := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: buyers}}
	defer keptAlive.CloseIdleConnections()
	call := func(ctx context.Context, method, url, body string) (text []byte, ok bool) {
		res, err := keptAlive.Do(stacktest.Must(http.NewRequestWithContext(ctx, method, url, strings.NewReader(body)))(b))
		if err != nil {
			return nil, false
		}
		defer res.Body.Close()
		text, err = io.ReadAll(res.Body)
		return text, err == nil && res.StatusCode/100 == 2
	}

	var sold, seen atomic.Int64
	if followed {
		defer keepBuying(b, 1, func(ctx context.Context, _ int) {
			var page struct {
				Events []struct{ ID int64 }
				Next   string `json:"next_cursor"`
			}
			if text, ok := call(ctx, "GET", p.on(0).URL()+"/v1/events?limit=1000&wait=1&cursor="+cursor, ""); ok && json.Unmarshal(text, &page) == nil {
				if cursor = page.Next; len(page.Events) > 0 {
					seen.Store(page.Events[len(page.Events)-1].ID - int64(len(stocking)))
				}
			}
		})()
	}
	began := time.Now()
	atOnce(buyers, func(n int) bool {
		random := rand.New(rand.NewPCG(1, uint64(n)))
		for count := 0; time.Since(began) < length; count++ {
			if text, ok := call(b.Context(), "POST", p.on(n).URL()+"/v1/orders", orderBody(fmt.Sprint(n, "-", count), cart(random)...)); !ok {
				b.Errorf("an order failed: %s", text)
				return false
			}
			sold.Add(1)
		}
		return true
	})
	ended := time.Now()
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(sold.Load())/ended.Sub(began).Seconds(), "orders/s")
	if followed {
		stacktest.Eventually(b, "the reader has every order", func() bool { return seen.Load() == sold.Load() })
		b.ReportMetric(time.Since(ended).Seconds(), "reader-behind-s")
	}
}
