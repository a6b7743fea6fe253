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
	// FromOldest says that there is no cursor, so the page begins wherever a prune has left the feed.
	FromOldest bool
	// SKU, if set, leaves out the events that do not name it.
	SKU   string
	Limit int
	// Wait is how long to wait for the first event. The wait ends early when Stop closes.
	Wait time.Duration
	Stop <-chan struct{}
}

// Read returns the next events. A page that is not full has every event that had committed when Read was called,
// unless publishing is failing. An empty page always means that there was no event. Read fails if it cannot be sure.
func (f *Feed) Read(ctx context.Context, q Query) (*Page, error) {
	waiting, cancel := context.WithTimeout(ctx, q.Wait)
	defer cancel()
	from := place{after: q.After, oldest: q.FromOldest, sku: q.SKU, limit: q.Limit}
	begun := f.begun.Load()
	last := f.latest.Load()

	// A reader that is far behind need not wait for a round. A page that turns
	// out not to be full is read again afterwards, so that a waiting reader holds no events.
	if last.end.Position-from.after.Position >= int64(q.Limit) {
		page, err := f.page(ctx, from, last)
		if err != nil || page.full {
			return page, err
		}
		if page.count == 0 {
			from.after = page.Next
		}
	}

	last, catchUpErr := f.catchUp(ctx, begun)
	page, err := f.page(ctx, from, last)
	switch {
	case err != nil || page.count > 0:
		return page, err
	case catchUpErr != nil:
		return nil, catchUpErr
	case from.after.Position >= last.end.Position && from.after != last.end:
		return nil, ErrCursor
	}

	go func() {
		select {
		case <-q.Stop:
			cancel()
		case <-waiting.Done():
		}
	}()
	for page.count == 0 && waiting.Err() == nil {
		if q.SKU != "" {
			f.skusWanted.Store(true)
		}
		last = f.nextRound(waiting, last)
		if last == nil {
			break
		}
		if last.err != nil {
			return nil, last.err
		}
		from.after = page.Next
		page, err = f.page(ctx, from, last)
		if err != nil {
			return nil, err
		}
	}
	return page, nil
}

// page returns the events from a place up to the end of a round, or of a later one.
// It makes no query if the round shows that there are none.
func (f *Feed) page(ctx context.Context, from place, r *round) (*Page, error) {
	switch {
	case from.after.Position >= r.end.Position:
		return &Page{Next: from.after}, nil
	case from.sku != "" && r.skus != nil && from.after == r.start && !r.skus[from.sku]:
		return &Page{Next: r.end}, nil
	}
	return f.readShared(ctx, from)
}

// catchUp waits for a round whose number is above begun, and that leaves nothing unpublished.
// If no such round comes in time, catchUp returns the latest round and errStalled.
func (f *Feed) catchUp(ctx context.Context, begun int64) (*round, error) {
	ctx, cancel := context.WithTimeout(ctx, catchUpTimeout)
	defer cancel()
	r := f.latest.Load()
	for r.number <= begun || r.behind {
		next := f.nextRound(ctx, r)
		if next == nil {
			return r, errStalled
		}
		r = next
	}
	return r, r.err
}
