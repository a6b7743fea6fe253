package e2e_test

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	"pgregory.net/rapid"

	"shop/loadtest/stack"
)

// A round is one random history, on products of its own.
type round struct {
	carts     []cart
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
	case s.Kind == "close":
		a := i.call("POST", fmt.Sprint("/v1/keys/", r.name, "-", s.Slot, "/close"), "")
		return fmt.Sprint(a.Code, "used ", strings.Contains(a.body, `"used":true`))
	case s.Kind == "count":
		return i.call("POST", productPath(units.SKU)+"/adjust", fmt.Sprintf(`{"available":%d,"expected_available":%d}`, s.Quantity+1, s.Quantity)).outcome()
	case s.Kind == "switch":
		return i.call("PATCH", productPath(units.SKU), fmt.Sprintf(`{"on_sale":%t}`, s.Flag)).outcome()
	case s.Kind == "read":
		return fmt.Sprint(i.call("GET", productPath(units.SKU), "").Available)
	case !placed:
		return ""
	case s.Kind == "lapse": // as any writer must, it raises the versions of the order's products
		if err := i.schema.Exec(i.Context(), fmt.Sprintf(`
			UPDATE products SET version = version + 1 WHERE sku = ANY (ARRAY(
				SELECT sku FROM products WHERE sku IN (SELECT sku FROM order_items WHERE order_id = '%[1]s') ORDER BY sku FOR UPDATE));
			UPDATE orders SET expires_at = created_at WHERE id = '%[1]s'`, id)); err != nil {
			return err.Error()
		}
		return "200"
	}
	a := i.onOrder(id.(string), s.Kind, map[string]string{
		"confirm": fmt.Sprintf(`{"revive":%t}`, s.Flag),
		"cancel":  map[bool]string{false: `{"if_status":"confirmed"}`}[s.Flag],
		"extend":  `{"ttl_seconds":3600}`,
		"returns": fmt.Sprintf(`{"items":[{"sku":%q,"quantity":1}],"restock":%t}`, units.SKU, s.Flag),
	}[s.Kind])
	return a.Code + a.orderStatus()
}

// Every answer must be one that a shop serving one request at a time could have
// given, at some moment during the request. That covers the first four invariants.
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
	kinds := []string{
		"order", "order", "lapse", "confirm", "returns", "order", "confirm", "cancel", "lapse", "order",
		"extend", "returns", "decrement", "restock", "count", "switch", "close", "read",
	}
	scripts := rapid.SliceOfN(rapid.SliceOfN(rapid.Custom(func(t *rapid.T) step {
		return step{
			rapid.SampledFrom(kinds).Draw(t, "kind"), between(t, "instance", 0, len(r.instances)-1),
			between(t, "slot", 0, modelOrders-1), between(t, "product", 0, modelProducts-1), int64(between(t, "quantity", 1, 2)),
			between(t, "flag", 0, 3) < 3,
		}
	}), 16, 16), 5, 5).Draw(t, "scripts")
	stock := int64(between(t, "stock", 2, 8))
	for p, limit := range modelLimits {
		product := fmt.Sprintf(`{"sku":%q,"stock":%d,"limit_per_customer":%d,"limit_group":%q}`, r.sku(p), stock, limit, r.name)
		r.instances[0].expect("201", r.instances[0].call("POST", "/v1/products", product))
	}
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
	if !porcupine.CheckOperations(shopModel(r.carts, stock), history) {
		t.Fatalf("no order of these steps explains their answers:\n%+v", history)
	}
}
