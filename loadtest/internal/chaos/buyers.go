package chaos

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"shop/internal/clock"
	"shop/loadtest/internal/traffic"
)

const (
	// LockWait is the instances' LOCK_WAIT.
	LockWait = 4 * time.Second
	// longTimeout exceeds LockWait, so a buyer who uses it receives the error of an instance that gave up on a lock.
	longTimeout  = LockWait + 2*time.Second
	shortTimeout = 700 * time.Millisecond
)

// RunBuyers starts buyers at a constant rate until the arrivals context ends, without waiting for earlier buyers. It
// returns when every buyer has finished its requests in flight.
func (w *Workload) RunBuyers(ctx, arrivals context.Context) {
	var buyers sync.WaitGroup
	defer buyers.Wait()
	tick := time.Tick(time.Second / buyersPerSecond)
	for n := 1; arrivals.Err() == nil; n++ {
		b := &buyer{workload: w, Rand: rand.New(rand.NewPCG(w.plan.Seed, uint64(n))), number: n}
		buyers.Go(func() { b.runRandomActivity(ctx, arrivals) })
		<-tick
	}
}

// A buyer is one client, with its own source of random numbers.
type buyer struct {
	*rand.Rand
	workload *Workload
	number   int
	// idempotencyKeyCount is the number of idempotency keys that the buyer has made.
	idempotencyKeyCount int
}

// chance returns true with the given probability.
func (b *buyer) chance(percent int) bool { return b.IntN(100) < percent }

func (b *buyer) randomInstance() string { return pick(b.Rand, b.workload.plan.Instances...).Name }

func (b *buyer) newIdempotencyKey() string {
	b.idempotencyKeyCount++
	return fmt.Sprintf("k%d.%d", b.number, b.idempotencyKeyCount)
}

// runRandomActivity chooses one activity at random and carries it out.
func (b *buyer) runRandomActivity(ctx, arrivals context.Context) {
	scarce := pick(b.Rand, b.workload.plan.Products[1:]...).SKU
	switch roll := b.IntN(100); {
	case roll < 8: // Restocks add about as many units as are sold or decremented, so that the products stay scarce.
		b.changeStock(ctx, Restock, scarce)
	case roll < 12:
		b.changeStock(ctx, Decrement, scarce)
	case roll < 21:
		b.stocktake(ctx, arrivals, scarce)
	case roll < 24:
		b.createAndDelete(ctx)
	case roll < 36:
		b.shipAndReturn(ctx, arrivals, scarce)
	case roll < 50:
		b.orderAndFollowUp(ctx, arrivals, []Line{{SKU: ampleSKU, Quantity: 1}})
	default:
		b.orderAndFollowUp(ctx, arrivals, b.randomCart())
	}
}

// changeStock restocks or decrements a product by one or two units.
func (b *buyer) changeStock(ctx context.Context, op Op, sku string) {
	lines := []Line{{SKU: sku, Quantity: 1 + b.Int64N(2)}}
	b.send(ctx, Request{Op: op, IdempotencyKey: b.newIdempotencyKey(), Lines: lines})
}

// randomCart returns one to three different products, with one or two units of each.
func (b *buyer) randomCart() (lines []Line) {
	products := b.workload.plan.Products
	shuffled := b.Perm(len(products))
	size := pick(b.Rand, 1, 1, 2, 2, 3)
	for _, i := range shuffled[:size] {
		lines = append(lines, Line{SKU: products[i].SKU, Quantity: pick[int64](b.Rand, 1, 1, 2)})
	}
	return lines
}

// stocktake counts a product. If the count leaves the product short, the buyer soon counts again,
// so that the product is on sale most of the time.
func (b *buyer) stocktake(ctx, arrivals context.Context, sku string) {
	unitsFound := func(p traffic.Product) int64 {
		oneTooFewForOrders := p.OnHand - p.Available - 1
		roughlyRight := p.OnHand - 2 + b.Int64N(5)
		return pick(b.Rand, oneTooFewForOrders, roughlyRight)
	}
	if b.countStock(ctx, sku, unitsFound).Answer.Short == 0 {
		return
	}
	for tries := 0; tries < 4 && arrivals.Err() == nil; tries++ {
		clock.Sleep(arrivals, between(b.Rand, 0, 400*time.Millisecond))
		if b.countStock(ctx, sku, func(p traffic.Product) int64 { return p.OnHand + b.Int64N(4) }).Granted() {
			return
		}
	}
}

// countStock reads a product, waits a moment, and then submits the count that unitsFound computes from the product. If
// the read fails, it submits nothing and returns the zero Call.
func (b *buyer) countStock(ctx context.Context, sku string, unitsFound func(traffic.Product) int64) Call {
	reading, cancel := context.WithTimeout(ctx, shortTimeout)
	defer cancel()
	p, err := b.workload.client.Product(reading, b.workload.urls[b.randomInstance()], sku)
	if err != nil {
		return Call{}
	}
	clock.Sleep(ctx, pick(b.Rand, 0, between(b.Rand, 0, 300*time.Millisecond)))
	return b.send(ctx, Request{
		Op:             CountStock,
		IdempotencyKey: b.newIdempotencyKey(),
		Lines:          []Line{{SKU: sku, Quantity: max(0, unitsFound(p))}},
		ShelfVersion:   p.ShelfVersion,
		ExpectedOnHand: pick(b.Rand, nil, nil, new(max(0, p.OnHand))),
	})
}

// createAndDelete creates a product, and races the product's deletion against its first order.
func (b *buyer) createAndDelete(ctx context.Context) {
	lines := []Line{{SKU: fmt.Sprint("new-", b.number), Quantity: 1}}
	created := b.callOnce(ctx, Request{Op: Create, Lines: lines})
	if !created.Granted() {
		return
	}

	firstOrder := Request{
		Op:             Place,
		IdempotencyKey: b.newIdempotencyKey(),
		Customer:       "early",
		Lines:          lines,
		TTLSeconds:     1,
	}
	b.race(ctx, Request{Op: Delete, Lines: lines}, firstOrder)
}

// orderAndFollowUp places an order, and then sends random operations on it, whether or not its status allows them. Some
// operations are timed to arrive just before or just after the order expires.
func (b *buyer) orderAndFollowUp(ctx, arrivals context.Context, cart []Line) {
	// Buyers who arrive at about the same time share a few customer ids, so that orders race for one customer's limit.
	customer := fmt.Sprint("c", b.number/12+b.IntN(3))
	request := Request{
		Op:             Place,
		IdempotencyKey: b.newIdempotencyKey(),
		Customer:       customer,
		Lines:          cart,
		TTLSeconds:     1 + b.IntN(2),
	}
	placed := b.send(ctx, request)
	if !placed.Granted() {
		return
	}
	for range b.IntN(5) {
		untilExpiry := time.Until(placed.Answer.ExpiresAt)
		clock.Sleep(arrivals, pick(b.Rand,
			between(b.Rand, 0, 300*time.Millisecond),
			between(b.Rand, 0, 300*time.Millisecond),
			untilExpiry-between(b.Rand, 0, 40*time.Millisecond),
			untilExpiry+between(b.Rand, 0, 600*time.Millisecond)))
		if arrivals.Err() != nil {
			return
		}
		followUp := b.randomFollowUp(placed)
		if b.chance(25) {
			b.race(ctx, followUp, b.randomFollowUp(placed))
		} else {
			b.send(ctx, followUp)
		}
	}
}

// shipAndReturn orders several units and confirms the order immediately. It then races parcels against returns and
// against each other. It exists because few of the other activities' orders are ever shipped.
func (b *buyer) shipAndReturn(ctx, arrivals context.Context, scarce string) {
	cart := []Line{{SKU: ampleSKU, Quantity: 2 + b.Int64N(2)}, {SKU: scarce, Quantity: 2}}[:1+b.IntN(2)]
	customer := fmt.Sprint("packed", b.number)
	request := Request{Op: Place, IdempotencyKey: b.newIdempotencyKey(), Customer: customer, Lines: cart, TTLSeconds: 2}
	placed := b.send(ctx, request)
	if !placed.Granted() {
		return
	}
	b.send(ctx, Request{Op: Confirm, OrderID: placed.Answer.ID, Lines: cart})
	// One unit is shipped first, so that the return applies to a partly shipped line.
	oneUnit := []Line{{SKU: pick(b.Rand, cart...).SKU, Quantity: 1}}
	b.send(ctx, Request{Op: Ship, IdempotencyKey: b.newIdempotencyKey(), OrderID: placed.Answer.ID, Lines: oneUnit})
	returnOne := b.randomRequest(Return, placed)
	returnOne.Lines = oneUnit
	b.send(ctx, returnOne)
	for range 2 {
		if arrivals.Err() == nil {
			first, second := pick(b.Rand, Ship, Return), pick(b.Rand, Ship, Return, Cancel)
			b.race(ctx, b.randomRequest(first, placed), b.randomRequest(second, placed))
		}
	}
}

func (b *buyer) randomFollowUp(placed Call) Request {
	op := pick(b.Rand, Confirm, Confirm, Confirm, Extend, Cancel, Return, ChangeCart, ChangeCart, Ship, Ship)
	return b.randomRequest(op, placed)
}

// randomRequest chooses random arguments for an operation on an order. It uses the cart with which the order was
// placed, even if the cart has changed since.
func (b *buyer) randomRequest(op Op, placed Call) Request {
	r := Request{Op: op, OrderID: placed.Answer.ID}
	switch op {
	case Ship:
		if b.chance(70) {
			r.IdempotencyKey, r.Lines = b.newIdempotencyKey(), b.randomPartOf(placed.Lines)
		}
	case ChangeCart:
		r.Lines = b.randomCart()
	case Confirm:
		r.Revive, r.Lines = b.chance(60), pick(b.Rand, nil, placed.Lines)
	case Extend:
		r.TTLSeconds = 1 + b.IntN(2)
	case Cancel:
		r.IfStatus = pick(b.Rand, "", "", Reserved, Confirmed, Confirmed, Expired)
	default: // Return
		r.IdempotencyKey, r.Damaged, r.Lines = b.newIdempotencyKey(), b.chance(30), b.randomPartOf(placed.Lines)
		r.Shipped = pick(b.Rand, nil, new(true), new(false))
	}
	return r
}

// randomPartOf chooses one or two of a cart's products, with one or two units of each.
func (b *buyer) randomPartOf(cart []Line) (lines []Line) {
	shuffled := b.Perm(len(cart))
	size := min(len(cart), pick(b.Rand, 1, 1, 2))
	for _, i := range shuffled[:size] {
		lines = append(lines, Line{SKU: cart[i].SKU, Quantity: pick[int64](b.Rand, 1, 1, 1, 2)})
	}
	return lines
}

// prepareCall chooses an instance and a timeout, and returns a function that makes the call. That function may run on
// another goroutine, because it does not use the buyer's random source, which is not safe for concurrent use.
func (b *buyer) prepareCall(ctx context.Context, r Request) func() Call {
	instance, timeout := b.randomInstance(), pick(b.Rand, shortTimeout, longTimeout)
	return func() Call { return b.workload.call(ctx, instance, r, timeout) }
}

// callOnce sends a request to a random instance, with no retry.
func (b *buyer) callOnce(ctx context.Context, r Request) Call { return b.prepareCall(ctx, r)() }

// race sends two requests concurrently, waits for both, and returns the call of the first.
func (b *buyer) race(ctx context.Context, first, second Request) Call {
	var racing sync.WaitGroup
	defer racing.Wait()
	other := b.prepareCall(ctx, second)
	racing.Go(func() { other() })
	return b.callOnce(ctx, first)
}

// send makes a call, retries it up to twice while it is undecided, and returns the last call. Sometimes it races the
// first call against a duplicate, or against the closing of its idempotency key. A buyer who gives up closes the
// idempotency key, as do a few other buyers. The buyer may then send the request once more, to imitate a delayed retry.
func (b *buyer) send(ctx context.Context, r Request) (last Call) {
	closing := Request{Op: CloseIdempotencyKey, IdempotencyKey: r.IdempotencyKey}
	if r.IdempotencyKey != "" && b.chance(20) {
		last = b.race(ctx, r, pick(b.Rand, r, r, closing))
	} else {
		last = b.callOnce(ctx, r)
	}
	for retries := b.IntN(3); retries > 0 && !last.isDecided(); retries-- {
		clock.Sleep(ctx, between(b.Rand, 0, 200*time.Millisecond))
		last = b.callOnce(ctx, r)
	}
	if r.IdempotencyKey != "" && (!last.isDecided() || b.chance(5)) {
		b.callOnce(ctx, closing)
		if b.chance(50) {
			last = b.callOnce(ctx, r)
		}
	}
	return last
}

// TargetCustomer is the customer in the orders of OrderFromTarget.
// The write of such an order is the only message to PostgreSQL that contains this text.
const TargetCustomer = "targetbuyer"

// OrderFromTarget places an order at the instance that a fault is about to hit, and uses a long timeout. This ensures
// that the instance holds a lock when the fault is injected, and that a buyer is waiting for the instance's write.
func (w *Workload) OrderFromTarget(ctx context.Context, instance string) {
	request := Request{
		Op:             Place,
		IdempotencyKey: fmt.Sprint("target.", w.targetOrders.Add(1)),
		Customer:       TargetCustomer,
		Lines:          []Line{{SKU: ampleSKU, Quantity: 1}},
		TTLSeconds:     1,
	}
	w.call(ctx, instance, request, longTimeout)
}

// Probe sends the requests from which the judge learns whether the service has recovered. At each instance, Probe
// orders the ample product and restocks all the other products. It retries each request until the request is decided or
// ctx ends.
func (w *Workload) Probe(ctx context.Context) {
	var probes sync.WaitGroup
	defer probes.Wait()
	for _, instance := range w.plan.Instances {
		for _, p := range w.plan.Products {
			idempotencyKey := "probe." + instance.Name + "." + p.SKU
			r := Request{Op: Restock, IdempotencyKey: idempotencyKey, Lines: []Line{{SKU: p.SKU, Quantity: 1}}}
			if p.SKU == ampleSKU {
				r.Op, r.Customer, r.TTLSeconds = Place, "probe", 1
			}
			probes.Go(func() {
				for ctx.Err() == nil && !w.call(ctx, instance.Name, r, longTimeout).isDecided() {
					clock.Sleep(ctx, 200*time.Millisecond)
				}
			})
		}
	}
}
