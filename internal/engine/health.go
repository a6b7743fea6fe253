package engine

import (
	"context"
	"time"

	"shop/internal/clock"
	"shop/internal/stock"
	"shop/internal/telemetry"
)

// Ping reports whether the servers that a change needs are answering.
func (e *Engine) Ping(ctx context.Context) error {
	if err := e.store.Background.Ping(ctx); err != nil || e.config.PingLock == nil {
		return err
	}
	return e.config.PingLock(ctx)
}

// watchServers pings the servers whenever a request has waited long, to tell a silent server from a long queue.
// If a server is silent, requests get "unavailable" and not "busy".
// watchServers also logs the lock keys that stay stuck.
func (e *Engine) watchServers(ctx context.Context) {
	long := min(e.config.LockWait/5, 2*time.Second)
	for clock.Sleep(ctx, long/4) {
		e.logStuckKeys()
		if !e.queue.anyWaitedFor(long) {
			continue
		}
		bounded, cancel := context.WithTimeout(ctx, 2*long)
		err := e.Ping(bounded)
		cancel()
		if err == nil {
			e.queue.serversWork()
		} else if ctx.Err() == nil {
			e.store.Log.Warn("a server does not answer", "error", err)
			e.queue.serversFail()
		}
	}
}

// logStuckKeys bypasses the log's throttle, which could drop the only line about a lock key.
// The batcher reports at most once a second.
func (e *Engine) logStuckKeys() {
	lockKeys := stock.SortLockKeys(e.queue.reportStuck())
	if len(lockKeys) > 0 {
		telemetry.Unthrottled(e.store.Log).Warn("requests are waiting for a lock or a row that another keeps",
			"locks", keyNames(lockKeys), "count", len(lockKeys))
	}
}

// keyNames names the first 100 lock keys, to bound the length of a log line.
func keyNames(lockKeys []stock.LockKey) []string {
	names := make([]string, min(len(lockKeys), 100))
	for i := range names {
		names[i] = lockKeys[i].String()
	}
	return names
}

func (q *queue) reportStuck() []stock.LockKey {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.batcher.ReportStuck(time.Now())
}

// anyWaitedFor reports whether any call has waited for the given time, and the call's batch has not yet read.
func (q *queue) anyWaitedFor(long time.Duration) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	for c := range q.batcher.ArrivedBefore(time.Now().Add(-long)) {
		if !c.read.Load() {
			return true
		}
	}
	return false
}

func (q *queue) serversWork() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.failing = false
	q.backoff.Reset()
}

// serversFail records a server's failure, and returns how long to pause before the next attempt.
// Calls that have used half their time are ended. Younger calls stay, since they may outlast the fault.
// Calls whose batch has read also stay, since a lost lease does not cancel a write.
func (q *queue) serversFail() (pause time.Duration) {
	q.update(func(now time.Time) {
		q.failing = true
		pause = q.backoff.NextBackOff()
		for c := range q.batcher.ArrivedBefore(now.Add(-q.config.Wait / 2)) {
			if !c.read.Load() {
				q.stop(now, c, errUnavailable)
			}
		}
	})
	return pause
}
