package schedule_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"shop/internal/schedule"
)

const ms = time.Millisecond

func inWorld(t *testing.T, work time.Duration, test func(*world)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(newWorld(t, work)) })
}

func TestLoneRequestWaitsForNothing(t *testing.T) {
	inWorld(t, 0, func(w *world) { w.wantServedWithin(0, w.send(w.queue(usual), "a", "b")) })
}

func TestDifferentCartsShareATurn(t *testing.T) {
	inWorld(t, 5*ms, func(w *world) {
		q := w.queue(usual)
		w.wantServedWithin(10*ms, stream(100, 0, func(n int) *outcome { return w.send(q, fmt.Sprint(n), "hot") })...)
		if len(w.batches) != 2 {
			t.Fatalf("%d batches, want the first request's and one more", len(w.batches))
		}
	})
}

func TestRequestsForTheSameNamesAreServedInOrder(t *testing.T) {
	inWorld(t, 5*ms, func(w *world) {
		config := usual
		config.BatchMax = 3
		q := w.queue(config)
		sent := stream(50, ms, func(int) *outcome { return w.send(q, "a", "b") })
		w.wantServedWithin(time.Second, sent...)
		for i, r := range slices.Concat(w.batches...) {
			if r != sent[i].request {
				t.Fatalf("request %d was overtaken", i)
			}
		}
	})
}

func TestStuckNamesCostOthersOneWait(t *testing.T) {
	for _, stuck := range []int{1, 50} { // more than there are turns to wait for them
		inWorld(t, 2*ms, func(w *world) {
			q := w.queue(usual)
			var names []string
			for n := range stuck {
				names = append(names, fmt.Sprint("stuck", n))
			}
			unstick := w.stick(names...)
			carts := stream(100, 0, func(n int) *outcome { return w.send(q, "hot", names[n%stuck], fmt.Sprint(n)) })
			w.wantServedWithin(110*ms, stream(25, 10*ms, func(int) *outcome { return w.send(q, "hot") })...)
			w.wantServedWithin(10*ms, stream(100, 20*ms, func(int) *outcome { return w.send(q, "hot") })...)
			unstick()
			w.wantServedWithin(3*time.Second, carts...)
		})
	}
}

func TestLongCartIsServedAmongBusyProducts(t *testing.T) {
	inWorld(t, 200*ms, func(w *world) {
		queues := []*schedule.Queue[*request]{w.queue(usual), w.queue(usual)}
		var all []string
		for n := range 40 {
			all = append(all, fmt.Sprint(n))
		}
		var cart *outcome
		others := stream(1000, 10*ms, func(n int) *outcome {
			if n == 100 {
				cart = w.send(queues[0], all...)
			}
			return w.send(queues[n%2], all[n/2%40])
		})
		w.wantServedWithin(4*time.Second, append(others, cart)...)
	})
}

// Served oldest first, each turn would go to a request that is about to leave.
func TestOverloadKeepsTheBestRate(t *testing.T) {
	for _, patience := range []time.Duration{time.Hour, 3 * time.Second} { // the sender's own
		inWorld(t, 20*ms, func(w *world) {
			q := w.queue(schedule.Config{BatchMax: 1, QueueMax: 20_000, Wait: 10 * time.Second, Turns: 4})
			began := time.Now()
			var bySecond [25]int
			for _, o := range stream(len(bySecond)*200, 5*ms, func(int) *outcome {
				ctx, cancel := context.WithTimeout(w.Context(), patience)
				w.Cleanup(cancel)
				return w.submit(ctx, q, &request{names: []string{"hot"}})
			}) {
				if second := int(o.await().ended.Sub(began).Seconds()); o.err == nil && second < len(bySecond) {
					bySecond[second]++
				}
			}
			if slices.Min(bySecond[:]) < 40 {
				t.Fatalf("of 50 a second, it served %v", bySecond)
			}
		})
	}
}

func TestFloodMakesRoomForOtherProductsAndSettlements(t *testing.T) {
	inWorld(t, 20*ms, func(w *world) {
		q := w.queue(schedule.Config{BatchMax: 1, QueueMax: 100, Wait: 10 * time.Second, Turns: 4})
		flood := stream(200, 0, func(int) *outcome { return w.send(q, "hot") })
		if err := flood[199].await().err; !errors.Is(err, schedule.ErrFull) {
			t.Fatalf("the flood's last got %v", err)
		}
		other, settlement := w.send(q, "other"), w.submit(w.Context(), q, &request{names: []string{"hot"}, class: schedule.Settlement})
		w.wantServedWithin(100*ms, other, settlement)
	})
}

func TestSettlementOvertakesAFloodWhateverElseGoesOn(t *testing.T) {
	settle := func(w *world, q *schedule.Queue[*request], name string) *outcome {
		return w.submit(w.Context(), q, &request{names: []string{name}, class: schedule.Settlement})
	}
	for name, meanwhile := range map[string]func(*world, *schedule.Queue[*request]){
		"AnotherProductSellsInStep": func(w *world, q *schedule.Queue[*request]) {
			time.Sleep(10 * ms)
			stream(100, 0, func(int) *outcome { return w.send(q, "other") })
		},
		"OlderSettlementsAreStuck": func(w *world, q *schedule.Queue[*request]) {
			w.stick("stuck")
			stream(5, 0, func(int) *outcome { return settle(w, q, "stuck") })
		},
	} {
		t.Run(name, func(t *testing.T) {
			for before := range 2 { // either line may be the first to go
				inWorld(t, 20*ms, func(w *world) {
					q := w.queue(schedule.Config{BatchMax: 1, QueueMax: 1000, Wait: 10 * time.Second, Turns: 4})
					stream(before, 0, func(int) *outcome { return w.send(q, "first").await() })
					stream(100, 0, func(int) *outcome { return w.send(q, "hot") })
					meanwhile(w, q)
					time.Sleep(200 * ms)
					w.wantServedWithin(100*ms, settle(w, q, "hot"))
				})
			}
		})
	}
}

// Under a guard that does not lock rows as it reads, it is the write that finds one stuck.
func TestBlockedWritesDoNotLengthenTheNextWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var waits []time.Duration
		q := schedule.New(usual, func(ctx context.Context, turn *schedule.Turn[*request]) {
			if turn.Doubtful() {
				<-ctx.Done()
				return
			}
			batch := turn.Close()
			turn.Held(nil)
			turn.Pin()
			waits = append(waits, batch.Patience)
			time.Sleep(batch.Patience)
			turn.Answer(func(*request) bool { return false })
			turn.Blocked(batch.Names)
		})
		for n := range 3 {
			_ = q.Submit(t.Context(), &request{names: []string{fmt.Sprint(n)}})
		}
		if q.Drain(); !slices.Equal(waits, []time.Duration{100 * ms, 100 * ms, 100 * ms}) {
			t.Fatalf("three stuck names cost %v", waits)
		}
	})
}

func TestWaitingRequestsLearnOfAFault(t *testing.T) {
	inWorld(t, 0, func(w *world) {
		q, fault := w.queue(usual), errors.New("the server is down")
		w.stick("a")
		old := w.send(q, "a")
		time.Sleep(usual.Wait / 2)
		young := w.send(q, "a")
		q.Blame(fault)
		q.Blame(nil)
		if !errors.Is(old.await().err, fault) || !errors.Is(young.await().err, schedule.ErrLate) {
			t.Fatalf("got %v and %v", old.err, young.err)
		}
	})
}

// Under any traffic, a request is served once if it is told so, and otherwise never.
// It fails only if it needs a name that stays stuck, or its sender gives up.
func TestRandomTrafficIsServedOnceOrNotAtAll(t *testing.T) {
	for seed := range uint64(30) {
		random := rand.New(rand.NewPCG(seed, 0))
		inWorld(t, time.Duration(random.IntN(10))*ms, func(w *world) {
			config := schedule.Config{BatchMax: 1 + random.IntN(40), QueueMax: 1000, Wait: 20 * time.Second, Turns: 1 + random.IntN(8)}
			queues := []*schedule.Queue[*request]{w.queue(config), w.queue(config), w.queue(config)}
			w.stick("0")
			time.AfterFunc(time.Duration(random.IntN(500))*ms, w.stick("1", "2"))
			for _, o := range stream(150, 2*ms, func(int) *outcome {
				r := &request{class: schedule.Class(random.IntN(3))}
				for _, n := range random.Perm(20)[:1+random.IntN(4)] {
					r.names = append(r.names, fmt.Sprint(n))
				}
				ctx, cancel := context.WithCancel(w.Context())
				if w.Cleanup(cancel); random.IntN(5) == 0 {
					time.AfterFunc(time.Duration(random.IntN(50))*ms, cancel)
				}
				return w.submit(ctx, queues[random.IntN(len(queues))], r)
			}) {
				o.await()
				excused := errors.Is(o.err, context.Canceled) || errors.Is(o.err, schedule.ErrLate) && slices.Contains(o.names, "0")
				if o.err == nil && o.served != 1 || o.err != nil && (o.served != 0 || !excused) {
					t.Fatalf("seed %d: %q got %v, and was served %d times", seed, o.names, o.err, o.served)
				}
			}
			for _, q := range queues {
				if q.Drain(); q.Waiting() > 0 || len(q.Aside()) > 0 {
					t.Fatalf("seed %d: %d requests and the names %q are left", seed, q.Waiting(), q.Aside())
				}
			}
			for _, batch := range w.batches {
				if len(batch) > config.BatchMax {
					t.Fatalf("seed %d: a batch of %d", seed, len(batch))
				}
			}
		})
	}
}

// Each instance waits for fifteen others, which is longer than its first patience.
func TestManyInstancesKeepTheirBatchesLarge(t *testing.T) {
	inWorld(t, 10*ms, func(w *world) {
		const instances, buyers, orders = 16, 32, 40
		for i := range instances {
			q := w.queue(usual)
			for b := range buyers {
				random := rand.New(rand.NewPCG(uint64(i), uint64(b)))
				popular := rand.NewZipf(random, 1.1, 1, 5000)
				w.senders.Go(func() {
					for range orders {
						names := slices.Compact([]string{fmt.Sprint(popular.Uint64()), fmt.Sprint(popular.Uint64())})
						if err := q.Submit(w.Context(), &request{names: names}); err != nil {
							w.Error(err)
						}
					}
				})
			}
		}
		w.senders.Wait()
		if mean := instances * buyers * orders / len(w.batches); mean < buyers/3 {
			t.Fatalf("a batch has %d of an instance's %d buyers", mean, buyers)
		}
	})
}
