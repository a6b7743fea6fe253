// Package clock provides a sleep that a context can cancel.
package clock

import (
	"context"
	"time"
)

// Sleep waits for d, or until ctx is done. It returns false if ctx is done.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
