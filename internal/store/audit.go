package store

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"

	"shop/internal/stock"
)

// auditSQL recomputes each product's ledger from its movements, order lines and holdings. It adds carried_forward,
// which holds the totals of pruned rows. $1 lists the SKUs to audit, or is null for all of them.
//
// The first CTEs filter the tables by $1. Then by_movements, by_lines and by_holdings each total one source by SKU, and
// counted combines them. The result has the stored counts and the recomputed counts side by side. It also includes a
// SKU that has no product, if the SKU has order lines, wrong holdings, or totals that are not zero.
//
// In by_lines, the column "wrong" counts the lines whose quantity, returned units or status disagree with their
// movements. The column "wrong_parcels" counts the lines whose shipped units disagree with their quantity, or with
// their order's status or times.
//
// In by_holdings, the column "pruned" is the number of units that the holdings have beyond the reserved and confirmed
// orders that are still stored. Only the confirmed orders that a prune has removed can explain such units, so the
// number must equal held_units in carried_forward.
//
// In three cases, a movement outlives its order line or its product, and is not an error:
//   - The movements of a pruned order remain until the prune reaches them.
//   - The movements of a line that was removed from its order add up to zero.
//   - The movements of a deleted product are offset by carried_forward.
const auditSQL = `
	WITH products AS (SELECT * FROM products WHERE $1::text[] IS NULL OR sku = ANY ($1)),
	movements AS NOT MATERIALIZED (SELECT * FROM movements WHERE $1 IS NULL OR sku = ANY ($1)),
	holdings AS (SELECT * FROM holdings WHERE $1 IS NULL OR sku = ANY ($1)),
	carried AS (SELECT * FROM carried_forward WHERE $1 IS NULL OR sku = ANY ($1)),
	lines AS MATERIALIZED (
		SELECT order_id, sku, quantity, returned, shipped, customer_id, status,
			first_shipped_at, shipped_at, finished_at
		FROM order_items LEFT JOIN orders ON id = order_id WHERE $1 IS NULL OR sku = ANY ($1)
	), by_movements AS (
		SELECT sku, sum(change) AS available,
		       sum(change) FILTER (WHERE kind IN ('stock', 'restock', 'adjust')) AS stocked,
		       -sum(change) FILTER (WHERE kind = 'decrement') AS decremented
		FROM movements GROUP BY sku
	), line_movements AS (
		SELECT order_id, sku, bool_or(kind = 'amend') AS amended,
		       -sum(change) FILTER (WHERE kind IN ('reserve', 'amend')) AS taken,
		       coalesce(sum(change) FILTER (WHERE kind = 'cancel'), 0) AS cancelled,
		       coalesce(sum(change) FILTER (WHERE kind IN ('expire', 'revive')), 0) AS expired,
		       coalesce(sum(change) FILTER (WHERE kind = 'return'), 0) AS given_back
		FROM movements WHERE kind IN ('reserve', 'amend', 'cancel', 'expire', 'revive', 'return') GROUP BY order_id, sku
	), by_lines AS (
		SELECT sku, count(*) AS lines,
		       sum(quantity) FILTER (WHERE status = 'reserved') AS reserved,
		       sum(quantity) FILTER (WHERE status = 'confirmed') AS confirmed,
		       sum(shipped) AS shipped,
		       count(*) FILTER (WHERE shipped NOT BETWEEN 0 AND quantity
		           OR shipped > 0 AND (status <> 'confirmed' OR first_shipped_at IS NULL)
		           OR shipped < quantity AND status IN ('reserved', 'confirmed')
		              AND coalesce(shipped_at, finished_at) IS NOT NULL) AS wrong_parcels,
		       count(*) FILTER (WHERE (taken = quantity + given_back
		           AND (given_back = returned OR amended AND given_back > returned)
		           AND cancelled + expired = quantity * (status IN ('cancelled', 'expired'))::int
		           AND (cancelled = 0 OR status = 'cancelled' AND expired = 0)) IS NOT TRUE) AS wrong
		FROM lines LEFT JOIN line_movements USING (order_id, sku) GROUP BY sku
	), by_holdings AS (
		SELECT sku, bool_or(coalesce(units, 0) < coalesce(ordered, 0)) AS too_low,
		       sum(coalesce(units, 0) - coalesce(ordered, 0)) AS pruned,
		       min(coalesce(limit_group, '')) FILTER (WHERE units IS NOT NULL) AS first_group,
		       max(coalesce(limit_group, '')) FILTER (WHERE units IS NOT NULL) AS last_group
		FROM (
			SELECT customer_id, sku, sum(quantity) AS ordered FROM lines
			WHERE status IN ('reserved', 'confirmed') GROUP BY customer_id, sku
		) live
		FULL JOIN holdings USING (customer_id, sku) GROUP BY sku
	), counted AS (
		SELECT sku, l.lines, coalesce(l.wrong, 0) AS wrong_lines, coalesce(l.wrong_parcels, 0) AS wrong_parcels,
		       coalesce(h.too_low, false) OR coalesce(h.pruned, 0) <> coalesce(c.held_units, 0)
		       OR (p.group_name <> h.first_group OR p.group_name <> h.last_group) IS TRUE
		          AND sku NOT IN (SELECT sku FROM regrouped_products) AS wrong_holdings,
		       coalesce(m.stocked, 0) + coalesce(c.stocked, 0) AS stocked,
		       coalesce(m.available, 0) + coalesce(c.available, 0) AS available,
		       coalesce(l.reserved, 0) AS reserved,
		       coalesce(l.confirmed, 0) + coalesce(c.shipped, 0) AS confirmed,
		       coalesce(m.decremented, 0) + coalesce(c.decremented, 0) AS decremented,
		       coalesce(l.shipped, 0) + coalesce(c.shipped, 0) AS shipped
		FROM (SELECT sku, coalesce(limit_group, '') AS group_name FROM products) p
		FULL JOIN by_movements m USING (sku) FULL JOIN by_lines l USING (sku)
		FULL JOIN by_holdings h USING (sku) FULL JOIN carried c USING (sku)
	)
	SELECT sku, p.sku IS NOT NULL, wrong_lines, wrong_parcels, wrong_holdings,
	       coalesce(p.stocked, 0), coalesce(p.available, 0), coalesce(p.reserved, 0),
	       coalesce(p.confirmed, 0), coalesce(p.decremented, 0), coalesce(p.shipped, 0),
	       c.stocked, c.available, c.reserved, c.confirmed, c.decremented, c.shipped
	FROM counted c LEFT JOIN products p USING (sku)
	WHERE p.sku IS NOT NULL OR lines > 0 OR wrong_holdings
	   OR (c.stocked, c.available, c.confirmed, c.decremented) <> (0, 0, 0, 0)
	ORDER BY sku`

// An AuditResult is a database cursor that lasts until its transaction ends. It can be read more than once.
type AuditResult struct{ conn *pgx.Conn }

// Audit checks the given SKUs, or every product if none is given. conn must be in a transaction. The audit is one
// statement, so it reads a consistent snapshot even during a sale, and blocks no writer.
func Audit(ctx context.Context, conn *pgx.Conn, skus ...string) (AuditResult, error) {
	// A cursor is otherwise planned as if only its first rows were wanted.
	if _, err := conn.Exec(ctx, `SET LOCAL cursor_tuple_fraction = 1`); err != nil {
		return AuditResult{}, err
	}
	_, err := conn.Exec(ctx, `DECLARE audit SCROLL CURSOR FOR `+auditSQL, skus)
	return AuditResult{conn}, err
}

// Each calls visit for every audited product, in order of SKU.
func (r AuditResult) Each(ctx context.Context, visit func(stock.Audit)) error {
	if _, err := r.conn.Exec(ctx, `MOVE ABSOLUTE 0 IN audit`); err != nil {
		return err
	}
	var a stock.Audit
	findings := []any{&a.SKU, &a.Exists, &a.WrongLines, &a.WrongShippedLines, &a.WrongHoldings}
	fields := slices.Concat(findings, ledgerFields(&a.Stored), ledgerFields(&a.Counted))
	rows, _ := r.conn.Query(ctx, `FETCH ALL FROM audit`) // pgx reports the error again through rows.
	return forEachRow(rows, func() { visit(a) }, fields...)
}
