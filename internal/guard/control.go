package guard

import (
	"context"

	"shop/internal/stock"
)

// Control guards nothing, and its write checks nothing. An instance's queue still
// gives a product to one hold at a time, so it oversells with two instances, or without the queue.
func Control() Guard { return control{} }

type control struct{}

func (control) Hold(session *stock.Session) Hold { return &controlHold{holding{session: session}} }

type controlHold struct{ holding }

func (h *controlHold) Read(ctx context.Context, q stock.Query) (stock.Reading, error) {
	reading, err := h.session.Read(ctx, q)
	return h.keep(q, reading, err)
}

func (h *controlHold) Write(ctx context.Context, change Change) ([]stock.Written, error) {
	written, _, err := h.commit(ctx, h.absolute(change))
	return written, err
}
