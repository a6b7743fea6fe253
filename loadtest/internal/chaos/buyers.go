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
	// A buyer with the longTimeout outwaits LockWait, and so sees an instance give up.
	longTimeout  = LockWait + 2*time.Second
	shortTimeout = 700 * time.Millisecond
)

// Buy sends buyers at a steady rate, whatever becomes of the earlier ones, until the arrivals context ends.
// It returns when each buyer has finished the request that it was making.
func (s *Shop) Buy(ctx, arrivals context.Context) {
	var buyers sync.WaitGroup
	defer buyers.Wait()
	for n, tick := 1, time.Tick(time.Second/Rate); arrivals.Err() == nil; n++ {
		b := &buyer{Shop: s, Rand: rand.New(rand.NewPCG(s.plan.Seed, uint64(n))), number: n}
		buyers.Go(func() { b.act(ctx, arrivals) })
		<-tick
	}
}

// A buyer is one client, with its own source of random numbers.
type buyer struct {
	*Shop
	*rand.Rand
	number   int
	keysUsed int // how many idempotency keys the buyer has made
}

func (b *buyer) chance(percent int) bool { return b.IntN(100) < percent }

func (b *buyer) newIdempotencyKey() string {
	b.keysUsed++
	return fmt.Sprintf("k%d.%d", b.number, b.keysUsed)
}

// act draws one activity and carries it out.
func (b *buyer) act(ctx, arrivals context.Context) {
	scarce := pick(b.Rand, b.plan.Products[1:]...).SKU
	switch roll := b.IntN(100); {
	case roll < 8: // Restocks add about as many units as leave for good, so that the products stay scarce.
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
		b.order(ctx, arrivals, []Line{{SKU: ample, Quantity: 1}})
	default:
		b.order(ctx, arrivals, b.cart())
	}
}

// changeStock restocks or decrements a product by one or two units.
func (b *buyer) changeStock(ctx context.Context, op Op, sku string) {
	lines := []Line{{SKU: sku, Quantity: 1 + b.Int64N(2)}}
	b.send(ctx, Request{Op: op, Key: b.newIdempotencyKey(), Lines: lines})
}

func (b *buyer) cart() (lines []Line) {
	for _, i := range b.Perm(len(b.plan.Products))[:pick(b.Rand, 1, 1, 2, 2, 3)] {
		lines = append(lines, Line{SKU: b.plan.Products[i].SKU, Quantity: pick[int64](b.Rand, 1, 1, 2)})
	}
	return lines
}

// stocktake counts a product. If the count leaves the product short, the buyer soon counts again,
// so that the product is on sale most of the time.
func (b *buyer) stocktake(ctx, arrivals context.Context, sku string) {
	find := func(p traffic.Product) int64 {
		return pick(b.Rand, p.OnHand-p.Available-1, p.OnHand-2+b.Int64N(5))
	}
	if b.count(ctx, sku, find).Answer.Short == 0 {
		return
	}
	for tries := 0; tries < 4 && arrivals.Err() == nil; tries++ {
		clock.Sleep(arrivals, between(b.Rand, 0, 400*time.Millisecond))
		if b.count(ctx, sku, func(p traffic.Product) int64 { return p.OnHand + b.Int64N(4) }).Granted() {
			return
		}
	}
}

// count reads the units on hand, and a moment later reports what it finds.
// If it cannot read the product, it sends nothing.
func (b *buyer) count(ctx context.Context, sku string, find func(traffic.Product) int64) Call {
	reading, cancel := context.WithTimeout(ctx, shortTimeout)
	defer cancel()
	p, err := b.client.Product(reading, b.urls[pick(b.Rand, b.plan.Instances...).Name], sku)
	if err != nil {
		return Call{}
	}
	clock.Sleep(ctx, pick(b.Rand, 0, between(b.Rand, 0, 300*time.Millisecond)))
	return b.send(ctx, Request{
		Op: Count, Key: b.newIdempotencyKey(), Lines: []Line{{SKU: sku, Quantity: max(0, find(p))}},
		ShelfVersion: p.ShelfVersion, Expected: pick(b.Rand, nil, nil, new(max(0, p.OnHand))),
	})
}

// createAndDelete creates a product, and races the product's deletion against its first order.
func (b *buyer) createAndDelete(ctx context.Context) {
	lines := []Line{{SKU: fmt.Sprint("new-", b.number), Quantity: 1}}
	created := b.attempt(ctx, Request{Op: Create, Lines: lines})()
	if !created.Granted() {
		return
	}

	firstOrder := Request{Op: Place, Key: b.newIdempotencyKey(), Customer: "early", Lines: lines, Seconds: 1}
	b.race(ctx, Request{Op: Delete, Lines: lines}, firstOrder)
}

// order places a cart, and then does things to the order whether or not they make sense by then.
func (b *buyer) order(ctx, arrivals context.Context, cart []Line) {
	// Buyers who come together share a few customer ids, so that orders race for one customer's limit.
	customer := fmt.Sprint("c", b.number/12+b.IntN(3))
	request := Request{Op: Place, Key: b.newIdempotencyKey(), Customer: customer, Lines: cart, Seconds: 1 + b.IntN(2)}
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
		step := b.nextStep(placed)
		if b.chance(25) {
			b.race(ctx, step, b.nextStep(placed))
		} else {
			b.send(ctx, step)
		}
	}
}

// shipAndReturn orders several units and confirms the order immediately, and then races parcels against returns and
// each other.
// Few of the other orders get that far.
func (b *buyer) shipAndReturn(ctx, arrivals context.Context, scarce string) {
	cart := []Line{{SKU: ample, Quantity: 2 + b.Int64N(2)}, {SKU: scarce, Quantity: 2}}[:1+b.IntN(2)]
	customer := fmt.Sprint("packed", b.number)
	request := Request{Op: Place, Key: b.newIdempotencyKey(), Customer: customer, Lines: cart, Seconds: 2}
	placed := b.send(ctx, request)
	if !placed.Granted() {
		return
	}
	b.send(ctx, Request{Op: Confirm, OrderID: placed.Answer.ID, Lines: cart})
	// The return finds a line of which some units have left, and some have not.
	oneUnit := []Line{{SKU: pick(b.Rand, cart...).SKU, Quantity: 1}}
	b.send(ctx, Request{Op: Ship, Key: b.newIdempotencyKey(), OrderID: placed.Answer.ID, Lines: oneUnit})
	back := b.request(Return, placed)
	back.Lines = oneUnit
	b.send(ctx, back)
	for range 2 {
		if arrivals.Err() == nil {
			first, second := pick(b.Rand, Ship, Return), pick(b.Rand, Ship, Return, Cancel)
			b.race(ctx, b.request(first, placed), b.request(second, placed))
		}
	}
}

func (b *buyer) nextStep(placed Call) Request {
	op := pick(b.Rand, Confirm, Confirm, Confirm, Extend, Cancel, Return, Amend, Amend, Ship, Ship)
	return b.request(op, placed)
}

// request draws the details of an operation on an order, from the order's first cart. The cart may have changed since.
func (b *buyer) request(op Op, placed Call) Request {
	r := Request{Op: op, OrderID: placed.Answer.ID}
	switch op {
	case Ship:
		if b.chance(70) {
			r.Key, r.Lines = b.newIdempotencyKey(), b.partOf(placed.Lines)
		}
	case Amend:
		r.Lines = b.cart()
	case Confirm:
		r.Revive, r.Lines = b.chance(60), pick(b.Rand, nil, placed.Lines)
	case Extend:
		r.Seconds = 1 + b.IntN(2)
	case Cancel:
		r.IfStatus = pick(b.Rand, "", "", Reserved, Confirmed, Confirmed, Expired)
	default:
		r.Key, r.Damaged, r.Lines = b.newIdempotencyKey(), b.chance(30), b.partOf(placed.Lines)
		r.Shipped = pick(b.Rand, nil, new(true), new(false))
	}
	return r
}

// partOf draws a unit or two of one or two of a cart's products.
func (b *buyer) partOf(cart []Line) (lines []Line) {
	for _, i := range b.Perm(len(cart))[:min(len(cart), pick(b.Rand, 1, 1, 2))] {
		lines = append(lines, Line{SKU: cart[i].SKU, Quantity: pick[int64](b.Rand, 1, 1, 1, 2)})
	}
	return lines
}

// attempt draws an instance and a timeout now, so that the call itself may run on another goroutine.
func (b *buyer) attempt(ctx context.Context, r Request) func() Call {
	instance, timeout := pick(b.Rand, b.plan.Instances...).Name, pick(b.Rand, shortTimeout, longTimeout)
	return func() Call { return b.call(ctx, instance, r, timeout) }
}

// race sends two requests at once, and returns the first one's call.
func (b *buyer) race(ctx context.Context, first, second Request) Call {
	var racing sync.WaitGroup
	defer racing.Wait()
	other := b.attempt(ctx, second)
	racing.Go(func() { other() })
	return b.attempt(ctx, first)()
}

// send tries a request up to three times. Sometimes it races the request against a copy, or against the closing of
// its idempotency key. A buyer who gives up closes the idempotency key, and may then send the request once more,
// to imitate a delayed retry.
func (b *buyer) send(ctx context.Context, r Request) (last Call) {
	closing := Request{Op: CloseKey, Key: r.Key}
	if r.Key != "" && b.chance(20) {
		last = b.race(ctx, r, pick(b.Rand, r, r, closing))
	} else {
		last = b.attempt(ctx, r)()
	}
	for retries := b.IntN(3); retries > 0 && !last.decided(); retries-- {
		clock.Sleep(ctx, between(b.Rand, 0, 200*time.Millisecond))
		last = b.attempt(ctx, r)()
	}
	if r.Key != "" && (!last.decided() || b.chance(5)) {
		b.attempt(ctx, closing)()
		if b.chance(50) {
			last = b.attempt(ctx, r)()
		}
	}
	return last
}

// TargetCustomer is the customer in the orders of OrderFromTarget.
// The write of such an order is the only message to PostgreSQL that contains this text.
const TargetCustomer = "lured"

// OrderFromTarget places an order with a long timeout at the instance that a fault targets.
// The fault then finds a holder there, and a buyer who waits for the holder's write.
func (s *Shop) OrderFromTarget(ctx context.Context, instance string) {
	request := Request{
		Op:       Place,
		Key:      fmt.Sprint("lure.", s.targetOrders.Add(1)),
		Customer: TargetCustomer,
		Lines:    []Line{{SKU: ample, Quantity: 1}},
		Seconds:  1,
	}
	s.call(ctx, instance, request, longTimeout)
}

// Probe has each instance sell, and change the stock of each product.
// It retries each request until the request is decided or ctx ends.
func (s *Shop) Probe(ctx context.Context) {
	var probes sync.WaitGroup
	defer probes.Wait()
	for _, instance := range s.plan.Instances {
		for _, p := range s.plan.Products {
			idempotencyKey := "probe." + instance.Name + "." + p.SKU
			r := Request{Op: Restock, Key: idempotencyKey, Lines: []Line{{SKU: p.SKU, Quantity: 1}}}
			if p.SKU == ample {
				r.Op, r.Customer, r.Seconds = Place, "probe", 1
			}
			probes.Go(func() {
				for ctx.Err() == nil && !s.call(ctx, instance.Name, r, longTimeout).decided() {
					clock.Sleep(ctx, 200*time.Millisecond)
				}
			})
		}
	}
}
