package guard

import (
	"context"

	"shop/internal/stock"
)

// Atomic takes no lock. Its write subtracts, where enough is available and the product's
// terms are as it read them. Where the decision relied on more, it checks the version too.
func Atomic() Guard { return &atomic{} }

type atomic struct{ setbacks setbacks }

func (a *atomic) Hold(session *stock.Session) Hold {
	return &atomicHold{holding: holding{session: session}, setbacks: &a.setbacks}
}

type atomicHold struct {
	holding
	setbacks *setbacks
}

func (h *atomicHold) Read(ctx context.Context, q stock.Query) (stock.Reading, error) {
	read := h.session.Read
	if h.setbacks.useFallback(q.Names) {
		read = h.session.LockAndRead
	}
	reading, err := read(ctx, q)
	return h.keep(q, reading, err)
}

func (h *atomicHold) Write(ctx context.Context, change Change) ([]stock.Written, error) {
	w := h.relative(change)
	for i, u := range w.Updates {
		w.Updates[i].IfRevision = stock.Is(h.rows[u.Name].Revision)
		if change.Effects[u.Name].Exact {
			w.Updates[i].IfVersion = stock.Is(h.rows[u.Name].Version)
		}
	}
	written, overtaken, err := h.commit(ctx, w)
	if len(overtaken) > 0 {
		// Losing a race is how this guard works, and no fault. It would probably lose the next one too.
		h.session.Store.Metrics.Conflicts.Inc()
		h.setbacks.add(overtaken, fallbackAt)
	}
	return written, err
}
