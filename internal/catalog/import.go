// Package catalog reads a CSV file of products, and imports them in one transaction.
//
// An import is too large for a batch, so it takes no lock of the strategy. It is one transaction, which locks the
// products that it changes in SKU order and then their limit groups, as every write does. It raises their
// versions, so that a batch which read them earlier is refused and reads again. It raises their
// revisions too, by which that batch knows that its lock was not at fault.
package catalog

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"shop/internal/clock"
	"shop/internal/postgres"
	"shop/internal/store"
)

const (
	// Deadline bounds an import, with its waits for other imports and for locked rows.
	Deadline = 30 * time.Second
	// chunkSize is the rows of one statement. It keeps each statement short, and its memory small.
	chunkSize = 500

	// An import that meets a locked row keeps all the earlier ones from selling. So it
	// soon lets go of them, and after a pause starts again, this many times in all.
	attempts        = 4
	letSalesThrough = time.Second
	pollEvery       = 100 * time.Millisecond
)

// ErrBusy says that others were in the way. Nothing was changed.
var ErrBusy = errors.New("the import could not finish in time")

// An Importer runs one instance's imports, on a connection of their own.
type Importer struct {
	pool *postgres.Pool
	ttl  time.Duration
	log  *slog.Logger
}

// Open returns an importer that must be closed. The server ends an import whose instance has been silent for ttl, or for 5 s if that is longer.
func Open(db postgres.Database, ttl time.Duration, log *slog.Logger) (*Importer, error) {
	ttl = max(ttl, 5*time.Second)
	pool, err := db.SidePool(1, ttl)
	return &Importer{pool: pool, ttl: ttl, log: log}, err
}

// Close closes the connection.
func (im *Importer) Close() { im.pool.Close() }

// Options are what a request says besides its file.
type Options struct {
	Columns Columns
	// DryRun only checks and counts.
	DryRun bool
	// EditOnly makes a fault of a SKU that does not exist.
	EditOnly bool
	// KeepStock lets a row's stock differ from that of its product, which keeps its own.
	KeepStock bool
	// SkipBadRows imports the rows that have no fault, where otherwise any fault refuses the file.
	SkipBadRows bool
	// IdempotencyKey, unless it is empty, makes the import idempotent.
	IdempotencyKey string
	// trustQuotes takes every cell of several lines for one cell.
	trustQuotes bool
}

// A job is one request. Its rows are in SKU order.
type job struct {
	*file
	once store.Idempotency
}

// Import creates and edits the products of a CSV file. It fails with *Faults if the file is
// faulty, or does not fit the products. After any error but store.ErrUnknown, nothing was changed.
func (im *Importer) Import(ctx context.Context, content []byte, options Options) (Result, error) {
	ctx, cancel := context.WithTimeout(ctx, Deadline)
	defer cancel()
	return im.importText(ctx, decode(content), options)
}

func (im *Importer) importText(ctx context.Context, text string, options Options) (Result, error) {
	f, err := readFile(text, options)
	if err != nil {
		return Result{}, err
	}
	slices.SortFunc(f.rows, bySKU)
	j := &job{file: f}
	if !f.faults.refuse(options) {
		if j.IdempotencyKey != "" {
			j.once = store.Idempotency{Key: j.IdempotencyKey, RequestHash: fingerprint(f.rows, options)}
		}
		return im.run(ctx, j)
	}
	if f.hasStrayQuote && j.IdempotencyKey != "" {
		result, err := im.replayDespiteQuotes(ctx, text, options)
		if result.Replayed || err != nil {
			return result, err
		}
	}
	// The sound rows of a faulty file are checked against the products too, so that one answer has every fault.
	if len(f.rows) > 0 {
		j.DryRun = true
		_, err := im.run(ctx, j)
		all, ok := errors.AsType[*Faults](err)
		if ok {
			return Result{}, all
		}
	}
	return Result{}, &f.faults
}

// replayDespiteQuotes answers a file with a doubtful quote if its key has imported those very rows, as one stored by
// an earlier release may have. A refusal would say that nothing was imported. It returns no result for any other file.
func (im *Importer) replayDespiteQuotes(ctx context.Context, text string, options Options) (Result, error) {
	options.trustQuotes, options.DryRun = true, true
	result, err := im.importText(ctx, text, options)
	_, refused := errors.AsType[*Faults](err)
	if refused || err == nil && !result.Replayed {
		return Result{}, nil
	}
	return result, err
}

func (im *Importer) run(ctx context.Context, j *job) (Result, error) {
	for attempt := 1; ; attempt++ {
		result, err := im.attempt(ctx, j)
		if err != nil && errors.Is(err, ctx.Err()) && !errors.Is(err, store.ErrUnknown) {
			return Result{}, ErrBusy
		}
		if err = store.Classify(err); !errors.Is(err, store.ErrConflict) {
			return result, err
		}
		message := "an import met another writer"
		if errors.Is(err, store.ErrDeadlock) {
			message = "PostgreSQL ended an import to break a deadlock"
		}
		im.log.Warn(message, "attempt", attempt, "error", err)
		if attempt == attempts || !clock.Sleep(ctx, letSalesThrough) {
			return Result{}, ErrBusy
		}
		_, _ = postgres.EndStalledSessions(ctx, im.pool, im.ttl) // the next attempt shows whether it helped
	}
}

func (im *Importer) attempt(ctx context.Context, j *job) (Result, error) {
	conn, err := im.pool.Acquire(ctx)
	if err != nil {
		return Result{}, err
	}
	defer conn.Release()
	err = j.indexNames(ctx, conn)
	if err != nil {
		return Result{}, err
	}
	if j.DryRun {
		p, err := j.makePlan(ctx, conn)
		return p.result(), err
	}

	if err := beginAlone(ctx, conn); err != nil {
		return Result{}, err
	}
	p, err := j.makePlan(ctx, conn)
	if err != nil {
		return Result{}, err
	}
	if !p.replayed {
		if err := p.write(ctx, conn); err != nil {
			return Result{}, err
		}
	}
	if err := postgres.Exec(ctx, conn, `COMMIT`); err != nil {
		return Result{}, store.ClassifyCommit(err)
	}
	result := p.result()
	if result.Created+result.Updated == 0 { // it may repeat an import that the standby lacks
		err = conn.AwaitStandby(ctx)
	}
	return result, err
}

// beginAlone begins a transaction, and waits until no other import has one. Rows that
// an import leaves alone are not locked, so two at once could leave a mix of both files.
func beginAlone(ctx context.Context, conn *postgres.Conn) error {
	if err := postgres.Exec(ctx, conn, `BEGIN`); err != nil {
		return err
	}
	for {
		// Reading the table lets EndStalledSessions find an importer that is cut off.
		ours, err := postgres.One(ctx, conn, pgx.RowTo[bool], `
			SELECT pg_try_advisory_xact_lock(hashtextextended('import', 'event_writes'::regclass::oid::bigint)) FROM (SELECT count(*) FROM products WHERE false) p`)
		if ours || err != nil {
			return err
		}
		if !clock.Sleep(ctx, pollEvery) {
			return ErrBusy
		}
	}
}
