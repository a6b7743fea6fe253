package feed

import (
	"context"
	"fmt"
	"time"
)

// Sending a page costs an instance as much CPU time as selling a unit, so serving many readers at full speed would slow
// sales. To throttle them, a shared read keeps its connection idle after the query. The pause is pausePerReader for
// each reader beyond the first, up to maxPause.
const (
	pausePerReader = time.Millisecond
	maxPause       = time.Second
)

// A pageRequest is the part of a Query that determines a page's contents. Readers with equal requests can share a
// query.
type pageRequest struct {
	after Cursor
	// fromOldest says that the reader gave no cursor, so it has missed nothing that a prune removed.
	fromOldest bool
	sku        string
	limit      int
}

// A sharedRead is one query that serves all the readers that made the same request while the query was waiting for a
// connection. It is not a cache: the query starts after all its readers have arrived, and later readers get a new
// query.
type sharedRead struct {
	// readers counts the readers that are still waiting. The Feed's mutex guards the count.
	readers int
	page    *Page
	err     error
	done    chan struct{}
}

// readShared returns the result of the next query for the request. If ctx ends, the query still runs for the other
// readers.
func (f *Feed) readShared(ctx context.Context, req pageRequest) (*Page, error) {
	read := f.joinRead(req)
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

// joinRead adds a reader to the queued read for the request, and starts one if there is none.
func (f *Feed) joinRead(req pageRequest) *sharedRead {
	f.mu.Lock()
	defer f.mu.Unlock()
	read := f.queuedReads[req]
	if read == nil {
		read = &sharedRead{done: make(chan struct{})}
		f.queuedReads[req] = read
		go f.runRead(req, read)
	}
	read.readers++
	return read
}

func (f *Feed) runRead(req pageRequest, read *sharedRead) {
	ctx, cancel := context.WithTimeout(context.Background(), queryTimeout)
	defer cancel()
	conn, err := f.readerPool.Acquire(ctx)

	f.mu.Lock()
	delete(f.queuedReads, req)
	readers := read.readers
	f.mu.Unlock()

	if err != nil {
		read.err = fmt.Errorf("PostgreSQL: %w", err)
		close(read.done)
		return
	}
	defer conn.Release()
	if readers > 0 {
		read.page, read.err = queryPage(ctx, conn, req, f.latestRound.Load().end)
	}
	close(read.done)

	pause := time.Duration(readers-1) * pausePerReader
	time.Sleep(min(pause, maxPause))
}
