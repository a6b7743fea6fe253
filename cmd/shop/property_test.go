package main_test

import (
	"flag"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	"pgregory.net/rapid"

	"shop/internal/stack"
)

const (
	modelProducts, modelCustomers, modelOrders = 3, 2, 8
	// modelLimit is product 0's limit for each customer.
	modelLimit = 3
)

// A step is one random call. An order's slot is its Idempotency-Key, so steps that share one are retries.
type step struct {
	Kind                    string
	Instance, Slot, Product int
	Quantity                int64
}

type cart struct {
	Customer int
	Units    [modelProducts]int64
}

// books are the state of a shop that does one thing at a time.
type books struct {
	available [modelProducts]int64
	status    [modelOrders]string
	overdue   [modelOrders]bool
}

type modelShop struct{ carts []cart }

func (m modelShop) live(b books, slot int) bool {
	return b.status[slot] == "reserved" || b.status[slot] == "confirmed"
}

func (m modelShop) close(b books, slot int, status string) books {
	b.status[slot] = status
	for p, units := range m.carts[slot].Units {
		b.available[p] += units
	}
	return b
}

// apply says what a step must be answered.
func (m modelShop) apply(b books, s step) (books, string) {
	if (s.Kind == "confirm" || s.Kind == "cancel") && b.status[s.Slot] == "reserved" && b.overdue[s.Slot] {
		b = m.close(b, s.Slot, "expired")
	}
	switch s.Kind {
	case "order":
		return m.place(b, s.Slot)
	case "decrement":
		if b.available[s.Product] < s.Quantity {
			return b, "sold_out"
		}
		b.available[s.Product] -= s.Quantity
	case "restock":
		b.available[s.Product] += s.Quantity
	case "read":
		return b, fmt.Sprint(b.available[s.Product])
	case "lapse":
		b.overdue[s.Slot] = true
	case "confirm":
		if !m.live(b, s.Slot) {
			return b, "order_closed"
		}
		b.status[s.Slot] = "confirmed"
		return b, "confirmed"
	case "cancel":
		if m.live(b, s.Slot) {
			b = m.close(b, s.Slot, "cancelled")
		}
		return b, b.status[s.Slot]
	}
	return b, "200"
}

func (m modelShop) place(b books, slot int) (books, string) {
	if b.status[slot] != "" {
		return b, "replayed"
	}
	c, has := m.carts[slot], int64(0)
	for other := range m.carts {
		if m.live(b, other) && m.carts[other].Customer == c.Customer {
			has += m.carts[other].Units[0]
		}
	}
	if c.Units[0] > 0 && has+c.Units[0] > modelLimit {
		return b, "limit_exceeded"
	}
	if m.short(b, slot) {
		return b, "sold_out"
	}
	for p, units := range c.Units {
		b.available[p] -= units
	}
	b.status[slot] = "reserved"
	return b, "201"
}

func (m modelShop) short(b books, slot int) bool {
	for p, units := range m.carts[slot].Units {
		if b.available[p] < units {
			return true
		}
	}
	return false
}

// model lets the sweeper expire any overdue orders before each step.
func (m modelShop) model(stock int64) porcupine.Model {
	return (&porcupine.NondeterministicModel{
		Init: func() []any { return []any{books{available: [modelProducts]int64{stock, stock, stock}}} },
		Step: func(state, input, output any) (next []any) {
			swept := []books{state.(books)}
			for slot := range m.carts {
				for _, b := range swept {
					if b.status[slot] == "reserved" && b.overdue[slot] {
						swept = append(swept, m.close(b, slot, "expired"))
					}
				}
			}
			for _, b := range swept {
				after, want := m.apply(b, input.(step))
				// Where both refusals are true, either may be given.
				if want == output || want == "limit_exceeded" && output == "sold_out" && m.short(b, input.(step).Slot) {
					next = append(next, after)
				}
			}
			return next
		},
	}).ToModel()
}

// A round is one random history, on products of its own.
type round struct {
	modelShop
	name      string
	instances []*instance
	ids       sync.Map // by slot, once an answer has named the order
}

func (r *round) sku(product int) string { return fmt.Sprint(r.name, "-", product) }

// do returns "" for a step on an order that has not been placed yet.
func (r *round) do(s step) string {
	i, units := r.instances[s.Instance], line{r.sku(s.Product), s.Quantity}
	id, placed := r.ids.Load(s.Slot)
	switch {
	case s.Kind == "order":
		var lines []line
		for p, quantity := range r.carts[s.Slot].Units {
			if quantity > 0 {
				lines = append(lines, line{r.sku(p), quantity})
			}
		}
		a := i.order(fmt.Sprint(r.name, "-", s.Slot), fmt.Sprint("c", r.carts[s.Slot].Customer), lines...)
		if a.replayed() {
			return "replayed"
		} else if a.ID != "" {
			r.ids.Store(s.Slot, a.ID)
		}
		return a.outcome()
	case s.Kind == "decrement" || s.Kind == "restock":
		return i.change(s.Kind, "", units).outcome()
	case s.Kind == "read":
		return fmt.Sprint(i.call("GET", productPath(units.SKU), "").Available)
	case !placed:
		return ""
	case s.Kind == "lapse":
		if err := i.schema.Exec(i.Context(), fmt.Sprintf(`UPDATE orders SET expires_at = created_at WHERE id = '%s'`, id)); err != nil {
			return err.Error()
		}
		return "200"
	}
	a := i.advance(s.Kind, id.(string))
	return a.Code + a.orderStatus()
}

// Every answer must be one that a shop serving one request at a time could have
// given, at some moment during the request. That covers the first four promises.
func TestRandomHistoriesAreLinearizable(t *testing.T) {
	for name, value := range map[string]string{"rapid.seed": "20261226", "rapid.checks": "12", "rapid.nofailfile": "true", "rapid.shrinktime": "5s"} {
		if f := flag.Lookup(name); f.Value.String() == f.DefValue {
			_ = f.Value.Set(value)
		}
	}
	t.Parallel()
	for _, strategies := range [][]string{{"redis", "redis"}, {"atomic", "atomic"}, safeStrategies} {
		d := deploy(t, stack.Settings{"SIMULATED_WORK": "2ms"})
		var instances []*instance
		for _, strategy := range strategies {
			instances = append(instances, d.serve(stack.Settings{"LOCK_STRATEGY": strategy}))
		}
		var rounds atomic.Int32
		rapid.Check(t, func(t *rapid.T) { checkRound(t, &round{name: fmt.Sprint("r", rounds.Add(1)), instances: instances}) })
		d.audit()
		for _, i := range instances {
			i.Kill()
		}
	}
}

func checkRound(t *rapid.T, r *round) {
	between := func(t *rapid.T, name string, least, most int) int { return rapid.IntRange(least, most).Draw(t, name) }
	r.carts = rapid.SliceOfN(rapid.Custom(func(t *rapid.T) (c cart) {
		c.Customer = between(t, "customer", 0, modelCustomers-1)
		for range between(t, "lines", 1, 3) {
			c.Units[between(t, "product", 0, modelProducts-1)]++
		}
		return c
	}), modelOrders, modelOrders).Draw(t, "carts")
	kinds := []string{"order", "order", "cancel", "confirm", "lapse", "decrement", "restock", "order", "read"}
	scripts := rapid.SliceOfN(rapid.SliceOfN(rapid.Custom(func(t *rapid.T) step {
		return step{
			rapid.SampledFrom(kinds).Draw(t, "kind"), between(t, "instance", 0, len(r.instances)-1),
			between(t, "slot", 0, modelOrders-1), between(t, "product", 0, modelProducts-1), int64(between(t, "quantity", 1, 2)),
		}
	}), 12, 12), 5, 5).Draw(t, "scripts")
	stock := int64(between(t, "stock", 2, 8))
	r.instances[0].createLimited(r.sku(0), stock, modelLimit)
	r.instances[0].create(r.sku(1), stock)
	r.instances[0].create(r.sku(2), stock)

	began := time.Now()
	run := func(script []step) (history []porcupine.Operation) {
		for _, s := range script {
			call := time.Since(began)
			if output := r.do(s); output != "" {
				history = append(history, porcupine.Operation{Input: s, Output: output, Call: int64(call), Return: int64(time.Since(began))})
			}
		}
		return history
	}
	history := slices.Concat(atOnce(len(scripts), func(n int) []porcupine.Operation { return run(scripts[n]) })...)
	history = append(history, run([]step{{Kind: "read"}, {Kind: "read", Product: 1}, {Kind: "read", Product: 2}})...)
	if !porcupine.CheckOperations(r.model(stock), history) {
		t.Fatalf("no order of these steps explains their answers:\n%+v", history)
	}
}
