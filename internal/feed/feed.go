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
	// While any reader is asking for rounds, a round starts every busyInterval. Otherwise it starts every idleInterval.
	busyInterval = 50 * time.Millisecond
	idleInterval = time.Second
	// timeout bounds each exchange with PostgreSQL.
	timeout = 10 * time.Second
)

// A Feed is one instance's publisher and its readers. It has its own connections, so it takes none from sales.
type Feed struct {
	publisher, readers *postgres.Pool
	log                *slog.Logger
	stop               func()
	running            sync.WaitGroup

	latest atomic.Pointer[round]
	// begun counts the rounds that have begun.
	begun atomic.Int64
	// wanted has a value once a reader has asked for a round.
	wanted chan struct{}
	// skusWanted says that a reader of one product is waiting.
	skusWanted atomic.Bool

	mu sync.Mutex
	// queued has the reads that have not begun.
	queued map[place]*sharedRead
}

// A round is the result of one publishing transaction.
type round struct {
	number int64
	// end is the last event that may be shown, because the synchronous standby, if any, has it.
	// A failed round keeps the end of the round before.
	end Cursor
	err error
	// behind says that there were more writes than one round publishes.
	behind bool
	// start is the end of the round before.
	start Cursor
	// skus, unless nil, has every product that the events after start name.
	// It spares the readers of other products a query for each round.
	skus map[string]bool
	// superseded closes when a later round has ended.
	superseded chan struct{}
}

// Open starts publishing, until Close. The schema must be migrated.
func Open(db postgres.Database, log *slog.Logger) (*Feed, error) {
	publisher, err := db.SidePool(1, timeout)
	if err != nil {
		return nil, err
	}
	readers, err := db.SidePool(2, timeout)
	if err != nil {
		publisher.Close()
		return nil, err
	}

	ctx, stop := context.WithCancel(context.Background())
	f := &Feed{
		publisher: publisher,
		readers:   readers,
		log:       log,
		stop:      stop,
		wanted:    make(chan struct{}, 1),
		queued:    map[place]*sharedRead{},
	}
	f.latest.Store(&round{superseded: make(chan struct{})})
	f.running.Go(func() { f.run(ctx) })
	return f, nil
}

// Close stops publishing. All calls of Read must have returned.
func (f *Feed) Close() {
	f.stop()
	f.running.Wait()
	f.readers.Close()
	f.publisher.Close()
}

// run publishes until ctx ends. It publishes even without readers, so that no reader has to wait for a backlog.
func (f *Feed) run(ctx context.Context) {
	for {
		last := f.latest.Load()
		number := f.begun.Add(1)
		busyTimer := time.After(busyInterval)
		idleTimer := time.After(idleInterval)

		r := f.publish(ctx, last.end, f.skusWanted.Swap(false))
		if ctx.Err() != nil {
			return
		}
		r.number = number
		r.superseded = make(chan struct{})
		f.latest.Store(&r)
		close(last.superseded)

		if r.err != nil {
			f.log.Warn("events could not be published", "error", r.err)
		}
		if r.behind {
			continue
		}
		select {
		case <-f.wanted:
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
	case f.wanted <- struct{}{}:
	default:
	}
	select {
	case <-last.superseded:
		return f.latest.Load()
	case <-ctx.Done():
		return nil
	}
}
