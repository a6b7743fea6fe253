package feed

import (
	"context"
	"errors"
	"time"
)

// catchUpTimeout is how long a reader waits to learn where the feed ends.
const catchUpTimeout = 5 * time.Second

var errStalled = errors.New("publishing has stalled; is the synchronous standby down?")

// A Query asks for a page.
type Query struct {
	After Cursor
	// FromOldest says that the reader has no cursor, so the page begins at the oldest event that has not been pruned.
	FromOldest bool
	// SKU, if set, selects only the events that involve this product.
	SKU string
	// Limit is the maximum number of events in the page.
	Limit int
	// Wait is how long to wait for the first event. The wait ends early when Stop is closed.
	Wait time.Duration
	Stop <-chan struct{}
}

// Read returns the events after the query's cursor.
//
// Unless publishing is failing, a page that is not full includes every matching event that had committed when Read was
// called. An empty page always means that there was no such event. If Read cannot establish that, it returns an error
// instead.
func (f *Feed) Read(ctx context.Context, q Query) (*Page, error) {
	waitCtx, cancel := context.WithTimeout(ctx, q.Wait)
	defer cancel()
	req := pageRequest{after: q.After, fromOldest: q.FromOldest, sku: q.SKU, limit: q.Limit}
	lastStarted := f.roundsStarted.Load()
	last := f.latestRound.Load()

	// A reader that is at least a page behind can probably fill its page without waiting for a round. If the page turns
	// out not to be full, it is discarded and read again after the round, so that waiting readers keep no events in
	// memory.
	if last.end.Position-req.after.Position >= int64(q.Limit) {
		page, err := f.readPage(ctx, req, last)
		if err != nil || page.isFull {
			return page, err
		}
		if page.count == 0 {
			req.after = page.Next
		}
	}

	last, catchUpErr := f.catchUp(ctx, lastStarted)
	page, err := f.readPage(ctx, req, last)
	switch {
	case err != nil || page.count > 0:
		return page, err
	case catchUpErr != nil:
		return nil, catchUpErr
	case req.after.Position >= last.end.Position && req.after != last.end:
		// The cursor is past the end of the feed, or at the end but with a different time.
		return nil, ErrInvalidCursor
	}

	// There is no event yet, so check after each round until one arrives or the wait ends.
	go func() {
		select {
		case <-q.Stop:
			cancel()
		case <-waitCtx.Done():
		}
	}()
	for page.count == 0 && waitCtx.Err() == nil {
		if q.SKU != "" {
			f.skusRequested.Store(true)
		}
		last = f.nextRound(waitCtx, last)
		if last == nil {
			break
		}
		if last.err != nil {
			return nil, last.err
		}
		req.after = page.Next
		page, err = f.readPage(ctx, req, last)
		if err != nil {
			return nil, err
		}
	}
	return page, nil
}

// readPage returns the requested events up to the end of round r, or of a later round. It skips the query if r already
// shows that there are no such events.
func (f *Feed) readPage(ctx context.Context, req pageRequest, r *round) (*Page, error) {
	switch {
	case req.after.Position >= r.end.Position:
		return &Page{Next: req.after}, nil
	case req.sku != "" && r.skus != nil && req.after == r.start && !r.skus[req.sku]:
		return &Page{Next: r.end}, nil
	}
	return f.readShared(ctx, req)
}

// catchUp waits for a round that started after round number lastStarted, and that left no backlog. If no such round
// ends within catchUpTimeout, catchUp returns the latest round and errStalled. If the awaited round fails, catchUp
// returns it with its error.
func (f *Feed) catchUp(ctx context.Context, lastStarted int64) (*round, error) {
	ctx, cancel := context.WithTimeout(ctx, catchUpTimeout)
	defer cancel()
	r := f.latestRound.Load()
	for r.number <= lastStarted || r.hasBacklog {
		next := f.nextRound(ctx, r)
		if next == nil {
			return r, errStalled
		}
		r = next
	}
	return r, r.err
}
