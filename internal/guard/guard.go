// Package guard keeps the writers of a product apart. Strategies differ only here.
//
// Each family of strategies has a file, which says what its hold waits for and what its write checks:
//
//	lease.go     a lock that can expire, and the fence
//	row.go       the rows' own locks
//	advisory.go  PostgreSQL's advisory locks
//	atomic.go    no lock: the write subtracts
//	control.go   nothing, to show that the load test can fail
//
// Under a lease or a control the write stores the stock that it computed, and does
// not subtract. A subtraction would be safe by itself, and so prove nothing about the lock.
package guard

import (
	"context"
	"maps"
	"slices"
	"time"

	"shop/internal/lock"
	"shop/internal/stock"
	"shop/internal/telemetry"
)

// A Guard is one strategy. It is safe for concurrent use.
type Guard interface {
	// Hold begins a hold on the session, with no names yet.
	Hold(*stock.Session) Hold
}

// A Hold is one turn at some products: Read, perhaps Write, then Release. Names are always sorted.
type Hold interface {
	// Take gets names ahead of the Read: those that come within patience. It returns
	// the others. Only a hold's first Take may wait, or two holds could deadlock.
	Take(ctx context.Context, names []string, patience time.Duration) (missed []string, err error)
	// Read reads the names, and first takes them if Take was not called. It fails with a *stock.Blocked if some do not come.
	Read(ctx context.Context, q stock.Query) (stock.Reading, error)
	// Write commits a change to rows that Read returned. After any error but stock.ErrUnknown, nothing was written.
	Write(ctx context.Context, change Change) ([]stock.Written, error)
	// Release gives up what the hold has outside the session. It may be repeated, also at the same time.
	Release()
}

// A Change is what a batch does.
type Change struct {
	// Effects has one for each name that the change touches or relies on.
	Effects map[string]Effect
	Records stock.Records
}

// An Effect is a Change to one row.
type Effect struct {
	// Stocked and Available are differences.
	Stocked, Available int64
	Terms              *stock.Terms
	// Exact says that the decision relied on more than there being enough units: a
	// limit, a status, a refusal. It stands only if the row has not changed since the read.
	Exact bool
}

// holding is what the holds of all families have in common.
type holding struct {
	session  *stock.Session
	rows     map[string]stock.Row
	patience time.Duration
	// tokens are those of the hold's leases, if it has any.
	tokens map[string]lock.Token
}

// Take is that of a family that has no lock.
func (*holding) Take(context.Context, []string, time.Duration) ([]string, error) { return nil, nil }

// Release is that of a family whose locks end with the session.
func (*holding) Release() {}

// keep remembers what was read, for the write.
func (h *holding) keep(q stock.Query, reading stock.Reading, err error) (stock.Reading, error) {
	if err == nil {
		h.rows, h.patience = reading.Rows, q.Patience
		h.trace("read", q.Names)
	}
	return reading, err
}

// absolute returns a write of the values that the change leads to, with no conditions yet.
func (h *holding) absolute(change Change) stock.Write {
	w := h.relative(change)
	w.Relative = false
	for i, u := range w.Updates {
		w.Updates[i].Stocked += h.rows[u.Name].Stocked
		w.Updates[i].Available += h.rows[u.Name].Available
	}
	return w
}

// relative returns a write of the change's differences, with no conditions yet.
func (h *holding) relative(change Change) stock.Write {
	w := stock.Write{Updates: make([]stock.Update, 0, len(change.Effects)), Relative: true, Records: change.Records, Patience: h.patience}
	for _, name := range slices.Sorted(maps.Keys(change.Effects)) {
		e := change.Effects[name]
		w.Updates = append(w.Updates, stock.Update{Name: name, Stocked: e.Stocked, Available: e.Available, Terms: e.Terms})
	}
	return w
}

// commit sends the write. If a condition fails it returns stock.ErrAgain, and the names that another hold has changed.
// An import takes no guard, so the names that one has revised are not among them.
func (h *holding) commit(ctx context.Context, w stock.Write) (written []stock.Written, overtaken []string, err error) {
	written, err = h.session.Write(ctx, w)
	for _, row := range written {
		h.record(telemetry.Step{Event: "write", SKU: row.SKU, Version: row.Version, Stock: row.Available})
	}
	if err != nil || len(written) > 0 {
		return written, nil, err
	}
	var names []string
	for _, u := range w.Updates {
		names = append(names, u.Name)
		if !w.Relative {
			u.Available -= h.rows[u.Name].Available
		}
		row := h.rows[u.Name]
		h.record(telemetry.Step{Event: "refusal", Refused: "write", SKU: u.Name, Version: row.Version, Stock: row.Available + u.Available})
	}
	now, err := h.session.Read(ctx, stock.Query{Names: names})
	if err != nil {
		return nil, nil, err
	}
	return nil, slices.DeleteFunc(names, func(name string) bool {
		return now.Rows[name].Version == h.rows[name].Version || now.Rows[name].Revision != h.rows[name].Revision
	}), stock.ErrAgain
}

func (h *holding) trace(event string, names []string) {
	if h.session.Store.Trace == nil {
		return
	}
	for _, name := range names {
		if row, ok := h.rows[name]; ok {
			h.record(telemetry.Step{Event: event, SKU: name, Version: row.Version, Stock: row.Available})
		}
	}
}

func (h *holding) record(step telemetry.Step) {
	if !stock.IsGroup(step.SKU) {
		step.Token = int64(h.tokens[step.SKU])
		h.session.Store.Trace.Record(step)
	}
}
