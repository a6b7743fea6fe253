package main

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"shop/loadtest/internal/lab"
	"shop/loadtest/stack"
)

// A feedReader follows the feed of events during a trial, as another system would.
type feedReader struct {
	// orders counts the order.reserved events that the reader has received.
	orders atomic.Int64
	// maxLag is the longest time between an order and the arrival of its event. Until the reading goroutine sends on
	// ended, no other goroutine may access maxLag.
	maxLag time.Duration
	stop   context.CancelFunc
	ended  chan error
}

// followFeed skips the events that are already in the feed, and then reads new ones in the background until finish is
// called.
func followFeed(ctx context.Context, d deployment) (*feedReader, error) {
	cursor := ""
	for {
		events, next, err := d.Client.Events(ctx, d.urls[0], cursor, false)
		if err != nil {
			return nil, err
		}
		cursor = next
		if len(events) == 0 {
			break
		}
	}
	r := &feedReader{ended: make(chan error, 1)}
	ctx, r.stop = context.WithCancel(ctx)
	go func() { r.ended <- r.read(ctx, d, cursor) }()
	return r, nil
}

// read counts the reserved orders in the feed until a request fails or ctx ends.
func (r *feedReader) read(ctx context.Context, d deployment, cursor string) error {
	for {
		events, next, err := d.Client.Events(ctx, d.urls[0], cursor, true)
		if err != nil {
			return err
		}
		cursor = next
		for _, event := range events {
			if event.Type == "order.reserved" {
				r.orders.Add(1)
				r.maxLag = max(r.maxLag, time.Since(event.At))
			}
		}
	}
}

// finish waits until the reader has received grantedCount orders, stops the reader, and returns maxLag in milliseconds.
func (r *feedReader) finish(grantedCount int) (float64, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 20*time.Second)
	defer cancel()
	err := stack.Await(ctx, "the feed's reader", func(context.Context) error {
		if seen := r.orders.Load(); seen < int64(grantedCount) {
			return fmt.Errorf("it has seen %d of %d orders", seen, grantedCount)
		}
		return nil
	})
	r.stop()
	readErr := <-r.ended
	if err != nil {
		return 0, fmt.Errorf("%w; its last request ended with: %w", err, readErr)
	}
	return lab.Millis(r.maxLag), nil
}
