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
	// LockWait is the instances' LOCK_WAIT. A patient buyer waits for longer, and so sees them give up.
	LockWait = 4 * time.Second
	patient  = LockWait + 2*time.Second
	hasty    = 700 * time.Millisecond
)

// Buy sends buyers at a steady rate, whatever becomes of the earlier ones, until open ends.
// It returns when each has finished the request that it was making.
func (s *Shop) Buy(ctx, open context.Context) {
	var buyers sync.WaitGroup
	defer buyers.Wait()
	for n, tick := 1, time.Tick(time.Second/Rate); open.Err() == nil; n++ {
		b := &buyer{Shop: s, Rand: rand.New(rand.NewPCG(s.plan.Seed, uint64(n))), number: n}
		buyers.Go(func() { b.visit(ctx, open) })
		<-tick
	}
}

// A buyer is one visitor, with dice of its own.
type buyer struct {
	*Shop
	*rand.Rand
	number, keys int
}

func (b *buyer) chance(percent int) bool { return b.IntN(100) < percent }

func (b *buyer) newKey() string {
	b.keys++
	return fmt.Sprintf("k%d.%d", b.number, b.keys)
}

func (b *buyer) visit(ctx, open context.Context) {
	scarce := pick(b.Rand, b.plan.Products[1:]...).SKU
	switch roll := b.IntN(100); {
	case roll < 8: // about as many units as leave for good, so that they stay scarce
		b.send(ctx, Request{Op: Restock, Key: b.newKey(), Lines: []Line{{SKU: scarce, Quantity: 1 + b.Int64N(2)}}})
	case roll < 12:
		b.send(ctx, Request{Op: Decrement, Key: b.newKey(), Lines: []Line{{SKU: scarce, Quantity: 1 + b.Int64N(2)}}})
	case roll < 21:
		b.stocktake(ctx, open, scarce)
	case roll < 24:
		b.launch(ctx)
	case roll < 36:
		b.pack(ctx, open, scarce)
	case roll < 50:
		b.order(ctx, open, []Line{{SKU: ample, Quantity: 1}})
	default:
		b.order(ctx, open, b.cart())
	}
}

func (b *buyer) cart() (lines []Line) {
	for _, i := range b.Perm(len(b.plan.Products))[:pick(b.Rand, 1, 1, 2, 2, 3)] {
		lines = append(lines, Line{SKU: b.plan.Products[i].SKU, Quantity: pick[int64](b.Rand, 1, 1, 2)})
	}
	return lines
}

// stocktake counts a product. If that leaves it short, it soon counts again, so that the product is mostly on sale.
func (b *buyer) stocktake(ctx, open context.Context, sku string) {
	find := func(p traffic.Product) int64 {
		return pick(b.Rand, p.OnHand-p.Available-1, p.OnHand-2+b.Int64N(5))
	}
	if b.count(ctx, sku, find).Answer.Short == 0 {
		return
	}
	for tries := 0; tries < 4 && open.Err() == nil; tries++ {
		clock.Sleep(open, between(b.Rand, 0, 400*time.Millisecond))
		if b.count(ctx, sku, func(p traffic.Product) int64 { return p.OnHand + b.Int64N(4) }).Granted() {
			return
		}
	}
}

// count reads the units on hand, and a moment later reports what it finds.
// If it cannot read the product, it sends nothing.
func (b *buyer) count(ctx context.Context, sku string, find func(traffic.Product) int64) Call {
	reading, cancel := context.WithTimeout(ctx, hasty)
	defer cancel()
	p, err := b.client.Product(reading, b.urls[pick(b.Rand, b.plan.Instances...).Name], sku)
	if err != nil {
		return Call{}
	}
	clock.Sleep(ctx, pick(b.Rand, 0, between(b.Rand, 0, 300*time.Millisecond)))
	return b.send(ctx, Request{
		Op: Count, Key: b.newKey(), Lines: []Line{{SKU: sku, Quantity: max(0, find(p))}},
		ShelfVersion: p.ShelfVersion, Expected: pick(b.Rand, nil, nil, new(max(0, p.OnHand))),
	})
}

// launch creates a product of its own, and races its deletion against its first order.
func (b *buyer) launch(ctx context.Context) {
	lines := []Line{{SKU: fmt.Sprint("new-", b.number), Quantity: 1}}
	if b.attempt(ctx, Request{Op: Create, Lines: lines})().Granted() {
		b.race(ctx, Request{Op: Delete, Lines: lines}, Request{Op: Place, Key: b.newKey(), Customer: "early", Lines: lines, Seconds: 1})
	}
}

// order places a cart, and then does things to the order whether or not they make sense by then.
func (b *buyer) order(ctx, open context.Context, cart []Line) {
	// A few customers are about at any time, so that they race themselves for their limits.
	customer := fmt.Sprint("c", b.number/12+b.IntN(3))
	placed := b.send(ctx, Request{Op: Place, Key: b.newKey(), Customer: customer, Lines: cart, Seconds: 1 + b.IntN(2)})
	if !placed.Granted() {
		return
	}
	for range b.IntN(5) {
		untilExpiry := time.Until(placed.Answer.ExpiresAt)
		clock.Sleep(open, pick(b.Rand,
			between(b.Rand, 0, 300*time.Millisecond),
			between(b.Rand, 0, 300*time.Millisecond),
			untilExpiry-between(b.Rand, 0, 40*time.Millisecond),
			untilExpiry+between(b.Rand, 0, 600*time.Millisecond)))
		if open.Err() != nil {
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

// pack pays for several units at once, and then races parcels against returns and each other.
// Few of the other orders get that far.
func (b *buyer) pack(ctx, open context.Context, scarce string) {
	cart := []Line{{SKU: ample, Quantity: 2 + b.Int64N(2)}, {SKU: scarce, Quantity: 2}}[:1+b.IntN(2)]
	customer := fmt.Sprint("packed", b.number)
	placed := b.send(ctx, Request{Op: Place, Key: b.newKey(), Customer: customer, Lines: cart, Seconds: 2})
	if !placed.Granted() {
		return
	}
	b.send(ctx, Request{Op: Confirm, OrderID: placed.Answer.ID, Lines: cart})
	// The return finds a line of which some units have left, and some have not.
	oneUnit := []Line{{SKU: pick(b.Rand, cart...).SKU, Quantity: 1}}
	b.send(ctx, Request{Op: Ship, Key: b.newKey(), OrderID: placed.Answer.ID, Lines: oneUnit})
	back := b.request(Return, placed)
	back.Lines = oneUnit
	b.send(ctx, back)
	for range 2 {
		if open.Err() == nil {
			first, second := pick(b.Rand, Ship, Return), pick(b.Rand, Ship, Return, Cancel)
			b.race(ctx, b.request(first, placed), b.request(second, placed))
		}
	}
}

func (b *buyer) nextStep(placed Call) Request {
	op := pick(b.Rand, Confirm, Confirm, Confirm, Extend, Cancel, Return, Amend, Amend, Ship, Ship)
	return b.request(op, placed)
}

// request draws the details of an operation on an order. They go by its first cart, which may have changed since.
func (b *buyer) request(op Op, placed Call) Request {
	r := Request{Op: op, OrderID: placed.Answer.ID}
	switch op {
	case Ship:
		if b.chance(70) {
			r.Key, r.Lines = b.newKey(), b.partOf(placed.Lines)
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
		r.Key, r.Damaged, r.Lines = b.newKey(), b.chance(30), b.partOf(placed.Lines)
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

// attempt draws an instance and a patience now, so that the call itself may run on another goroutine.
func (b *buyer) attempt(ctx context.Context, r Request) func() Call {
	instance, patience := pick(b.Rand, b.plan.Instances...).Name, pick(b.Rand, hasty, patient)
	return func() Call { return b.call(ctx, instance, r, patience) }
}

// race sends two requests at once, and returns the first one's call.
func (b *buyer) race(ctx context.Context, first, second Request) Call {
	var racing sync.WaitGroup
	defer racing.Wait()
	other := b.attempt(ctx, second)
	racing.Go(func() { other() })
	return b.attempt(ctx, first)()
}

// send tries a request up to three times. Now and then it sends a key twice at once, or closes it meanwhile.
// If it gives up, it closes the key and may then send it once more, as a retry that was held up would arrive.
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

// TargetCustomer is the name of Lure's buyer. Of all that an instance sends to PostgreSQL, only the write of such an order contains it.
const TargetCustomer = "lured"

// OrderFromTarget has a patient buyer order from an instance, so that a fault finds a holder there, and someone who waits for its write.
func (s *Shop) OrderFromTarget(ctx context.Context, instance string) {
	key := fmt.Sprint("lure.", s.lures.Add(1))
	s.call(ctx, instance, Request{Op: Place, Key: key, Customer: TargetCustomer, Lines: []Line{{SKU: ample, Quantity: 1}}, Seconds: 1}, patient)
}

// Probe has each instance sell, and change the stock of each product. It insists until ctx ends.
func (s *Shop) Probe(ctx context.Context) {
	var probes sync.WaitGroup
	defer probes.Wait()
	for _, instance := range s.plan.Instances {
		for _, p := range s.plan.Products {
			r := Request{Op: Restock, Key: "probe." + instance.Name + "." + p.SKU, Lines: []Line{{SKU: p.SKU, Quantity: 1}}}
			if p.SKU == ample {
				r.Op, r.Customer, r.Seconds = Place, "probe", 1
			}
			probes.Go(func() {
				for ctx.Err() == nil && !s.call(ctx, instance.Name, r, patient).decided() {
					clock.Sleep(ctx, 200*time.Millisecond)
				}
			})
		}
	}
}
