package scenario

import (
	"context"
	"fmt"
	"time"

	"shop/loadtest/internal/fault"
	"shop/loadtest/internal/lab"
	"shop/loadtest/internal/traffic"
)

// The overload scenario has a baseline phase and then an overload phase. The overload phase lasts several times
// LOCK_WAIT, since throughput collapses only when the oldest requests in the queue are about to time out.
const (
	overloadLockWait = 2 * time.Second
	baselineTime     = 2500 * time.Millisecond
	overloadTime     = 7500 * time.Millisecond
	// overloadRatePerInstance is in requests a second. The total rate grows with the number of instances, since enough
	// instances that take no lock could keep up with any fixed rate.
	overloadRatePerInstance = 100
)

func (t *trial) prepareOverload(ctx context.Context) (preparedRun, error) {
	t.fleet.Settings["SIMULATED_WORK"] = saleWork.String()
	t.fleet.Settings["LOCK_WAIT"] = overloadLockWait.String()
	run, err := t.startInstances(ctx, 10_000, nil)
	// The baseline phase has just enough buyers to keep the instances busy, and is the first quarter of the run. The
	// judge compares the run's last quarter with its best quarter, so it notices if the overload makes sales collapse.
	run.workload.Begin = t.action(func(l liveTrial, ctx context.Context) error {
		l.Buyers.Run(ctx, traffic.Load{
			URLs:     t.fleet.URLs,
			InFlight: 2 * t.Instances,
			Count:    ampleStock,
			Duration: baselineTime,
		})
		return nil
	})
	run.faults = []lab.Action{t.action(liveTrial.sendOverload)}
	run.workload.Finish = t.action(liveTrial.probeInstances)
	return run, err
}

func (l liveTrial) sendOverload(ctx context.Context) error {
	baselineBuyers, _ := l.Buyers.Progress()
	l.Fault.Began = time.Now()
	l.OfferLoad(ctx, traffic.Load{
		URLs:     l.fleet.URLs,
		InFlight: traffic.MaxInFlight,
		Rate:     overloadRatePerInstance * max(2, l.Instances),
		Count:    ampleStock,
		Duration: overloadTime,
	})
	l.markFaultEnded()
	l.Measured = lab.Window{From: l.Fault.Began, To: l.Fault.Ended}

	requests := lab.CountRequests(l.Buyers.Attempts()[baselineBuyers:])
	unserved := requests.Total - requests.Granted
	l.Fault.Evidence = fmt.Sprintf("%d of %d buyers could not be served.", unserved, requests.Total)
	if l.GeneratorLimit != "" {
		l.Fault.WhyMissed = fault.Missed(l.GeneratorLimit).Error()
	} else if requests.Granted == requests.Total {
		l.Fault.WhyMissed = fault.Missed("every buyer was served").Error()
	}
	return nil
}
