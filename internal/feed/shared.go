package feed

import (
	"context"
	"fmt"
)

// A place is all that decides what a page has.
type place struct {
	after Cursor
	// oldest says that the reader gave no cursor, so it has missed nothing that a prune removed.
	oldest bool
	sku    string
	limit  int
}

// A sharedRead is one query, for all who came to a place while it waited for a connection. It is no cache:
// the query starts after all its readers have arrived, and its page is not kept for later ones.
type sharedRead struct {
	// readers counts those that have not left. The Feed's mutex guards it.
	readers int
	page    *Page
	err     error
	done    chan struct{}
}

// readShared waits for the next query at a place. If the caller leaves, the others go on.
func (f *Feed) readShared(ctx context.Context, from place) (*Page, error) {
	read := f.join(from)
	select {
	case <-read.done:
		return read.page, read.err
	case <-ctx.Done():
		f.mu.Lock()
		defer f.mu.Unlock()
		read.readers--
		return nil, ctx.Err()
	}
}

func (f *Feed) join(from place) *sharedRead {
	f.mu.Lock()
	defer f.mu.Unlock()
	read := f.queued[from]
	if read == nil {
		read = &sharedRead{done: make(chan struct{})}
		f.queued[from] = read
		go f.runRead(from, read)
	}
	read.readers++
	return read
}

func (f *Feed) runRead(from place, read *sharedRead) {
	defer close(read.done)
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	conn, err := f.readers.Acquire(ctx)

	f.mu.Lock()
	delete(f.queued, from)
	wanted := read.readers > 0
	f.mu.Unlock()

	if err != nil {
		read.err = fmt.Errorf("PostgreSQL: %w", err)
		return
	}
	defer conn.Release()
	if wanted {
		read.page, read.err = queryPage(ctx, conn, from, f.latest.Load().end)
	}
}
