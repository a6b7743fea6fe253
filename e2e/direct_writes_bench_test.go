package e2e_test

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"shop/loadtest/stack"
)

// A backOfficeCrowd is clients who each send another request as soon as they are answered.
type backOfficeCrowd struct {
	name    string
	clients int
	// storedGroups is the number of limit groups that exist beforehand, each with one product.
	storedGroups int
	// lockingSQL takes row locks, which are held throughout the benchmark.
	lockingSQL string
	// request returns a client's next request. ownProduct is a SKU that no other client gets,
	// and n is a number that no other request gets.
	request func(ownProduct string, n int64) (method, path, body string)
}

func backOfficeCrowds() []backOfficeCrowd {
	const lockGroup = `SELECT FROM limit_groups WHERE name = 'g1000' FOR UPDATE`
	return []backOfficeCrowd{
		{"EditsIntoALockedGroup", 100, 1000, lockGroup, func(ownProduct string, _ int64) (string, string, string) {
			return "PATCH", productPath(ownProduct), `{"limit_group":"g1000"}`
		}},
		{"CreationsInALockedGroup", 100, 1000, lockGroup, func(_ string, n int64) (string, string, string) {
			return "POST", "/v1/products", productInGroup(fmt.Sprint("new", n), "g1000")
		}},
		{"Closings", 1000, 0, "", func(_ string, n int64) (string, string, string) {
			return "POST", fmt.Sprintf("/v1/keys/key%d/close", n), ""
		}},
		{"Creations", 1000, 0, "", func(_ string, n int64) (string, string, string) {
			return "POST", "/v1/products", fmt.Sprintf(`{"sku":"new%d","stock":1}`, n)
		}},
		{"NewGroups", 64, 100_000, "", func(_ string, n int64) (string, string, string) {
			return "POST", "/v1/products", productInGroup(fmt.Sprint("new", n), fmt.Sprint("new", n))
		}},
	}
}

// BenchmarkBesideBackOffice times a buyer, and a client who closes idempotency keys, while a crowd is at work.
// Neither of the two needs a row that the crowd needs.
// Run it with -benchtime 1x, and for one crowd at a time.
func BenchmarkBesideBackOffice(b *testing.B) {
	for _, crowd := range backOfficeCrowds() {
		for _, strategy := range safeStrategies {
			b.Run(crowd.name+"/"+strategy, func(b *testing.B) { crowd.measure(b, strategy) })
		}
	}
}

func (c backOfficeCrowd) measure(b *testing.B, strategy string) {
	b.Helper()
	d := deploy(b, stack.Settings{"LOCK_STRATEGY": strategy, "LOCK_TTL": "5s", "LOCK_WAIT": "10s"})
	i := d.serve(stack.Settings{"DATABASE_URL": d.schema.URL})
	i.callUnchecked("POST", "/v1/products", `{"sku":"free","stock":1000000000}`)
	d.insertGrouped(c.storedGroups)
	i.callUnchecked("POST", "/v1/products", productInGroup("first", "first")) // makes shop index the stored groups
	d.beginInSession(`BEGIN; ` + c.lockingSQL)

	send := newKeepAliveSender(b)
	var sent, served atomic.Int64
	stop := runClients(b, c.clients, func(ctx context.Context, client int) {
		method, path, body := c.request(fmt.Sprint("p", client+1), sent.Add(1))
		if send(ctx, method, i.URL()+path, body)/100 == 2 {
			served.Add(1)
		}
	})
	defer stop()
	time.Sleep(500 * time.Millisecond) // the crowd's head start
	began, servedBefore := time.Now(), served.Load()
	closerDone := later(func() []float64 {
		return millisecondsOfCalls(func(n int) { i.send(b.Context(), "POST", fmt.Sprintf("/v1/keys/%d/close", n), "") })
	})
	orderTimes := millisecondsOfCalls(func(int) { i.orderUnchecked(b.Context(), "free") })
	closingTimes := <-closerDone
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(orderTimes[len(orderTimes)/2], "ms-median-order")
	b.ReportMetric(orderTimes[len(orderTimes)-1], "ms-worst-order")
	b.ReportMetric(closingTimes[len(closingTimes)/2], "ms-median-closing")
	b.ReportMetric(float64(served.Load()-servedBefore)/time.Since(began).Seconds(), "crowd-served/s")
	b.ReportMetric(float64(int64(len(orderTimes))-d.count(`SELECT count(*) FROM orders`)), "orders-refused")
}

// millisecondsOfCalls makes one call after another for two seconds, and returns their times, sorted.
func millisecondsOfCalls(call func(n int)) (times []float64) {
	for end := time.Now().Add(2 * time.Second); time.Now().Before(end); time.Sleep(5 * time.Millisecond) {
		began := time.Now()
		call(len(times))
		times = append(times, time.Since(began).Seconds()*1000)
	}
	slices.Sort(times)
	return times
}
