package stock

import (
	"time"

	"github.com/jackc/pgx/v5"

	"shop/internal/lock"
)

// The fence is two statements. Checking the token only at the write is not
// enough: 33 reads, 34 reads, 33 writes, 34 writes, and both pass. So a holder
// claims the row as it reads, and may write only while its claim stands.

// claimSQL stores the lease's token where the stored one is lower, for all
// products or none. $1 SKUs, $2 tokens, $3 whether to skip the comparison.
//
// On its own ($4), it commits without waiting for the disk. A crash that loses
// the claim also ends its connection, the only one that its write may use.
const claimSQL = `
	WITH found AS MATERIALIZED (
		SELECT *, token < ($2::bigint[])[array_position($1::text[], sku)]
		          OR ($3::boolean[])[array_position($1, sku)] AS open
		FROM products WHERE sku = ANY ($1) ORDER BY sku FOR UPDATE
	), claimed AS (
		UPDATE products SET token = $2[array_position($1, sku)], version = version + 1
		WHERE sku = ANY ($1) AND (SELECT bool_and(open) FROM found)
		RETURNING CASE WHEN $4 THEN set_config('synchronous_commit', 'off', true) END
	)
	SELECT ` + productColumns + `, token, version, clock_timestamp(), open FROM found`

// writeSQL changes all products or none, and Records only with them. The rows
// are locked first because a data-modifying CTE would commit half a cart.
// Every write raises the version, which uses up the claim.
//
// $1 SKUs; conditions: $2 tokens and $3 versions (null to skip), $4 units
// needed; $5 and $6 stocked and available: differences if $7, otherwise values.
const writeSQL = `
	WITH matched AS MATERIALIZED (
		SELECT FROM products
		WHERE sku = ANY ($1::text[])
		  AND token = coalesce(($2::bigint[])[array_position($1, sku)], token)
		  AND version = coalesce(($3::bigint[])[array_position($1, sku)], version)
		  AND available >= ($4::bigint[])[array_position($1, sku)]
		ORDER BY sku FOR UPDATE
	), written AS (
		UPDATE products SET
			stocked   = ($5::bigint[])[array_position($1, sku)] + CASE WHEN $7 THEN stocked ELSE 0 END,
			available = ($6::bigint[])[array_position($1, sku)] + CASE WHEN $7 THEN available ELSE 0 END,
			version   = version + 1
		WHERE sku = ANY ($1) AND (SELECT count(*) FROM matched) = cardinality($1)
		RETURNING sku, stocked, available, version
	)`

// writeOneSQL is writeSQL for one product, where there is no half to commit.
const writeOneSQL = `
	WITH written AS (
		UPDATE products SET
			stocked   = ($5::bigint[])[1] + CASE WHEN $7 THEN stocked ELSE 0 END,
			available = ($6::bigint[])[1] + CASE WHEN $7 THEN available ELSE 0 END,
			version   = version + 1
		WHERE sku = ($1::text[])[1]
		  AND token = coalesce(($2::bigint[])[1], token)
		  AND version = coalesce(($3::bigint[])[1], version)
		  AND available >= ($4::bigint[])[1]
		RETURNING sku, stocked, available, version
	)`

// A claim is the fence's answer for each row of the hold.
type claim struct {
	open  []bool
	reset map[string]bool
}

func (h *Hold) queueClaim(b *pgx.Batch, now *time.Time) *claim {
	c, skip := &claim{}, make([]bool, len(h.skus))
	for i, sku := range h.skus {
		// This lease was taken after the refusal. If it is still not above the
		// token seen then, the lock server's sequence has changed.
		if barrier, ok := h.barriers[sku]; ok && h.tokens[i] <= barrier {
			if c.reset == nil {
				c.reset = map[string]bool{}
			}
			c.reset[sku] = true
		}
		skip[i] = c.reset[sku] || h.fallback
	}
	b.Queue(claimSQL, h.skus, h.tokens, skip, !h.transactional()).Query(func(rows pgx.Rows) error {
		for rows.Next() {
			var r row
			var open bool
			if err := rows.Scan(&r.SKU, &r.Name, &r.Stocked, &r.Available, &r.LimitPerCustomer, &r.token, &r.version, now, &open); err != nil {
				return err
			}
			h.rows, c.open = append(h.rows, r), append(c.open, open)
		}
		return nil
	})
	return c
}

// judge brings the rows from what the claim found to what it stored, or returns ErrAgain.
func (h *Hold) judge(c *claim) error {
	refused := false
	for i, r := range h.rows {
		if c.open[i] {
			continue
		}
		refused = true
		if h.barriers == nil {
			h.barriers = map[string]lock.Token{}
		}
		h.barriers[r.SKU] = r.token
		step := h.step("refusal", r)
		step.Refused = "claim"
		h.store.Trace.Record(step)
	}
	if refused {
		h.refusedClaims++
		h.store.Metrics.RefusedClaims.Inc()
		return ErrAgain
	}

	for i := range h.rows {
		r := &h.rows[i]
		stored := r.token
		r.token, r.version = h.token(r.SKU), r.version+1
		step := h.step("claim", *r)
		if step.Reset = c.reset[r.SKU] && r.token <= stored; step.Reset {
			h.store.Metrics.TokenResets.Inc()
			h.store.Log.Warn("token reset: the lock server's sequence has changed", "sku", r.SKU, "stored", stored, "token", r.token)
		}
		h.store.Trace.Record(step)
	}
	h.refusedClaims, h.barriers = 0, nil
	return nil
}
