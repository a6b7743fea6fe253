package batch_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"shop/internal/batch"
)

func numbered(prefix string, count int) (skus []string) {
	for n := range count {
		skus = append(skus, fmt.Sprint(prefix, n))
	}
	return skus
}

func TestLoneRequestWaitsForNothing(t *testing.T) {
	w := newWorld(t, 0)
	w.wantServedWithin(0, w.instance(defaultConfig).buy("a", "b"))
}

func TestDifferentCartsShareABatch(t *testing.T) {
	w := newWorld(t, 5*ms)
	i := w.instance(defaultConfig)
	w.wantServedWithin(10*ms, w.stream(100, 0, func(n int) *request { return i.buy(fmt.Sprint(n), "hot") })...)
	if len(w.written) != 2 {
		t.Fatalf("%d batches, want the first request's and one more", len(w.written))
	}
}

func TestRequestsForTheSameKeysAreServedInOrder(t *testing.T) {
	w := newWorld(t, 5*ms)
	config := defaultConfig
	config.BatchMax = 3
	i := w.instance(config)
	sent := w.stream(50, ms, func(int) *request { return i.buy("a", "b") })
	w.wantServedWithin(time.Second, sent...)
	if !slices.Equal(slices.Concat(w.written...), sent) {
		t.Fatal("a request was overtaken")
	}
}

func TestStuckKeysCostOthersOneWait(t *testing.T) {
	// Fifty are more than there are batches to wait for them.
	for _, count := range []int{1, 50} {
		underBothKindsOfLock(t, 2*ms, func(w *world) {
			stuck := numbered("stuck", count)
			i := w.instance(defaultConfig)
			unstick := w.stick(stuck...)
			carts := w.stream(100, 0, func(n int) *request { return i.buy("hot", stuck[n%count], fmt.Sprint(n)) })
			w.wantServedWithin(110*ms, w.stream(25, 10*ms, func(int) *request { return i.buy("hot") })...)
			w.wantServedWithin(10*ms, w.stream(100, 20*ms, func(int) *request { return i.buy("hot") })...)
			unstick()
			w.wantServedWithin(3*time.Second, carts...)
		})
	}
}

// Every millisecond brings four locked keys that the batcher has not seen, as during an import of the whole catalogue.
func TestFloodOfLockedKeysCostsOthersOneWait(t *testing.T) {
	const orders = 2500
	underBothKindsOfLock(t, 2*ms, func(w *world) {
		w.roundTrip = ms
		locked := numbered("locked", 4*orders)
		i := w.instance(batch.Config{BatchMax: 512, QueueMax: 20_000, Wait: 10 * time.Second, Concurrency: 8})
		unstick := w.stick(locked...)
		var others []*request
		flood := w.stream(orders, ms, func(n int) *request {
			if n%25 == 0 {
				others = append(others, i.buy("popular"), i.buy(fmt.Sprint("rare", n)))
			}
			return i.buy(locked[4*n : 4*n+4]...)
		})
		w.wantServedWithin(120*ms, others[:20]...)
		w.wantServedWithin(10*ms, others[20:]...)
		unstick()
		w.wantServedWithin((orders+300)*ms, flood...)
	})
}

// A try misses a product that another instance is selling, though a short wait would get it.
func TestProductInDemandSellsThroughAFloodOfLockedKeys(t *testing.T) {
	const orders = 2500
	underBothKindsOfLock(t, 5*ms, func(w *world) {
		w.roundTrip = ms
		locked := numbered("locked", 4*orders)
		config := batch.Config{BatchMax: 512, QueueMax: 20_000, Wait: 10 * time.Second, Concurrency: 8}
		flooded, rival := w.instance(config), w.instance(config)
		w.stick(locked...)
		rival.keepBuying(2, func() []string { return []string{"popular"} }, func(*request) {})
		var others []*request
		w.stream(orders, ms, func(n int) *request {
			if n%25 == 0 {
				others = append(others, flooded.buy("popular"))
			}
			return flooded.buy(locked[4*n : 4*n+4]...)
		})
		w.wantServedWithin(400*ms, others[:20]...)
		w.wantServedWithin(20*ms, others[20:]...)
	})
}

func TestLongCartIsServedAmongBusyProducts(t *testing.T) {
	w := newWorld(t, 200*ms)
	all := numbered("", 40)
	instances := []*instance{w.instance(defaultConfig), w.instance(defaultConfig)}
	var cart *request
	others := w.stream(1000, 10*ms, func(n int) *request {
		if n == 100 {
			cart = instances[0].buy(all...)
		}
		return instances[n%2].buy(all[n/2%40])
	})
	w.wantServedWithin(4*time.Second, append(others, cart)...)
}

// Served oldest first, each batch would go to a request that is about to give up.
func TestOverloadKeepsTheBestRate(t *testing.T) {
	for _, clientTimeout := range []time.Duration{time.Hour, 3 * time.Second} {
		w := newWorld(t, 20*ms)
		i := w.instance(batch.Config{BatchMax: 1, QueueMax: 20_000, Wait: 10 * time.Second, Concurrency: 4})
		var bySecond [25]int
		sent := w.stream(len(bySecond)*200, 5*ms, func(int) *request {
			return i.submit(&request{skus: []string{"hot"}, timeout: clientTimeout})
		})
		for _, r := range sent {
			if second := int(r.ended.Sub(w.began).Seconds()); r.outcome == "served" && second < len(bySecond) {
				bySecond[second]++
			}
		}
		if slices.Min(bySecond[:]) < 40 {
			t.Fatalf("of 50 a second, it served %v", bySecond)
		}
	}
}

func (i *instance) settle(sku string) *request {
	return i.submit(&request{skus: []string{sku}, class: batch.Settlement})
}

func TestFloodMakesRoomForOtherProductsAndSettlements(t *testing.T) {
	w := newWorld(t, 20*ms)
	i := w.instance(batch.Config{BatchMax: 1, QueueMax: 100, Wait: 10 * time.Second, Concurrency: 4})
	if last := w.stream(200, 0, func(int) *request { return i.buy("hot") })[199]; last.outcome != "full" {
		t.Fatalf("the flood's last was %q", last.outcome)
	}
	w.wantServedWithin(100*ms, i.buy("other"), i.settle("hot"))
}

func TestSettlementOvertakesAFloodWhateverElseGoesOn(t *testing.T) {
	for name, meanwhile := range map[string]func(*instance){
		"AnotherProductSellsInStep": func(i *instance) {
			i.pass(10 * ms)
			i.stream(100, 0, func(int) *request { return i.buy("other") })
		},
		"OlderSettlementsAreStuck": func(i *instance) {
			i.stick("stuck")
			i.stream(5, 0, func(int) *request { return i.settle("stuck") })
		},
	} {
		t.Run(name, func(t *testing.T) {
			for before := range 2 { // either queue may be the first to go
				w := newWorld(t, 20*ms)
				i := w.instance(batch.Config{BatchMax: 1, QueueMax: 1000, Wait: 10 * time.Second, Concurrency: 4})
				w.stream(before, 0, func(int) *request { return w.await(i.buy("first")) })
				w.stream(100, 0, func(int) *request { return i.buy("hot") })
				meanwhile(i)
				w.pass(200 * ms)
				w.wantServedWithin(100*ms, i.settle("hot"))
			}
		})
	}
}

func TestStuckKeysDoNotLengthenTheNextWait(t *testing.T) {
	w := newWorld(t, 0)
	b := batch.New[*request](defaultConfig)
	for _, sku := range numbered("", 3) {
		w.pass(time.Second) // after a miss, the next key would only be tried
		waiter, _ := b.Add(w.now, nil, batch.Purchase, keysOf([]string{sku}))
		started := b.Ready(w.now).Start[0]
		if started.Timeout != 100*ms {
			t.Fatalf("the stuck key %s costs %s", sku, started.Timeout)
		}
		w.pass(started.Timeout)
		b.Finish(w.now, started, batch.Outcome{Failure: batch.TimedOut})
		b.Abandon(w.now, waiter)
	}
}

func TestRejectedRequestFailsAloneAfterFewBatches(t *testing.T) {
	w := newWorld(t, ms)
	i := w.instance(defaultConfig)
	sent := w.stream(256, 0, func(n int) *request {
		return i.submit(&request{skus: []string{"hot"}, failsWrite: n == 77})
	})
	w.wantServedWithin(20*ms, slices.Delete(slices.Clone(sent), 77, 78)...)
	if w.await(sent[77]).outcome != "rejected" {
		t.Fatalf("it was %s", sent[77].outcome)
	}
}

func TestManyRejectedRequestsDelayAGoodOneOnlyBriefly(t *testing.T) {
	w := newWorld(t, ms)
	i := w.instance(defaultConfig)
	for range 250 {
		i.submit(&request{skus: []string{"hot"}, failsWrite: true})
	}
	w.pass(10 * ms)
	w.wantServedWithin(3*ms, i.submit(&request{skus: []string{"hot"}}))
}

// keepBuying has each buyer order again as soon as it is answered.
func (i *instance) keepBuying(buyers int, cart func() []string, served func(*request)) {
	for range buyers {
		var again func(*request)
		again = func(last *request) {
			if last != nil && last.outcome == "served" {
				served(last)
			}
			i.submit(&request{skus: cart(), then: again})
		}
		again(nil)
	}
}

// No two carts share anything but the hot product, so no batch can pack more expiries into a key than purchases.
func TestOneInstanceExpiresAllThatFourSell(t *testing.T) {
	w := newWorld(t, 20*ms)
	leader := w.instance(defaultConfig)
	carts := 0
	nextCart := func() []string {
		carts++
		return []string{"hot", fmt.Sprint(carts)}
	}
	var expiries []*request
	expireLater := func(sold *request) {
		w.after(2*time.Second, func() {
			expiries = append(expiries, leader.submit(&request{skus: sold.skus, class: batch.Expiry}))
		})
	}
	instances := []*instance{leader, w.instance(defaultConfig), w.instance(defaultConfig), w.instance(defaultConfig)}
	for _, i := range instances {
		i.keepBuying(200, nextCart, expireLater)
	}

	w.pass(8 * time.Second)
	w.wantServedWithin(time.Second, expiries...)
	if len(expiries) < 10_000 {
		t.Fatalf("only %d orders were sold", len(expiries))
	}
}

// Each instance waits for fifteen others, which is longer than its first timeout.
func TestManyInstancesKeepTheirBatchesLarge(t *testing.T) {
	const instances, buyers = 16, 32
	underBothKindsOfLock(t, 10*ms, func(w *world) {
		sold := 0
		popular := rand.NewZipf(rand.New(rand.NewPCG(1, 0)), 1.1, 1, 5000)
		cart := func() []string { return []string{fmt.Sprint(popular.Uint64()), fmt.Sprint(popular.Uint64())} }
		for range instances {
			w.instance(defaultConfig).keepBuying(buyers, cart, func(*request) { sold++ })
		}
		w.pass(8 * time.Second)
		if sold/len(w.written) < buyers/3 {
			w.Fatalf("a batch has %d of an instance's %d buyers", sold/len(w.written), buyers)
		}
	})
}

// Under any traffic, a request is served once if it is told so, and otherwise never.
// It fails only if it is rejected, needs a key that stays stuck, or its client gives up.
func TestRandomTrafficIsServedOnceOrNotAtAll(t *testing.T) {
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 0))
		w := newWorld(t, time.Duration(random.IntN(10))*ms)
		w.allOrNothing = seed%2 == 0
		config := batch.Config{
			BatchMax:    1 + random.IntN(40),
			QueueMax:    1000,
			Wait:        20 * time.Second,
			Concurrency: 1 + random.IntN(8),
		}
		instances := []*instance{w.instance(config), w.instance(config), w.instance(config)}
		w.stick("0")
		w.after(time.Duration(random.IntN(500))*ms, w.stick("1", "2"))
		sent := w.stream(150, 2*ms, func(int) *request {
			r := &request{class: batch.Class(random.IntN(3)), failsWrite: random.IntN(50) == 0}
			for _, n := range random.Perm(20)[:1+random.IntN(4)] {
				r.skus = append(r.skus, fmt.Sprint(n))
			}
			if random.IntN(5) == 0 {
				r.timeout = time.Duration(1+random.IntN(50)) * ms
			}
			return instances[random.IntN(len(instances))].submit(r)
		})
		for _, r := range sent {
			w.await(r)
			mayBeLate := r.timeout > 0 || slices.Contains(r.skus, "0")
			mayFail := (r.outcome == "rejected" && r.failsWrite) || (r.outcome == "late" && mayBeLate)
			served := r.outcome == "served"
			if (served && r.writes != 1) || (!served && (r.writes != 0 || !mayFail)) {
				t.Fatalf("seed %d: %q was %s, and written %d times", seed, r.skus, r.outcome, r.writes)
			}
		}
		w.pass(time.Second)
		for _, i := range instances {
			if i.Len() > 0 || i.Keys() > 0 {
				t.Fatalf("seed %d: %d requests and %d keys are left", seed, i.Len(), i.Keys())
			}
		}
		for _, written := range w.written {
			isExpiry := func(r *request) bool { return r.class == batch.Expiry }
			customers := len(slices.DeleteFunc(written, isExpiry))
			if customers > config.BatchMax {
				t.Fatalf("seed %d: a batch of %d", seed, customers)
			}
		}
	}
}
