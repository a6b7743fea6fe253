package feed

import (
	"context"
	"fmt"
	"time"
)

// Sending a page costs an instance as much as selling a unit, so many readers served at full speed would take
// processor time from sales. A connection therefore rests after a query, for each further reader that shared it.
const (
	restPerReader = time.Millisecond
	longestRest   = time.Second
)

// A place is the part of a Query that decides a page's contents. Readers at the same place can share a query.
type place struct {
	after Cursor
	// oldest says that the reader gave no cursor, so it has missed nothing that a prune removed.
	oldest bool
	sku    string
	limit  int
}

// A sharedRead is one query for all the readers that asked for a place while the query waited for a connection.
// A sharedRead is not a cache. The query starts after all its readers have arrived, and later readers get a new page.
type sharedRead struct {
	// readers counts the readers that are still waiting. The Feed's mutex guards the count.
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
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	conn, err := f.readers.Acquire(ctx)

	f.mu.Lock()
	delete(f.queued, from)
	readers := read.readers
	f.mu.Unlock()

	if err != nil {
		read.err = fmt.Errorf("PostgreSQL: %w", err)
		close(read.done)
		return
	}
	defer conn.Release()
	if readers > 0 {
		read.page, read.err = queryPage(ctx, conn, from, f.latest.Load().end)
	}
	close(read.done)
	time.Sleep(min(time.Duration(readers-1)*restPerReader, longestRest))
}
