package e2e_test

import (
	"context"
	"slices"

	"shop/loadtest/cluster"
	"shop/loadtest/stack"
	"shop/loadtest/stack/stacktest"
)

// A raceStage uses the barrier to make requests race. One instance, the holder, stops a request between its read and
// its write. The other, the rival, gets the competing requests. The stopped request is called the held request.
// The test fails if any step of a race does not occur.
type raceStage struct {
	*deployment
	holder, rival *instance
	// sharesLock says that the rival instance must wait for the holder's lock. Otherwise the rival can write first.
	sharesLock bool
}

// A racingRequest sends one request to the given instance.
type racingRequest func(*instance) answer

// serveWithBarrier starts an instance that obeys the barrier.
func (d *deployment) serveWithBarrier(strategy string) *instance {
	d.Helper()
	return d.serve(stack.Settings{"LOCK_STRATEGY": strategy, "TRACE_BARRIER": "true"})
}

// stopAtOrder calls send, and returns once the holder has stopped before it writes the customer's order.
// It releases the batch that was stopped before, if there is one.
func (s raceStage) stopAtOrder(customer string, send func()) *cluster.Holder {
	s.Helper()
	names := s.fleet.ServingNames()
	index := slices.IndexFunc(names, func(name string) bool { return s.fleet.Instance(name) == s.holder.Instance })

	ctx, cancel := context.WithTimeout(s.Context(), stacktest.WaitTimeout)
	defer cancel()
	stopped, err := s.fleet.StopAtBarrier(ctx, names[index], customer, send)
	if err != nil {
		s.Fatalf("the order of %q did not stop at the barrier: %v", customer, err)
	}
	s.Cleanup(stopped.Resume)
	return stopped
}

// pauseOrder stops an order of the customer between its read and its write, until finish is called.
func (s raceStage) pauseOrder(customer string, order racingRequest) (finish func() answer) {
	s.Helper()
	var answered <-chan answer
	stopped := s.stopAtOrder(customer, func() { answered = s.sendToHolder(order) })
	return s.finisher(stopped, answered)
}

// bystanderUnits is the number of units that pauseChange orders. A bystander is a customer whose order serves only
// to make a batch stop at the barrier.
const bystanderUnits = 2

// pauseChange is pauseOrder for any other change of the product.
//
// The barrier stops only a batch that places an order, so the change must share its batch with an order.
// A first bystander's order stops at the barrier, and the change and a second bystander's order queue behind it.
// Those two requests make up the next batch, which stops in its turn.
func (s raceStage) pauseChange(sku string, change racingRequest) (finish func() answer) {
	s.Helper()
	orderOf := func(customer string) racingRequest {
		return func(i *instance) answer { return i.order("", customer, line{sku, 1}) }
	}

	var first <-chan answer
	s.stopAtOrder("first bystander", func() { first = s.sendToHolder(orderOf("first bystander")) })
	changed := s.queueAtHolder(change)
	second := s.queueAtHolder(orderOf("second bystander"))

	stopped := s.stopAtOrder("second bystander", func() {})
	s.holder.expect("201", stacktest.Receive(s, "the first bystander's answer", first))

	finishChange := s.finisher(stopped, changed)
	return func() answer {
		s.Helper()
		a := finishChange()
		s.holder.expect("201", stacktest.Receive(s, "the second bystander's answer", second))
		return a
	}
}

func (s raceStage) sendToHolder(request racingRequest) <-chan answer {
	return later(func() answer { return request(s.holder) })
}

// queueAtHolder returns once the request is in the holder's queue.
func (s raceStage) queueAtHolder(request racingRequest) <-chan answer {
	s.Helper()
	before := s.holder.metric("shop_waiting_requests")
	answered := s.sendToHolder(request)
	s.holder.awaitMetric("shop_waiting_requests", before+1)
	return answered
}

// finisher returns a function that releases a held request, and waits for its answer.
func (s raceStage) finisher(stopped *cluster.Holder, answered <-chan answer) func() answer {
	return func() answer {
		s.Helper()
		if len(answered) > 0 {
			s.Fatalf("no race took place: the held request was answered early, with %s", (<-answered).body)
		}
		stopped.Resume()
		return stacktest.Receive(s, "the held request's answer", answered)
	}
}

const lockedProductsSQL = `
	SELECT count(*) FROM products WHERE sku NOT IN (SELECT sku FROM products FOR UPDATE SKIP LOCKED)`

// race sends the competing requests to the rival instance while a request is held, and then finishes the held request.
// It returns the held request's answer, followed by the answers to the competing requests.
func (s raceStage) race(finish func() answer, rivals ...racingRequest) []answer {
	s.Helper()
	// A strategy that takes no lock still reads under a row lock at times, as after it has lost races.
	rivalsMustWait := s.sharesLock || s.count(lockedProductsSQL) > 0

	var pending []<-chan answer
	for _, request := range rivals {
		pending = append(pending, later(func() answer { return request(s.rival) }))
	}

	stacktest.Eventually(s, "every rival is answered, or waits for the holder's lock", func() bool {
		arrived := 0
		for _, answered := range pending {
			arrived += len(answered)
		}
		if rivalsMustWait {
			arrived += int(s.rival.metric("shop_waiting_requests"))
		}
		return arrived >= len(rivals)
	})

	answers := []answer{finish()}
	for _, answered := range pending {
		answers = append(answers, stacktest.Receive(s, "a rival's answer", answered))
	}
	return answers
}
