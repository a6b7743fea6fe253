package engine

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// A counter simulates a database row. Each query takes a second, and returns the value that the row had when the query
// began.
type counter struct {
	value, queries atomic.Int64
}

func (c *counter) query(context.Context, []string) (map[string]int64, error) {
	c.queries.Add(1)
	value := c.value.Load()
	time.Sleep(time.Second)
	return map[string]int64{"a": value}, nil
}

func TestReadsShareOnlyAQueryThatBeginsAfterThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var row counter
		shared := newSharedRead(row.query, 100, time.Minute)
		got := make([]int64, 101)
		var readers sync.WaitGroup
		for n := range got {
			readers.Go(func() { got[n], _, _ = shared.get(t.Context(), "a") })
			synctest.Wait()
			row.value.Store(1)
		}
		readers.Wait()
		if got[0] != 0 || slices.Min(got[1:]) != 1 || row.queries.Load() != 2 {
			t.Fatalf("%d queries gave %v", row.queries.Load(), got)
		}
	})
}

func TestCancelledReadsDoNotDelayOtherReads(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var row counter
		shared := newSharedRead(row.query, 2, time.Minute)
		shortCtx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		for range 6 {
			go func() { _, _, _ = shared.get(shortCtx, "a") }()
			synctest.Wait()
		}
		began := time.Now()
		if _, found, err := shared.get(t.Context(), "a"); !found || time.Since(began) != 2*time.Second {
			t.Fatalf("found: %t, after %s: %v", found, time.Since(began), err)
		}
	})
}

func TestReadPastTheBoundIsRefusedAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var row counter
		shared := newSharedRead(row.query, maxWaitingReads, time.Minute)
		shared.join("a")
		synctest.Wait()
		for range maxWaitingReads {
			shared.join("a")
		}
		if _, _, err := shared.get(t.Context(), "a"); !errors.Is(err, errTooManyReads) {
			t.Fatalf("got %v", err)
		}
		time.Sleep(2 * time.Second)
		if _, found, err := shared.get(t.Context(), "a"); !found {
			t.Fatalf("after the queue has drained: %v", err)
		}
	})
}
