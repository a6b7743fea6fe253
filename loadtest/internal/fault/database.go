package fault

import (
	"context"

	"github.com/jackc/pgx/v5"

	"shop/loadtest/cluster"
	"shop/loadtest/stack"
)

// CrashDatabase kills PostgreSQL and all its backends with kill -9.
func CrashDatabase(pg *stack.Postgres) Fault { return Fault{Inject: pg.Crash, Heal: pg.Recover} }

// SilencePrimary freezes a primary permanently, as if its host had vanished. Heal promotes the standby.
func SilencePrimary(pair *stack.PostgresPair) Fault {
	return Fault{Inject: pair.Primary.FreezeAll, Heal: pair.Promote}
}

// LoseReplies drops PostgreSQL's replies on a link, starting with the reply to the next request that contains the given
// text. That request still reaches PostgreSQL, and takes effect. If no such request is sent in time, AwaitEffect starts
// dropping replies anyway, and returns ErrMissed.
func LoseReplies(link *cluster.Link, text string) Fault {
	var sent <-chan struct{}
	return Fault{
		Inject: infallible(func() { sent = link.Proxies[0].DropRepliesAfter(text) }),
		AwaitEffect: func(ctx context.Context) error {
			select {
			case <-sent:
				return nil
			case <-ctx.Done():
				link.Set(stack.DropReplies)
				return Missed("the holder sent no write")
			}
		},
		Heal: infallible(func() { link.Set(stack.Up) }),
	}
}

// LockRow takes a product's row lock, as an operator's open transaction would.
// Inject returns ErrMissed if PostgreSQL is down, or if another transaction keeps holding the row lock.
func LockRow(schema *stack.Schema, sku string) Fault {
	var conn *pgx.Conn
	return Fault{
		Inject: func(ctx context.Context) (err error) {
			conn, err = schema.LockProductRow(ctx, sku)
			if err != nil {
				return Missed(err.Error())
			}
			return nil
		},
		Heal: func(ctx context.Context) error {
			_ = conn.Close(ctx) // Close fails if PostgreSQL was killed, but that has released the row lock too.
			return nil
		},
	}
}

// WipeLeaseTables is Wipe for a lease that is kept in PostgreSQL.
func WipeLeaseTables(schema *stack.Schema) Fault {
	return Fault{Inject: func(ctx context.Context) error {
		return schema.Exec(ctx, `TRUNCATE locks, lock_marks; ALTER SEQUENCE lease_tokens RESTART`)
	}}
}
