// Package catalog reads a CSV file of products, and imports them in one transaction.
//
// An import has three stages. parseFile parses the file, and makes the checks that need no database. makePlan compares
// the file's rows with the stored products, and locks nothing. plan.write then locks the products that change, repeats
// the comparison for them, and writes them.
//
// An import is too large for a batch, so it does not use the lock strategy. It takes PostgreSQL row locks in the same
// order as every write: first on the products that it changes, in SKU order, and then on their limit groups.
//
// The import increments the versions of those database rows, so a batch that read them earlier has its write refused,
// and reads again. The import also increments their revisions, which tells the batch that the refusal was caused by an
// import and not by a failure of its own lock.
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
	// ImportTimeout limits an import, including its waits for other imports and for row locks.
	ImportTimeout = 30 * time.Second
	// chunkSize is the maximum number of rows in one statement. It limits each statement's duration and memory.
	chunkSize = 500

	// While an import waits for a row lock, the products that it has already locked cannot be sold. So the import soon
	// rolls back, and retries after retryDelay, up to maxAttempts in total.
	maxAttempts = 4
	retryDelay  = time.Second

	// importLockPollInterval is how often an import retries the advisory lock that another import holds.
	importLockPollInterval = 100 * time.Millisecond
)

// ErrBusy says that an import ran out of time or attempts, as when other writers have locked its products.
// Nothing was changed.
var ErrBusy = errors.New("the import could not finish in time")

// An Importer runs one instance's imports, on one dedicated database connection.
type Importer struct {
	pool         *postgres.Pool
	stallTimeout time.Duration
	log          *slog.Logger
}

// Open returns an importer that must be closed.
// PostgreSQL aborts an import whose instance has sent nothing for stallTimeout, or for 5 s if that is longer.
func Open(db postgres.Database, stallTimeout time.Duration, log *slog.Logger) (*Importer, error) {
	stallTimeout = max(stallTimeout, 5*time.Second)
	pool, err := db.DedicatedPool(1, stallTimeout)
	return &Importer{pool: pool, stallTimeout: stallTimeout, log: log}, err
}

// Close closes the importer's database connection.
func (im *Importer) Close() { im.pool.Close() }

// Options are the parameters of an import request.
type Options struct {
	// Columns says which columns to read. It is nil if the request has no ?columns=.
	Columns Columns
	// DryRun validates the file and reports what would change, but writes nothing.
	DryRun bool
	// EditOnly makes an unknown SKU an error. The exception is a count sheet, which is a file with the column on_hand:
	// there, a row for a product that nobody counted is skipped if its SKU is unknown.
	EditOnly bool
	// KeepStock accepts a row whose stock differs from the existing product's. The product's stock is not changed.
	KeepStock bool
	// SkipBadRows imports the rows that have no error. Without SkipBadRows, any error refuses the whole file.
	SkipBadRows bool
	// IdempotencyKey, unless it is empty, makes the import idempotent.
	IdempotencyKey string
	// trustQuotes turns off the check for stray quotes, which are quotes that merge several rows into one cell by
	// accident (see quotes.go). Every quoted cell of several lines is then accepted as one cell.
	trustQuotes bool
}

// An importJob is one import request. Its rows are in SKU order.
type importJob struct {
	*parsedFile
	idempotency store.Idempotency
}

// Import creates and edits the products of a CSV file. It fails with *FileErrors if the file is invalid, or conflicts
// with the stored products. After any error other than store.ErrOutcomeUnknown, nothing was changed.
func (im *Importer) Import(ctx context.Context, content []byte, options Options) (Result, error) {
	ctx, cancel := context.WithTimeout(ctx, ImportTimeout)
	defer cancel()
	return im.importText(ctx, decodeText(content), options)
}

func (im *Importer) importText(ctx context.Context, text string, options Options) (Result, error) {
	f, err := parseFile(text, options)
	if err != nil {
		return Result{}, err
	}
	slices.SortFunc(f.rows, bySKU)
	j := &importJob{parsedFile: f}

	if !f.errs.refusesFile(options) {
		if j.IdempotencyKey != "" {
			j.idempotency = store.Idempotency{Key: j.IdempotencyKey, RequestHash: requestHash(f.rows, options)}
		}
		return im.runWithRetries(ctx, j)
	}

	if f.hasStrayQuote && j.IdempotencyKey != "" {
		result, err := im.replayDespiteQuotes(ctx, text, options)
		if result.Replayed || err != nil {
			return result, err
		}
	}
	return Result{}, im.collectAllErrors(ctx, j)
}

// collectAllErrors checks the valid rows of a refused file against the stored products, so that one response lists
// every error. If that check cannot be made, it returns only the errors from parsing.
func (im *Importer) collectAllErrors(ctx context.Context, j *importJob) *FileErrors {
	if len(j.rows) == 0 {
		return &j.errs
	}
	j.DryRun = true
	_, err := im.runWithRetries(ctx, j)
	if all, ok := errors.AsType[*FileErrors](err); ok {
		return all
	}
	return &j.errs
}

// replayDespiteQuotes handles the retry of an import whose file has a stray quote.
//
// An earlier version of shop, which did not check for stray quotes, may have imported the same rows under the same
// idempotency key. Refusing the retry would then wrongly say that nothing was imported, so the import is replayed. If
// there was no such import, the result is empty.
func (im *Importer) replayDespiteQuotes(ctx context.Context, text string, options Options) (Result, error) {
	options.trustQuotes = true
	options.DryRun = true
	result, err := im.importText(ctx, text, options)

	_, refused := errors.AsType[*FileErrors](err)
	isNewImport := err == nil && !result.Replayed
	if refused || isNewImport {
		return Result{}, nil
	}
	return result, err
}

// runWithRetries attempts the import, and retries after a conflict with a concurrent write.
func (im *Importer) runWithRetries(ctx context.Context, j *importJob) (Result, error) {
	for attempt := 1; ; attempt++ {
		result, err := im.attempt(ctx, j)
		timedOut := err != nil && errors.Is(err, ctx.Err())
		if timedOut && !errors.Is(err, store.ErrOutcomeUnknown) {
			return Result{}, ErrBusy
		}
		err = store.Classify(err)
		if !errors.Is(err, store.ErrConflict) {
			return result, err
		}

		message := "an import conflicted with a concurrent write"
		if errors.Is(err, store.ErrDeadlock) {
			message = "PostgreSQL ended an import to break a deadlock"
		}
		im.log.Warn(message, "attempt", attempt, "error", err)

		if attempt == maxAttempts || !clock.Sleep(ctx, retryDelay) {
			return Result{}, ErrBusy
		}
		// The row lock may belong to a stalled instance's session. If that session cannot be ended, the next attempt
		// conflicts again.
		_, _ = postgres.EndStalledSessions(ctx, im.pool, im.stallTimeout)
	}
}

func (im *Importer) attempt(ctx context.Context, j *importJob) (Result, error) {
	conn, err := im.pool.Acquire(ctx)
	if err != nil {
		return Result{}, err
	}
	defer conn.Release()

	if err := j.updateLookAlikeIndex(ctx, conn); err != nil {
		return Result{}, err
	}
	if j.DryRun {
		p, err := j.makePlan(ctx, conn)
		return p.result(), err
	}
	return j.planAndCommit(ctx, conn)
}

// planAndCommit plans and writes the import in one transaction.
func (j *importJob) planAndCommit(ctx context.Context, conn *postgres.Conn) (Result, error) {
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

	// An import that changes no product may be a retry of one whose commit has not reached the standby yet. Reporting
	// success before then could acknowledge data that a failover loses. The wait is part of the commit, and not a step
	// after it, because such an import may still store counts and an idempotency key.
	result := p.result()
	if result.Created+result.Updated == 0 {
		if err := conn.MakeCommitAwaitStandby(ctx); err != nil {
			return Result{}, err
		}
	}
	if err := postgres.Exec(ctx, conn, `COMMIT`); err != nil {
		return Result{}, store.ClassifyCommit(err)
	}
	return result, nil
}

// beginExclusive begins a transaction, and waits for an advisory lock that only one import can hold.
// An import does not lock the products that it leaves unchanged, so two imports at once could store a mix of the files.
func beginExclusive(ctx context.Context, conn *postgres.Conn) error {
	if err := postgres.Exec(ctx, conn, `BEGIN`); err != nil {
		return err
	}
	for {
		// EndStalledSessions finds only sessions that hold a lock on one of shop's tables. The empty read of products
		// takes such a lock, so that a stalled importer can be found. The OID of event_writes makes the advisory lock
		// specific to this schema.
		acquired, err := postgres.QueryOne(ctx, conn, pgx.RowTo[bool], `
			SELECT pg_try_advisory_xact_lock(hashtextextended('import', 'event_writes'::regclass::oid::bigint))
			FROM (SELECT count(*) FROM products WHERE false) p`)
		if acquired || err != nil {
			return err
		}
		if !clock.Sleep(ctx, importLockPollInterval) {
			return ErrBusy
		}
	}
}
