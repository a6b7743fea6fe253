package cluster

import (
	"context"
	"slices"
	"sync"
	"time"

	"shop/loadtest/internal/trace"
)

// A Holder is an instance that stands at the barrier: it has taken its lock and read the stock, and has not yet written.
// It stays there until Release, so a fault cannot come too early or too late.
type Holder struct {
	Name string
	// Reads has, by SKU, what it read of each product that it is about to write.
	Reads map[string]trace.Step
	// Release lets it go on. It may be called again.
	Release func()

	trace   *trace.Log
	stopped time.Time
}

// StopAtOrder stops an instance at its next order for a customer. It calls send, which must not block, once the instance is ready for that order.
func (f *Fleet) StopAtOrder(ctx context.Context, name, customer string, send func()) (*Holder, error) {
	since := time.Now()
	f.Instance(name).Tell("stop " + customer)
	_, _ = f.Trace.Await(ctx, since, func(s trace.Step) bool { return s.Instance == name && s.Event == "armed" }) // the next wait fails too
	send()
	return f.awaitHolder(ctx, since, name)
}

// StopAnyAtOrder stops the instance that next places an order.
func (f *Fleet) StopAnyAtOrder(ctx context.Context) (*Holder, error) {
	since, names := time.Now(), f.Names()
	for _, name := range names {
		f.Instance(name).Tell("stop")
	}
	return f.awaitHolder(ctx, since, names...)
}

func (f *Fleet) awaitHolder(ctx context.Context, since time.Time, armed ...string) (*Holder, error) {
	stop, err := f.Trace.Await(ctx, since, func(s trace.Step) bool { return s.Event == "stopped" && slices.Contains(armed, s.Instance) })
	for _, name := range armed {
		if name != stop.Instance {
			f.Instance(name).Tell("go")
		}
	}
	if err != nil {
		return nil, err
	}
	instance := f.Instance(stop.Instance)
	h := &Holder{
		Name: stop.Instance, Reads: map[string]trace.Step{}, Release: sync.OnceFunc(func() { instance.Tell("go") }),
		trace: &f.Trace, stopped: stop.Time,
	}
	for _, s := range f.Trace.Steps() {
		if s.Instance == h.Name && s.Event == "read" && !s.Time.After(stop.Time) && slices.Contains(stop.SKUs, s.SKU) {
			h.Reads[s.SKU] = s
		}
	}
	return h, nil
}

// AwaitOtherWrite waits until another instance has written one of the holder's products, and so has made its read stale.
func (h *Holder) AwaitOtherWrite(ctx context.Context) (write trace.Step, err error) {
	return h.trace.Await(ctx, h.stopped, func(s trace.Step) bool {
		read, isHolders := h.Reads[s.SKU]
		// A write is traced after its commit, so the holder may have read this one already.
		return isHolders && s.Instance != h.Name && s.Event == "write" && s.Version > read.Version
	})
}

// Next waits for the holder's next step on a product that fits: its write, the refusal of that, or a new beginning.
func (h *Holder) Next(ctx context.Context, sku string, fits func(trace.Step) bool) (trace.Step, error) {
	return h.trace.Await(ctx, h.stopped, func(s trace.Step) bool { return s.Instance == h.Name && s.SKU == sku && fits(s) })
}
