package traffic_test

import (
	"math"
	"testing"
	"time"

	"shop/loadtest/internal/traffic"
)

func at(millisecond int) time.Time { return time.UnixMilli(int64(1_000_000 + millisecond)) }

func sale(url, sku string, start, end int) traffic.Attempt {
	return traffic.Attempt{URL: url, Cart: []string{sku}, Start: at(start), End: at(end), Status: 201}
}

func TestRateDoesNotDependOnWhereTheWindowEndsBetweenBatches(t *testing.T) {
	var attempts []traffic.Attempt
	for n := range 1000 { // Each second has one batch of 100 sales, which end within 10 ms.
		attempts = append(attempts, sale("a", "p", 0, n/100*1000+n%100/10))
	}
	for _, window := range [][2]int{{100, 2900}, {900, 3100}, {500, 1500}} {
		got := traffic.MeasureBatches(attempts, at(window[0]), at(window[1])).PerSecond
		if math.Abs(got-100) > 0.01 {
			t.Errorf("from %d to %d ms: %f a second, want 100", window[0], window[1], got)
		}
	}
	if got := traffic.MeasureBatches(attempts, at(100), at(900)); got != (traffic.Speed{}) {
		t.Errorf("between two batches: %+v", got)
	}
}

func TestRateCountsTheTimeAfterSalesStopped(t *testing.T) {
	var attempts []traffic.Attempt
	for n := range 101 { // a hundred a second, for one second of the four
		attempts = append(attempts, sale("a", "p", 0, n*10))
	}
	if got := traffic.MeasureBatches(attempts, at(0), at(4000)).PerSecond; math.Abs(got-25) > 0.01 {
		t.Errorf("%f a second, want 25", got)
	}
}

func TestSalesOverlapOnlyOnOneProductAtTwoInstancesAtOnce(t *testing.T) {
	for name, c := range map[string]struct {
		second traffic.Attempt
		want   int
	}{
		"overlapping":  {sale("b", "p", 5, 15), 1},
		"one instance": {sale("a", "p", 5, 15), 0},
		"two products": {sale("b", "q", 5, 15), 0},
		"sequential":   {sale("b", "p", 11, 15), 0},
	} {
		got := traffic.OverlappingSales([]traffic.Attempt{sale("a", "p", 0, 10), c.second})
		if got != c.want {
			t.Errorf("%s: %d, want %d", name, got, c.want)
		}
	}
}
