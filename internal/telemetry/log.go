package telemetry

import (
	"context"
	"io"
	"log/slog"
	"sync"
	"time"
)

// NewLogger returns a logger that writes JSON lines, and logs each distinct message at most once a second. The next
// line with that message has the number of dropped lines in the field "suppressed". Messages must be constants, since
// the logger remembers every distinct message.
func NewLogger(w io.Writer) *slog.Logger {
	return slog.New(throttledHandler{
		Handler:  slog.NewJSONHandler(w, nil),
		throttle: &throttle{messages: map[string]messageState{}},
	})
}

// Unthrottled returns a logger that has the same output as log, and drops no lines.
func Unthrottled(log *slog.Logger) *slog.Logger {
	if handler, throttled := log.Handler().(throttledHandler); throttled {
		return slog.New(handler.Handler)
	}
	return log
}

// A throttledHandler drops the records that its throttle does not allow. Derived handlers share the throttle.
type throttledHandler struct {
	slog.Handler
	throttle *throttle
}

func (h throttledHandler) Handle(ctx context.Context, record slog.Record) error {
	suppressed, allowed := h.throttle.allow(record.Message, record.Time)
	if !allowed {
		return nil
	}
	if suppressed > 0 {
		record.AddAttrs(slog.Int("suppressed", suppressed))
	}
	return h.Handler.Handle(ctx, record)
}

func (h throttledHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return throttledHandler{h.Handler.WithAttrs(attrs), h.throttle}
}

func (h throttledHandler) WithGroup(name string) slog.Handler {
	return throttledHandler{h.Handler.WithGroup(name), h.throttle}
}

// A throttle allows each message once a second.
type throttle struct {
	mu       sync.Mutex
	messages map[string]messageState
}

type messageState struct {
	lastLogged time.Time
	// suppressed counts the lines that were left out since lastLogged.
	suppressed int
}

// allow reports whether the message may be logged now and, if so, how often it was left out since its last line.
func (t *throttle) allow(message string, now time.Time) (suppressed int, allowed bool) {
	t.mu.Lock()
	defer t.mu.Unlock()

	state := t.messages[message]
	if now.Sub(state.lastLogged) < time.Second {
		state.suppressed++
		t.messages[message] = state
		return 0, false
	}
	t.messages[message] = messageState{lastLogged: now}
	return state.suppressed, true
}
