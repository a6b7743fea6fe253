package engine

import (
	"bufio"
	"context"
	"io"
	"slices"
	"strings"
	"sync"

	"shop/internal/order"
	"shop/internal/stock"
	"shop/internal/telemetry"
)

// A Barrier stops one batch between its read and its write, so that the lab can inject a fault into a holder.
// A nil Barrier stops nothing.
type Barrier struct {
	trace *telemetry.Trace

	mu sync.Mutex
	// pending is the stop command that no batch has matched yet, or nil. The barrier is "armed" while pending is set.
	pending *barrierStop
}

// A barrierStop is one stop command. Closing released lets the stopped batch continue.
type barrierStop struct {
	customer string
	released chan struct{}
}

// NewBarrier returns a Barrier that reads one command from each line of input:
//
//	stop [customer]   stop the next batch that places an order, for this customer if one is named
//	go                let the stopped batch continue
//
// Any line releases the previous stop, and so does the end of the input.
func NewBarrier(input io.Reader, trace *telemetry.Trace) *Barrier {
	b := &Barrier{trace: trace}
	go b.readCommands(input)
	return b
}

func (b *Barrier) readCommands(input io.Reader) {
	release := func() {}
	commands := bufio.NewScanner(input)
	for commands.Scan() {
		release()
		release = func() {}
		if customer, isStop := strings.CutPrefix(commands.Text(), "stop"); isStop {
			release = b.arm(strings.TrimSpace(customer))
		}
	}
	release()
}

func (b *Barrier) arm(customer string) (release func()) {
	stop := &barrierStop{customer: customer, released: make(chan struct{})}
	b.setPending(stop)
	b.trace.Record(telemetry.TraceEntry{Event: "armed"})
	return func() {
		b.setPending(nil)
		close(stop.released)
	}
}

func (b *Barrier) setPending(stop *barrierStop) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.pending = stop
}

func (b *Barrier) isArmed() bool {
	if b == nil {
		return false
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.pending != nil
}

// pauseIfMatched blocks until the barrier is released, if the barrier is waiting for this change.
func (b *Barrier) pauseIfMatched(ctx context.Context, change *order.Change) error {
	stop := b.disarmIfMatched(change)
	if stop == nil {
		return nil
	}
	entry := telemetry.TraceEntry{Event: "stopped"}
	for lockKey := range change.Rows {
		if lockKey.Kind == stock.ProductKind {
			entry.SKUs = append(entry.SKUs, lockKey.Name)
		}
	}
	b.trace.Record(entry)
	select {
	case <-stop.released:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// disarmIfMatched disarms the barrier and returns its stop, if the change places an order that the stop is waiting for.
func (b *Barrier) disarmIfMatched(change *order.Change) *barrierStop {
	if b == nil {
		return nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	stop := b.pending
	if stop == nil || !slices.ContainsFunc(change.Placed, stop.matches) {
		return nil
	}
	b.pending = nil
	return stop
}

func (s *barrierStop) matches(placed order.Order) bool {
	return s.customer == "" || s.customer == placed.CustomerID
}
