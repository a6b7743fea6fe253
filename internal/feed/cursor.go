package feed

import (
	"errors"
	"fmt"
)

// ErrCursor says that a cursor names no event of this feed.
var ErrCursor = errors.New("the cursor names no event of this feed")

// ErrPruned says that events after a cursor have been pruned.
var ErrPruned = errors.New("events after the cursor have been pruned")

// A Cursor is a position in the feed, just after an event. The zero value is the beginning.
type Cursor struct {
	Position int64
	// Micros is the event's time, in microseconds since 1970. A database that was restored from an old backup reuses
	// positions. The time distinguishes the old event at a position from the new event.
	// So a reader with an old cursor gets ErrCursor, and skips nothing.
	Micros int64
}

// String is the form that ParseCursor reads.
func (c Cursor) String() string { return fmt.Sprintf("%d.%d", c.Position, c.Micros) }

// ParseCursor reads the form that String writes. It fails with ErrCursor on any other text.
func ParseCursor(text string) (Cursor, error) {
	var c Cursor
	_, err := fmt.Sscanf(text, "%d.%d", &c.Position, &c.Micros)
	if err != nil || c.Position < 0 || c.String() != text {
		return Cursor{}, ErrCursor
	}
	return c, nil
}
