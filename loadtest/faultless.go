package loadtest

import (
	"context"
	"time"

	"shop/loadtest/internal/traffic"
)

const inFlight = 256

func (t *trial) sale(ctx context.Context) error {
	t.settings["SIMULATED_WORK"] = "20ms"
	if err := t.open(ctx, t.options.Instances, t.options.Stock, nil); err != nil {
		return err
	}
	urls := t.urls()
	t.buyers.Run(ctx, traffic.Load{URLs: traffic.At(urls...), InFlight: inFlight, Count: t.options.Buyers, Duration: 2 * time.Minute})
	t.buyers.Settle(ctx, urls[0])
	return nil
}

func (t *trial) throughput(ctx context.Context) error {
	const warmUp, measured, ample = 500 * time.Millisecond, 1500 * time.Millisecond, 1_000_000
	t.settings["TRACE_HOLDS"] = "false"
	if err := t.open(ctx, t.options.Instances, ample, nil); err != nil {
		return err
	}
	urls, from := t.urls(), time.Now().Add(warmUp)
	t.buyers.Run(ctx, traffic.Load{URLs: traffic.At(urls...), InFlight: inFlight, Count: ample, Duration: warmUp + measured})
	t.speed = new(traffic.Measure(t.buyers.Attempts(), traffic.Granted, from, from.Add(measured)))
	t.buyers.Settle(ctx, urls[0])
	return nil
}
