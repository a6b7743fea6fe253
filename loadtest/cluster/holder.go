package cluster

import (
	"context"
	"slices"
	"sync"
	"time"

	"shop/loadtest/internal/trace"
)

// A Holder is an instance that has stopped at the barrier, which means that it is waiting there and has not exited. The
// barrier is a test hook in shop's critical section, after the instance has acquired its lock and read the stock, and
// before it writes. The instance waits until Resume is called, so a fault can be injected at exactly that point.
//
// The fleet controls the barrier through the instance's standard input. The line "stop" arms it, optionally for one
// customer, and "go" disarms it or resumes the instance. The instance reports "armed" and "stopped" in its trace.
type Holder struct {
	Name string
	// Reads holds, by SKU, the instance's read of each product that the instance is about to write.
	Reads map[string]trace.Entry
	// Resume lets the instance continue past the barrier. Further calls do nothing.
	Resume func()

	trace     *trace.Log
	stoppedAt time.Time
}

// StopAtBarrier stops the named instance at the barrier when it next serves an order of the customer. Once the barrier
// is armed, StopAtBarrier calls send, which must send that order without blocking.
func (f *Fleet) StopAtBarrier(ctx context.Context, name, customer string, send func()) (*Holder, error) {
	since := time.Now()
	f.Instance(name).WriteStdin("stop " + customer)
	isArmed := func(e trace.Entry) bool { return e.Instance == name && e.Event == "armed" }
	_, _ = f.Trace.Await(ctx, since, isArmed) // if this wait fails, awaitHolder fails too
	send()
	return f.awaitHolder(ctx, since, name)
}

// StopAnyAtBarrier stops whichever instance next reaches the barrier with an order.
func (f *Fleet) StopAnyAtBarrier(ctx context.Context) (*Holder, error) {
	since := time.Now()
	names := f.ServingNames()
	for _, name := range names {
		f.Instance(name).WriteStdin("stop")
	}
	return f.awaitHolder(ctx, since, names...)
}

// awaitHolder waits until one of the armed instances stops at the barrier, and disarms the others.
func (f *Fleet) awaitHolder(ctx context.Context, since time.Time, armed ...string) (*Holder, error) {
	stopEntry, err := f.Trace.Await(ctx, since, func(e trace.Entry) bool {
		return e.Event == "stopped" && slices.Contains(armed, e.Instance)
	})
	for _, name := range armed {
		if name != stopEntry.Instance {
			f.Instance(name).WriteStdin("go")
		}
	}
	if err != nil {
		return nil, err
	}

	instance := f.Instance(stopEntry.Instance)
	holder := &Holder{
		Name:      stopEntry.Instance,
		Reads:     map[string]trace.Entry{},
		Resume:    sync.OnceFunc(func() { instance.WriteStdin("go") }),
		trace:     &f.Trace,
		stoppedAt: stopEntry.Time,
	}
	for _, e := range f.Trace.Entries() {
		isEarlierRead := e.Instance == holder.Name && e.Event == "read" && !e.Time.After(stopEntry.Time)
		if isEarlierRead && slices.Contains(stopEntry.SKUs, e.SKU) {
			holder.Reads[e.SKU] = e
		}
	}
	return holder, nil
}

// AwaitOtherWrite waits until another instance has written one of the holder's products.
// The holder's read is stale from then on.
func (h *Holder) AwaitOtherWrite(ctx context.Context) (write trace.Entry, err error) {
	return h.trace.Await(ctx, h.stoppedAt, func(e trace.Entry) bool {
		read, holderHasRead := h.Reads[e.SKU]
		// The versions are compared because a write is traced after its commit. A write that is traced after the
		// holder stopped may therefore be one that the holder has read.
		return holderHasRead && e.Instance != h.Name && e.Event == "write" && e.Version > read.Version
	})
}

// AwaitEntry waits for the first matching trace entry for sku that the holder prints after stopping, such as a write, a
// refusal or a retry.
func (h *Holder) AwaitEntry(ctx context.Context, sku string, matches func(trace.Entry) bool) (trace.Entry, error) {
	return h.trace.Await(ctx, h.stoppedAt, func(e trace.Entry) bool {
		return e.Instance == h.Name && e.SKU == sku && matches(e)
	})
}
