package outside

import (
	"context"
	"errors"
	"slices"

	"shop/loadtest/internal/traffic"
	"shop/loadtest/internal/wire"
)

// learnSteps records several orders, and keeps the messages that nearly all of them send. That excludes what timers and
// background workers send meanwhile. Each order follows a restock, as in a trial, because the first order for a product
// may have extra steps, such as filling a cache.
func (s *Service) learnSteps(ctx context.Context) error {
	const orders, minOccurrences = 5, 4
	var recordings [][]wire.Observation
	// The stock is taken to be in Redis if every restock writes to Redis.
	stockIsInRedis := true
	for range orders {
		before := s.servers.redisWriteCounter(ctx)
		buyers, err := s.restock(ctx, trialStock)
		if err != nil {
			return err
		}
		stockIsInRedis = stockIsInRedis && s.servers.redisWriteCounter(ctx) != before
		a := buyUncontended(ctx, buyers, s.a)
		recordings = append(recordings, s.a.network.Observations())
		if a.Outcome() != traffic.Granted {
			return s.explainRefusal(s.a, a, trialStock)
		}
		_, err = s.Inspect(ctx, buyers)
		if err != nil {
			return err
		}
	}

	isRare := func(candidate wire.Observation) bool {
		lacksIt := func(recording []wire.Observation) bool { return indexOfStep(recording, candidate.MainStep) < 0 }
		return len(slices.DeleteFunc(slices.Clone(recordings), lacksIt)) < minOccurrences
	}
	for _, recording := range recordings {
		usual := slices.DeleteFunc(slices.Clone(recording), isRare)
		if len(usual) > len(s.steps) {
			s.steps = usual
		}
	}
	s.errStockStepsUnseen = whyStockStepsAreUnseen(s.steps, stockIsInRedis)
	return nil
}

// indexOfStep returns the index of the first message that contains the step, or -1.
func indexOfStep(observations []wire.Observation, step wire.Step) int {
	return slices.IndexFunc(observations, func(s wire.Observation) bool { return slices.Contains(s.Steps, step) })
}

// whyStockStepsAreUnseen explains why the check cannot see the steps that read and write the stock. It returns nil if
// the check can see them.
func whyStockStepsAreUnseen(steps []wire.Observation, stockIsInRedis bool) error {
	const useTheProxies = "The service must take its addresses from DATABASE_URL or POSTGRES_ADDR, REDIS_URL or " +
		"REDIS_ADDR, ETCD_ENDPOINTS and ZOOKEEPER_SERVERS, with no Cluster or Sentinel. For any other server, " +
		"such as MySQL, give --server MYSQL=HOST:PORT, and have the service connect to $MYSQL_ADDR"
	mayAccessStock := func(step wire.Observation) bool {
		isDatabase := step.Protocol == wire.Postgres || step.Protocol == wire.Opaque
		return isDatabase || step.Protocol == wire.Redis && stockIsInRedis
	}
	switch {
	case len(steps) == 0:
		return errors.New("an order sent no message through the check's proxies, so no fault could reach it. " +
			useTheProxies)
	case !slices.ContainsFunc(steps, mayAccessStock):
		return errors.New("only an order's lock went through the check's proxies, and not its database, so no fault " +
			"could come between its read and its write. " + useTheProxies)
	case slices.ContainsFunc(steps, func(step wire.Observation) bool { return step.Message.IsEncrypted }):
		return errors.New("an order's messages are encrypted, so the check cannot tell its steps from health checks. " +
			"Turn TLS off for the check, as with sslMode=DISABLED in MySQL's JDBC URL")
	}
	return nil
}
