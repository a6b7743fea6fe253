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

// watchServers tells a silent server from a long queue. While requests wait long it pings the servers, so that they get "unavailable" and not "busy".
// It also logs the keys that stay stuck.
func (e *Engine) watchServers(ctx context.Context) {
	long := min(e.config.LockWait/5, 2*time.Second)
	for clock.Sleep(ctx, long/4) {
		e.logStuckKeys()
		if !e.queue.anyWaitedFor(long) {
			continue
		}
		bounded, cancel := context.WithTimeout(ctx, 2*long)
		err := e.Ping(bounded)
		if cancel(); err == nil {
			e.queue.serversWork()
		} else if ctx.Err() == nil {
			e.store.Log.Warn("a server does not answer", "error", err)
			e.queue.serversFail()
		}
	}
}

// logStuckKeys is not throttled, which could drop a key's only line. The batcher reports at most once a second.
func (e *Engine) logStuckKeys() {
	keys := stock.SortLockKeys(e.queue.reportStuck())
	if len(keys) > 0 {
		telemetry.Unthrottled(e.store.Log).Warn("requests are waiting for a lock or a row that another keeps",
			"locks", keyNames(keys), "count", len(keys))
	}
}

// keyNames names the first 100 keys, which bounds a line of the log.
func keyNames(keys []stock.LockKey) []string {
	names := make([]string, min(len(keys), 100))
	for i := range names {
		names[i] = keys[i].String()
	}
	return names
}

func (q *queue) reportStuck() []stock.LockKey {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.batcher.ReportStuck(time.Now())
}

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

// serversFail ends the calls that have used half their time; the others may outlast the fault. It returns how long to pause before the next try.
// It spares the calls that have been read, since a lost lease does not cancel a write.
func (q *queue) serversFail() (pause time.Duration) {
	q.update(func(now time.Time) {
		q.failing, pause = true, q.backoff.NextBackOff()
		for c := range q.batcher.ArrivedBefore(now.Add(-q.config.Wait / 2)) {
			if !c.read.Load() {
				q.stop(now, c, errUnavailable)
			}
		}
	})
	return pause
}
