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
	// Locked has the keys that the batch may decide on, and says of each whether its product or group exists.
	Locked          map[stock.LockKey]bool
	Products        map[string]stock.Product
	Orders          map[uuid.UUID]Order
	IdempotencyKeys map[string]IdempotencyRecord
	// Holdings has those that HoldingsNeeded lists, unless they are 0.
	Holdings map[Holding]int64
	// HasOrders has those products of the requests with ChecksOrdered that a stored order names.
	HasOrders map[string]bool
}

// A Policy has the settings RESERVATION_TTL and RESERVATION_MAX.
type Policy struct{ TTL, MaxTTL time.Duration }

// A Result is what one request gets.
type Result struct {
	// Err is an *Error, a *stock.Invalid or a *Retry. With one, nothing else counts.
	Err   error
	Order Order
	// Product is the first that the request names, as the request left it. It is zero if there is no such product.
	Product  stock.Product
	Replayed bool
	// NeedsCommit says that the result is true only if the batch's Change commits.
	NeedsCommit bool
}

// A Decision is a Result for each request of a batch, and the Change that makes them true.
type Decision struct {
	Results []Result
	Change
	// Expired counts the orders that the change expires.
	Expired int

	snapshot Snapshot
	policy   Policy
	// terms and orders have those that differ from the snapshot's, and gained the change in its holdings.
	terms  map[string]stock.Terms
	orders map[uuid.UUID]Order
	gained map[Holding]int64
	// exact has the keys on whose exact state some result rests.
	exact map[stock.LockKey]bool
	// wrote says that the request at hand has added to the change.
	wrote bool
}

// Decide serves the requests as if one at a time, in the order given. It is a pure function.
func Decide(snapshot Snapshot, policy Policy, requests []*Request) *Decision {
	d := &Decision{
		Results: make([]Result, len(requests)), snapshot: snapshot, policy: policy,
		Change: Change{
			Rows: make(map[stock.LockKey]RowChange, len(snapshot.Locked)), Holdings: map[Holding]int64{}, IdempotencyKeys: map[string]IdempotencyRecord{},
		},
		terms: map[string]stock.Terms{}, orders: map[uuid.UUID]Order{}, gained: map[Holding]int64{}, exact: map[stock.LockKey]bool{},
	}
	for i, r := range requests {
		d.Results[i] = d.decide(r)
		if len(r.LockKeys) > 0 && !d.isDeleted(r.LockKeys[0].Name) {
			d.Results[i].Product = d.product(r.LockKeys[0].Name)
		}
	}
	d.listUpdates()
	d.listLimitGroups()
	return d
}

func (d *Decision) decide(r *Request) Result {
	stored, found := d.order(r.OrderID)
	keys := r.LockKeys
	if found {
		keys = append(productKeys(stored.Items...), keys...)
	}
	if err := d.requireLocked(keys...); err != nil {
		return Result{Err: err}
	}
	if result, used := d.replay(r); used {
		return result
	}
	if r.OrderID != uuid.Nil && !found {
		return Result{Err: NoOrder(r.OrderID)}
	}
	if err := d.requireExisting(keys...); err != nil {
		return Result{Err: err}
	}

	d.wrote = false
	shelves := d.shelves(keys)
	o, err := r.rule(d, d.expireIfDue(stored))
	if err != nil {
		d.relyOn(keys...)
		return Result{Err: err}
	}
	d.raiseShelfVersions(keys, shelves)
	if r.IdempotencyKey != "" {
		if !d.wrote { // a yes uses its key even if it changes nothing, or a late repeat could undo what came after
			d.fence(keys...)
			if found { // a prune removes the key with the order, so the key's use must count as something that happened
				o = d.save(o)
			}
		}
		d.IdempotencyKeys[r.IdempotencyKey] = IdempotencyRecord{RequestHash: r.fingerprint, OrderID: o.ID}
	}
	return Result{Order: o, NeedsCommit: d.wrote}
}

// replay answers a request whose idempotency key was used before, or earlier in this batch.
func (d *Decision) replay(r *Request) (result Result, used bool) {
	use, stored := d.snapshot.IdempotencyKeys[r.IdempotencyKey]
	if !stored {
		if use, used = d.IdempotencyKeys[r.IdempotencyKey]; !used {
			return result, false
		}
	}
	if err := use.Check(r.fingerprint); err != nil {
		return Result{Err: err}, true
	}
	o, found := d.order(use.OrderID)
	if use.OrderID != uuid.Nil && !found { // a prune has removed the order, and is yet to remove its keys
		return Result{Err: NoOrder(use.OrderID)}, true
	}
	return Result{Order: o.At(d.snapshot.Now), Replayed: true, NeedsCommit: !stored}, true
}

func (d *Decision) requireLocked(keys ...stock.LockKey) error {
	var missing []stock.LockKey
	for _, key := range keys {
		if _, locked := d.snapshot.Locked[key]; !locked {
			missing = append(missing, key)
		}
	}
	if missing != nil {
		return &Retry{Missing: missing}
	}
	return nil
}

func (d *Decision) requireExisting(keys ...stock.LockKey) error {
	for _, key := range keys {
		switch {
		case key.Kind == stock.ProductKind && (!d.snapshot.Locked[key] || d.isDeleted(key.Name)):
			return NoProduct(key.Name)
		case !d.snapshot.Locked[key]: // it was set by SQL, or a look-alike has just replaced it
			return Errorf(Unavailable, "the limit group %q is not stored; set it on its product again. Nothing was changed", key.Name)
		}
	}
	return nil
}

// Writes reports whether the change has anything to write.
func (d *Decision) Writes() bool { return len(d.Rows) > 0 }

// Granted reports whether any request is told yes.
func (d *Decision) Granted() bool {
	for _, result := range d.Results {
		if result.Err == nil {
			return true
		}
	}
	return false
}

// Missing reports whether the result is a Retry, and returns the keys that it lacked.
func (r Result) Missing() (keys []stock.LockKey, retry bool) {
	if why, ok := errors.AsType[*Retry](r.Err); ok {
		return why.Missing, true
	}
	return nil, false
}

// Rebase brings the results into line with a product's counts as they were written.
// Those differ from the decision's only under a strategy that lets other writers come between the read and the write.
func (d *Decision) Rebase(sku string, written stock.Counts) {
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
