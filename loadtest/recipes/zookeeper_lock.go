// This reads and writes the stock under go-zookeeper's Lock, which lasts as long as the client's session.
//
// What breaks it: a frozen process, whose session expires. ZooKeeper rightly gives the lock to another, and cannot
// stop this one from writing to PostgreSQL when it wakes.
//
// The repair: claim the row as you read it, as etcd_fenced.go does, with the zxid that created the lock's node as
// the token.

package recipes

import (
	"context"

	"github.com/go-zookeeper/zk"
)

func (s *Shop) underZooKeeperLock(ctx context.Context, sku, buyer int64) error {
	lock := zk.NewLock(s.ZooKeeper, "/"+lockKey(sku), zk.WorldACL(zk.PermAll))
	err := lock.Lock()
	if err != nil {
		return ErrTryAgain
	}
	defer lock.Unlock() // if this fails, the lock goes with the session

	var units int64
	err = s.DB.QueryRow(ctx, `SELECT units FROM goods WHERE sku = $1`, sku).Scan(&units)
	if err != nil {
		return err
	}
	if units == 0 {
		return ErrSoldOut
	}
	_, err = s.DB.Exec(ctx, `
		WITH sold AS (UPDATE goods SET units = $2 WHERE sku = $1)
		INSERT INTO orders VALUES ($1, $3)`, sku, units-1, buyer)
	return err
}
