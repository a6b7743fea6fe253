package batch_test

import (
	"slices"
	"testing"
	"time"

	"shop/internal/batch"
	"shop/internal/stock"
)

func TestOnlyKeysThatStayStuckAreReported(t *testing.T) {
	keys := []stock.LockKey{stock.ProductLockKey("a")}
	for nextStep, want := range map[string][]int{
		"is served":     nil,
		"gives up":      {1000},
		"keeps waiting": {1000, 2000, 3000},
	} {
		b, began := batch.New[string](defaultConfig), time.Unix(1, 0)
		waiter, _ := b.Add(began, "buyer", batch.Purchase, keys)
		first := b.Ready(began).Start[0]
		b.KeysLocked(began, first, keys)
		b.Finish(began, first, batch.Outcome{})
		switch nextStep {
		case "is served":
			retry := b.Ready(began).Start[0]
			b.KeysLocked(began, retry, nil)
			b.Remove(waiter)
			b.Finish(began, retry, batch.Outcome{ReadAt: began})
		case "gives up":
			b.Abandon(began, waiter)
		}
		var reported []int
		for after := 0; after <= 3000; after += 250 {
			if slices.Equal(b.StuckKeysToReport(began.Add(time.Duration(after)*ms)), keys) {
				reported = append(reported, after)
			}
		}
		if !slices.Equal(reported, want) {
			t.Errorf("the key of a request that %s was reported after %v ms, not %v", nextStep, reported, want)
		}
	}
}
