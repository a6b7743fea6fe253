package guard

import (
	"context"
	"time"

	"shop/internal/stock"
)

// Row guards by SELECT FOR UPDATE in the writing transaction. Nobody else can
// write a locked row, so its write checks nothing. PostgreSQL ends a holder that freezes.
func Row() Guard { return row{} }

type row struct{}

func (row) Hold(session *stock.Session) Hold { return &rowHold{holding{session: session}} }

type rowHold struct{ holding }

func (h *rowHold) Take(ctx context.Context, names []string, patience time.Duration) ([]string, error) {
	return h.session.Take(ctx, stock.RowLock, names, patience)
}

func (h *rowHold) Read(ctx context.Context, q stock.Query) (stock.Reading, error) {
	reading, err := h.session.LockAndRead(ctx, q)
	return h.keep(q, reading, err)
}

func (h *rowHold) Write(ctx context.Context, change Change) ([]stock.Written, error) {
	written, _, err := h.commit(ctx, h.absolute(change))
	return written, err
}
