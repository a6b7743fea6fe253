package outside

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"shop/internal/clock"
	"shop/loadtest/internal/lab"
	"shop/loadtest/internal/traffic"
	"shop/loadtest/internal/wire"
	"shop/loadtest/internal/workload"
)

// A Service is a subject with its servers and its two instances. It is a lab.System.
type Service struct {
	Subject
	// Progress is called with each line of progress to show to the user.
	Progress func(line string)

	servers *servers
	client  *traffic.Client
	// Faults are applied to instance a, while instance b sells.
	a, b *instance
	// steps are the messages that an order sends, in sequence.
	steps []wire.Observation
	// errStockStepsUnseen, if set, explains why the check cannot see the steps that read and write the stock. No fault
	// can then be injected at those steps.
	errStockStepsUnseen error
	// needsWarmUp says that an instance or the Redis primary is new. The next orders would then send messages, such as
	// the loading of a script, that ordinary orders do not.
	needsWarmUp bool
}

// lastSKU and lastBuyer give every trial a new SKU and new buyer ids. The number of digits never changes, so that
// messages keep their size. The numbering starts at random, since the user's own server may still hold the data of an
// earlier check.
var lastSKU, lastBuyer = counterFrom(100_000), counterFrom(100_000_000)

func counterFrom(least uint64) *atomic.Uint64 {
	counter := new(atomic.Uint64)
	counter.Store(least + rand.N(7*least))
	return counter
}

// New creates a subject's servers and proxies, but runs none of the subject's commands. The logs go into logDir.
// The caller closes the service.
func New(ctx context.Context, shared SharedServers, subject Subject, logDir string) (*Service, error) {
	err := os.MkdirAll(logDir, 0o755)
	if err != nil {
		return nil, err
	}
	servers, err := newServers(ctx, shared, subject.OwnServers)
	if err != nil {
		return nil, err
	}
	s := &Service{Subject: subject, Progress: func(string) {}, servers: servers, client: traffic.NewClient("", "")}
	s.client.SetResponseTimeout(s.requestTimeout())
	newInstance := func(name string) *instance {
		logFile := filepath.Join(logDir, subject.Name+"-"+name+".log")
		_ = os.Remove(logFile) // an earlier check may have left one
		return &instance{name: name, command: subject.Start, logFile: logFile, network: wire.NewNetwork()}
	}
	s.a, s.b = newInstance("A"), newInstance("B")
	for _, i := range s.instances() {
		i.env, err = servers.proxiedEnv(ctx, i.network)
		if err != nil {
			s.Close()
			return nil, err
		}
	}
	return s, nil
}

// Close ends every process of the subject.
func (s *Service) Close() {
	s.Stop()
	for _, i := range s.instances() {
		i.network.Close()
	}
	s.servers.close()
}

// Stop ends the instances. Throughput starts them again.
func (s *Service) Stop() {
	for _, i := range s.instances() {
		i.kill()
	}
	s.client.Close()
}

func (s *Service) instances() []*instance { return []*instance{s.a, s.b} }

// requestTimeout is a buyer's timeout. It is long enough to wait for a fault to end and then for a lease to expire.
func (s *Service) requestTimeout() time.Duration { return 2*s.Pause + 10*time.Second }

func (s *Service) locationOf(sku string) ProductLocation {
	return ProductLocation{SKU: sku, Port: s.b.port(), Env: s.servers.directEnv()}
}

// Stock stocks a product under a new SKU. It ignores the workload's shape, since a subject sells one product at a time.
func (s *Service) Stock(ctx context.Context, _ workload.Shape, _ uint64, units int64) (*traffic.Sale, error) {
	sku := fmt.Sprint(lastSKU.Add(1))
	return s.client.NewTemplateSale(s.Order, sku, lastBuyer), s.Inventory.Restock(ctx, s.locationOf(sku), units)
}

// URLs lists both instances.
func (s *Service) URLs() []string { return []string{s.a.url(), s.b.url()} }

// Inspect polls the number of stored orders, for at most Pause. It stops once the number is stable and covers all
// accepted orders. Until then, a background worker may still be storing orders.
func (s *Service) Inspect(ctx context.Context, buyers *traffic.Sale) (lab.Inspection, error) {
	const pollInterval = 100 * time.Millisecond
	_, accepted := buyers.Progress()
	last := int64(-1)
	giveUp := time.Now().Add(s.Pause)
	for {
		stored, err := s.Inventory.CountOrders(ctx, s.locationOf(buyers.SKU))
		seen := lab.Inspection{Count: &lab.OrderCount{Stored: stored}}
		switch {
		case err != nil || stored == nil:
			return seen, err
		case *stored == last && *stored >= int64(accepted), last >= 0 && time.Now().After(giveUp):
			return seen, nil
		}
		last = *stored
		if !clock.Sleep(ctx, pollInterval) {
			return seen, ctx.Err()
		}
	}
}

// restartIfExited restarts an instance that has exited, as a supervisor would.
func (s *Service) restartIfExited(ctx context.Context, i *instance) error {
	if i.group.isRunning() {
		return nil
	}
	if !i.group.wasKilled() {
		s.Progress(fmt.Sprintf("Instance %s exited unexpectedly, and is being restarted.%s", i.name, i.quoteLog()))
	}
	s.needsWarmUp = true
	s.client.Close() // The client's idle connections to the instance are broken.
	return i.start(ctx)
}
