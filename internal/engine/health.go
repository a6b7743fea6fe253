package engine

import (
	"context"
	"time"

	"shop/internal/clock"
	"shop/internal/stock"
	"shop/internal/telemetry"
)

// Ping checks that PostgreSQL and the lock server respond.
func (e *Engine) Ping(ctx context.Context) error {
	if err := e.store.BackgroundPool.Ping(ctx); err != nil || e.config.PingLock == nil {
		return err
	}
	return e.config.PingLock(ctx)
}

// watchServers pings the servers whenever a request has waited for a long time, to distinguish an unresponsive server
// from a long queue. If a ping fails, requests fail with "unavailable" instead of "busy". watchServers also logs the
// lock keys that stay stuck.
func (e *Engine) watchServers(ctx context.Context) {
	longWait := min(e.config.LockWait/5, 2*time.Second)
	for clock.Sleep(ctx, longWait/4) {
		e.logStuckLockKeys()
		if !e.queue.hasCallOlderThan(longWait) {
			continue
		}
		pingCtx, cancel := context.WithTimeout(ctx, 2*longWait)
		err := e.Ping(pingCtx)
		cancel()
		if err == nil {
			e.queue.recordServersHealthy()
		} else if ctx.Err() == nil {
			e.store.Log.Warn("a server does not answer", "error", err)
			e.queue.recordServerFailure()
		}
	}
}

// logStuckLockKeys bypasses the log's throttle, which could drop the only line about a lock key.
// The batcher reports at most once a second.
func (e *Engine) logStuckLockKeys() {
	lockKeys := stock.SortLockKeys(e.queue.stuckLockKeysToReport())
	if len(lockKeys) > 0 {
		telemetry.Unthrottled(e.store.Log).Warn(
			"requests are waiting for locks that another instance or transaction holds",
			"locks", lockKeyNamesForLog(lockKeys), "count", len(lockKeys))
	}
}

// lockKeyNamesForLog names the first 100 lock keys, to bound the length of a log line.
func lockKeyNamesForLog(lockKeys []stock.LockKey) []string {
	names := make([]string, min(len(lockKeys), 100))
	for i := range names {
		names[i] = lockKeys[i].String()
	}
	return names
}

func (q *queue) stuckLockKeysToReport() []stock.LockKey {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.batcher.StuckKeysToReport(time.Now())
}

// hasCallOlderThan reports whether any call has been queued for longer than age, not counting calls whose batch has
// finished its read.
func (q *queue) hasCallOlderThan(age time.Duration) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	for c := range q.batcher.ArrivedBefore(time.Now().Add(-age)) {
		if !c.batchHasRead.Load() {
			return true
		}
	}
	return false
}

func (q *queue) recordServersHealthy() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.serverIsFailing = false
	q.backoff.Reset()
}

// recordServerFailure records that a server is failing, and returns the backoff before the next attempt.
//
// Calls that have waited for half their timeout fail with "unavailable". Younger calls stay queued, since the server
// may recover in time. Calls whose batch has already read also stay, since their write no longer needs the lock server.
func (q *queue) recordServerFailure() (pause time.Duration) {
	q.update(func(now time.Time) {
		q.serverIsFailing = true
		pause = q.backoff.NextBackOff()
		for c := range q.batcher.ArrivedBefore(now.Add(-q.config.Wait / 2)) {
			if !c.batchHasRead.Load() {
				q.abandon(now, c, errUnavailable)
			}
		}
	})
	return pause
}
