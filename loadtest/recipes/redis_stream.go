// This recipe keeps the stock in Redis. One script takes a unit and queues the order in a stream, and the buyer is
// told that the order succeeded. A worker stores the order later.
//
// What breaks it: a failover of Redis. The replica may have neither the queued order nor the lower stock, so an
// accepted order is lost and its unit is sold again. A crash does no harm, because the restarted worker reads its
// unacknowledged orders again.
//
// The repair: answer "queued" and not "sold", and let the worker decide each sale with the statement in
// conditional_update.go.

package recipes

import (
	"context"
	"log"
	"time"

	"github.com/redis/go-redis/v9"
)

const orderStream, consumerGroup = "orders", "workers"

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

// storeQueuedOrders is the worker. At its start, and after any error, it first rereads its unacknowledged orders.
func (s *Shop) storeQueuedOrders(ctx context.Context, name string) {
	const unacknowledged, onlyNew = "0", ">"
	for ctx.Err() == nil {
		s.Redis.XGroupCreateMkStream(ctx, orderStream, consumerGroup, "0") // this fails if the group exists
		err := s.storeOrders(ctx, name, unacknowledged)
		for err == nil {
			err = s.storeOrders(ctx, name, onlyNew)
		}
		log.Print(err)
		time.Sleep(100 * time.Millisecond)
	}
}

// storeOrders reads orders from the stream and stores them. It acknowledges an order only after storing it. An order
// may arrive twice, so the insert ignores repeats.
func (s *Shop) storeOrders(ctx context.Context, name, startID string) error {
	readArgs := &redis.XReadGroupArgs{Group: consumerGroup, Consumer: name, Streams: []string{orderStream, startID}}
	streams, err := s.Redis.XReadGroup(ctx, readArgs).Result()
	if err != nil {
		return err
	}
	for _, order := range streams[0].Messages {
		const insert = `INSERT INTO orders VALUES ($1, $2) ON CONFLICT DO NOTHING`
		_, err := s.DB.Exec(ctx, insert, order.Values["sku"], order.Values["buyer"])
		if err != nil {
			return err
		}
		err = s.Redis.XAck(ctx, orderStream, consumerGroup, order.ID).Err()
		if err != nil {
			return err
		}
	}
	return nil
}
