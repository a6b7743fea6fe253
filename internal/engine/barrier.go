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
	// next is nil unless the barrier is waiting for a batch.
	next *barrierStop
}

type barrierStop struct {
	customer string
	released chan struct{}
}

// NewBarrier obeys a command on each line of input:
//
//	stop [customer]   stop the next batch that places an order, for this customer if one is named
//	go                let it go on
//
// Any line releases the previous stop, and so does the end of the input.
func NewBarrier(input io.Reader, trace *telemetry.Trace) *Barrier {
	b := &Barrier{trace: trace}
	go b.obey(input)
	return b
}

func (b *Barrier) obey(input io.Reader) {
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
	b.set(stop)
	b.trace.Record(telemetry.Step{Event: "armed"})
	return func() {
		b.set(nil)
		close(stop.released)
	}
}

func (b *Barrier) set(stop *barrierStop) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.next = stop
}

func (b *Barrier) isArmed() bool {
	if b == nil {
		return false
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.next != nil
}

// pass returns at once, unless this is the change that the barrier is waiting for.
func (b *Barrier) pass(ctx context.Context, change *order.Change) error {
	stop := b.take(change)
	if stop == nil {
		return nil
	}
	step := telemetry.Step{Event: "stopped"}
	for lockKey := range change.Rows {
		if lockKey.Kind == stock.ProductKind {
			step.SKUs = append(step.SKUs, lockKey.Name)
		}
	}
	b.trace.Record(step)
	select {
	case <-stop.released:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// take disarms the barrier and returns its stop, if the change places an order that the stop is waiting for.
func (b *Barrier) take(change *order.Change) *barrierStop {
	if b == nil {
		return nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	stop := b.next
	if stop == nil || !slices.ContainsFunc(change.Placed, stop.matches) {
		return nil
	}
	b.next = nil
	return stop
}

func (s *barrierStop) matches(placed order.Order) bool {
	return s.customer == "" || s.customer == placed.CustomerID
}
