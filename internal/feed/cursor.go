package feed

import (
	"errors"
	"fmt"
)

// ErrInvalidCursor says that a cursor is malformed, or does not refer to an event of this feed.
var ErrInvalidCursor = errors.New("the cursor names no event of this feed")

// ErrPruned says that events after a cursor have been pruned.
var ErrPruned = errors.New("events after the cursor have been pruned")

// A Cursor is a position in the feed, just after an event. The zero value is the beginning.
type Cursor struct {
	Position int64
	// UnixMicro is the event's time, in microseconds since 1970. A database that was restored from an old backup reuses
	// positions. The time distinguishes the old event at a position from the new event.
	// So a reader with an old cursor gets ErrInvalidCursor instead of silently skipping events.
	UnixMicro int64
}

// String returns the form that ParseCursor reads.
func (c Cursor) String() string { return fmt.Sprintf("%d.%d", c.Position, c.UnixMicro) }

// ParseCursor reads the form that String writes. It fails with ErrInvalidCursor on any other text.
func ParseCursor(text string) (Cursor, error) {
	var c Cursor
	_, err := fmt.Sscanf(text, "%d.%d", &c.Position, &c.UnixMicro)
	if err != nil || c.Position < 0 || c.String() != text {
		return Cursor{}, ErrInvalidCursor
	}
	return c, nil
}
