package order

import (
	"errors"
	"time"

	"github.com/google/uuid"

	"shop/internal/stock"
)

// A Snapshot is what a batch has read.
type Snapshot struct {
	// Now is the database's clock.
	Now time.Time
	// LockedRows has an entry for each lock key that the batch has locked and read. The value says whether the row
	// exists, so false means an unknown product or limit group, and no entry means that the request must be retried.
	// Under a strategy that takes no lock, every lock key that the batch has read counts as locked.
	LockedRows      map[stock.LockKey]bool
	Products        map[string]stock.Product
	Orders          map[uuid.UUID]Order
	IdempotencyKeys map[string]IdempotencyRecord
	// Holdings has the units of each holding that HoldingsNeeded lists. A holding of 0 units may be absent.
	Holdings map[Holding]int64
	// HasOrders says, by SKU, whether any stored order includes the product. It is filled only for requests with
	// ChecksForOrders.
	HasOrders map[string]bool
}

// A ReservationPolicy says how long reservations last.
type ReservationPolicy struct {
	// TTL is the setting RESERVATION_TTL.
	TTL time.Duration
	// MaxTTL is the setting RESERVATION_MAX.
	MaxTTL time.Duration
}

// A Result is what one request gets.
type Result struct {
	// Err is nil, an *Error, a *stock.FieldError or a *Retry. If Err is set, the other fields are to be ignored.
	Err error
	// Order is the order as the request left it. It is zero if the request concerns no order.
	Order Order
	// Product is the first product that the request names, as the request left it. It is zero if the request names no
	// product, or if the product does not exist.
	Product stock.Product
	// Replayed says that the request repeats an earlier one with the same idempotency key, and had no new effect.
	Replayed bool
	// NeedsCommit says that the result is valid only if the batch's Change commits.
	NeedsCommit bool
}

// A Decision has a Result for each request of a batch, and the Change that must be written for those results.
type Decision struct {
	Results []Result
	Change
	// ExpiredCount counts the orders that the change expires.
	ExpiredCount int

	snapshot Snapshot
	policy   ReservationPolicy
	// editedTerms has, by SKU, the terms that replace the snapshot's.
	editedTerms map[string]stock.Terms
	// updatedOrders has the orders that replace the snapshot's.
	updatedOrders map[uuid.UUID]Order
	// holdingDeltas has what the batch has added so far to the snapshot's Holdings.
	holdingDeltas map[Holding]int64
	// needsVersionCheck has the lock keys of the rows for which RowChange.NeedsVersionCheck will be set.
	needsVersionCheck map[stock.LockKey]bool
	// requestHasWritten says that the request being decided has added to the change.
	requestHasWritten bool
}

// Decide serves the requests as if one at a time, in the order given. Decide is a pure function.
func Decide(snapshot Snapshot, policy ReservationPolicy, requests []*Request) *Decision {
	d := &Decision{
		Results: make([]Result, len(requests)),
		Change: Change{
			Rows:            make(map[stock.LockKey]RowChange, len(snapshot.LockedRows)),
			Holdings:        map[Holding]int64{},
			IdempotencyKeys: map[string]IdempotencyRecord{},
		},
		snapshot:          snapshot,
		policy:            policy,
		editedTerms:       map[string]stock.Terms{},
		updatedOrders:     map[uuid.UUID]Order{},
		holdingDeltas:     map[Holding]int64{},
		needsVersionCheck: map[stock.LockKey]bool{},
	}

	for i, r := range requests {
		d.Results[i] = d.decide(r)
		if len(r.LockKeys) > 0 && !d.isDeleted(r.LockKeys[0].Name) {
			d.Results[i].Product = d.product(r.LockKeys[0].Name)
		}
	}

	d.completeChange()
	d.fillLimitGroups()
	return d
}

// decide serves one request, on the state that the earlier requests of the batch have left.
func (d *Decision) decide(r *Request) Result {
	stored, found := d.order(r.OrderID)
	lockKeys := r.LockKeys
	if found {
		lockKeys = append(productLockKeys(stored.Items...), lockKeys...)
	}

	if err := d.requireLocked(lockKeys...); err != nil {
		return Result{Err: err}
	}
	if result, answered := d.replay(r); answered {
		return result
	}
	if r.OrderID != uuid.Nil && !found {
		return Result{Err: UnknownOrderError(r.OrderID)}
	}
	if err := d.requireExisting(lockKeys...); err != nil {
		return Result{Err: err}
	}

	d.requestHasWritten = false
	shelvesBefore := d.shelfDeltas(lockKeys)
	o, err := r.rule(d, d.expireIfDue(stored))
	if err != nil {
		d.markForVersionCheck(lockKeys...)
		return Result{Err: err}
	}
	d.raiseShelfVersions(lockKeys, shelvesBefore)

	if r.IdempotencyKey != "" {
		// A successful request stores its idempotency key even if it changes nothing.
		// Otherwise a delayed retry of the request could undo a later change.
		if !d.requestHasWritten {
			d.requireUnchanged(lockKeys...)
			if found {
				// Pruning selects orders by FinishedAt, and removes an order together with its idempotency keys. Saving
				// the order advances FinishedAt, so that the new idempotency key is not pruned early.
				o = d.saveOrder(o)
			}
		}
		d.IdempotencyKeys[r.IdempotencyKey] = IdempotencyRecord{RequestHash: r.hash, OrderID: o.ID}
	}
	return Result{Order: o, NeedsCommit: d.requestHasWritten}
}

// replay answers a request whose idempotency key is stored, or was used earlier in this batch.
func (d *Decision) replay(r *Request) (result Result, answered bool) {
	record, isStored := d.snapshot.IdempotencyKeys[r.IdempotencyKey]
	if !isStored {
		var isInBatch bool
		record, isInBatch = d.IdempotencyKeys[r.IdempotencyKey]
		if !isInBatch {
			return Result{}, false
		}
	}
	if err := record.Check(r.hash); err != nil {
		return Result{Err: err}, true
	}

	o, found := d.order(record.OrderID)
	if record.OrderID != uuid.Nil && !found {
		// Pruning has removed the order, and has yet to remove its idempotency keys.
		return Result{Err: UnknownOrderError(record.OrderID)}, true
	}
	return Result{Order: o.At(d.snapshot.Now), Replayed: true, NeedsCommit: !isStored}, true
}

// requireLocked returns a *Retry if the batch lacks any of the lock keys.
func (d *Decision) requireLocked(lockKeys ...stock.LockKey) error {
	var missing []stock.LockKey
	for _, lockKey := range lockKeys {
		if _, locked := d.snapshot.LockedRows[lockKey]; !locked {
			missing = append(missing, lockKey)
		}
	}
	if missing != nil {
		return &Retry{Missing: missing}
	}
	return nil
}

// requireExisting returns an *Error if the product or limit group of any lock key does not exist.
func (d *Decision) requireExisting(lockKeys ...stock.LockKey) error {
	for _, lockKey := range lockKeys {
		exists := d.snapshot.LockedRows[lockKey]
		if lockKey.Kind == stock.ProductKind && (!exists || d.isDeleted(lockKey.Name)) {
			return UnknownProductError(lockKey.Name)
		}
		if !exists {
			// Either the product's group was set directly in SQL, or the group had no products and has just been
			// deleted, which happens when a group with a look-alike name is created.
			return Errorf(Unavailable,
				"the limit group %q is not stored; set it on its product again. Nothing was changed", lockKey.Name)
		}
	}
	return nil
}

// HasWrites reports whether the change has anything to write.
func (d *Decision) HasWrites() bool { return len(d.Rows) > 0 }

// AnySucceeded reports whether any request succeeded.
func (d *Decision) AnySucceeded() bool {
	for _, result := range d.Results {
		if result.Err == nil {
			return true
		}
	}
	return false
}

// NeedsRetry reports whether the result is a Retry, and returns the lock keys that the batch lacked.
func (r Result) NeedsRetry() (lockKeys []stock.LockKey, retry bool) {
	if retryErr, ok := errors.AsType[*Retry](r.Err); ok {
		return retryErr.Missing, true
	}
	return nil, false
}

// CorrectCounts updates the results to agree with a product's counts as they were written. These differ from the
// decided counts only under the strategy "atomic", where other writers can commit between the read and the write.
func (d *Decision) CorrectCounts(sku string, written stock.Counts) {
	difference := written.Minus(d.product(sku).Counts)
	if difference == (stock.Counts{}) {
		return
	}
	for i := range d.Results {
		if p := &d.Results[i].Product; p.SKU == sku {
			p.Counts = p.Plus(difference)
		}
	}
}
