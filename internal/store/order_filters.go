package store

import (
	"strings"

	"shop/internal/order"
)

// This file finds the ids of the orders that a list's filters match.
//
// The planner assumes that matching orders are spread evenly. So it prefers to scan the primary key, and expects to
// fill the page soon. But reservations are all at the end, and so are the orders of a new product or customer.
// So each statement here asks for a sort order that only its filter's index provides.
// With "x = ANY (ARRAY[y]) ORDER BY x, id", the planner keeps x in the sort order. With "x = y", it would drop x.

// A subset is the orders of one stored status that also meet a condition. The zero value is all orders.
type subset struct {
	status    order.Status
	condition string
}

// subsets returns the subsets that together hold the orders of the query's status.
func (q OrderQuery) subsets() []subset {
	switch {
	case q.ToPack:
		return []subset{{order.Confirmed, `finished_at IS NULL`}}
	case q.Status == order.Reserved:
		return []subset{{order.Reserved, `expires_at > statement_timestamp()`}}
	case q.Status == order.Expired: // an overdue order is stored as reserved, and listed as expired
		return []subset{{status: order.Expired}, {order.Reserved, `expires_at <= statement_timestamp()`}}
	case q.Status == order.Confirmed:
		return []subset{{status: order.Confirmed}}
	case q.Status == order.Cancelled:
		return []subset{{status: order.Cancelled}}
	case q.CustomerID != "": // the index has a customer's orders by status first
		return []subset{
			{status: order.Reserved}, {status: order.Confirmed}, {status: order.Cancelled}, {status: order.Expired},
		}
	default:
		return []subset{{}}
	}
}

// idsSQL selects the ids of the page, and one more. Its arguments are @after, @limit, @sku, @customer and @reference.
func (q OrderQuery) idsSQL() string {
	const limit = `@limit::int + 1`
	var parts []string
	for _, s := range q.subsets() {
		if q.SKU == "" {
			parts = append(parts, q.subsetSQL(s, `id > @after::uuid`, limit))
		} else {
			parts = append(parts, q.productSQL(s, limit))
		}
	}
	return `SELECT id FROM ((` + strings.Join(parts, `) UNION ALL (`) + `)) subsets ORDER BY id LIMIT ` + limit
}

// subsetSQL selects the first ids in a range that match all filters but the SKU.
func (q OrderQuery) subsetSQL(s subset, idRange, limit string) string {
	where := idRange + ` AND ` + q.conditions(s)
	var indexOrder string
	switch {
	case q.Reference != "":
		indexOrder = `reference COLLATE "C", id`
	case q.CustomerID != "" && !q.ToPack:
		indexOrder = `customer_id, id`
	case s.status == "" || q.ToPack:
		indexOrder = `id`
	case s.status == order.Reserved:
		// No index has the reservations by id, since such an index would slow every sale. During a sale, the next
		// orders fill the page. Otherwise the statement sorts the ids in the index orders_due.
		// Neither way gets slower as the history grows.
		return nearOrAnywhereSQL(limit, `
			SELECT id FROM (SELECT * FROM orders WHERE `+idRange+` ORDER BY id LIMIT `+nearRows+`) next_orders
			WHERE `+q.conditions(s), `
			SELECT id FROM (SELECT id FROM orders WHERE `+q.conditions(s)+` OFFSET 0) reservations
			WHERE `+idRange)
	default:
		where = idRange + ` AND status = ANY (ARRAY['` + string(s.status) + `'::order_status])`
		indexOrder = `status, id`
	}
	return `SELECT id FROM orders WHERE ` + where + ` ORDER BY ` + indexOrder + ` LIMIT ` + limit
}

// productSQL selects the first ids that match all filters. No index has a SKU together with another filter.
// So the search starts at the first id at which both the SKU and the other filters have had a match.
// If the rows near that id do not fill the page, the planner chooses which index to follow.
func (q OrderQuery) productSQL(s subset, limit string) string {
	if s.status == "" && q.Reference == "" {
		return linesSQL(`order_id > @after::uuid`, limit)
	}
	near := `
		SELECT o.id FROM (` + linesSQL(`order_id >= (TABLE start)`, nearRows) + `) next_lines,
			LATERAL (SELECT * FROM orders WHERE id = next_lines.id OFFSET 0) o
		WHERE ` + q.conditions(s)
	if q.CustomerID != "" || q.Reference != "" { // these have fewer orders than a product, as a rule
		near = `
			SELECT id FROM (` + q.subsetSQL(s, `id >= (TABLE start)`, nearRows) + `) next_orders
			WHERE EXISTS (SELECT FROM order_items WHERE order_id = id AND sku = @sku::text OFFSET 0)`
	}
	// The planner does not carry a range across a join, so the range is given for both tables.
	anywhere := `
		SELECT id FROM orders JOIN order_items ON order_id = id
		WHERE sku = @sku::text AND ` + q.conditions(s) + ` AND id >= (TABLE start) AND order_id >= (TABLE start)`
	return `
		WITH first_line AS (` + linesSQL(`order_id > @after::uuid`, `1`) + `),
		     start AS (` + q.subsetSQL(s, `id >= (TABLE first_line)`, `1`) + `)
		SELECT id FROM (` + nearOrAnywhereSQL(limit, near, anywhere) + `) ids`
}

// linesSQL selects the first ids in a range of the orders that have the SKU.
func linesSQL(idRange, limit string) string {
	return `
		SELECT order_id AS id FROM order_items WHERE sku = ANY (ARRAY[@sku::text]) AND ` + idRange + `
		ORDER BY sku, order_id LIMIT ` + limit
}

// nearRows is how many rows count as near the start of a page.
const nearRows = `5 * @limit::int`

// nearOrAnywhereSQL selects the first ids that the query "anywhere" returns. That query can be slow, so it runs only if
// the query "near" does not fill the page. "near" must select the same ids as "anywhere", up to some id.
func nearOrAnywhereSQL(limit, near, anywhere string) string {
	first := ` ORDER BY id LIMIT ` + limit
	return `
		WITH near AS (` + near + first + `)
		SELECT id FROM near WHERE (SELECT count(*) FROM near) = ` + limit + `
		UNION ALL
		SELECT id FROM (` + anywhere + first + `) anywhere WHERE (SELECT count(*) FROM near) < ` + limit
}

// conditions joins the conditions of a subset and of every filter except the SKU.
func (q OrderQuery) conditions(s subset) string {
	all := []string{`true`}
	if s.status != "" {
		all = append(all, `status = '`+string(s.status)+`'`)
	}
	if s.condition != "" {
		all = append(all, s.condition)
	}
	if q.CustomerID != "" {
		all = append(all, `customer_id = ANY (ARRAY[@customer::text])`)
	}
	if q.Reference != "" {
		all = append(all, `reference COLLATE "C" = ANY (ARRAY[@reference::text])`)
	}
	return strings.Join(all, ` AND `)
}
