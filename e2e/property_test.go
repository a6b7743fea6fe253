package e2e_test

import (
	"encoding/json"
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
	ids       sync.Map     // by slot, once an answer has named the order
	parcels   atomic.Int32 // numbers the idempotency keys of parcels
}

func (r *round) sku(product int) string { return fmt.Sprint(r.name, "-", product) }

func (r *round) lines(units [modelProducts]int64) (lines []line) {
	for p, quantity := range units {
		if quantity > 0 {
			lines = append(lines, line{r.sku(p), quantity})
		}
	}
	return lines
}

// do sends a step, and describes the answer as the model does.
// It returns "" and sends nothing if the step needs an order whose id is not yet known.
func (r *round) do(s step) string {
	i := r.instances[s.Instance]
	units := line{r.sku(s.Product), s.Quantity}
	id, placed := r.ids.Load(s.Slot)
	switch {
	case s.Kind == "order":
		c := r.carts[s.Slot]
		a := i.order(fmt.Sprint(r.name, "-", s.Slot), fmt.Sprint("c", c.Customer), r.lines(c.Units)...)
		if a.replayed() {
			return "replayed"
		}
		if a.ID != "" {
			r.ids.Store(s.Slot, a.ID)
		}
		return a.outcome()
	case s.Kind == "decrement" || s.Kind == "restock":
		return i.change(s.Kind, "", units).outcome()
	case s.Kind == "close":
		a := i.call("POST", fmt.Sprint("/v1/keys/", r.name, "-", s.Slot, "/close"), "")
		return fmt.Sprint(a.Code, "used ", strings.Contains(a.body, `"used":true`))
	case s.Kind == "count":
		count := fmt.Sprintf(`{"available":%d,"expected_available":%d}`, s.Quantity+1, s.Quantity)
		return i.call("POST", productPath(units.SKU)+"/adjust", count).outcome()
	case s.Kind == "count shelf":
		count := fmt.Sprintf(`{"on_hand":%d,"shelf_version":%d}`, s.Quantity, s.Version)
		return i.call("POST", productPath(units.SKU)+"/adjust", count).outcome()
	case s.Kind == "switch":
		return i.call("PATCH", productPath(units.SKU), fmt.Sprintf(`{"on_sale":%t}`, s.Flag)).outcome()
	case s.Kind == "read":
		return describeProduct(i.call("GET", productPath(units.SKU), ""))
	case !placed:
		return ""
	case s.Kind == "lapse":
		err := i.schema.Exec(i.Context(), fmt.Sprintf(makeOrderOverdueSQL, id))
		if err != nil {
			return err.Error()
		}
		return "200"
	}
	return r.doOnOrder(i, id.(string), s)
}

// makeOrderOverdueSQL makes an order overdue. It also raises the versions of the order's products,
// as every writer must.
const makeOrderOverdueSQL = `
	UPDATE products SET version = version + 1
	WHERE sku = ANY (ARRAY(
		SELECT sku FROM products
		WHERE sku IN (SELECT sku FROM order_items WHERE order_id = '%[1]s')
		ORDER BY sku FOR UPDATE));
	UPDATE orders SET expires_at = created_at WHERE id = '%[1]s'`

func (r *round) doOnOrder(i *instance, id string, s step) string {
	var body struct {
		Items    []line `json:"items,omitzero"`
		Revive   bool   `json:"revive,omitzero"`
		IfStatus string `json:"if_status,omitzero"`
		Seconds  int    `json:"ttl_seconds,omitzero"`
		Restock  *bool  `json:"restock,omitzero"`
		Shipped  *bool  `json:"shipped,omitzero"`
	}
	route := s.Kind
	var idempotencyKey string
	oneUnit := []line{{r.sku(s.Product), 1}}
	switch s.Kind {
	case "confirm":
		body.Revive = s.Flag
		if s.Variant != plainCall {
			body.Items = r.lines(s.paidFor(r.carts[s.Slot].Units))
		}
	case "cancel":
		if !s.Flag {
			body.IfStatus = "confirmed"
		}
	case "extend":
		body.Seconds = 3600
	case "parcel":
		route = "ship"
		idempotencyKey = fmt.Sprint(r.name, "-parcel-", r.parcels.Add(1))
		body.Items = oneUnit
	case "returns":
		body.Items = oneUnit
		body.Restock = &s.Flag
		if s.Variant != plainCall {
			body.Shipped = new(s.Variant == shippedOrWholeCart)
		}
	}
	a := i.onOrder(id, route, toJSON(body), idempotencyHeader(idempotencyKey)...)
	if a.Code != "" {
		return a.Code
	}
	return r.describeOrder(a)
}

// describeOrder formats an order as the model does.
func (r *round) describeOrder(a answer) string {
	var order struct {
		Status    string
		ShippedAt time.Time `json:"shipped_at"`
		Items     []struct {
			SKU               string
			Quantity, Shipped int64
		}
	}
	err := json.Unmarshal([]byte(a.body), &order)
	if err != nil {
		return err.Error()
	}
	var units, shipped [modelProducts]int64
	for p := range modelProducts {
		for _, item := range order.Items {
			if item.SKU == r.sku(p) {
				units[p], shipped[p] = item.Quantity, item.Shipped
			}
		}
	}
	return fmt.Sprintln(order.Status, units, shipped, !order.ShippedAt.IsZero())
}

// describeProduct formats a product as the model does.
func describeProduct(a answer) string {
	var p struct {
		Available, Short int64
		OnHand           int64 `json:"on_hand"`
		Version          int64 `json:"shelf_version"`
	}
	err := json.Unmarshal([]byte(a.body), &p)
	if err != nil {
		return err.Error()
	}
	return fmt.Sprint(p.Available, p.OnHand, p.Short, p.Version)
}

// afterReading sets the Version and Quantity of a "count shelf" step. product is the answer to a "read" step.
// If Flag is true, the count finds the units on hand, or one more. Otherwise it finds one unit fewer than
// the unshipped orders need.
func (s step) afterReading(product string) step {
	var available, onHand, short int64
	_, _ = fmt.Sscan(product, &available, &onHand, &short, &s.Version) // the model refuses any other answer to the read
	if s.Flag {
		s.Quantity += onHand - 1
	} else {
		s.Quantity = max(0, onHand-available-1)
	}
	return s
}

// Every answer must be one that a shop serving one request at a time could have
// given, at some moment during the request. That covers the first four invariants.
func TestRandomHistoriesAreLinearizable(t *testing.T) {
	for name, value := range map[string]string{
		"rapid.seed":       "20261226",
		"rapid.checks":     "12",
		"rapid.nofailfile": "true",
		"rapid.shrinktime": "5s",
	} {
		if f := flag.Lookup(name); f.Value.String() == f.DefValue {
			_ = f.Value.Set(value)
		}
	}
	t.Parallel()
	fleets := [][]string{{"redis", "redis"}, {"atomic", "atomic"}, {"optimistic", "optimistic"}, safeStrategies}
	for _, strategies := range fleets {
		d := deploy(t, stack.Settings{"SIMULATED_WORK": "2ms"})
		var instances []*instance
		for _, strategy := range strategies {
			instances = append(instances, d.serve(stack.Settings{"LOCK_STRATEGY": strategy}))
		}
		var rounds atomic.Int32
		rapid.Check(t, func(t *rapid.T) {
			checkRound(t, &round{name: fmt.Sprint("r", rounds.Add(1)), instances: instances})
		})
		d.audit()
		for _, i := range instances {
			i.Kill()
		}
	}
}

func checkRound(t *rapid.T, r *round) {
	r.carts = drawCarts(t)
	scripts := r.drawScripts(t)
	stock := int64(drawBetween(t, "stock", 2, 8))
	r.createProducts(stock)

	history := r.runScripts(scripts)
	if !porcupine.CheckOperations(shopModel(r.carts, stock), history) {
		t.Fatalf("no sequence of these steps explains their answers:\n%+v", history)
	}
}

func drawBetween(t *rapid.T, name string, least, most int) int {
	return rapid.IntRange(least, most).Draw(t, name)
}

// drawCarts draws a cart for each slot.
func drawCarts(t *rapid.T) []cart {
	return rapid.SliceOfN(rapid.Custom(func(t *rapid.T) (c cart) {
		c.Customer = drawBetween(t, "customer", 0, modelCustomers-1)
		for range drawBetween(t, "lines", 1, 3) {
			c.Units[drawBetween(t, "product", 0, modelProducts-1)]++
		}
		return c
	}), modelOrders, modelOrders).Draw(t, "carts")
}

// drawScripts draws the steps of each concurrent client. It also changes the first cart.
func (r *round) drawScripts(t *rapid.T) [][]step {
	kinds := []string{
		"order", "order", "lapse", "confirm", "returns", "order", "confirm", "cancel", "lapse", "order",
		"extend", "returns", "decrement", "restock", "count", "switch", "close", "read",
		"count shelf", "parcel", "ship",
	}
	variants := []variant{plainCall, plainCall, shippedOrWholeCart, unshippedOrOneLine}
	stepOf := func(kinds ...string) *rapid.Generator[step] {
		return rapid.Custom(func(t *rapid.T) step {
			return step{
				Kind:     rapid.SampledFrom(kinds).Draw(t, "kind"),
				Instance: drawBetween(t, "instance", 0, len(r.instances)-1),
				Slot:     drawBetween(t, "slot", 0, modelOrders-1),
				Product:  drawBetween(t, "product", 0, modelProducts-1),
				Quantity: int64(drawBetween(t, "quantity", 1, 2)),
				Flag:     drawBetween(t, "flag", 0, 3) < 3,
				Variant:  rapid.SampledFrom(variants).Draw(t, "variant"),
			}
		})
	}
	scripts := rapid.SliceOfN(rapid.SliceOfN(stepOf(kinds...), 16, 16), 5, 5).Draw(t, "scripts")

	// Random steps seldom get an order as far as its parcels. So the first order has three units of the product with
	// no limit, and two more scripts pay for that order and then work on no other.
	const packed = modelProducts - 1
	r.carts[0].Units[packed] = 3
	packing := stepOf("parcel", "returns", "count shelf", "parcel", "returns", "cancel", "ship", "confirm")
	for _, script := range rapid.SliceOfN(rapid.SliceOfN(packing, 5, 5), 2, 2).Draw(t, "packing") {
		script = append([]step{{Kind: "order"}, {Kind: "confirm"}}, script...)
		for n := range script {
			script[n].Slot, script[n].Product = 0, packed
		}
		scripts = append(scripts, script)
	}
	return scripts
}

func (r *round) createProducts(stock int64) {
	const limited = `{"sku":%q,"stock":%d,"limit_per_customer":%d,"limit_group":%q}`
	for p, limit := range modelLimits {
		product := fmt.Sprintf(limited, r.sku(p), stock, limit, r.name)
		r.instances[0].expect("201", r.instances[0].call("POST", "/v1/products", product))
	}
	r.instances[0].create(r.sku(2), stock)
}

// runScripts runs the scripts concurrently, reads every product at the end, and returns the history.
func (r *round) runScripts(scripts [][]step) []porcupine.Operation {
	began := time.Now()
	run := func(script []step) (history []porcupine.Operation) {
		record := func(s step) string {
			call := time.Since(began)
			output := r.do(s)
			if output != "" {
				history = append(history, porcupine.Operation{
					Input: s, Output: output, Call: int64(call), Return: int64(time.Since(began)),
				})
			}
			return output
		}
		for _, s := range script {
			if s.Kind == "count shelf" {
				s = s.afterReading(record(step{Kind: "read", Instance: s.Instance, Product: s.Product}))
			}
			record(s)
		}
		return history
	}
	history := slices.Concat(atOnce(len(scripts), func(n int) []porcupine.Operation { return run(scripts[n]) })...)
	finalReads := []step{{Kind: "read"}, {Kind: "read", Product: 1}, {Kind: "read", Product: 2}}
	return append(history, run(finalReads)...)
}
