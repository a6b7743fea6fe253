package pglock

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"

	"shop/internal/lock"
	"shop/internal/lock/line"
)

// A place is a line.Place. Each statement names its row by position as well as
// by slot, so a late one cannot touch the slot's next attempt.
type place struct {
	lock *Lock
	slot string

	position int64     // zero until the server has confirmed our row
	sent     time.Time // of the statement that last set our expiry
	joined   time.Time
}

func (p *place) request(ctx context.Context, b *pgx.Batch) error {
	ctx, cancel := p.lock.config.Request(ctx)
	defer cancel()
	return p.lock.pool.Send(ctx, b)
}

// queueJoin draws a position under a lock that lasts until the commit, so the
// transaction's next statement sees every row with an earlier one.
func (l *Lock) queueJoin(b *pgx.Batch, slot string, names line.List, ttl time.Duration) *pgx.QueuedQuery {
	return b.Queue(`
		WITH turn AS MATERIALIZED (
			SELECT pg_advisory_xact_lock(hashtextextended($1, 'lease_line'::regclass::oid::bigint)), `+noFlush+`)
		INSERT INTO lease_line (prefix, slot, position, names, expires_at)
		SELECT $1, $2::text, nextval('lease_tokens'), $3::text, clock_timestamp() + $4::bigint * interval '1 ms' FROM turn
		ON CONFLICT (prefix, slot) DO UPDATE
		SET position = excluded.position, names = excluded.names, expires_at = excluded.expires_at, watchers = '{}'
		RETURNING position`,
		l.config.Prefix, slot, string(names), ttl.Milliseconds())
}

func (p *place) Join(ctx context.Context, names line.List) (line.View, error) {
	p.slot, p.joined = p.lock.slots.Get(p.lock.owners.Next), time.Now()
	p.sent = p.joined
	var b pgx.Batch
	p.lock.queueJoin(&b, p.slot, names, p.lock.config.TTL).QueryRow(func(row pgx.Row) error { return row.Scan(&p.position) })
	view, err := p.read(ctx, &b)
	if err != nil {
		p.position = 0 // the commit may be yet to come
	}
	return view, err
}

func (p *place) Look(ctx context.Context) (line.View, error) {
	if time.Since(p.sent) > p.lock.config.TTL/10 {
		request, cancel := p.lock.config.Request(ctx)
		defer cancel()
		if err := p.Renew(request); err != nil {
			return line.View{}, err
		}
	}
	return p.read(ctx, &pgx.Batch{})
}

// read sends b, and after it a statement that reads the line up to our row. A waiter whose own row is gone never wins.
func (p *place) read(ctx context.Context, b *pgx.Batch) (line.View, error) {
	view, live := line.View{Lease: lock.Grant{Sent: p.sent, TTL: p.lock.config.TTL}}, false
	b.Queue(`
		SELECT slot, position, CASE WHEN slot = $2 THEN '' ELSE names END FROM lease_line
		WHERE prefix = $1 AND expires_at > clock_timestamp()
		  AND position <= (SELECT position FROM lease_line WHERE prefix = $1 AND slot = $2)`,
		p.lock.config.Prefix, p.slot).Query(func(rows pgx.Rows) error {
		var entry line.Entry
		_, err := pgx.ForEachRow(rows, []any{&entry.ID, &entry.Position, (*string)(&entry.Names)}, func() error {
			if entry.ID == p.slot {
				live = true
			} else {
				view.Ahead = append(view.Ahead, entry)
			}
			return nil
		})
		return err
	})
	if err := p.request(ctx, b); err != nil {
		return line.View{}, err
	}
	if !live {
		return line.View{}, lock.ErrLost
	}
	view.Token = lock.Token(p.position)
	return view, nil
}

// Await also returns when our row needs renewing.
func (p *place) Await(ctx context.Context, ahead line.Entry) {
	l := p.lock
	limit := time.Until(p.sent.Add(l.config.TTL / 3))
	wake, remove := l.waiters.Add(p.slot)
	defer remove()
	if l.listening.Load() {
		if left, err := p.subscribe(ctx, ahead); err == nil {
			_ = lock.Sleep(ctx, min(left, limit), wake) // an expiry notifies nobody
			return
		}
	}
	defer l.poller.add(p.slot, p.joined, ahead)()
	_ = lock.Sleep(ctx, limit, wake)
}

// subscribe signs our slot into the row ahead, whose owner notifies us when it changes the row. It returns how long that row has left.
func (p *place) subscribe(ctx context.Context, ahead line.Entry) (time.Duration, error) {
	var leftMillis int64
	var b pgx.Batch
	b.Queue(`
		UPDATE lease_line SET watchers = array_remove(watchers, $5::text) || $5::text
		WHERE prefix = $1 AND slot = $2 AND position = $3 AND names = $4
		RETURNING ceil(extract(epoch FROM expires_at - clock_timestamp()) * 1000)::bigint, `+noFlush,
		p.lock.config.Prefix, ahead.ID, ahead.Position, string(ahead.Names), p.slot,
	).QueryRow(func(row pgx.Row) error {
		if err := row.Scan(&leftMillis, nil); !errors.Is(err, pgx.ErrNoRows) { // with no row, it has changed already
			return err
		}
		return nil
	})
	err := p.request(ctx, &b)
	return time.Duration(leftMillis) * time.Millisecond, err
}

// notifyWatchers ends an UPDATE of our row. A slot's name starts with that of its process, which names the channel.
const notifyWatchers = `
	RETURNING (SELECT count(pg_notify('shop_' || split_part(w, '.', 1), w)) FROM unnest(watchers) AS w), ` + noFlush

// change runs an UPDATE of our row, and returns lock.ErrLost if it found none.
func (p *place) change(ctx context.Context, sql string, args ...any) error {
	var found bool
	var b pgx.Batch
	b.Queue(sql, append([]any{p.lock.config.Prefix, p.slot, p.position}, args...)...).Query(func(rows pgx.Rows) error {
		found = rows.Next()
		return nil
	})
	if err := p.lock.pool.Send(ctx, &b); err != nil || found {
		return err
	}
	return lock.ErrLost
}

func (p *place) Shorten(ctx context.Context, names line.List) error {
	ctx, cancel := p.lock.config.Request(ctx)
	defer cancel()
	return p.change(ctx, `
		UPDATE lease_line SET names = $4
		WHERE prefix = $1 AND slot = $2 AND position = $3 AND expires_at > clock_timestamp()`+notifyWatchers, string(names))
}

func (p *place) Renew(ctx context.Context) error {
	ttl, sent := p.lock.config.TTL, time.Now()
	err := p.change(ctx, `
		UPDATE lease_line SET expires_at = clock_timestamp() + $4::bigint * interval '1 ms'
		WHERE prefix = $1 AND slot = $2 AND position = $3 AND expires_at > clock_timestamp()
		RETURNING `+noFlush, ttl.Milliseconds())
	if err != nil {
		return err
	}
	if time.Since(p.sent) >= ttl { // others may have seen the row expire before the renewal committed
		return lock.ErrLost
	}
	p.sent = sent
	return nil
}

// Leave empties the row and makes it expire, and leaves it for the slot's next attempt.
func (p *place) Leave(ctx context.Context) error {
	if p.slot == "" {
		return nil
	}
	err := p.change(ctx, `
		UPDATE lease_line SET names = '', expires_at = statement_timestamp() - interval '1 s'
		WHERE prefix = $1 AND slot = $2 AND $3::bigint IN (position, 0)`+notifyWatchers)
	if err != nil && !errors.Is(err, lock.ErrLost) {
		return err
	}
	if p.position != 0 {
		p.lock.slots.Put(p.slot)
	}
	p.slot = ""
	return nil
}
