// This recipe reads and writes the stock under go-zookeeper's Lock, which lasts as long as the client's session.
//
// What breaks it: a frozen process, whose session expires. ZooKeeper correctly grants the lock to another process, but
// cannot stop the frozen one from writing to PostgreSQL when it resumes.
//
// The repair: claim the row with a fencing token as you read it, as etcd_fenced.go does. Use the zxid that created the
// lock's node as the token.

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
	defer lock.Unlock() // if this fails, the lock is released when the session ends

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
