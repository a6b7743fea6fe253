// This recipe keeps the stock in Redis. A script takes a unit if one is left, and the order is then stored in
// PostgreSQL.
//
// What breaks it: a crash between the two steps, which takes a unit without storing an order. A failover of Redis also
// breaks the recipe: the replica may have missed the latest sales, and sells those units again.
//
// The repair: let the database decide each sale, as redis_gate.go does, and recompute Redis's count from the stored
// orders after a fault.

package recipes

import (
	"context"
	"fmt"

	"github.com/redis/go-redis/v9"
)

var takeUnit = redis.NewScript(`
	if tonumber(redis.call('GET', KEYS[1]) or 0) <= 0 then return 0 end
	redis.call('DECR', KEYS[1])
	return 1`)

func (s *Shop) scriptThenInsert(ctx context.Context, sku, buyer int64) error {
	taken, err := takeUnit.Run(ctx, s.Redis, []string{stockKey(sku)}).Bool()
	if err != nil {
		return err
	}
	if !taken {
		return ErrSoldOut
	}
	_, err = s.DB.Exec(ctx, `INSERT INTO orders VALUES ($1, $2)`, sku, buyer)
	return err
}

func stockKey(sku int64) string { return fmt.Sprint("stock:", sku) }

func (s *Shop) restockRedis(ctx context.Context, sku, units int64) error {
	return s.Redis.Set(ctx, stockKey(sku), units, 0).Err()
}
