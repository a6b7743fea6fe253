package cluster

import (
	"context"
	"slices"
	"sync"
	"time"

	"shop/loadtest/internal/trace"
)

// A Holder is an instance that waits at the barrier: it has taken its lock and read the stock, but has not written.
// It waits until Release is called, so a fault cannot come too early or too late.
type Holder struct {
	Name string
	// Reads holds, by SKU, the instance's read of each product that the instance is about to write.
	Reads map[string]trace.Step
	// Release lets the instance continue. Further calls do nothing.
	Release func()

	trace   *trace.Log
	stopped time.Time
}

// StopAtOrder stops an instance at its next order for a customer.
// It calls send once the instance is ready for that order. send must not block.
func (f *Fleet) StopAtOrder(ctx context.Context, name, customer string, send func()) (*Holder, error) {
	since := time.Now()
	f.Instance(name).Tell("stop " + customer)
	isArmed := func(s trace.Step) bool { return s.Instance == name && s.Event == "armed" }
	_, _ = f.Trace.Await(ctx, since, isArmed) // if this wait fails, awaitHolder fails too
	send()
	return f.awaitHolder(ctx, since, name)
}

// StopAnyAtOrder stops the instance that next places an order.
func (f *Fleet) StopAnyAtOrder(ctx context.Context) (*Holder, error) {
	since := time.Now()
	names := f.Names()
	for _, name := range names {
		f.Instance(name).Tell("stop")
	}
	return f.awaitHolder(ctx, since, names...)
}

// awaitHolder waits until one of the armed instances stops at the barrier, and disarms the others.
func (f *Fleet) awaitHolder(ctx context.Context, since time.Time, armed ...string) (*Holder, error) {
	stop, err := f.Trace.Await(ctx, since, func(s trace.Step) bool {
		return s.Event == "stopped" && slices.Contains(armed, s.Instance)
	})
	for _, name := range armed {
		if name != stop.Instance {
			f.Instance(name).Tell("go")
		}
	}
	if err != nil {
		return nil, err
	}

	instance := f.Instance(stop.Instance)
	holder := &Holder{
		Name:    stop.Instance,
		Reads:   map[string]trace.Step{},
		Release: sync.OnceFunc(func() { instance.Tell("go") }),
		trace:   &f.Trace,
		stopped: stop.Time,
	}
	for _, s := range f.Trace.Steps() {
		isEarlierRead := s.Instance == holder.Name && s.Event == "read" && !s.Time.After(stop.Time)
		if isEarlierRead && slices.Contains(stop.SKUs, s.SKU) {
			holder.Reads[s.SKU] = s
		}
	}
	return holder, nil
}

// AwaitOtherWrite waits until another instance has written one of the holder's products.
// The holder's read is stale from then on.
func (h *Holder) AwaitOtherWrite(ctx context.Context) (write trace.Step, err error) {
	return h.trace.Await(ctx, h.stopped, func(s trace.Step) bool {
		read, holderHasRead := h.Reads[s.SKU]
		// A write is traced after its commit, so the holder may have read this version already.
		return holderHasRead && s.Instance != h.Name && s.Event == "write" && s.Version > read.Version
	})
}

// Next waits for the holder's next matching step on a product, such as its write, a refusal or a retry.
func (h *Holder) Next(ctx context.Context, sku string, matches func(trace.Step) bool) (trace.Step, error) {
	return h.trace.Await(ctx, h.stopped, func(s trace.Step) bool {
		return s.Instance == h.Name && s.SKU == sku && matches(s)
	})
}
