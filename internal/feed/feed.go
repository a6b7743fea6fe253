package feed

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"shop/internal/postgres"
)

const (
	// While any reader is asking for rounds, a round starts every busyInterval. Otherwise one starts every
	// idleInterval. After a round that leaves a backlog, the next one starts at once.
	busyInterval = 50 * time.Millisecond
	idleInterval = time.Second
	// queryTimeout limits each round trip to PostgreSQL.
	queryTimeout = 10 * time.Second
)

// A Feed publishes events and serves reads for one instance. It has its own connections, so it takes none from sales.
type Feed struct {
	publisherPool, readerPool *postgres.Pool
	log                       *slog.Logger
	stop                      func()
	running                   sync.WaitGroup

	latestRound atomic.Pointer[round]
	// roundsStarted counts the rounds that have begun.
	roundsStarted atomic.Int64
	// roundRequested holds a value if a reader has asked for a round.
	roundRequested chan struct{}
	// skusRequested says that a reader with a SKU filter is waiting, so the next round should fill round.skus.
	skusRequested atomic.Bool

	mu sync.Mutex
	// queuedReads holds the shared reads that are still waiting for a connection.
	queuedReads map[pageRequest]*sharedRead
}

// A round holds the result of one publishing transaction.
type round struct {
	// number is 1 for the Feed's first round, and rises by 1 with each round.
	number int64
	// end is the last event that readers may see. The synchronous standby, if there is one, has every event up to it. A
	// failed round keeps the end of the previous round.
	end Cursor
	err error
	// hasBacklog says that the round reached writesPerRound, so more writes may be unpublished.
	hasBacklog bool
	// start is the end of the previous round.
	start Cursor
	// skus, unless it is nil, contains every SKU in the events between start and end. A reader that filters by any
	// other SKU needs no query for this round.
	skus map[string]bool
	// superseded is closed when the next round has ended.
	superseded chan struct{}
}

// Open returns a feed, which publishes in the background until it is closed. The schema must be migrated.
func Open(db postgres.Database, log *slog.Logger) (*Feed, error) {
	publisher, err := db.DedicatedPool(1, queryTimeout)
	if err != nil {
		return nil, err
	}
	readers, err := db.DedicatedPool(2, queryTimeout)
	if err != nil {
		publisher.Close()
		return nil, err
	}

	ctx, stop := context.WithCancel(context.Background())
	f := &Feed{
		publisherPool:  publisher,
		readerPool:     readers,
		log:            log,
		stop:           stop,
		roundRequested: make(chan struct{}, 1),
		queuedReads:    map[pageRequest]*sharedRead{},
	}
	f.latestRound.Store(&round{superseded: make(chan struct{})})
	f.running.Go(func() { f.run(ctx) })
	return f, nil
}

// Close stops publishing. All calls of Read must have returned.
func (f *Feed) Close() {
	f.stop()
	f.running.Wait()
	f.readerPool.Close()
	f.publisherPool.Close()
}

// run publishes until ctx ends. It publishes even without readers, so that no reader has to wait for a backlog.
func (f *Feed) run(ctx context.Context) {
	for {
		last := f.latestRound.Load()
		number := f.roundsStarted.Add(1)
		busyTimer := time.After(busyInterval)
		idleTimer := time.After(idleInterval)

		withSKUs := f.skusRequested.Swap(false)
		r := f.publish(ctx, last.end, withSKUs)
		if ctx.Err() != nil {
			return
		}
		r.number = number
		r.superseded = make(chan struct{})
		f.latestRound.Store(&r)
		close(last.superseded)

		if r.err != nil {
			f.log.Warn("events could not be published", "error", r.err)
		}
		if r.hasBacklog {
			continue
		}
		select {
		case <-f.roundRequested:
			<-busyTimer
		case <-idleTimer:
		case <-ctx.Done():
			return
		}
	}
}

// nextRound asks for a round later than last, and waits for it. It returns nil if ctx ends first.
func (f *Feed) nextRound(ctx context.Context, last *round) *round {
	select {
	case f.roundRequested <- struct{}{}:
	default:
	}
	select {
	case <-last.superseded:
		return f.latestRound.Load()
	case <-ctx.Done():
		return nil
	}
}
