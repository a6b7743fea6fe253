package store

import (
	"context"

	"github.com/jackc/pgx/v5"

	"shop/internal/order"
	"shop/internal/postgres"
)

// An Idempotency is a request's idempotency key, which may be empty, and its fingerprint.
type Idempotency struct {
	Key         string
	RequestHash order.RequestHash
}

// AddTo makes the change store the key.
func (o Idempotency) AddTo(c *order.Change) *order.Change {
	if o.Key != "" {
		c.IdempotencyKeys = map[string]order.IdempotencyRecord{o.Key: {RequestHash: o.RequestHash}}
	}
	return c
}

// Replays reports whether the same request has committed with the key. It fails with an *order.Error if another has.
func (o Idempotency) Replays(ctx context.Context, conn *postgres.Conn) (bool, error) {
	if o.Key == "" {
		return false, nil
	}
	use, found, err := readKeyUse(ctx, conn, o.Key)
	if err != nil || !found {
		return false, err
	}
	return true, use.Check(o.RequestHash)
}

func readKeyUse(ctx context.Context, conn *postgres.Conn, key string) (use order.IdempotencyRecord, found bool, err error) {
	var b pgx.Batch
	uses := map[string]order.IdempotencyRecord{}
	queueIdempotencyKeys(&b, []string{key}, uses)
	err = Classify(conn.Send(ctx, &b))
	use, found = uses[key]
	return use, found, err
}
