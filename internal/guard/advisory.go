package guard

import (
	"context"
	"errors"
	"time"

	"shop/internal/stock"
)

// Advisory guards by advisory locks in the writing transaction. Other strategies
// ignore those, so its write checks that each version is as it read it.
func Advisory() Guard { return &advisory{} }

type advisory struct{ setbacks setbacks }

func (a *advisory) Hold(session *stock.Session) Hold {
	return &advisoryHold{holding: holding{session: session}, setbacks: &a.setbacks}
}

type advisoryHold struct {
	holding
	setbacks *setbacks
	taken    bool
}

func (h *advisoryHold) Take(ctx context.Context, names []string, patience time.Duration) ([]string, error) {
	h.taken = true
	return h.session.Take(ctx, stock.AdvisoryLock, names, patience)
}

func (h *advisoryHold) Read(ctx context.Context, q stock.Query) (stock.Reading, error) {
	if !h.taken {
		h.session.TakeWithRead(stock.AdvisoryLock, q.Names, q.Patience)
	}
	read := h.session.Read
	if h.setbacks.useFallback(q.Names) {
		h.session.Store.Metrics.Fallbacks.Inc()
		read = h.session.LockAndRead
	}
	reading, err := read(ctx, q)
	if blocked, ok := errors.AsType[*stock.Blocked](err); ok && !h.taken { // so far it names only locked rows
		missed, err := h.Take(ctx, q.Names, 0)
		if blocked.Names = append(blocked.Names, missed...); err != nil {
			return reading, err
		}
	}
	return h.keep(q, reading, err)
}

func (h *advisoryHold) Write(ctx context.Context, change Change) ([]stock.Written, error) {
	w := h.absolute(change)
	for i, u := range w.Updates {
		w.Updates[i].IfVersion = stock.Is(h.rows[u.Name].Version)
	}
	return h.commitFenced(ctx, w, h.setbacks)
}
