// Package catalog reads a CSV file of products, and imports them in one transaction.
//
// An import is too large for a batch, so it does not lock through the strategy. It takes row locks in the same order
// as every write: first on the products that it changes, in SKU order, and then on their limit groups.
//
// The import raises the versions of those rows, so a batch that read the rows earlier is refused and reads again.
// The import also raises the rows' revisions. The batch can then tell that its own lock did not fail.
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
	// chunkSize is the most rows in one statement. The bound limits each statement's duration and memory.
	chunkSize = 500

	// While an import waits for a row lock, the products that it has locked already cannot sell.
	// So the import soon rolls back, and starts again after retryPause. It makes at most maxAttempts.
	maxAttempts = 4
	retryPause  = time.Second

	// pollEvery is how often an import asks whether another import has finished.
	pollEvery = 100 * time.Millisecond
)

// ErrBusy says that an import ran out of time or attempts, as when other writers hold its rows. Nothing was changed.
var ErrBusy = errors.New("the import could not finish in time")

// An Importer runs one instance's imports, on a connection of their own.
type Importer struct {
	pool *postgres.Pool
	ttl  time.Duration
	log  *slog.Logger
}

// Open returns an importer that must be closed.
// PostgreSQL ends an import whose instance has been silent for ttl, or for 5 s if that is longer.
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
	// EditOnly makes an unknown SKU a fault.
	EditOnly bool
	// KeepStock accepts a row whose stock differs from the existing product's. The product's stock is not changed.
	KeepStock bool
	// SkipBadRows imports the rows that have no fault. Without SkipBadRows, any fault refuses the whole file.
	SkipBadRows bool
	// IdempotencyKey, unless it is empty, makes the import idempotent.
	IdempotencyKey string
	// trustQuotes turns off the check for stray quotes, so that every quoted cell of several lines is one cell.
	trustQuotes bool
}

// A job is one import request. Its rows are in SKU order.
type job struct {
	*file
	idempotency store.Idempotency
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

	if !f.faults.refusesFile(options) {
		if j.IdempotencyKey != "" {
			j.idempotency = store.Idempotency{Key: j.IdempotencyKey, RequestHash: requestHash(f.rows, options)}
		}
		return im.run(ctx, j)
	}

	if f.hasStrayQuote && j.IdempotencyKey != "" {
		result, err := im.replayDespiteQuotes(ctx, text, options)
		if result.Replayed || err != nil {
			return result, err
		}
	}
	return Result{}, im.allFaults(ctx, j)
}

// allFaults checks the valid rows of a refused file against the products, so that one answer has every fault.
// If that check cannot be made, it returns the file's own faults.
func (im *Importer) allFaults(ctx context.Context, j *job) *Faults {
	if len(j.rows) == 0 {
		return &j.faults
	}
	j.DryRun = true
	_, err := im.run(ctx, j)
	if all, ok := errors.AsType[*Faults](err); ok {
		return all
	}
	return &j.faults
}

// replayDespiteQuotes replays the import of a file with a stray quote, if the same rows were imported before
// under the same idempotency key.
// An earlier release may have accepted the file, and a refusal now would wrongly say that nothing was imported.
// For any other file, the result is empty.
func (im *Importer) replayDespiteQuotes(ctx context.Context, text string, options Options) (Result, error) {
	options.trustQuotes = true
	options.DryRun = true
	result, err := im.importText(ctx, text, options)

	_, refused := errors.AsType[*Faults](err)
	isNewImport := err == nil && !result.Replayed
	if refused || isNewImport {
		return Result{}, nil
	}
	return result, err
}

// run attempts the import, and tries again after a conflict with another writer.
func (im *Importer) run(ctx context.Context, j *job) (Result, error) {
	for attempt := 1; ; attempt++ {
		result, err := im.attempt(ctx, j)
		if err != nil && errors.Is(err, ctx.Err()) && !errors.Is(err, store.ErrUnknown) {
			return Result{}, ErrBusy
		}
		err = store.Classify(err)
		if !errors.Is(err, store.ErrConflict) {
			return result, err
		}

		message := "an import met another writer"
		if errors.Is(err, store.ErrDeadlock) {
			message = "PostgreSQL ended an import to break a deadlock"
		}
		im.log.Warn(message, "attempt", attempt, "error", err)

		if attempt == maxAttempts || !clock.Sleep(ctx, retryPause) {
			return Result{}, ErrBusy
		}
		_, _ = postgres.EndStalledSessions(ctx, im.pool, im.ttl) // The next attempt shows whether this helped.
	}
}

func (im *Importer) attempt(ctx context.Context, j *job) (Result, error) {
	conn, err := im.pool.Acquire(ctx)
	if err != nil {
		return Result{}, err
	}
	defer conn.Release()

	if err := j.indexNames(ctx, conn); err != nil {
		return Result{}, err
	}
	if j.DryRun {
		p, err := j.makePlan(ctx, conn)
		return p.result(), err
	}
	return j.commit(ctx, conn)
}

// commit plans and writes the import in one transaction.
func (j *job) commit(ctx context.Context, conn *postgres.Conn) (Result, error) {
	if err := beginExclusive(ctx, conn); err != nil {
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

	// An import that changes nothing may be the repeat of an import that has not reached the standby yet.
	result := p.result()
	if result.Created+result.Updated == 0 {
		err = conn.AwaitStandby(ctx)
	}
	return result, err
}

// beginExclusive begins a transaction, and waits for an advisory lock that only one import can hold.
// An import does not lock the rows that it leaves unchanged, so two imports at once could leave a mix of both files.
func beginExclusive(ctx context.Context, conn *postgres.Conn) error {
	if err := postgres.Exec(ctx, conn, `BEGIN`); err != nil {
		return err
	}
	for {
		// The statement reads products only so that EndStalledSessions can find an importer that is cut off.
		acquired, err := postgres.One(ctx, conn, pgx.RowTo[bool], `
			SELECT pg_try_advisory_xact_lock(hashtextextended('import', 'event_writes'::regclass::oid::bigint))
			FROM (SELECT count(*) FROM products WHERE false) p`)
		if acquired || err != nil {
			return err
		}
		if !clock.Sleep(ctx, pollEvery) {
			return ErrBusy
		}
	}
}
