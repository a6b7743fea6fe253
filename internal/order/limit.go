package order

import (
	"slices"
	"sync"

	"github.com/jackc/pgx/v5"

	"shop/internal/stock"
)

// A product's limit counts the units in a customer's live orders: those of the
// product, or of its whole limit group. Orders for two products of a group have
// no product in common, so they also guard the group's own name.

// holdings are one customer's units, by the name that they count under.
type holdings map[string]int64

func limited(p stock.Product) bool { return p.LimitPerCustomer != nil || p.LimitGroup != nil }

// countsUnder is the name of what the product's limit counts.
func countsUnder(p stock.Product) string {
	if p.LimitGroup != nil {
		return stock.GroupName(*p.LimitGroup)
	}
	return p.SKU
}

func (d *draft) gain(customer, sku string, units int64) {
	if d.gained[customer] == nil {
		d.gained[customer] = holdings{}
	}
	d.gained[customer][countsUnder(d.product(sku))] += units
}

// canCheckLimits reports whether the hold has the items' groups, and has read what their limits count.
func (d *draft) canCheckLimits(items []Item) bool {
	for _, item := range items {
		p := d.product(item.SKU)
		if _, held := d.facts.Rows[countsUnder(p)]; limited(p) && (!held || d.edited) {
			return false
		}
	}
	return true
}

// missingGroup refuses a request that asked for its group, and found that it has no row. No later hold would fare better.
func (d *draft) missingGroup(r *request) *Error {
	for _, sku := range r.skus {
		p := d.facts.Rows[sku].Product
		if _, found := d.facts.Rows[countsUnder(p)]; !found && slices.Contains(r.names, countsUnder(p)) {
			return failure(Unavailable, "the limit_group of sku %q was not set through the API; set it there again. Nothing was changed", sku)
		}
	}
	return nil
}

func (d *draft) overLimit(customer string, items []Item) *Error {
	for _, item := range items {
		p := d.product(item.SKU)
		if p.LimitPerCustomer == nil || item.Quantity == 0 {
			continue
		}
		name, wants := countsUnder(p), int64(0)
		for _, other := range items {
			if countsUnder(d.product(other.SKU)) == name {
				wants += other.Quantity
			}
		}
		has := d.facts.held[customer][name] + d.gained[customer][name]
		switch {
		case has+wants <= *p.LimitPerCustomer:
		case p.LimitGroup != nil:
			return failure(LimitExceeded, "sku %q is limited to %d a customer, across the group %q; this one has %d and wants %d",
				p.SKU, *p.LimitPerCustomer, *p.LimitGroup, has, wants)
		default:
			return failure(LimitExceeded, "sku %q is limited to %d a customer; this one has %d and wants %d", p.SKU, *p.LimitPerCustomer, has, wants)
		}
	}
	return nil
}

// relyOnLimits makes the write fail if another hold has meanwhile added to what the items' limits count.
func (d *draft) relyOnLimits(items []Item) {
	for _, item := range items {
		if p := d.product(item.SKU); limited(p) {
			d.touch(countsUnder(p), nil)
			d.rely(countsUnder(p))
		}
	}
}

// heldSQL goes from the customers to their lines; OFFSET 0 keeps the planner from starting at a hot product.
// It looks only between the products' first and last order, which skips a long history since ids rise with time.
// Asking for those two by an inequality leaves the planner only the index by SKU.
const heldSQL = `
	WITH counted AS MATERIALIZED (
		SELECT sku, limit_group FROM products WHERE sku = ANY (@skus::text[])
		UNION SELECT sku, limit_group FROM products WHERE limit_group = ANY (@groups::text[])
	), sold AS MATERIALIZED (
		SELECT order_id FROM counted, LATERAL (
			(SELECT sku, order_id FROM order_items WHERE sku >= counted.sku ORDER BY sku, order_id LIMIT 1) UNION ALL
			(SELECT sku, order_id FROM order_items WHERE sku <= counted.sku ORDER BY sku DESC, order_id DESC LIMIT 1)) ends
		WHERE ends.sku = counted.sku
	)
	SELECT customer, sku, limit_group, sum(quantity)::bigint
	FROM unnest(@customers::text[]) AS customer, unnest('{reserved,confirmed}'::order_status[]) AS live,
	     LATERAL (SELECT id FROM orders WHERE customer_id = customer AND status = live
	              AND id BETWEEN (SELECT order_id FROM sold ORDER BY 1 LIMIT 1) AND (SELECT order_id FROM sold ORDER BY 1 DESC LIMIT 1)
	              OFFSET 0) o,
	     LATERAL (SELECT sku, quantity FROM order_items WHERE order_id = o.id OFFSET 0) i
	     JOIN counted USING (sku)
	GROUP BY customer, sku, limit_group`

// queueHeld reads what the requests' customers hold of limited products. It reports whether there is anything to read.
func (f *facts) queueHeld(b *pgx.Batch, requests []*request) bool {
	var customers, skus, groups []string
	for _, r := range requests {
		for _, sku := range r.skus {
			p := f.Rows[sku].Product
			if r.customer == "" || p.LimitPerCustomer == nil {
				continue
			}
			if customers = append(customers, r.customer); p.LimitGroup != nil {
				groups = append(groups, *p.LimitGroup)
			} else {
				skus = append(skus, sku)
			}
		}
	}
	if customers == nil {
		return false
	}
	f.held = map[string]holdings{}
	args := pgx.NamedArgs{"customers": distinct(customers), "skus": distinct(skus), "groups": distinct(groups)}
	b.Queue(heldSQL, args).Query(func(rows pgx.Rows) error {
		var customer string
		var p stock.Product
		var units int64
		_, err := pgx.ForEachRow(rows, []any{&customer, &p.SKU, &p.LimitGroup, &units}, func() error {
			if f.held[customer] == nil {
				f.held[customer] = holdings{}
			}
			f.held[customer][countsUnder(p)] += units
			return nil
		})
		return err
	})
	return true
}

func distinct(texts []string) []string {
	slices.Sort(texts)
	return slices.Compact(texts)
}

// knownGroups remembers the group of each product as last read, so that an order can ask for it at once.
// It is only a guess: decide postpones an order whose hold lacks a group that it needs.
type knownGroups struct {
	mu    sync.RWMutex
	bySKU map[string]string
}

func (k *knownGroups) learn(rows map[string]stock.Row) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for sku, row := range rows {
		if row.LimitGroup != nil {
			k.bySKU[sku] = countsUnder(row.Product)
		} else {
			delete(k.bySKU, sku)
		}
	}
}

// with returns the SKUs and then their groups.
func (k *knownGroups) with(skus []string) []string {
	k.mu.RLock()
	defer k.mu.RUnlock()
	var groups []string
	for _, sku := range skus {
		if group, ok := k.bySKU[sku]; ok {
			groups = append(groups, group)
		}
	}
	return append(slices.Clip(skus), distinct(groups)...)
}
