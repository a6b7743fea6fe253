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
	s := newSimulation(t, 0)
	s.wantServedWithin(0, s.instance(defaultConfig).buy("a", "b"))
}

func TestDifferentCartsShareABatch(t *testing.T) {
	s := newSimulation(t, 5*ms)
	i := s.instance(defaultConfig)
	s.wantServedWithin(10*ms, s.sendEvery(100, 0, func(n int) *request { return i.buy(fmt.Sprint(n), "hot") })...)
	if len(s.written) != 2 {
		t.Fatalf("%d batches, want the first request's and one more", len(s.written))
	}
}

func TestRequestsForTheSameKeysAreServedInOrder(t *testing.T) {
	s := newSimulation(t, 5*ms)
	config := defaultConfig
	config.BatchMax = 3
	i := s.instance(config)
	sent := s.sendEvery(50, ms, func(int) *request { return i.buy("a", "b") })
	s.wantServedWithin(time.Second, sent...)
	if !slices.Equal(slices.Concat(s.written...), sent) {
		t.Fatal("a request was overtaken")
	}
}

func TestStuckKeysCostOthersOneWait(t *testing.T) {
	// With 50, there are more stuck keys than batches that can wait for them.
	for _, count := range []int{1, 50} {
		underBothKindsOfLock(t, 2*ms, func(s *simulation) {
			stuck := numbered("stuck", count)
			i := s.instance(defaultConfig)
			release := s.lockExternally(stuck...)
			carts := s.sendEvery(100, 0, func(n int) *request { return i.buy("hot", stuck[n%count], fmt.Sprint(n)) })
			s.wantServedWithin(110*ms, s.sendEvery(25, 10*ms, func(int) *request { return i.buy("hot") })...)
			s.wantServedWithin(10*ms, s.sendEvery(100, 20*ms, func(int) *request { return i.buy("hot") })...)
			release()
			s.wantServedWithin(3*time.Second, carts...)
		})
	}
}

// Every millisecond brings four locked keys that the batcher has not seen, as during an import of the whole catalogue.
func TestFloodOfLockedKeysCostsOthersOneWait(t *testing.T) {
	const orders = 2500
	underBothKindsOfLock(t, 2*ms, func(s *simulation) {
		s.roundTrip = ms
		locked := numbered("locked", 4*orders)
		i := s.instance(batch.Config{BatchMax: 512, QueueMax: 20_000, Wait: 10 * time.Second, Concurrency: 8})
		release := s.lockExternally(locked...)
		var others []*request
		flood := s.sendEvery(orders, ms, func(n int) *request {
			if n%25 == 0 {
				others = append(others, i.buy("popular"), i.buy(fmt.Sprint("rare", n)))
			}
			return i.buy(locked[4*n : 4*n+4]...)
		})
		s.wantServedWithin(120*ms, others[:20]...)
		s.wantServedWithin(10*ms, others[20:]...)
		release()
		s.wantServedWithin((orders+300)*ms, flood...)
	})
}

// Trying a key without waiting fails while another instance is selling the product, though a short wait would succeed.
func TestProductInDemandSellsThroughAFloodOfLockedKeys(t *testing.T) {
	const orders = 2500
	underBothKindsOfLock(t, 5*ms, func(s *simulation) {
		s.roundTrip = ms
		locked := numbered("locked", 4*orders)
		config := batch.Config{BatchMax: 512, QueueMax: 20_000, Wait: 10 * time.Second, Concurrency: 8}
		flooded, rival := s.instance(config), s.instance(config)
		s.lockExternally(locked...)
		rival.keepBuying(2, func() []string { return []string{"popular"} }, func(*request) {})
		var others []*request
		s.sendEvery(orders, ms, func(n int) *request {
			if n%25 == 0 {
				others = append(others, flooded.buy("popular"))
			}
			return flooded.buy(locked[4*n : 4*n+4]...)
		})
		s.wantServedWithin(400*ms, others[:20]...)
		s.wantServedWithin(20*ms, others[20:]...)
	})
}

func TestLongCartIsServedAmongBusyProducts(t *testing.T) {
	s := newSimulation(t, 200*ms)
	all := numbered("", 40)
	instances := []*instance{s.instance(defaultConfig), s.instance(defaultConfig)}
	var cart *request
	others := s.sendEvery(1000, 10*ms, func(n int) *request {
		if n == 100 {
			cart = instances[0].buy(all...)
		}
		return instances[n%2].buy(all[n/2%40])
	})
	s.wantServedWithin(4*time.Second, append(others, cart)...)
}

// If requests were served oldest first, each batch would be spent on a request that is about to time out.
func TestOverloadSustainsTheHighestThroughput(t *testing.T) {
	for _, clientTimeout := range []time.Duration{time.Hour, 3 * time.Second} {
		s := newSimulation(t, 20*ms)
		i := s.instance(batch.Config{BatchMax: 1, QueueMax: 20_000, Wait: 10 * time.Second, Concurrency: 4})
		var bySecond [25]int
		sent := s.sendEvery(len(bySecond)*200, 5*ms, func(int) *request {
			return i.submit(&request{skus: []string{"hot"}, timeout: clientTimeout})
		})
		for _, r := range sent {
			if second := int(r.ended.Sub(s.began).Seconds()); r.outcome == "served" && second < len(bySecond) {
				bySecond[second]++
			}
		}
		if slices.Min(bySecond[:]) < 40 {
			t.Fatalf("requests served in each second: %v, want at least 40 of the possible 50", bySecond)
		}
	}
}

func (i *instance) settle(sku string) *request {
	return i.submit(&request{skus: []string{sku}, class: batch.Settlement})
}

func TestFloodMakesRoomForOtherProductsAndSettlements(t *testing.T) {
	s := newSimulation(t, 20*ms)
	i := s.instance(batch.Config{BatchMax: 1, QueueMax: 100, Wait: 10 * time.Second, Concurrency: 4})
	if last := s.sendEvery(200, 0, func(int) *request { return i.buy("hot") })[199]; last.outcome != "full" {
		t.Fatalf("the last request of the flood was %q, want it refused", last.outcome)
	}
	s.wantServedWithin(100*ms, i.buy("other"), i.settle("hot"))
}

func TestSettlementOvertakesAFloodWhateverElseGoesOn(t *testing.T) {
	for name, meanwhile := range map[string]func(*instance){
		"BatchesAlternateWithAnotherProduct": func(i *instance) {
			i.advance(10 * ms)
			i.sendEvery(100, 0, func(int) *request { return i.buy("other") })
		},
		"OlderSettlementsAreStuck": func(i *instance) {
			i.lockExternally("stuck")
			i.sendEvery(5, 0, func(int) *request { return i.settle("stuck") })
		},
	} {
		t.Run(name, func(t *testing.T) {
			for earlierBatches := range 2 { // The number of earlier batches decides which queue goes first.
				s := newSimulation(t, 20*ms)
				i := s.instance(batch.Config{BatchMax: 1, QueueMax: 1000, Wait: 10 * time.Second, Concurrency: 4})
				s.sendEvery(earlierBatches, 0, func(int) *request { return s.await(i.buy("first")) })
				s.sendEvery(100, 0, func(int) *request { return i.buy("hot") })
				meanwhile(i)
				s.advance(200 * ms)
				s.wantServedWithin(100*ms, i.settle("hot"))
			}
		})
	}
}

func TestStuckKeysDoNotLengthenTheNextWait(t *testing.T) {
	s := newSimulation(t, 0)
	b := batch.New[*request](defaultConfig)
	for _, sku := range numbered("", 3) {
		s.advance(time.Second) // after a miss, the next key would only be tried
		waiter, _ := b.Add(s.now, nil, batch.Purchase, keysOf([]string{sku}))
		started := b.Ready(s.now).Start[0]
		if started.Timeout != 100*ms {
			t.Fatalf("the lock timeout for key %s is %s, want 100ms", sku, started.Timeout)
		}
		s.advance(started.Timeout)
		b.Finish(s.now, started, batch.Outcome{Failure: batch.TimedOut})
		b.Abandon(s.now, waiter)
	}
}

func TestRejectedRequestFailsAloneAfterFewBatches(t *testing.T) {
	s := newSimulation(t, ms)
	i := s.instance(defaultConfig)
	sent := s.sendEvery(256, 0, func(n int) *request {
		return i.submit(&request{skus: []string{"hot"}, failsWrite: n == 77})
	})
	s.wantServedWithin(20*ms, slices.Delete(slices.Clone(sent), 77, 78)...)
	if s.await(sent[77]).outcome != "rejected" {
		t.Fatalf("the bad request was %s, want rejected", sent[77].outcome)
	}
}

func TestManyRejectedRequestsDelayAGoodOneOnlyBriefly(t *testing.T) {
	s := newSimulation(t, ms)
	i := s.instance(defaultConfig)
	for range 250 {
		i.submit(&request{skus: []string{"hot"}, failsWrite: true})
	}
	s.advance(10 * ms)
	s.wantServedWithin(3*ms, i.submit(&request{skus: []string{"hot"}}))
}

// keepBuying has each buyer order again as soon as it is answered.
func (i *instance) keepBuying(buyers int, cart func() []string, served func(*request)) {
	for range buyers {
		var again func(*request)
		again = func(last *request) {
			if last != nil && last.outcome == "served" {
				served(last)
			}
			i.submit(&request{skus: cart(), onEnd: again})
		}
		again(nil)
	}
}

// Carts share only the hot product, so each expiry needs a key of its own. This is the worst case for maxExpiryKeys.
func TestLeadersExpiriesKeepUpWithTheSalesOfFourInstances(t *testing.T) {
	s := newSimulation(t, 20*ms)
	leader := s.instance(defaultConfig)
	carts := 0
	nextCart := func() []string {
		carts++
		return []string{"hot", fmt.Sprint(carts)}
	}
	var expiries []*request
	expireLater := func(sold *request) {
		s.after(2*time.Second, func() {
			expiries = append(expiries, leader.submit(&request{skus: sold.skus, class: batch.Expiry}))
		})
	}
	instances := []*instance{leader, s.instance(defaultConfig), s.instance(defaultConfig), s.instance(defaultConfig)}
	for _, i := range instances {
		i.keepBuying(200, nextCart, expireLater)
	}

	s.advance(8 * time.Second)
	s.wantServedWithin(time.Second, expiries...)
	if len(expiries) < 10_000 {
		t.Fatalf("only %d orders were sold", len(expiries))
	}
}

// Each instance waits for fifteen others, which takes longer than the instance's first lock timeout.
func TestManyInstancesKeepTheirBatchesLarge(t *testing.T) {
	const instances, buyers = 16, 32
	underBothKindsOfLock(t, 10*ms, func(s *simulation) {
		sold := 0
		popular := rand.NewZipf(rand.New(rand.NewPCG(1, 0)), 1.1, 1, 5000)
		cart := func() []string { return []string{fmt.Sprint(popular.Uint64()), fmt.Sprint(popular.Uint64())} }
		for range instances {
			s.instance(defaultConfig).keepBuying(buyers, cart, func(*request) { sold++ })
		}
		s.advance(8 * time.Second)
		if sold/len(s.written) < buyers/3 {
			s.Fatalf("a batch has %d of an instance's %d buyers", sold/len(s.written), buyers)
		}
	})
}

// Under any traffic, a request that is answered as served was written exactly once, and any other was never written. A
// request fails only if it is rejected, needs a key that stays stuck, or is abandoned by its client.
func TestRandomTrafficIsServedOnceOrNotAtAll(t *testing.T) {
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 0))
		s := newSimulation(t, time.Duration(random.IntN(10))*ms)
		s.allOrNothing = seed%2 == 0
		config := batch.Config{
			BatchMax:    1 + random.IntN(40),
			QueueMax:    1000,
			Wait:        20 * time.Second,
			Concurrency: 1 + random.IntN(8),
		}
		instances := []*instance{s.instance(config), s.instance(config), s.instance(config)}
		s.lockExternally("0")
		s.after(time.Duration(random.IntN(500))*ms, s.lockExternally("1", "2"))
		sent := s.sendEvery(150, 2*ms, func(int) *request {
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
			s.await(r)
			mayBeLate := r.timeout > 0 || slices.Contains(r.skus, "0")
			mayFail := (r.outcome == "rejected" && r.failsWrite) || (r.outcome == "late" && mayBeLate)
			served := r.outcome == "served"
			if (served && r.writes != 1) || (!served && (r.writes != 0 || !mayFail)) {
				t.Fatalf("seed %d: %q was %s, and written %d times", seed, r.skus, r.outcome, r.writes)
			}
		}
		s.advance(time.Second)
		for _, i := range instances {
			if i.Len() > 0 || i.KeyCount() > 0 {
				t.Fatalf("seed %d: %d requests and %d keys are left", seed, i.Len(), i.KeyCount())
			}
		}
		for _, written := range s.written {
			isExpiry := func(r *request) bool { return r.class == batch.Expiry }
			fromClients := len(slices.DeleteFunc(written, isExpiry))
			if fromClients > config.BatchMax {
				t.Fatalf("seed %d: a batch has %d requests, which is more than BatchMax", seed, fromClients)
			}
		}
	}
}
