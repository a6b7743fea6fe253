package store

import (
	"strings"

	"shop/internal/order"
)

// This file builds the SQL that finds the ids of the orders that match a list's filters.
//
// The planner assumes that matching orders are spread evenly through the table. So it prefers to scan the primary key,
// and expects to fill the page soon. But reservations are all at the end of the table, and so are the orders of a new
// product or customer, so that scan could read the whole history.
//
// To prevent this, each statement asks for a sort order that only its filter's index provides, as in "WHERE x = ANY
// (ARRAY[y]) ORDER BY x, id". With a plain "x = y", the planner would see that x is constant, drop it from the sort
// order, and again scan the primary key.

// An orderSubset describes the orders that have one stored status and also meet an SQL condition. The zero value
// describes all orders.
type orderSubset struct {
	status    order.Status
	condition string
}

// subsets splits the query into subsets that can each be read from one index.
func (q OrderQuery) subsets() []orderSubset {
	switch {
	case q.ToPack:
		return []orderSubset{{order.Confirmed, `finished_at IS NULL`}}
	case q.Status == order.Reserved:
		return []orderSubset{{order.Reserved, `expires_at > statement_timestamp()`}}
	case q.Status == order.Expired: // An overdue order is stored as reserved, but listed as expired.
		return []orderSubset{{status: order.Expired}, {order.Reserved, `expires_at <= statement_timestamp()`}}
	case q.Status == order.Confirmed:
		return []orderSubset{{status: order.Confirmed}}
	case q.Status == order.Cancelled:
		return []orderSubset{{status: order.Cancelled}}
	case q.CustomerID != "": // The index is on (customer_id, status, id), so each status is a separate range.
		return []orderSubset{
			{status: order.Reserved}, {status: order.Confirmed}, {status: order.Cancelled}, {status: order.Expired},
		}
	default:
		return []orderSubset{{}}
	}
}

// idsSQL selects the ids of the page, plus one more to show whether another page follows. Its arguments are @after,
// @limit, @sku, @customer and @reference.
func (q OrderQuery) idsSQL() string {
	const limit = `@limit::int + 1`
	var parts []string
	for _, s := range q.subsets() {
		if q.SKU == "" {
			parts = append(parts, q.subsetSQL(s, `id > @after::uuid`, limit))
		} else {
			parts = append(parts, q.subsetWithSKUSQL(s, limit))
		}
	}
	return `SELECT id FROM ((` + strings.Join(parts, `) UNION ALL (`) + `)) subsets ORDER BY id LIMIT ` + limit
}

// subsetSQL selects the lowest ids that meet the condition idRange and match every filter except the SKU.
func (q OrderQuery) subsetSQL(s orderSubset, idRange, limit string) string {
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
		// Reservations have no index on id, because it would slow every sale. During a sale, most of the recent orders
		// are reservations, so a look at the next few orders (the lookahead) fills the page. Otherwise the full search
		// reads all reservations from the index orders_due and sorts them. Neither gets slower as the history grows.
		lookahead := `
			SELECT id FROM (
				SELECT * FROM orders WHERE ` + idRange + ` ORDER BY id LIMIT ` + lookaheadRows + `
			) next_orders
			WHERE ` + q.conditions(s)
		fullSearch := `
			SELECT id FROM (SELECT id FROM orders WHERE ` + q.conditions(s) + ` OFFSET 0) reservations
			WHERE ` + idRange
		return lookaheadOrFullSearchSQL(limit, lookahead, fullSearch)
	default:
		// The status is the only filter here. It is rewritten with ANY, for the reason given at the top of this file.
		where = idRange + ` AND status = ANY (ARRAY['` + string(s.status) + `'::order_status])`
		indexOrder = `status, id`
	}
	return `SELECT id FROM orders WHERE ` + where + ` ORDER BY ` + indexOrder + ` LIMIT ` + limit
}

// subsetWithSKUSQL selects the lowest ids that match all filters, including the SKU.
//
// No index combines the SKU with another filter. So the statement first skips the ids that cannot match: it finds the
// first order with the SKU (first_line), and from there the first order that matches the other filters (start). The
// lookahead begins at start. In the full search, the planner chooses which index to use.
func (q OrderQuery) subsetWithSKUSQL(s orderSubset, limit string) string {
	if s.status == "" && q.Reference == "" {
		return ordersOfSKUSQL(`order_id > @after::uuid`, limit)
	}
	lookahead := `
		SELECT o.id FROM (` + ordersOfSKUSQL(`order_id >= (TABLE start)`, lookaheadRows) + `) next_lines,
			LATERAL (SELECT * FROM orders WHERE id = next_lines.id OFFSET 0) o
		WHERE ` + q.conditions(s)
	if q.CustomerID != "" || q.Reference != "" {
		// A customer or a reference usually has fewer orders than a product, so its index is the better one to scan.
		lookahead = `
			SELECT id FROM (` + q.subsetSQL(s, `id >= (TABLE start)`, lookaheadRows) + `) next_orders
			WHERE EXISTS (SELECT FROM order_items WHERE order_id = id AND sku = @sku::text OFFSET 0)`
	}
	// The planner does not carry a range across a join, so the range is given for both tables.
	fullSearch := `
		SELECT id FROM orders JOIN order_items ON order_id = id
		WHERE sku = @sku::text AND ` + q.conditions(s) + ` AND id >= (TABLE start) AND order_id >= (TABLE start)`
	return `
		WITH first_line AS (` + ordersOfSKUSQL(`order_id > @after::uuid`, `1`) + `),
		     start AS (` + q.subsetSQL(s, `id >= (TABLE first_line)`, `1`) + `)
		SELECT id FROM (` + lookaheadOrFullSearchSQL(limit, lookahead, fullSearch) + `) ids`
}

// ordersOfSKUSQL selects the lowest ids of the orders that contain the SKU and meet the condition idRange.
func ordersOfSKUSQL(idRange, limit string) string {
	return `
		SELECT order_id AS id FROM order_items WHERE sku = ANY (ARRAY[@sku::text]) AND ` + idRange + `
		ORDER BY sku, order_id LIMIT ` + limit
}

// lookaheadRows is how many rows a lookahead query examines.
const lookaheadRows = `5 * @limit::int`

// lookaheadOrFullSearchSQL selects the lowest ids that fullSearch returns. That query can be slow, so it runs only if
// the cheap query lookahead does not fill the page. lookahead examines only the next few rows, and must return a prefix
// of the ids that fullSearch would return.
func lookaheadOrFullSearchSQL(limit, lookahead, fullSearch string) string {
	lowestIDs := ` ORDER BY id LIMIT ` + limit
	return `
		WITH lookahead AS (` + lookahead + lowestIDs + `)
		SELECT id FROM lookahead WHERE (SELECT count(*) FROM lookahead) = ` + limit + `
		UNION ALL
		SELECT id FROM (` + fullSearch + lowestIDs + `) full_search WHERE (SELECT count(*) FROM lookahead) < ` + limit
}

// conditions joins the conditions of a subset and of every filter except the SKU.
func (q OrderQuery) conditions(s orderSubset) string {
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
