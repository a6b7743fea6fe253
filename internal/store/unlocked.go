package store

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"shop/internal/order"
	"shop/internal/postgres"
	"shop/internal/stock"
)

// The writes in this file need no lock on a product. If they return nil, what they wrote or found would survive a failover.

// An Idempotency is a request's idempotency key, which may be empty, and its fingerprint.
type Idempotency struct {
	Key         string
	Fingerprint order.Fingerprint
}

// AddTo makes the change store the key.
func (o Idempotency) AddTo(c *order.Change) *order.Change {
	if o.Key != "" {
		c.IdempotencyKeys = map[string]order.KeyUse{o.Key: {Fingerprint: o.Fingerprint}}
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
	return true, use.Check(o.Fingerprint)
}

func readKeyUse(ctx context.Context, conn *postgres.Conn, key string) (use order.KeyUse, found bool, err error) {
	var b pgx.Batch
	uses := map[string]order.KeyUse{}
	queueIdempotencyKeys(&b, []string{key}, uses)
	err = Classify(conn.Send(ctx, &b))
	use, found = uses[key]
	return use, found, err
}

// CreateProduct fails with ErrFenced if the product exists. It sets the product's shelf version to the stored one.
func (s *Session) CreateProduct(ctx context.Context, once Idempotency, p *stock.Product) (replayed bool, err error) {
	if err := s.addGroup(ctx, p.LimitGroup); err != nil {
		return false, err
	}
	QueueChange(&s.next, once.AddTo(order.Creation(*p)))
	s.next.Queue(`SELECT shelf_version FROM products WHERE sku = $1::text`, p.SKU).QueryRow(func(row pgx.Row) error {
		return row.Scan(&p.ShelfVersion)
	})
	return s.commitIdempotently(ctx, once)
}

// AddGroup gives a limit group its row, without which it cannot be locked.
func (s *Session) AddGroup(ctx context.Context, name string) error {
	if err := s.addGroup(ctx, &name); err != nil {
		return err
	}
	s.next.Queue(`COMMIT`)
	return Classify(s.send(ctx))
}

func (s *Session) addGroup(ctx context.Context, name *string) error {
	if name == nil {
		return nil
	}
	s.Begin()
	if err := s.send(ctx); err != nil {
		return Classify(err)
	}
	return AddGroups(ctx, s.conn, []string{*name})
}

// CloseKey stores an idempotency key if nobody has. A write that is still on its way then clashes with that row, and is decided again.
func (s *Session) CloseKey(ctx context.Context, once Idempotency, key string) (use order.KeyUse, replayed bool, err error) {
	s.next.Queue(`INSERT INTO idempotency_keys (key, request_hash) VALUES ($1::text, '') ON CONFLICT DO NOTHING`, key)
	if once.Key != "" {
		QueueChange(&s.next, once.AddTo(&order.Change{}))
	}
	if replayed, err = s.commitIdempotently(ctx, once); err != nil {
		return use, false, err
	}
	if use, _, err = readKeyUse(ctx, s.conn, key); err == nil {
		err = s.AwaitStandby(ctx) // the row may be an earlier attempt's, which reached only the primary
	}
	if err != nil { // the key may be closed all the same
		err = errors.Join(ErrUnknown, err)
	}
	return use, replayed, err
}

// commitIdempotently commits what is queued. If another came first, that may have been an earlier attempt at the same request.
func (s *Session) commitIdempotently(ctx context.Context, once Idempotency) (replayed bool, err error) {
	if s.inTransaction {
		s.next.Queue(`COMMIT`)
	}
	conflict := ClassifyCommit(s.send(ctx))
	if !errors.Is(conflict, ErrFenced) && !errors.Is(conflict, ErrIdempotencyClash) {
		s.inTransaction = false
		return false, conflict
	}
	if err := s.AwaitStandby(ctx); err != nil {
		return false, err
	}
	if replayed, err = once.Replays(ctx, s.conn); replayed || err != nil {
		return replayed, err
	}
	return false, conflict
}
