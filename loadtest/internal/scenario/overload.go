package scenario

import (
	"context"
	"fmt"
	"time"

	"shop/loadtest/internal/fault"
	"shop/loadtest/internal/lab"
	"shop/loadtest/internal/traffic"
)

// The overload phase (the flood) lasts several times LOCK_WAIT, since a queue collapses only when its oldest requests
// are about to time out.
const (
	overloadWait = 2 * time.Second
	baselineTime = 2500 * time.Millisecond
	floodTime    = 7500 * time.Millisecond
	// floodRate is for each instance. With a fixed total, many instances without a lock would serve every buyer.
	floodRate = 100
)

func (t *trial) overload(ctx context.Context) (script, error) {
	t.fleet.Settings["SIMULATED_WORK"] = saleWork.String()
	t.fleet.Settings["LOCK_WAIT"] = overloadWait.String()
	s, err := t.start(ctx, 10_000, nil)
	// The first phase has just enough buyers to keep the instances busy. The throughput during the flood is compared
	// with the throughput of this phase.
	s.workload.Begin = t.step(func(l liveTrial, ctx context.Context) error {
		l.Buyers.Run(ctx, traffic.Load{
			URLs:     t.fleet.URLs,
			InFlight: 2 * t.Instances,
			Count:    ampleStock,
			Duration: baselineTime,
		})
		return nil
	})
	s.faults = []lab.Step{t.step(liveTrial.flood)}
	s.workload.Finish = t.step(liveTrial.probe)
	return s, err
}

func (l liveTrial) flood(ctx context.Context) error {
	baselineBuyers, _ := l.Buyers.Progress()
	l.Fault.Began = time.Now()
	l.Offer(ctx, traffic.Load{
		URLs:     l.fleet.URLs,
		InFlight: traffic.MaxInFlight,
		Rate:     floodRate * max(2, l.Instances),
		Count:    ampleStock,
		Duration: floodTime,
	})
	l.markHealthy()
	l.Measured = lab.Window{From: l.Fault.Began, To: l.Fault.Ended}

	flood := lab.CountRequests(l.Buyers.Attempts()[baselineBuyers:])
	l.Fault.Evidence = fmt.Sprintf("%d of %d buyers could not be served.", flood.Total-flood.Granted, flood.Total)
	if l.GeneratorLimit != "" {
		l.Fault.Missed = fault.Missed(l.GeneratorLimit).Error()
	} else if flood.Granted == flood.Total {
		l.Fault.Missed = fault.Missed("every buyer was served").Error()
	}
	return nil
}
