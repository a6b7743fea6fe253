package outside

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"shop/internal/clock"
	"shop/loadtest/internal/traffic"
	"shop/loadtest/internal/workload"
)

// Prepare starts the subject, verifies that accepted orders can be distinguished from refusals, and learns the steps of
// an order. Its errors tell the user what to change.
func (s *Service) Prepare(ctx context.Context) error {
	if s.Setup != "" {
		_, err := runCommand(ctx, "--setup", s.Setup, s.servers.directEnv())
		if err != nil {
			return err
		}
	}
	err := s.startInstances(ctx)
	if err != nil {
		return err
	}
	err = s.sellOneUnit(ctx)
	if err != nil {
		return err
	}
	return s.learnSteps(ctx)
}

// startInstances starts one instance at a time, since many services create their tables as they start.
func (s *Service) startInstances(ctx context.Context) error {
	for _, i := range s.instances() {
		err := i.start(ctx)
		if err != nil {
			return err
		}
	}
	return s.warmUp(ctx)
}

func (s *Service) restock(ctx context.Context, units int64) (*traffic.Sale, error) {
	return s.Stock(ctx, workload.Hot, 0, units)
}

// buyUncontended places an order with no fault and no competing order, so its timeout is short. It first lets the
// previous order finish any work that follows its answer, such as an unlock, and then discards the instance's recorded
// messages.
func buyUncontended(ctx context.Context, buyers *traffic.Sale, at *instance) traffic.Attempt {
	time.Sleep(retryInterval)
	at.network.ResetObservations()
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	return buyers.Buy(ctx, at.url(), buyers.NewBuyer())
}

// warmUpTimeout is how long an instance may refuse orders after it has begun to listen.
var warmUpTimeout = 10 * time.Second

// warmUp sells at both instances, so that they open their connections, prepare their statements and load their scripts.
func (s *Service) warmUp(ctx context.Context) error {
	for began := time.Now(); ; {
		err := s.sellAtEachInstance(ctx)
		if err == nil || time.Since(began) > warmUpTimeout {
			s.needsWarmUp = false
			return err
		}
		if !clock.Sleep(ctx, 250*time.Millisecond) {
			return ctx.Err()
		}
	}
}

// sellAtEachInstance places two orders at each instance, and fails if any is refused.
func (s *Service) sellAtEachInstance(ctx context.Context) error {
	buyers, err := s.restock(ctx, trialStock)
	if err != nil {
		return err
	}
	for _, i := range []*instance{s.b, s.a, s.b, s.a} {
		a := buyUncontended(ctx, buyers, i)
		if a.Outcome() != traffic.Granted {
			return s.explainRefusal(i, a, trialStock)
		}
	}
	// Inspect waits until the orders are stored. A subject that ignores the SKU has only one product, so an order that
	// it stored late would be counted in the next trial.
	_, err = s.Inspect(ctx, buyers)
	return err
}

// explainRefusal returns an error with advice, for an order that was not accepted despite stock and no fault.
func (s *Service) explainRefusal(at *instance, a traffic.Attempt, units int64) error {
	advice := "Check that --restock stocks $SKU for both instances, and that the service accepts --body and --header."
	switch {
	case a.Reply == nil:
		advice = "The service must answer plain HTTP requests on $PORT." + at.quoteLog()
	case a.Reply.Status == http.StatusNotFound || a.Reply.Status == http.StatusMethodNotAllowed:
		advice = "Check the method and the path in --buy, and that --restock creates the product $SKU."
	case a.Reply.Status == http.StatusUnauthorized || a.Reply.Status == http.StatusForbidden:
		advice = "Pass credentials with --header."
	case a.Reply.Status/100 == 2:
		advice = "That does not match --sold-if. If the order was accepted, correct --sold-if. If not, check --restock."
	case a.Reply.Status >= http.StatusInternalServerError:
		advice = "Check --setup, and that the service takes its servers' addresses from the environment." +
			at.quoteLog()
	}
	return fmt.Errorf("the service does not sell: after a restock of %d, instance %s answered %s %s with %s. %s",
		units, at.name, s.Order.Method, s.Order.Path, a.Reply, advice)
}

// sellOneUnit stocks one unit, and sends three buyers. It fails if a refusal looks like a sale, or if --count is wrong.
func (s *Service) sellOneUnit(ctx context.Context) error {
	buyers, err := s.restock(ctx, 1)
	if err != nil {
		return err
	}
	first := buyUncontended(ctx, buyers, s.a)
	if first.Outcome() != traffic.Granted {
		return s.explainRefusal(s.a, first, 1)
	}
	seen, err := s.Inspect(ctx, buyers)
	if err != nil {
		return err
	}
	if stored := seen.Count.Stored; stored != nil && *stored != 1 {
		return fmt.Errorf("--count printed %d after a restock and one order. It must count the orders of $SKU alone, "+
			"and --restock must leave that product with none", *stored)
	}

	for _, i := range s.instances() {
		next := buyUncontended(ctx, buyers, i)
		if next.Outcome() == traffic.Granted {
			return fmt.Errorf("with 1 unit in stock, two orders were accepted: the first got %s, and the next, at "+
				"instance %s, got %s. If the service refuses orders with a 2xx status, give --sold-if a pattern "+
				"that matches only the body of an accepted order. Otherwise check that --restock sets the stock to "+
				"$STOCK, and that the instances share that stock", first.Reply, i.name, next.Reply)
		}
	}
	return nil
}
