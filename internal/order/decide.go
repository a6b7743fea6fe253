package order

import (
	"fmt"
	"time"

	"github.com/google/uuid"

	"shop/internal/stock"
)

// facts are what a hold read. decide does not change them.
type facts struct {
	stock.Reading
	keys   map[string]keyUse
	orders map[uuid.UUID]Order
	// bought has the units in a customer's live orders, for products with a limit.
	bought map[purchase]int64
}

type keyUse struct {
	fingerprint fingerprint
	order       uuid.UUID // zero for a decrement or restock
}

type purchase struct{ customer, sku string }

// A plan is an answer for each request, and the write that makes the answers true.
type plan struct {
	verdicts []verdict
	change   stock.Change

	placed    []Order
	changed   map[uuid.UUID]Order
	movements []movement
	keys      map[string]keyUse
}

type verdict struct {
	answer
	// staked says that the request, or its twin by key, is in the write.
	staked bool
	// deferred says that the request must be decided again after the write.
	deferred bool
}

type movement struct {
	sku, kind string
	change    int64
	order     uuid.UUID
}

func (p *plan) writes() bool { return len(p.movements) > 0 || len(p.changed) > 0 }

// decide is a pure function from what was read and the requests, in arrival order, to a plan.
//
// Units that the batch brings back are not granted in the same batch. So a
// write still in flight grants nothing that a fresh read of its version would
// refuse, and a 409 to a retry proves that the first attempt can never land.
func decide(f facts, requests []*request, reservation time.Duration) *plan {
	d := decider{facts: f, reservation: reservation, plan: &plan{
		verdicts: make([]verdict, len(requests)),
		change:   stock.Change{Effects: make(map[string]stock.Effect, len(f.Products))},
		changed:  map[uuid.UUID]Order{},
		keys:     make(map[string]keyUse, len(requests)),
	}, taken: map[purchase]int64{}, freed: map[purchase]int64{}}
	for i, r := range requests {
		d.verdicts[i] = d.one(r)
	}
	for i, r := range requests {
		v := &d.verdicts[i]
		if v.refusal != nil && (v.refusal.Code == SoldOut || v.refusal.Code == LimitExceeded) {
			d.change.Exact = true
			v.deferred = d.obstacle(r, true) == nil
		}
	}
	return d.plan
}

type decider struct {
	*plan
	facts        facts
	reservation  time.Duration
	taken, freed map[purchase]int64
}

func (d *decider) one(r *request) verdict {
	if v, seen := d.replay(r); seen {
		return v
	}
	for _, item := range r.items {
		if _, ok := d.facts.Products[item.SKU]; !ok {
			return refuse(noProduct(item.SKU))
		}
	}
	var v verdict
	switch r.action {
	case place, decrement:
		v = d.take(r)
	case restock:
		v = d.restock(r.items[0])
	case confirm, cancel, expire:
		for _, id := range r.orders {
			v = d.advance(id, r.action)
		}
	}
	if r.key != "" && v.refusal == nil {
		d.keys[r.key] = keyUse{r.fingerprint, v.order.ID}
	}
	return v
}

func refuse(why *Error) verdict { return verdict{answer: answer{refusal: why}} }

// replay answers a request whose key was used before, or earlier in this batch.
func (d *decider) replay(r *request) (v verdict, seen bool) {
	use, seen := d.facts.keys[r.key]
	if !seen {
		use, seen = d.keys[r.key]
		v.staked = seen
	}
	switch {
	case !seen:
	case use.fingerprint != r.fingerprint:
		v.refusal = &Error{KeyReused, "the Idempotency-Key was used before, for a different request"}
	default:
		v.replayed = true
		v.order, _ = d.order(use.order)
	}
	return v, seen
}

// order returns an order as it stands at this point of the batch.
func (d *decider) order(id uuid.UUID) (Order, bool) {
	if o, ok := d.changed[id]; ok {
		return o, true
	}
	if o, ok := d.facts.orders[id]; ok {
		return o, true
	}
	for _, o := range d.placed {
		if o.ID == id {
			return o, true
		}
	}
	return Order{}, false
}

// obstacle says why r cannot have its units: at this point of the batch, or
// afterwards, when the units that it brings back count too.
func (d *decider) obstacle(r *request, afterwards bool) *Error {
	for _, item := range r.items {
		product, effect := d.facts.Products[item.SKU], d.change.Effects[item.SKU]
		key := purchase{r.customer, item.SKU}
		left, has := product.Available-effect.Taken, d.facts.bought[key]+d.taken[key]
		if afterwards {
			left, has = product.Available+effect.Net(), has-d.freed[key]
		}
		if limit := product.LimitPerCustomer; r.action == place && limit != nil && has+item.Quantity > *limit {
			return &Error{LimitExceeded, fmt.Sprintf("sku %q is limited to %d a customer; this one has %d and wants %d", item.SKU, *limit, has, item.Quantity)}
		}
		if item.Quantity > left {
			return &Error{SoldOut, fmt.Sprintf("sku %q has %d available, and %d wanted", item.SKU, left, item.Quantity)}
		}
	}
	return nil
}

func (d *decider) take(r *request) verdict {
	if why := d.obstacle(r, false); why != nil {
		return refuse(why)
	}
	v, kind := verdict{staked: true}, "decrement"
	if r.action == place {
		now := d.facts.Now.UTC()
		v.order, kind = Order{
			ID: r.orders[0], CustomerID: r.customer, Items: r.items, Status: Reserved,
			CreatedAt: now, ExpiresAt: now.Add(d.reservation).Truncate(time.Microsecond),
		}, "reserve"
		d.placed = append(d.placed, v.order)
	}
	for _, item := range r.items {
		effect := d.change.Effects[item.SKU]
		effect.Taken += item.Quantity
		d.change.Effects[item.SKU] = effect
		d.movements = append(d.movements, movement{item.SKU, kind, -item.Quantity, v.order.ID})
		if r.action == place && d.facts.Products[item.SKU].LimitPerCustomer != nil {
			d.taken[purchase{r.customer, item.SKU}] += item.Quantity
			d.change.Exact = true
		}
	}
	return v
}

func (d *decider) restock(item Item) verdict {
	effect := d.change.Effects[item.SKU]
	if d.facts.Products[item.SKU].Stocked+effect.Restocked+item.Quantity > stock.MaxStock {
		return refuse(&Error{Invalid, fmt.Sprintf("quantity: would take the stock of %q past %d", item.SKU, int64(stock.MaxStock))})
	}
	effect.Restocked += item.Quantity
	d.change.Effects[item.SKU], d.change.Exact = effect, true
	d.movements = append(d.movements, movement{sku: item.SKU, kind: "restock", change: item.Quantity})
	return verdict{staked: true}
}

// advance moves an order through its life cycle. An overdue order is expired by
// whoever meets it first: that write also fences out a confirmation still in flight.
func (d *decider) advance(id uuid.UUID, a action) verdict {
	o, ok := d.order(id)
	if !ok {
		return refuse(noOrder(id))
	}
	next := o.Status
	switch {
	case o.Status == Reserved && !d.facts.Now.Before(o.ExpiresAt):
		next = Expired
	case o.Status == Reserved && a == confirm:
		next = Confirmed
	case (o.Status == Reserved || o.Status == Confirmed) && a == cancel:
		next = Cancelled
	}
	v := verdict{staked: next != o.Status}
	if v.staked {
		o.Status = next
		d.changed[id], d.change.Exact = o, true
		if next != Confirmed {
			d.giveBack(o)
		}
	}
	if a == confirm && o.Status != Confirmed {
		return refuse(&Error{Closed, fmt.Sprintf("the order is %s, and cannot be confirmed", o.Status)})
	}
	v.order = o
	return v
}

func (d *decider) giveBack(o Order) {
	kind := "cancel"
	if o.Status == Expired {
		kind = "expire"
	}
	for _, item := range o.Items {
		effect := d.change.Effects[item.SKU]
		effect.Returned += item.Quantity
		d.change.Effects[item.SKU] = effect
		d.freed[purchase{o.CustomerID, item.SKU}] += item.Quantity
		d.movements = append(d.movements, movement{item.SKU, kind, item.Quantity, o.ID})
	}
}
