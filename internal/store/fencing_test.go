package store_test

import (
	"context"
	"testing"

	"shop/internal/order"
	"shop/internal/stock"
	"shop/internal/store"
	"shop/loadtest/stack/stacktest"
)

// A holder is a session that has tried to claim the rows that a cart needs.
type holder struct {
	session    *store.Session
	request    *order.Request
	readResult store.ReadResult
}

// claim makes a cart with one unit of each SKU. It claims those products, and the limit group "shoes" if that exists.
func (f *fixture) claim(claim store.Claim, skus ...string) *holder {
	f.Helper()
	cart := order.Cart{Customer: "ann"}
	for _, sku := range skus {
		cart.Lines = append(cart.Lines, order.Item{SKU: sku, Quantity: 1})
	}
	h := &holder{session: stacktest.Must(f.store.NewSession(f.Context()))(f), request: order.Place(cart)}
	f.Cleanup(func() { h.session.Close(context.Background()) })

	lockKeys := stock.SortLockKeys(append([]stock.LockKey{stock.GroupLockKey("shoes")}, h.request.LockKeys...))
	claims := map[stock.LockKey]store.Claim{}
	for _, lockKey := range lockKeys {
		claims[lockKey] = claim
	}
	query := store.Query{LockKeys: lockKeys, Timeout: lockTimeout, Requests: []*order.Request{h.request}}
	h.readResult = stacktest.Must(h.session.Claim(f.Context(), query, claims))(f)
	return h
}

func (h *holder) hasClaimed(sku string) bool {
	_, claimed := h.readResult.RowStates[stock.ProductLockKey(sku)]
	return claimed
}

// placeOrder writes the holder's order, on condition that every row is as the claim left it.
func (h *holder) placeOrder(ctx context.Context) error {
	write := writeOf(&decide(h.readResult, h.request).Change)
	for _, rows := range [][]store.RowWrite{write.Products, write.Groups} {
		for n, row := range rows {
			claimed := h.readResult.RowStates[row.LockKey]
			rows[n].IfToken = store.MustEqual(claimed.Token)
			rows[n].IfVersion = store.MustEqual(claimed.Version)
			rows[n].IfRevision = store.MustEqual(claimed.Revision)
		}
	}
	_, err := h.session.Write(ctx, write)
	return err
}

// countOrderRowsSQL counts the rows that placing an order inserts, in all tables.
const countOrderRowsSQL = `
	SELECT count(*) FROM (
		SELECT FROM orders
		UNION ALL SELECT FROM order_items
		UNION ALL SELECT FROM movements WHERE kind <> 'stock'
		UNION ALL SELECT FROM holdings
		UNION ALL SELECT FROM idempotency_keys
		UNION ALL SELECT FROM event_writes
	) stored`

func TestClaimNeedsAHigherTokenUnlessItIsForced(t *testing.T) {
	f := newFixture(t)
	f.create("a", 1)
	for _, c := range []struct {
		name        string
		claim       store.Claim
		succeeds    bool
		storedToken int64
	}{
		{"the first token", store.Claim{Token: 33}, true, 33},
		{"a lower token", store.Claim{Token: 32}, false, 33},
		{"the same token", store.Claim{Token: 33}, false, 33},
		{"a higher token", store.Claim{Token: 34}, true, 34},
		{"a forced token", store.Claim{Token: 1, Forced: true}, true, 1},
	} {
		t.Run(c.name, func(t *testing.T) {
			subtest := &fixture{T: t, schema: f.schema, store: f.store} // The subtest's end closes the session.
			equal(t, "claimed", subtest.claim(c.claim, "a").hasClaimed("a"), c.succeeds)
			equal(t, "the stored token", subtest.count(`SELECT fencing_token FROM products`), c.storedToken)
		})
	}
}

func TestLaterClaimRefusesTheEarlierHoldersWrite(t *testing.T) {
	f := newFixture(t)
	f.create("a", 5)
	stale := f.claim(store.Claim{Token: 33}, "a")
	fresh := f.claim(store.Claim{Token: 34}, "a")

	f.wantError("the stale write, first", stale.placeOrder(t.Context()), store.ErrRowsChanged)
	f.wantError("the fresh write", fresh.placeOrder(t.Context()), nil)
	f.wantError("the stale write, last", stale.placeOrder(t.Context()), store.ErrRowsChanged)
	equal(t, "available", f.availableOfA(), 4)
}

func TestClaimAllowsOneWrite(t *testing.T) {
	f := newFixture(t)
	f.create("a", 5)
	h := f.claim(store.Claim{Token: 33}, "a")

	f.wantError("the first write", h.placeOrder(t.Context()), nil)
	f.wantError("the second write", h.placeOrder(t.Context()), store.ErrRowsChanged)
	equal(t, "available", f.availableOfA(), 4)
}

func TestWriteStoresNothingIfOneRowFailsItsCheck(t *testing.T) {
	for name, interference := range map[string]string{
		"the token of a product":    `UPDATE products SET fencing_token = 34 WHERE sku = 'b'`,
		"the version of a product":  `UPDATE products SET version = version + 1 WHERE sku = 'b'`,
		"the revision of a product": `UPDATE products SET revision = revision + 1 WHERE sku = 'b'`,
		"too few units":             `UPDATE products SET available = 0 WHERE sku = 'b'`,
		"the token of a group":      `UPDATE limit_groups SET fencing_token = 34`,
		"the version of a group":    `UPDATE limit_groups SET version = version + 1`,
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.create("a", 1)
			f.createInGroup("b", "shoes")
			h := f.claim(store.Claim{Token: 33}, "a", "b")
			h.request.IdempotencyKey = "cart"
			f.exec(interference)

			f.wantError("the write", h.placeOrder(t.Context()), store.ErrRowsChanged)
			equal(t, "available of the other product", f.availableOfA(), 1)
			equal(t, "stored rows", f.count(countOrderRowsSQL), 0)
		})
	}
}

func TestWriteStoresNothingIfItsIdempotencyKeyWasJustUsed(t *testing.T) {
	f := newFixture(t)
	f.create("a", 1)
	h := f.claim(store.Claim{Token: 33}, "a")
	h.request.IdempotencyKey = "cart"
	f.exec(`INSERT INTO idempotency_keys (key, request_hash) VALUES ('cart', '')`)

	f.wantError("the write", h.placeOrder(t.Context()), store.ErrIdempotencyKeyInUse)
	f.exec(`DELETE FROM idempotency_keys`)
	equal(t, "available", f.availableOfA(), 1)
	equal(t, "stored rows", f.count(countOrderRowsSQL), 0)

	// Both the session and the claim are still usable.
	f.wantError("the next write", h.placeOrder(t.Context()), nil)
	equal(t, "available", f.availableOfA(), 0)
	equal(t, "stored rows, one in each table", f.count(countOrderRowsSQL), 6)
}
