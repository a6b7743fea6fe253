package store

import (
	"context"

	"github.com/jackc/pgx/v5"

	"shop/internal/order"
	"shop/internal/postgres"
)

// An Idempotency is a request's idempotency key, which may be empty, and the hash of the request.
type Idempotency struct {
	Key         string
	RequestHash order.RequestHash
}

// AddTo adds the idempotency key, if there is one, to c, and returns c.
func (i Idempotency) AddTo(c *order.Change) *order.Change {
	if i.Key != "" {
		c.IdempotencyKeys = map[string]order.IdempotencyRecord{i.Key: {RequestHash: i.RequestHash}}
	}
	return c
}

// IsReplay reports whether the same request has already committed with the idempotency key.
// It fails with an *order.Error if a different request has used the idempotency key.
func (i Idempotency) IsReplay(ctx context.Context, conn *postgres.Conn) (bool, error) {
	if i.Key == "" {
		return false, nil
	}
	record, found, err := readIdempotencyRecord(ctx, conn, i.Key)
	if err != nil || !found {
		return false, err
	}
	return true, record.Check(i.RequestHash)
}

func readIdempotencyRecord(
	ctx context.Context, conn *postgres.Conn, idempotencyKey string,
) (record order.IdempotencyRecord, found bool, err error) {
	var b pgx.Batch
	records := map[string]order.IdempotencyRecord{}
	queueIdempotencyRead(&b, []string{idempotencyKey}, records)
	err = Classify(conn.Send(ctx, &b))
	record, found = records[idempotencyKey]
	return record, found, err
}
