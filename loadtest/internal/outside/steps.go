package outside

import (
	"context"
	"errors"
	"slices"

	"shop/loadtest/internal/traffic"
	"shop/loadtest/internal/wire"
)

// learnSteps records several orders, and keeps the messages that nearly all of them send. That leaves out what timers
// and workers send meanwhile. Each order follows a restock, as a trial's order does, since it may have to fill a cache.
func (s *Service) learnSteps(ctx context.Context) error {
	const orders, fewest = 5, 4
	var recordings [][]wire.Observation
	stockIsInRedis := true
	for range orders {
		before := s.servers.redisWrites(ctx)
		buyers, err := s.restock(ctx, trialStock)
		if err != nil {
			return err
		}
		stockIsInRedis = stockIsInRedis && s.servers.redisWrites(ctx) != before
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
		lacksIt := func(recording []wire.Observation) bool { return indexOf(recording, candidate.Step) < 0 }
		return len(slices.DeleteFunc(slices.Clone(recordings), lacksIt)) < fewest
	}
	for _, recording := range recordings {
		usual := slices.DeleteFunc(slices.Clone(recording), isRare)
		if len(usual) > len(s.steps) {
			s.steps = usual
		}
	}
	s.outOfReach = whyOutOfReach(s.steps, stockIsInRedis)
	return nil
}

func indexOf(observations []wire.Observation, step wire.Step) int {
	return slices.IndexFunc(observations, func(s wire.Observation) bool { return slices.Contains(s.Steps, step) })
}

// whyOutOfReach explains why no fault can reach the steps that read and write the stock. It returns nil if a fault can.
func whyOutOfReach(steps []wire.Observation, stockIsInRedis bool) error {
	const useTheProxies = "Have --start take its addresses from DATABASE_URL or POSTGRES_ADDR, REDIS_URL or " +
		"REDIS_ADDR, ETCD_ENDPOINTS and ZOOKEEPER_SERVERS, with no Cluster or Sentinel. For any other server, " +
		"such as MySQL, give --server MYSQL=HOST:PORT, and have the service connect to $MYSQL_ADDR"
	hasStock := func(step wire.Observation) bool {
		isDatabase := step.Protocol == wire.Postgres || step.Protocol == wire.Opaque
		return isDatabase || step.Protocol == wire.Redis && stockIsInRedis
	}
	switch {
	case len(steps) == 0:
		return errors.New("an order sent no message through the check's proxies, so no fault could reach it. " +
			useTheProxies)
	case !slices.ContainsFunc(steps, hasStock):
		return errors.New("only an order's lock went through the check's proxies, and not its database, so no fault " +
			"could come between its read and its write. " + useTheProxies)
	case slices.ContainsFunc(steps, func(step wire.Observation) bool { return step.Message.Encrypted }):
		return errors.New("an order's messages are encrypted, so its steps cannot be told from its pool's pings. " +
			"Turn TLS off for the check, as with sslMode=DISABLED in MySQL's JDBC URL")
	}
	return nil
}
