package pglock

import (
	"context"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"shop/internal/lock"
	"shop/internal/lock/line"
)

const (
	fastestPoll = time.Millisecond
	slowestPoll = 100 * time.Millisecond
)

// A poller stands in for notifications where none arrive. It asks once for all
// of the process's waiters: if each asked, they would keep releases from the pool.
type poller struct {
	arrived chan struct{}

	mu     sync.Mutex
	ahead  map[string]line.Entry // by the waiter's slot
	active time.Time             // when a waiter last joined the line or was woken
}

func newPoller() *poller {
	return &poller{arrived: make(chan struct{}, 1), ahead: map[string]line.Entry{}}
}

// add has slot woken once ahead has changed or gone.
func (p *poller) add(slot string, joined time.Time, ahead line.Entry) (remove func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.ahead[slot] = ahead
	if joined.After(p.active) {
		p.active = joined
	}
	select {
	case p.arrived <- struct{}{}:
	default:
	}
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.ahead, slot)
	}
}

// pause is the time until the next poll. Most holds are short, so polls start close together and then thin out.
func (p *poller) pause() time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.ahead) == 0 {
		return lock.Forever
	}
	return min(max(time.Since(p.active)/8, fastestPoll), slowestPoll)
}

// due returns the slots to wake. A list only shrinks, so its length tells whether it has changed.
func (p *poller) due(lengths map[int64]int) (slots []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for slot, ahead := range p.ahead {
		if lengths[ahead.Position] != len(ahead.Names) {
			slots, p.active = append(slots, slot), time.Now()
		}
	}
	return slots
}

func (l *Lock) keepPolling(ctx context.Context) {
	for lock.Sleep(ctx, l.poller.pause(), l.poller.arrived) == nil {
		lengths, err := l.listLengths(ctx)
		if err != nil { // waiters meet the error themselves when they renew
			_ = lock.Sleep(ctx, slowestPoll, nil)
			continue
		}
		for _, slot := range l.poller.due(lengths) {
			l.waiters.Wake(slot)
		}
	}
}

// listLengths returns the length of each live row's list, by position.
func (l *Lock) listLengths(ctx context.Context) (map[int64]int, error) {
	lengths := map[int64]int{}
	var b pgx.Batch
	b.Queue(`SELECT position, octet_length(names) FROM lease_line WHERE prefix = $1 AND expires_at > clock_timestamp()`,
		l.config.Prefix).Query(func(rows pgx.Rows) error {
		var position int64
		var length int
		_, err := pgx.ForEachRow(rows, []any{&position, &length}, func() error {
			lengths[position] = length
			return nil
		})
		return err
	})
	return lengths, l.pool.Send(ctx, &b)
}
