// This keeps the stock in Redis. One script takes a unit and queues the order in a stream, and the buyer is told
// yes. A worker stores the order later.
//
// What breaks it: a failover of Redis. The replica has neither the queued order nor the lower stock, so a buyer who
// was told yes has no order, and the unit is sold again. A crash does no harm, since the worker goes back to what
// it had not acknowledged.
//
// The repair: answer "queued" and not "sold", and let the worker decide, as conditional_update.go does.

package recipes

import (
	"context"
	"log"
	"time"

	"github.com/redis/go-redis/v9"
)

const orderStream, workers = "orders", "workers"

var takeAndQueue = redis.NewScript(`
	if tonumber(redis.call('GET', KEYS[1]) or 0) <= 0 then return 0 end
	redis.call('DECR', KEYS[1])
	redis.call('XADD', KEYS[2], '*', 'sku', ARGV[1], 'buyer', ARGV[2])
	return 1`)

func (s *Shop) scriptAndStream(ctx context.Context, sku, buyer int64) error {
	taken, err := takeAndQueue.Run(ctx, s.Redis, []string{stockKey(sku), orderStream}, sku, buyer).Bool()
	if err == nil && !taken {
		return ErrSoldOut
	}
	return err
}

// storeQueuedOrders is the worker. At its start, and after any error, it first takes up its unacknowledged orders.
func (s *Shop) storeQueuedOrders(ctx context.Context, name string) {
	const unacknowledged, onlyNew = "0", ">"
	for ctx.Err() == nil {
		s.Redis.XGroupCreateMkStream(ctx, orderStream, workers, "0") // this fails if the group exists
		err := s.storeOrders(ctx, name, unacknowledged)
		for err == nil {
			err = s.storeOrders(ctx, name, onlyNew)
		}
		log.Print(err)
		time.Sleep(100 * time.Millisecond)
	}
}

// storeOrders acknowledges an order only after storing it. An order may arrive twice, so the insert ignores repeats.
func (s *Shop) storeOrders(ctx context.Context, name, from string) error {
	read := &redis.XReadGroupArgs{Group: workers, Consumer: name, Streams: []string{orderStream, from}}
	streams, err := s.Redis.XReadGroup(ctx, read).Result()
	if err != nil {
		return err
	}
	for _, order := range streams[0].Messages {
		const insert = `INSERT INTO orders VALUES ($1, $2) ON CONFLICT DO NOTHING`
		_, err := s.DB.Exec(ctx, insert, order.Values["sku"], order.Values["buyer"])
		if err != nil {
			return err
		}
		err = s.Redis.XAck(ctx, orderStream, workers, order.ID).Err()
		if err != nil {
			return err
		}
	}
	return nil
}
